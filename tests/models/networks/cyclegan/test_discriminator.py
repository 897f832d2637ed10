import numpy as np
import torch

from mapmend.models.networks.cyclegan.discriminator import Discriminator


def test_generator_and_discriminator_each_learn_from_their_own_loss():
    discriminator, fake = Discriminator(3), torch.zeros(2, 3, 96, 96, requires_grad=True)
    discriminator.generator_loss(fake).backward()
    assert fake.grad.any() and all(p.grad is None for p in discriminator.parameters())
    fake.grad = None
    discriminator.loss(torch.ones_like(fake), fake, np.random.default_rng(0)).backward()
    assert fake.grad is None and all(p.grad.any() for p in discriminator.parameters())


def test_a_discriminator_is_shown_earlier_fakes_and_a_bundle_keeps_none():
    discriminator, rng, shown = Discriminator(1), np.random.default_rng(0), []
    discriminator.layers.register_forward_pre_hook(
        lambda _, x: shown.append(x[0][8:, 0, 0, 0].tolist())
    )
    for number in range(1, 12):
        discriminator.loss(torch.zeros(8, 1, 96, 96), torch.full((8, 1, 96, 96), 1.0 * number), rng)
    assert shown[0] == [1] * 8 and 0 < min(shown[-1]) < 11 and shown[-1].count(11) >= 4
    assert "history" not in discriminator.state_dict()
