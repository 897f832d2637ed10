from types import SimpleNamespace

import numpy as np
import pytest
import torch

from mapmend.models.bundle import Bundle
from mapmend.models.device import Device
from mapmend.models.networks import factory as network
from mapmend.models.networks.cyclegan.discriminator import Discriminator
from mapmend.models.networks.cyclegan.network import cycle_loss
from mapmend.models.networks.cyclegan.palette import paint, read
from mapmend.models.training.validation import Trial


def test_the_palette_has_its_colours_and_reads_back():
    ground, roof, wall, road = planes = torch.tensor([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 0, 1.0]])
    assert paint(planes).tolist() == [[1, 1, 1], [1, -1, 1], [1, -1, -1], [-1, 1, 1]]
    blend = (0.1 * ground + 0.2 * roof + 0.3 * wall + 0.4 * road)[None]
    assert torch.allclose(read(paint(blend)), blend)


def test_a_buildings_pixels_weigh_more_in_a_cycle():
    given, ones = torch.zeros(1, 3, 1, 2), torch.ones(1, 3, 1, 2)
    planes = torch.tensor([[1.0, 0], [0, 0], [0, 1]]).view(1, 3, 1, 2)
    on_roof, on_road = (cycle_loss(ones * miss, given, planes, ones) for miss in torch.eye(2))
    assert on_roof == 3 * on_road > 0


def test_generator_and_critic_each_learn_from_their_own_loss():
    critic, fake = Discriminator(3), torch.zeros(2, 3, 96, 96, requires_grad=True)
    critic.fooling(fake).backward()
    assert fake.grad.any() and all(p.grad is None for p in critic.parameters())
    fake.grad = None
    critic.judging(torch.ones_like(fake), fake, np.random.default_rng(0)).backward()
    assert fake.grad is None and all(p.grad.any() for p in critic.parameters())


def test_a_critic_is_shown_earlier_fakes_and_a_bundle_keeps_none():
    critic, rng, shown = Discriminator(1), np.random.default_rng(0), []
    critic.layers.register_forward_pre_hook(lambda _, x: shown.append(x[0][8:, 0, 0, 0].tolist()))
    for number in range(1, 12):
        critic.judging(torch.zeros(8, 1, 96, 96), torch.full((8, 1, 96, 96), 1.0 * number), rng)
    assert shown[0] == [1] * 8 and 0 < min(shown[-1]) < 11 and shown[-1].count(11) >= 4
    assert "history" not in critic.state_dict()


@pytest.mark.parametrize("paired", [True, False])
def test_only_paired_training_sees_a_photo_with_its_own_labels(sampler, paired):
    settings = {"encoder": "test_resnet", "widths": (8, 8), "bands": 4, "resolution": 1}
    bundle = Bundle(architecture="cyclegan", paired=paired, classes=(), **settings)

    def error(*batch):
        return network.create(bundle, None, 0).error(*batch, np.random.default_rng(0)).item()

    image, target, weight = (torch.tensor(array[:4]).float() for array in sampler.batch(0))
    before = error(image, target, weight)
    target[:2], image[2:] = 1 - target[:2], 255 - image[2:]
    assert (error(image, target, weight) != before) == paired


@pytest.mark.parametrize(("gain", "collapsed"), [(0, True), (20, False)])
def test_a_full_map_has_collapsed_even_where_the_photos_have_holes(gain, collapsed):
    class Lightness(torch.nn.Module):
        def forward(self, pixels):
            return torch.where(pixels > 0, gain * (pixels - 150.0) + 5, -5)

    image = np.random.default_rng(0).choice(np.uint8([0, 100, 200]), (4, 3, 32, 32))
    crops = SimpleNamespace(batch=lambda _: (image, image == 200, image > 0))
    assert bool(Trial(Lightness(), crops, Device("cpu", torch.float32)).collapsed()) == collapsed
