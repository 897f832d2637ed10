"""Tensors as a safetensors file, for bundles and checkpoints alike."""

from safetensors.torch import save
from torch import Tensor


def serialise(tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    """Return the bytes of a safetensors file, whatever the tensors' device, layout and sharing."""
    copies = {name: tensor.cpu().contiguous().clone() for name, tensor in tensors.items()}
    return save(copies, metadata)
