"""Where a network runs, and in the narrowest float type that is fast there."""

from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import nn

from ..core.errors import InputError
from ..core.memory import keep_freed_memory

Network = TypeVar("Network", bound=nn.Module)


@dataclass(frozen=True)
class Device:
    """A kind of processor, with the float type to compute in there."""

    name: str
    """`cpu` or `cuda`."""
    dtype: torch.dtype
    """The float type of the arithmetic. Weights stay float32."""

    @classmethod
    def choose(cls, name: str, local_rank: int | None = None) -> "Device":
        """Return a device with the narrowest float type that is fast on it.

        Args:
            name: `cpu`, `cuda`, or `auto` for a GPU if there is one.
            local_rank: This process's number on its machine. It selects one of several GPUs.

        Raises:
            InputError: If `cuda` is named and there is none.
        """
        if name != "cpu" and torch.cuda.is_available():
            if local_rank is not None:
                torch.cuda.set_device(local_rank % torch.cuda.device_count())
            native = torch.cuda.is_bf16_supported(including_emulation=False)
            return cls("cuda", torch.bfloat16 if native else torch.float16)
        if name == "cuda":
            raise InputError("PyTorch finds no CUDA device here. Use `--device cpu` or `auto`.")
        native = torch.cpu._is_avx512_bf16_supported()
        return cls("cpu", torch.bfloat16 if native else torch.float32)

    def place(self, network: Network) -> Network:
        """Move a network here in place, in the channels-last layout, and return it."""
        keep_freed_memory()
        return network.to(self.name, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def autocast(self) -> torch.autocast:
        """Return a context in which torch computes in this device's float type."""
        return torch.autocast(self.name, self.dtype, enabled=self.dtype != torch.float32)

    def __str__(self) -> str:
        name = f"cuda ({torch.cuda.get_device_name()})" if self.name == "cuda" else "cpu"
        return f"{name}, {str(self.dtype).removeprefix('torch.')}"
