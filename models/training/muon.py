"""Muon (Jordan et al., 2024): a kernel moves about equally in every direction of its momentum."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

DECAY = 1
"""Else the kernels grow, and a step of the same size turns them ever less."""
ROUNDS = 3
QUINTIC = 3.4445, -4.775, 2.0315
"""An odd polynomial that drives a small singular value quickly to about 1."""


class Muon(torch.optim.Optimizer):
    """`lr` is the root mean square of a step, in every layer. `dtype` is for the arithmetic."""

    def __init__(self, kernels: Sequence[Tensor], dtype: torch.dtype) -> None:
        super().__init__([{"params": kernels}], {"lr": 0.0, "betas": (0.9,)})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        [group] = self.param_groups
        beta = group["betas"][0]
        for kernel in group["params"]:
            if not self.state[kernel]:
                self.state[kernel]["momentum"] = torch.zeros_like(kernel)
            momentum = self.state[kernel]["momentum"].lerp_(kernel.grad, 1 - beta)
            ahead = kernel.grad.lerp(momentum, beta).permute(0, 2, 3, 1)  # as it lies in memory
            move = _unit(_levelled(_unit(ahead.flatten(1)).to(self.dtype)).float())
            size = group["lr"] * kernel.numel() ** 0.5
            kernel.mul_(1 - group["lr"] * DECAY)
            kernel.permute(0, 2, 3, 1).sub_(move.reshape(ahead.shape), alpha=size)


def _levelled(matrix: Tensor) -> Tensor:
    """With the same singular vectors, and singular values that are more alike."""
    if matrix.shape[0] > matrix.shape[1]:
        return _levelled(matrix.T).T
    first, third, fifth = QUINTIC
    for _ in range(ROUNDS):
        square = matrix @ matrix.T
        powers = square.addmm(square, square, beta=third, alpha=fifth)
        matrix = matrix.addmm(powers, matrix, beta=first)
    return matrix


def _unit(matrix: Tensor) -> Tensor:
    return matrix.div_(matrix.norm().clamp(min=1e-12))
