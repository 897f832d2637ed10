"""A patch discriminator with a least-squares loss and a history of fakes."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call

from ...training.sampler import CROP

WIDTHS = 32, 64, 128
HISTORY = 32


class Discriminator(nn.Module):
    """Scores patches of 38 pixels: 1 for real, and 0 for generated."""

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

    def fooling(self, fake: Tensor) -> Tensor:
        """The generator's loss. It leaves the critic's weights alone."""
        frozen = {name: weight.detach() for name, weight in self.layers.named_parameters()}
        return (functional_call(self.layers, frozen, fake).float() - 1).square().mean()

    def judging(self, real: Tensor, fake: Tensor, rng: np.random.Generator) -> Tensor:
        """The critic's loss. It leaves the generator's weights alone."""
        pictures = torch.cat([real, self._with_history(fake.detach(), rng)])
        of_real, of_fake = self.layers(pictures).float().chunk(2)
        return ((of_real - 1).square().mean() + of_fake.square().mean()) / 2

    def _with_history(self, fakes: Tensor, rng: np.random.Generator) -> Tensor:
        """Half change places with earlier ones, so that the critic keeps knowing old tricks."""
        new, rest = fakes.chunk(2)
        places = rng.choice(HISTORY, len(new), replace=False).tolist()
        old, self.history[places] = self.history[places], new
        return torch.cat([torch.where(old.isnan(), new, old), rest])
