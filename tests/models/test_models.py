import json
from itertools import count

import numpy as np
import psutil
import pytest
import timm
import torch
from safetensors.torch import save_file

from mapmend.core.errors import InputError
from mapmend.models.bundle import DESCRIPTION, WEIGHTS, Bundle
from mapmend.models.device import Device
from mapmend.models.networks import factory as network
from mapmend.models.networks.unet import loss
from mapmend.models.training.checkpoint import serialise
from mapmend.models.training.sampler import Sampler
from mapmend.models.training.validation import Trial

BUNDLE = Bundle(encoder="resnet18", widths=(8, 8), bands=4, resolution=1, classes=("building",))
CPU = Device.choose("cpu")


def test_a_batch_depends_on_its_seed_alone_and_keeps_image_and_target_together(sampler):
    image, target, weight = sampler.batch(1, 2)
    assert not np.array_equal(sampler.batch(1, 3)[0], image)
    assert np.array_equal(sampler.batch(1, 2)[0], image)
    assert np.array_equal(image[:, 0] > 128, target[:, 0]) and weight.any(axis=(1, 2, 3)).all()


@pytest.mark.parametrize("variety", ["tilts", "turns"])
def test_varied_crops_keep_image_and_target_together(sampler, variety):
    image, target, _ = Sampler(sampler.samples, variety).batch(0)
    assert ((image[:, 0] > 128) == target[:, 0]).mean() > 0.985 and target[:, 0].mean() > 0.08
    assert not np.array_equal(target, sampler.batch(0)[1])


def test_crops_come_from_more_blocks_than_can_be_open_and_are_drawn_ahead(sampler):
    many, before = Sampler(sampler.samples * 5000), psutil.Process().num_fds()
    for number, (image, *_) in zip((3, 5, 7), many.batches((1,), count(3, 2))):
        assert np.array_equal(image, many.batch(1, number)[0])
    assert psutil.Process().num_fds() <= before


def test_pixels_without_weight_teach_nothing():
    logits = torch.zeros(1, 3, 4, 4, requires_grad=True)
    weight = (torch.arange(4) < 2).float().expand(1, 3, 4, 4)
    loss(logits, torch.ones(1, 3, 4, 4), weight).backward()
    assert (logits.grad[..., :2] < 0).all() and not logits.grad[..., 2:].any()


def test_thresholds_are_half_of_what_the_model_gives_to_labels(sampler):
    class HalfSure(torch.nn.Module):
        def forward(self, image):
            return torch.where(image[:, :3] > 128, 0.6, 0.01).logit()

    thresholds = Trial(HalfSure(), sampler, CPU).thresholds()
    assert thresholds.model_dump() == {"building": 0.3, "outline": 0.36, "road": 0.5}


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
    model = torch.nn.Module()
    model.forward = draw
    assert Trial(model, sampler, CPU).collapsed() == collapsed


def test_local_encoder_weights_are_loaded_and_spread_to_four_bands(tmp_path):
    given = timm.create_model("resnet18").state_dict()
    save_file(given, path := tmp_path / "w.safetensors")
    encoder = network.create(BUNDLE, path, 0).unet.encoder.model
    assert torch.equal(encoder.layer2[0].conv1.weight, given["layer2.0.conv1.weight"])
    assert torch.allclose(encoder.conv1.weight[:, 3], given["conv1.weight"][:, 0] * 0.75)
    path.write_text("not weights")
    with pytest.raises(InputError, match="--encoder-weights none"):
        network.create(BUNDLE, path, 0)


def test_a_damaged_or_newer_bundle_is_refused(tmp_path):
    BUNDLE.write(tmp_path, serialise({"a": torch.zeros(99)}))
    with pytest.raises(InputError, match="do not fit"):
        network.load(tmp_path)
    (tmp_path / WEIGHTS).write_bytes((tmp_path / WEIGHTS).read_bytes()[:-9])
    with pytest.raises(InputError, match="not a whole model bundle"):
        Bundle.read(tmp_path)
    (tmp_path / DESCRIPTION).write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="Upgrade"):
        Bundle.read(tmp_path)
