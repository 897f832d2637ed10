"""The CycleGAN's second generator, from a map picture to a photo."""

import numpy as np
import torch
from torch import Tensor, nn

from .palette import BUILDING_PLANE, ROAD_PLANE, to_probabilities

GROUND_LIGHT, ROOF_LIGHT, ROAD_LIGHT = -0.5, 1.2, 0.8
"""How light each is painted at first. Without this start, dark trees become the roads."""


class PhotoGenerator(nn.Module):
    """Paints a normalised photo of a map picture. Noise gives it the trees that no map shows.

    Args:
        bands: The photo's.
        width: The channels of its residual blocks.
        noise: How many of those channels start as noise.
    """

    def __init__(self, bands: int, width: int = 48, noise: int = 4) -> None:
        super().__init__()
        self.noise = noise
        self.down = nn.Sequential(_layer(3, width // 2, 2), _layer(width // 2, width - noise, 2))
        self.blocks = nn.ModuleList(_layer(width, width, dilation=d) for d in (1, 2, 4, 1))
        self.up = nn.Sequential(
            nn.Upsample(scale_factor=2),
            _layer(width, width // 2),
            nn.Conv2d(width // 2, 4 * bands, 3, padding=1),
            nn.PixelShuffle(2),
        )

    def forward(self, picture: Tensor, rng: np.random.Generator) -> Tensor:
        """Return photos (crops, bands, rows, columns) of pictures (crops, 3, rows, columns)."""
        features = self.down(picture.contiguous(memory_format=torch.channels_last))
        noise = rng.standard_normal((len(features), self.noise, *features.shape[2:]))
        features = torch.cat([features, features.new_tensor(noise)], 1)
        features = features.contiguous(memory_format=torch.channels_last)
        for block in self.blocks:
            features = features + block(features)
        planes = to_probabilities(picture).split(1, 1)
        building, road = planes[BUILDING_PLANE], planes[ROAD_PLANE]
        texture = self.up(features).float() / 2
        return texture + GROUND_LIGHT + ROOF_LIGHT * building + ROAD_LIGHT * road


def _layer(before: int, after: int, stride: int = 1, dilation: int = 1) -> nn.Module:
    """Return a convolution from `before` to `after` channels, with BatchNorm and ReLU."""
    convolution = nn.Conv2d(before, after, 3, stride, dilation, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU())
