"""The U-Net: 8-bit pixels in, and a logit for each of the bundle's outputs out."""

from pathlib import Path

import numpy as np
import segmentation_models_pytorch as smp
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, interpolate

from ..bundle import Bundle
from ..crops import BatchSource
from ..device import Device


class UNet(nn.Module):
    """A U-Net on a timm encoder, and the interface of every family of networks.

    Another family extends it, and may replace `muon_kernels`, `loss` and `check_trained`. It keeps
    `forward`, so all families predict alike.
    """

    learning_rate = 3e-3
    """Adam's peak rate, for all but the kernels that Muon moves."""
    momentum = 0.9
    """The decay of both optimisers' first moment."""

    def __init__(self, bundle: Bundle) -> None:
        super().__init__()
        self.bundle = bundle
        self.unet = smp.Unet(
            f"tu-{bundle.encoder}",
            encoder_depth=len(bundle.widths) + 1,
            encoder_weights=None,
            decoder_channels=(*bundle.widths, 1),
            in_channels=bundle.bands,
        )
        del self.unet.decoder.blocks[-1]
        self.unet.segmentation_head = _head(bundle.widths[-1], len(bundle.outputs))

    def forward(self, pixels: Tensor) -> Tensor:
        """Return logits (crops, outputs, rows, columns) for pixels (crops, bands, rows, columns).

        Pixels are floats from 1 to 255, with 0 for no data.
        """
        scaled, zoom = self.normalise(pixels), self.bundle.zoom
        if zoom == 1:
            return self.unet(scaled)
        logits = self.unet(interpolate(scaled, scale_factor=zoom, mode="bicubic"))
        return interpolate(logits, pixels.shape[2:], mode="bilinear")

    def normalise(self, pixels: Tensor) -> Tensor:
        """Return pixels scaled by the bundle's mean and deviation, with 0 for no data."""
        scaled = (pixels - self.bundle.mean) / self.bundle.deviation * (pixels[:, :1] > 0)
        return scaled.contiguous(memory_format=torch.channels_last)

    def muon_kernels(self) -> list[Tensor]:
        """Return the convolution kernels that Muon moves: all but the head's."""
        return [parameter for parameter in self.unet.parameters() if parameter.ndim == 4][:-1]

    def loss(
        self, pixels: Tensor, target: Tensor, weight: Tensor, rng: np.random.Generator
    ) -> Tensor:
        """Return the scalar that training lowers on a minibatch. It reaches every parameter.

        Args:
            pixels: As for `forward`.
            target: (crops, outputs, rows, columns), 0 or 1.
            weight: Like `target`. A target counts only where this is 1.
            rng: For any random draw, so that resumed training matches unbroken training.
        """
        return segmentation_loss(self(pixels), target, weight)

    def check_trained(
        self, training: BatchSource, validation: BatchSource, device: Device, sheet: Path
    ) -> None:
        """Raise `MapmendError` if training has left the network unfit to use. A U-Net never does.

        Args:
            training: The crops that it was trained on.
            validation: Crops that it was not trained on.
            device: Where it is.
            sheet: The PNG file to write, for a family that draws a contact sheet.
        """


def _head(width: int, outputs: int) -> nn.Module:
    """Return the layers that turn `width` channels at half size into logits at full size.

    They draw four pixels from each cell, which is faster than a decoder block at full size.
    """
    convolution = nn.Conv2d(width, 4 * outputs, 3, padding=1)
    convolution.weight.data = convolution.weight.data[::4].repeat_interleave(4, 0)  # alike at first
    convolution.bias = nn.Parameter(torch.full([4 * outputs], -2.0))  # most ground is background
    return nn.Sequential(convolution, nn.PixelShuffle(2))


def segmentation_loss(logits: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """Return cross-entropy plus Dice loss over the pixels that have weight.

    All three arguments are (crops, outputs, rows, columns).
    """
    logits = logits.float().contiguous()
    entropy = binary_cross_entropy_with_logits(logits, target, weight, reduction="sum")
    probabilities, labels = logits.sigmoid() * weight, target * weight
    overlap = (probabilities * labels).sum((0, 2, 3))
    dice = (2 * overlap + 1) / ((probabilities + labels).sum((0, 2, 3)) + 1)
    return entropy / weight.sum().clamp(min=1) + 1 - dice.mean()
