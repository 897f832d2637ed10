"""Augmenting a batch in torch, on the device that trains on it."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from ..device import Device
from .sampler import Windows

Tensors = tuple[Tensor, Tensor, Tensor]
"""A `Batch` as float32, on its device."""


def augment(windows: Windows, outputs: int, device: Device) -> Tensors:
    """Return what `Sampler.augment` does, but for rounding.

    Args:
        windows: The batch. Only its 8-bit planes and a few numbers a crop go to the device.
        outputs: How many planes the targets and weights are unpacked to.
        device: Where the tensors are made.
    """
    there = device.upload
    planes, first = there(windows.planes), windows.moves[0]
    matrices = np.array([move.to_window() for move in windows.moves], np.float32)
    grid = _grid(there(matrices), first.side, planes.shape[-1])
    mode = "nearest" if first.affine is None else "bicubic"
    image = grid_sample(planes[:, :-2].float(), grid, mode, align_corners=True)
    image = image.round().clamp(0, 255)
    jittered = (image - 128) * there(windows.jitter.contrast) + there(windows.jitter.grey)
    packed = grid_sample(planes[:, -2:].float(), grid, "nearest", align_corners=True).byte()
    shifts = torch.arange(7, 7 - outputs, -1, device=device.name).byte()[:, None, None]
    target, weight = ((packed[:, n, None] >> shifts & 1).float() for n in range(2))
    return jittered.clamp(1, 255) * (image > 0), target, weight


def _grid(matrices: Tensor, side: int, window: int) -> Tensor:
    """Return where each crop's pixels lie in its window: (crops, side, side, 2), from -1 to 1.

    It takes no matrix product, which a GPU may be set to round to ten bits.
    """
    places = torch.arange(side, device=matrices.device)
    by_column, by_row, offset = matrices[:, None, None].unbind(-1)
    pixels = by_column * places[:, None] + by_row * places[:, None, None] + offset
    return pixels * (2 / (window - 1)) - 1
