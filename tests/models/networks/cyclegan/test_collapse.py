from types import SimpleNamespace

import numpy as np
import pytest
import torch

from mapmend.models.bundle import Bundle
from mapmend.models.device import Device
from mapmend.models.networks.cyclegan.collapse import has_collapsed
from mapmend.models.predictions import predict_crops

BUNDLE = Bundle(encoder="resnet18", widths=(8, 8), bands=4, resolution=1, classes=("building",))


def collapsed_classes(network, crops):
    predictions = predict_crops(network, BUNDLE, crops, Device("cpu", torch.float32))
    return [one.name for one, prediction in predictions.items() if has_collapsed(prediction)]


@pytest.mark.parametrize(
    ("draw", "collapsed"),
    [
        (lambda image: image[:, :3] - 128, []),
        (lambda image: image[:, :3] * 0 - 9, ["building"]),
        (lambda image: image[:, :3] * 0 + 9, ["building"]),
        (lambda image: image[:, :3] * 0 + torch.arange(96) % 8 - 4, ["building"]),
    ],
    ids=["sound", "blank", "full", "one pattern"],
)
def test_a_map_that_ignores_the_photo_has_collapsed(sampler, draw, collapsed):
    network = torch.nn.Module()
    network.forward = draw
    assert collapsed_classes(network, sampler) == collapsed


@pytest.mark.parametrize(("gain", "collapsed"), [(0, True), (20, False)])
def test_a_full_map_has_collapsed_even_where_the_photos_have_holes(gain, collapsed):
    class Lightness(torch.nn.Module):
        def forward(self, pixels):
            return torch.where(pixels > 0, gain * (pixels - 150.0) + 5, -5)

    image = np.random.default_rng(0).choice(np.uint8([0, 100, 200]), (4, 3, 32, 32))
    crops = SimpleNamespace(batch=lambda _: (image, image == 200, image > 0))
    assert bool(collapsed_classes(Lightness(), crops)) == collapsed
