from types import SimpleNamespace

import numpy as np
import pytest
import torch

from mapmend.core.errors import MapmendError
from mapmend.models.bundle import Bundle
from mapmend.models.device import Device
from mapmend.models.networks import factory
from mapmend.models.networks.cyclegan.network import cycle_loss
from mapmend.models.training.validation import validate


def test_a_buildings_pixels_weigh_more_in_a_cycle():
    photo, ones = torch.zeros(1, 3, 1, 2), torch.ones(1, 3, 1, 2)
    planes = torch.tensor([[1.0, 0], [0, 0], [0, 1]]).view(1, 3, 1, 2)
    on_roof, on_road = (cycle_loss(ones * miss, photo, planes, ones) for miss in torch.eye(2))
    assert on_roof == 3 * on_road > 0


def test_a_u_net_with_a_zoom_becomes_a_cyclegan_that_predicts_alike(sampler, tmp_path):
    bundle = Bundle(
        encoder="test_resnet", widths=(8, 8), bands=4, resolution=1, classes=(), zoom=1.5
    )
    factory.save(unet := factory.create(bundle, "none", 7).eval(), bundle, tmp_path)
    wanted = bundle.model_copy(update={"architecture": "cyclegan"})
    ours, theirs = (factory.load(tmp_path, wanted).eval() for _ in range(2))
    batch = [torch.tensor(array[:4, :, :64, :64]).float() for array in sampler.batch(0)]
    assert torch.equal(ours(batch[0]), unet(batch[0]))
    losses = [one.train().loss(*batch, np.random.default_rng(0)) for one in (ours, theirs)]
    assert losses[0] == losses[1] and losses[0].isfinite()


def test_a_collapsed_cyclegan_writes_its_sheet_and_is_refused(sampler, tmp_path):
    settings = {"encoder": "test_resnet", "widths": (8, 8), "bands": 4, "resolution": 1}
    network = factory.create(Bundle(architecture="cyclegan", classes=(), **settings), "none", 0)
    network.unet.segmentation_head[0].bias.data -= 100
    batch = [array[:2] for array in sampler.batch(0)]
    crops = SimpleNamespace(batch=lambda _: batch)
    with pytest.raises(MapmendError, match=r"the same buildings, or none.*sheet\.png"):
        validate(network, crops, crops, Device("cpu", torch.float32), tmp_path / "sheet.png")
    assert (tmp_path / "sheet.png").exists()
