"""The CycleGAN: the U-Net draws a map of a photo, and a second generator paints a photo of a map.

Only the U-Net predicts. It has batch statistics, which are fixed by then, where the usual instance
normalisation would make a pixel depend on the whole of its window.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call

from ...bundle import OUTPUTS, Bundle
from ..unet import UNet, loss
from .discriminator import Discriminator
from .palette import paint, read

CYCLE, MAP_CYCLE = 1, 3
BUILDING_EXTRA = 2
"""A building's pixel counts this much more in a cycle than others."""
SUPERVISED = 20
MAP_CRITIC, GRAIN = 0.1, 0.3
"""Its weight, and the noise on what it sees. It tells a drawn map from a given one too easily."""
GROUND, ROOF, ROAD = -0.5, 1.2, 0.8
"""How light each is painted at first. Without this start, dark trees become the roads."""


class CycleGAN(UNet):
    learning_rate, momentum = 1e-3, 0.5

    def __init__(self, bundle: Bundle) -> None:
        super().__init__(bundle)
        self.painter = PhotoGenerator(bundle.bands)
        self.map_critic, self.photo_critic = Discriminator(3), Discriminator(bundle.bands)

    def kernels(self) -> list[Tensor]:
        """The balance between generators and critics is set for Adam."""
        return []

    def draw(self, photo: Tensor) -> Tensor:
        """A map picture. Reading it gives the U-Net's own probabilities."""
        return paint(self.unet(photo).float().sigmoid())

    def error(
        self, pixels: Tensor, target: Tensor, weight: Tensor, rng: np.random.Generator
    ) -> Tensor:
        """Half of the crops give their photos, and the others, from elsewhere, their maps.

        A cycle teaches only its second generator, so the first cannot pass it a hidden code.
        """
        photo, maps_photo = self.scaled(pixels).chunk(2)
        (photos_target, planes), (photo_weight, map_weight) = target.chunk(2), weight.chunk(2)
        planes = planes * map_weight
        painted = self.painter(paint(planes), rng)
        drawn = self.draw(photo)
        seen = read(drawn) * photo_weight
        repainted = self.painter(paint(seen.detach().round()), rng)

        real, fake = paint(planes * photo_weight), paint(seen * map_weight)  # with the same holes
        real, fake = (p + p.new_tensor(rng.normal(0, GRAIN, p.shape)) for p in (real, fake))
        error = MAP_CRITIC * self.map_critic.fooling(fake) + self.map_critic.judging(
            real, fake, rng
        )
        error += self.photo_critic.fooling(painted) + self.photo_critic.judging(photo, painted, rng)
        error += CYCLE * cycle_loss(repainted, photo, seen, photo_weight.amax(1, keepdim=True))
        error += MAP_CYCLE * loss(self._aside(painted.detach()), planes, map_weight)
        if self.bundle.paired:
            error += SUPERVISED * loss(read(drawn).logit(1e-6), photos_target, photo_weight)
            error += CYCLE * cycle_loss(painted, maps_photo, planes, map_weight.amax(1, True))
        return error

    def _aside(self, painted: Tensor) -> Tensor:
        """Logits by the painted photos' own batch statistics, which are not kept for predicting."""
        statistics = {name: buffer.clone() for name, buffer in self.unet.named_buffers()}
        return functional_call(self.unet, statistics, painted)


def cycle_loss(returned: Tensor, given: Tensor, planes: Tensor, weight: Tensor) -> Tensor:
    """The mean absolute difference, in which buildings weigh more."""
    building = planes[:, [OUTPUTS.index("building")]].detach()
    return ((returned - given).abs() * weight * (1 + BUILDING_EXTRA * building)).mean()


class PhotoGenerator(nn.Module):
    """A map picture to a scaled photo. Noise gives it the trees that no map shows."""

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
        features = self.down(picture.contiguous(memory_format=torch.channels_last))
        noise = rng.standard_normal((len(features), self.noise, *features.shape[2:]))
        features = torch.cat([features, features.new_tensor(noise)], 1)
        features = features.contiguous(memory_format=torch.channels_last)
        for block in self.blocks:
            features = features + block(features)
        building, _, road = read(picture).split(1, 1)
        return self.up(features).float() / 2 + GROUND + ROOF * building + ROAD * road


def _layer(before: int, after: int, stride: int = 1, dilation: int = 1) -> nn.Module:
    convolution = nn.Conv2d(before, after, 3, stride, dilation, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU())
