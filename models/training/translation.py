"""Translating a flight into the look of the imagery that a network was trained on.

A bundle has no photos, but its BatchNorm layers remember the mean and the variance of every feature
in them. So a small filter learns to change the flight until the network finds those again.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ..bundle import Bundle
from ..crops import BATCH, CROP
from ..device import Device
from ..networks.unet import UNet

STEPS, LEARNING_RATE = 60, 2e-3
TRIES = 8
"""So many crops are drawn for each that is used, and those with the most imagery are kept."""


class Translator(nn.Module):
    """Two convolutions that change a photo's colours and sharpness, and at first nothing."""

    def __init__(self, bundle: Bundle, width: int = 16) -> None:
        super().__init__()
        self.mean, self.deviation = bundle.mean, bundle.deviation
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            self.first = nn.Conv2d(bundle.bands, width, 5, padding=2)
            self.last = nn.Conv2d(width, bundle.bands, 3, padding=1)
        for parameter in self.last.parameters():
            nn.init.zeros_(parameter)

    def forward(self, pixels: Tensor) -> Tensor:
        """Return translated (crops, bands, rows, columns) from 1 to 255, with 0 for no data."""
        has_data = pixels[:, :1] > 0
        scaled = (pixels - self.mean) / self.deviation * has_data
        change = self.last(nn.functional.gelu(self.first(scaled)))
        return (pixels + self.deviation * change).clamp(1, 255) * has_data

    def translate(self, images: np.ndarray) -> np.ndarray:
        """Return `forward` of 8-bit images, in 8 bits."""
        with torch.inference_mode():
            return self(torch.from_numpy(images).float()).round().byte().numpy()


def fit_translator(network: UNet, images: Sequence[np.ndarray]) -> Translator:
    """Return a translator, trained on the CPU, under which some images look familiar to a network.

    Args:
        network: It is left frozen, and is of no further use.
        images: Each uint8 (bands, rows, columns), with sides of at least `CROP`.
    """
    device, translator, distances = Device.choose("cpu"), Translator(network.bundle), []
    for layer in device.place(network).eval().requires_grad_(False).unet.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.register_forward_pre_hook(lambda *call: distances.append(_distance(*call)))
    optimiser = torch.optim.Adam(translator.parameters(), LEARNING_RATE)
    for step in range(STEPS if images else 0):
        distances.clear()
        translated = translator(_crops(images, round(CROP / network.bundle.zoom), step))
        with device.autocast():
            network(translated)
        optimiser.zero_grad()
        torch.stack(distances).mean().backward()
        optimiser.step()
    return translator


def _distance(layer: nn.BatchNorm2d, inputs: tuple[Tensor]) -> Tensor:
    """Return how far the statistics of a layer's input lie from those that it has stored."""
    assert layer.running_mean is not None and layer.running_var is not None
    variance, mean = torch.var_mean(inputs[0].float(), (0, 2, 3))
    stored = layer.running_var + layer.eps
    spread = ((variance + layer.eps) / stored).log() / 2
    return ((mean - layer.running_mean).square() / stored + spread.square()).mean()


def _crops(images: Sequence[np.ndarray], side: int, seed: int) -> Tensor:
    """Return a minibatch of random crops, with as little missing data as a few tries find."""
    rng, crops = np.random.default_rng(seed), []
    for index in rng.integers(len(images), size=TRIES * BATCH):
        top, left = rng.integers(np.subtract(images[index].shape[1:], side - 1))
        crops.append(images[index][:, top : top + side, left : left + side])
    crops.sort(key=lambda crop: -np.count_nonzero(crop[0]))
    return torch.from_numpy(np.array(crops[:BATCH])).float()
