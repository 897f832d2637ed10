"""A network's weights, and its gradients, each as one buffer with a copy in host memory."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn


class FlatBuffer:
    """A one-dimensional tensor on any device, and `host`, an array of its size for MPI."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor
        self._host = torch.empty(len(tensor), dtype=tensor.dtype, pin_memory=tensor.is_cuda)
        self.host = self._host.numpy()

    def fetch(self, part: slice = slice(None)) -> np.ndarray:
        """Copy a part of the tensor to `host`, and return that part of `host`."""
        self._host[part].copy_(self.tensor[part])
        return self.host[part]

    def add(self, array: np.ndarray) -> None:
        """Add an array in host memory to the tensor."""
        self.tensor += torch.from_numpy(array).to(self.tensor.device)

    def store(self) -> None:
        """Copy `host` to the tensor."""
        self.tensor.copy_(self._host)


class Learner:
    """One rank's weights and gradients, each as a `FlatBuffer`.

    Args:
        network: On its device already. Its parameters and their gradients become views of the
            two buffers.
    """

    def __init__(self, network: nn.Module) -> None:
        self.parameters = list(network.parameters())
        self.starts = np.cumsum([0, *(parameter.numel() for parameter in self.parameters)]).tolist()
        self.weights = FlatBuffer(self.parameters[0].new_zeros(self.starts[-1]))
        self.gradients = FlatBuffer(self.parameters[0].new_zeros(self.starts[-1]))
        for parameter, start in zip(self.parameters, self.starts):
            layout = parameter.shape, parameter.stride(), start
            parameter.data = self.weights.tensor.as_strided(*layout).copy_(parameter.data)
            parameter.grad = self.gradients.tensor.as_strided(*layout)

    def watch(self, ready_from: Callable[[int], None]) -> None:
        """Call `ready_from` in each backward pass with the index from which gradients are final."""
        ends = dict(zip(self.starts, self.starts[1:]))
        missing = set(self.starts[:-1])

        def arrived(start: int) -> None:
            missing.discard(start)
            ready_from(ends[max(missing)] if missing else 0)
            if not missing:
                missing.update(ends)

        for parameter, start in zip(self.parameters, self.starts):
            parameter.register_post_accumulate_grad_hook(lambda _, start=start: arrived(start))
