import numpy as np
import torch

from mapmend.models.bundle import Bundle
from mapmend.models.networks import factory
from mapmend.models.training.translation import fit_translator


def test_a_darker_and_tinted_flight_is_translated_back_and_its_gaps_stay(sampler, monkeypatch):
    monkeypatch.setattr("mapmend.models.training.translation.CROP", 32)
    bundle = Bundle(encoder="test_resnet", widths=(8, 8), bands=4, resolution=1, classes=())
    network, own = factory.create(bundle, "none", 0), np.load(sampler.samples[0].image)
    with torch.no_grad():
        for step in range(40):  # it stores the statistics of its own imagery
            network(torch.from_numpy(sampler.batch(step)[0][..., :32, :32]))
    other = (own * np.reshape([0.6, 0.7, 0.5, 0.8], (4, 1, 1))).astype(np.uint8)
    other[:, :10] = 0
    [translated] = fit_translator(network, [other]).translate(other[None])
    before, after = (np.abs(one - own.astype(float))[:, 10:].mean() for one in (other, translated))
    assert after < before / 2 and not translated[:, :10].any()
