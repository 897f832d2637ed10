"""A patch discriminator with a least-squares loss and a history of fakes."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call

from ...crops import CROP

WIDTHS = 32, 64, 128
"""The channels after each halving."""
HISTORY = 32
"""How many earlier fakes are kept."""


class Discriminator(nn.Module):
    """Scores patches of 38 pixels: 1 for real, and 0 for generated.

    Its pictures are (crops, channels, CROP, CROP).
    """

    history: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(channels, WIDTHS[0], 4, 2, 1), nn.LeakyReLU(0.2))
        for before, after in pairwise(WIDTHS):
            halve = nn.Conv2d(before, after, 4, 2, 1, bias=False)
            self.layers.extend([halve, nn.GroupNorm(1, after), nn.LeakyReLU(0.2)])
        self.layers.append(nn.Conv2d(WIDTHS[-1], 1, 3, padding=1))
        empty = torch.full((HISTORY, channels, CROP, CROP), torch.nan)
        self.register_buffer("history", empty, persistent=False)

    def generator_loss(self, fake: Tensor) -> Tensor:
        """Return the loss of the generator that made `fake`. No gradient reaches this module."""
        frozen = {name: weight.detach() for name, weight in self.layers.named_parameters()}
        return (functional_call(self.layers, frozen, fake).float() - 1).square().mean()

    def loss(self, real: Tensor, fake: Tensor, rng: np.random.Generator) -> Tensor:
        """Return the discriminator's own loss. No gradient reaches the generator.

        Args:
            real: Real pictures.
            fake: As many generated ones.
            rng: Chooses the earlier fakes that stand in for half of these.
        """
        pictures = torch.cat([real, self._with_history(fake.detach(), rng)])
        real_scores, fake_scores = self.layers(pictures).float().chunk(2)
        return ((real_scores - 1).square().mean() + fake_scores.square().mean()) / 2

    def _with_history(self, fakes: Tensor, rng: np.random.Generator) -> Tensor:
        """Return the fakes with half swapped for earlier ones, so old tricks are not forgotten."""
        new, rest = fakes.chunk(2)
        places = rng.choice(HISTORY, len(new), replace=False).tolist()
        old = self.history[places]
        self.history[places] = new
        return torch.cat([torch.where(old.isnan(), new, old), rest])
