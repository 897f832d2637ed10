"""Where a network runs, and in the narrowest float type that is fast there."""

import os
import sys
import warnings
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from ..core.errors import InputError
from ..core.memory import keep_freed_memory
from .gpus import OR_THE_CPU, gpu_kind, gpus

Network = TypeVar("Network", bound=nn.Module)


@dataclass(frozen=True)
class Device:
    """A kind of processor, with the float type to compute in there."""

    name: str
    """`cpu`, `cuda` or `mps`."""
    dtype: torch.dtype
    """The float type of the arithmetic: bfloat16 or float32. Weights stay float32."""

    @classmethod
    def choose(cls, name: str, gpu: int | None = None) -> "Device":
        """Return a device with the narrowest float type that is fast on it.

        A GPU is then open until this process ends. float16 is never chosen, as its gradients
        overflow.

        Args:
            name: `cpu`, `cuda`, `mps`, or `auto` for a GPU if there is one.
            gpu: Which of the GPUs that this process sees, from 0. By default, its current one.

        Raises:
            InputError: If a kind of GPU is named and there is none, or if there is a GPU that
                does not work. Even `auto` does not pass over such a one, as the CPU may take days.
        """
        if not gpus(name):
            native = torch.cpu._is_avx512_bf16_supported()
            return cls("cpu", torch.bfloat16 if native else torch.float32)
        return _open_cuda(gpu) if gpu_kind() == "cuda" else cls("mps", torch.float32)

    @property
    def precision(self) -> str:
        """The name of its float type."""
        return str(self.dtype).removeprefix("torch.")

    def place(self, network: Network) -> Network:
        """Move a network here in place, in the channels-last layout, and return it."""
        keep_freed_memory()
        return network.to(self.name, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def upload(self, array: np.ndarray) -> Tensor:
        """Return an array as a tensor here. The copy to a CUDA GPU waits for no work there."""
        tensor, is_cuda = torch.from_numpy(array), self.name == "cuda"
        return (tensor.pin_memory() if is_cuda else tensor).to(self.name, non_blocking=is_cuda)

    def autocast(self) -> AbstractContextManager:
        """Return a context in which torch computes in this device's float type."""
        is_narrow = self.dtype != torch.float32
        return torch.autocast(self.name, self.dtype) if is_narrow else nullcontext()

    def __str__(self) -> str:
        model = f" ({torch.cuda.get_device_name()})" if self.name == "cuda" else ""
        return f"{self.name}{model}, {self.precision}"


def main() -> None:
    """Print the device that `auto` means, or exit with its refusal. `gpus.try_gpu` runs this."""
    try:
        print(Device.choose("auto"))
    except InputError as error:
        sys.exit(str(error))


def _open_cuda(gpu: int | None) -> Device:
    """Make a GPU this process's own, and refuse it unless a convolution runs there.

    PyTorch calls a GPU available even if it has no kernels for it, and only warns, at length.
    """
    _compute_reproducibly()
    with warnings.catch_warnings(action="ignore"):
        try:
            if gpu is not None:
                torch.cuda.set_device(gpu)
            ones = torch.ones(1, 8, 3, 3, device="cuda")
            torch.conv2d(ones, ones).item()
        except RuntimeError as error:
            raise InputError(_refusal(error)) from error
    native = torch.cuda.is_bf16_supported(including_emulation=False)
    return Device("cuda", torch.bfloat16 if native else torch.float32)


def _compute_reproducibly() -> None:
    """Have CUDA add in a fixed order, and keep float32 from being rounded to TF32's ten bits."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True, warn_only=True)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    torch.backends.cudnn.deterministic, torch.backends.cudnn.benchmark = True, False
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False


def _refusal(error: RuntimeError) -> str:
    """Return the cause and the remedy, on one line, of a GPU's failure to compute."""
    cause = str(error).partition("\n")[0].rstrip(".")
    if "no kernel image" not in cause:
        return (
            f"PyTorch {torch.__version__} cannot compute on the GPU: {cause}. Check that the GPU "
            f"is free and that this PyTorch supports it, {OR_THE_CPU}"
        )
    major, minor = torch.cuda.get_device_capability()
    return (
        f"PyTorch {torch.__version__} has no kernels for the {torch.cuda.get_device_name()} "
        f"(sm_{major}{minor}), only for {', '.join(torch.cuda.get_arch_list())}. Install a build "
        f"that has, from https://pytorch.org/get-started, {OR_THE_CPU}"
    )
