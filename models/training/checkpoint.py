"""A training run's state between two steps, as one safetensors file."""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.optim import Optimizer

from ...core.files import write_bytes
from ..tensors import serialise
from .summary import METADATA_KEY, TrainingSummary, read_summary

CHECKSUM_KEY = "crc32"
"""Under which a checkpoint's metadata holds the checksum of its tensors and its summary."""


def write_checkpoint(
    path: Path, network: nn.Module, optimisers: Sequence[Optimizer], summary: TrainingSummary
) -> None:
    """Write the network, the optimisers' state and the summary to a file, atomically."""
    tensors = {f"network/{name}": tensor for name, tensor in _tensors(network).items()}
    for optimiser, parameter_name, parameter in _optimised(network, optimisers):
        for name, tensor in optimiser.state.get(parameter, {}).items():
            tensors[f"{parameter_name}/{name}"] = tensor
    text = json.dumps(summary.to_json())
    metadata = {METADATA_KEY: text, CHECKSUM_KEY: _checksum(tensors, text)}
    write_bytes(path, serialise(tensors, metadata))


def is_whole(path: Path) -> bool:
    """Return whether a checkpoint file exists, and matches its checksum if it has one."""
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata()
        actual = _checksum(load_file(path), metadata[METADATA_KEY])
    except (FileNotFoundError, SafetensorError, KeyError, TypeError):
        return False
    return bool(metadata.get(CHECKSUM_KEY, actual) == actual)


def _checksum(tensors: dict[str, Tensor], summary: str) -> str:
    return str(zlib.crc32(serialise(tensors), zlib.crc32(summary.encode())))


def restore_checkpoint(
    path: Path, network: nn.Module, optimisers: Sequence[Optimizer]
) -> TrainingSummary:
    """Load the network and the optimisers in place, and return the summary saved with them."""
    groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, tensor in load_file(path).items():
        group, _, name = key.partition("/")
        groups[group][name] = tensor
    saved = groups.pop("network")
    for name, tensor in _tensors(network).items():
        tensor.data.copy_(saved[name])
    for optimiser, parameter_name, parameter in _optimised(network, optimisers):
        for name, tensor in groups[parameter_name].items():
            optimiser.state[parameter][name] = _laid_out_like(tensor, parameter)
    return read_summary(path)


def _optimised(
    network: nn.Module, optimisers: Sequence[Optimizer]
) -> Iterator[tuple[Optimizer, str, Tensor]]:
    """Yield each parameter's optimiser, its name and itself."""
    names = {parameter: name for name, parameter in network.named_parameters()}
    for optimiser in optimisers:
        for parameter in optimiser.param_groups[0]["params"]:
            yield optimiser, names[parameter], parameter


def _tensors(network: nn.Module) -> dict[str, Tensor]:
    """Return the state dict with the buffers that only training needs, which a bundle omits."""
    return network.state_dict() | dict(network.named_buffers())


def _laid_out_like(tensor: Tensor, parameter: Tensor) -> Tensor:
    """Return a copy of an optimiser's tensor with its parameter's device and layout in memory.

    The fused optimiser assumes that a moment has that layout. A scalar has none.
    """
    if tensor.ndim == 0:
        return tensor.to(parameter.device, copy=True)
    return parameter.detach().clone().copy_(tensor)
