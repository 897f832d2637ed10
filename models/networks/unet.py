"""The U-Net: 8-bit pixels in; logits of building, outline and road out."""

import numpy as np
import segmentation_models_pytorch as smp
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from ..bundle import OUTPUTS, Bundle


class UNet(nn.Module):
    learning_rate, momentum = 3e-3, 0.9
    """Adam's, for all but the kernels that Muon moves."""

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
        self.unet.segmentation_head = _head(bundle.widths[-1])

    def kernels(self) -> list[Tensor]:
        """Those that Muon moves: all but the head's."""
        return [parameter for parameter in self.unet.parameters() if parameter.ndim == 4][:-1]

    def forward(self, pixels: Tensor) -> Tensor:
        return self.unet(self.scaled(pixels))

    def scaled(self, pixels: Tensor) -> Tensor:
        scaled = (pixels - self.bundle.mean) / self.bundle.deviation * (pixels[:, :1] > 0)
        return scaled.contiguous(memory_format=torch.channels_last)

    def error(
        self, pixels: Tensor, target: Tensor, weight: Tensor, rng: np.random.Generator
    ) -> Tensor:
        """What training lowers on a minibatch. It reaches every parameter."""
        return loss(self(pixels), target, weight)


def _head(width: int) -> nn.Module:
    """It draws four pixels from each cell, which is faster than a block at full size."""
    convolution = nn.Conv2d(width, 4 * len(OUTPUTS), 3, padding=1)
    convolution.weight.data = convolution.weight.data[::4].repeat_interleave(4, 0)  # alike at first
    convolution.bias = nn.Parameter(torch.full([4 * len(OUTPUTS)], -2.0))  # most ground is neither
    return nn.Sequential(convolution, nn.PixelShuffle(2))


def loss(logits: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """Cross-entropy plus Dice, over the pixels that have weight."""
    logits = logits.float().contiguous()
    entropy = binary_cross_entropy_with_logits(logits, target, weight, reduction="sum")
    seen, mapped = logits.sigmoid() * weight, target * weight
    dice = (2 * (seen * mapped).sum((0, 2, 3)) + 1) / ((seen + mapped).sum((0, 2, 3)) + 1)
    return entropy / weight.sum().clamp(min=1) + 1 - dice.mean()
