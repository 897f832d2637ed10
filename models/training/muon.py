"""Muon (Jordan et al., 2024): a kernel moves about equally in every direction of its momentum."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

WEIGHT_DECAY = 1
"""Without weight decay the kernels grow, and a step of the same size turns them ever less."""
ITERATIONS = 3
"""Of Newton-Schulz."""
QUINTIC = 3.4445, -4.775, 2.0315
"""The coefficients of an odd polynomial that drives a small singular value quickly to about 1."""


class Muon(torch.optim.Optimizer):
    """The Muon optimiser. Its `lr` is the root mean square of a step, in every layer.

    Args:
        kernels: Convolution weights, each (out, in, rows, columns).
        dtype: The float type of the Newton-Schulz arithmetic.
    """

    def __init__(self, kernels: Sequence[Tensor], dtype: torch.dtype) -> None:
        super().__init__([{"params": kernels}], {"lr": 0.0, "betas": (0.9,)})
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Move each kernel by its orthogonalised momentum. `closure` is not used."""
        [group] = self.param_groups
        beta = group["betas"][0]
        for kernel in group["params"]:
            if not self.state[kernel]:
                self.state[kernel]["momentum"] = torch.zeros_like(kernel)
            momentum = self.state[kernel]["momentum"].lerp_(kernel.grad, 1 - beta)
            nesterov = kernel.grad.lerp(momentum, beta).permute(0, 2, 3, 1)  # as it lies in memory
            matrix = _normalise(nesterov.flatten(1)).to(self.dtype)
            move = _normalise(newton_schulz(matrix).float())
            size = group["lr"] * kernel.numel() ** 0.5
            kernel.mul_(1 - group["lr"] * WEIGHT_DECAY)
            kernel.permute(0, 2, 3, 1).sub_(move.reshape(nesterov.shape), alpha=size)


def newton_schulz(matrix: Tensor) -> Tensor:
    """Return a matrix with the same singular vectors, and singular values that are nearer 1.

    The matrix's norm must be at most 1.
    """
    if matrix.shape[0] > matrix.shape[1]:
        return newton_schulz(matrix.T).T
    first, third, fifth = QUINTIC
    for _ in range(ITERATIONS):
        square = matrix @ matrix.T
        powers = square.addmm(square, square, beta=third, alpha=fifth)
        matrix = matrix.addmm(powers, matrix, beta=first)
    return matrix


def _normalise(matrix: Tensor) -> Tensor:
    """Scale a matrix in place to a Frobenius norm of 1, and return it."""
    return matrix.div_(matrix.norm().clamp(min=1e-12))
