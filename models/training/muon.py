"""Muon (Jordan et al., 2024): a kernel moves about equally in every direction of its momentum."""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor

WEIGHT_DECAY = 1
"""Without weight decay the kernels grow, and a step of the same size turns them ever less."""
ITERATIONS = 3
"""Of Newton-Schulz."""
QUINTIC = 3.4445, -4.775, 2.0315
"""The coefficients of an odd polynomial that drives a small singular value quickly to about 1."""
TINY = 1e-30
"""Stands for a norm of 0."""


class Muon(torch.optim.Optimizer):
    """The Muon optimiser. Its `lr` is the root mean square of a step, in every layer.

    Args:
        kernels: Convolution weights, each (out, in, rows, columns).
    """

    def __init__(self, kernels: Sequence[Tensor]) -> None:
        super().__init__([{"params": kernels}], {"lr": 0.0, "betas": (0.9,)})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Move each kernel by its orthogonalised momentum. `closure` is not used."""
        [group] = self.param_groups
        by_shape = defaultdict(list)
        for kernel in group["params"]:
            by_shape[kernel.shape].append(kernel)
        for kernels in by_shape.values():
            self._step(kernels, group["lr"], group["betas"][0])

    def _step(self, kernels: list[Tensor], rate: float, beta: float) -> None:
        """Move some kernels of one shape, as one batch of matrices."""
        in_memory_order = [kernel.permute(0, 2, 3, 1) for kernel in kernels]
        momenta = kernels[0].new_empty(len(kernels), *in_memory_order[0].shape)
        for kernel, nesterov in zip(kernels, momenta.permute(0, 1, 4, 2, 3)):
            if not self.state[kernel]:
                self.state[kernel]["momentum"] = torch.zeros_like(kernel)
            momentum = self.state[kernel]["momentum"].lerp_(kernel.grad, 1 - beta)
            torch.lerp(kernel.grad, momentum, beta, out=nesterov)  # type: ignore[arg-type]
        moves = orthogonalised(momenta.flatten(2)).reshape(momenta.shape)
        for kernel, move in zip(in_memory_order, moves):
            kernel.mul_(1 - rate * WEIGHT_DECAY).sub_(move, alpha=rate * kernel.numel() ** 0.5)


def orthogonalised(matrices: Tensor) -> Tensor:
    """Return matrices of norm 1 with the same singular vectors, and more equal singular values.

    Newton-Schulz iterates on the Gram matrix here, which for a 3 x 3 kernel is a ninth of the size.

    Args:
        matrices: (matrices, rows, columns).
    """
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    first, third, fifth = QUINTIC
    gram, factors = matrices @ matrices.mT, []
    gram /= gram.diagonal(0, 1, 2).sum(1).clamp(min=TINY)[:, None, None]
    for left in reversed(range(ITERATIONS)):
        factors.append(factor := gram.baddbmm(gram, gram, beta=third, alpha=fifth))
        factor.diagonal(0, 1, 2).add_(first)
        gram = factor @ gram @ factor if left else gram
    result = reduce(torch.bmm, factors) @ matrices
    return result.div_(torch.linalg.matrix_norm(result, keepdim=True).clamp(min=TINY))
