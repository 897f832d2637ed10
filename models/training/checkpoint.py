"""A training run's state between two steps, as one safetensors file."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.optim import Optimizer

from ...core.files import write_bytes


def serialise(tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    return save({name: t.cpu().contiguous().clone() for name, t in tensors.items()}, metadata)


def write(
    path: Path, network: nn.Module, optimisers: Sequence[Optimizer], progress: dict[str, Any]
) -> None:
    tensors = {f"network/{name}": tensor for name, tensor in _tensors(network).items()}
    for optimiser, owner, parameter in _moved(network, optimisers):
        tensors |= {f"{owner}/{name}": t for name, t in optimiser.state.get(parameter, {}).items()}
    write_bytes(path, serialise(tensors, {"progress": json.dumps(progress)}))


def restore(path: Path, network: nn.Module, optimisers: Sequence[Optimizer]) -> dict[str, Any]:
    """Load the network and the optimisers, and return the progress that was saved with them."""
    groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for name, tensor in load_file(path).items():
        group, _, name = name.partition("/")
        groups[group][name] = tensor
    saved = groups.pop("network")
    for name, tensor in _tensors(network).items():
        tensor.data.copy_(saved[name])
    for optimiser, owner, parameter in _moved(network, optimisers):
        for name, tensor in groups[owner].items():
            optimiser.state[parameter][name] = _laid_out(tensor, parameter)
    with safe_open(path, "pt") as file:
        return json.loads(file.metadata()["progress"])


def _moved(
    network: nn.Module, optimisers: Sequence[Optimizer]
) -> list[tuple[Optimizer, str, Tensor]]:
    """Each parameter with its optimiser and its name."""
    names = {parameter: name for name, parameter in network.named_parameters()}
    return [(one, names[p], p) for one in optimisers for p in one.param_groups[0]["params"]]


def _tensors(network: nn.Module) -> dict[str, Tensor]:
    """With the buffers that only training needs, which a bundle leaves out."""
    return network.state_dict() | dict(network.named_buffers())


def _laid_out(tensor: Tensor, parameter: Tensor) -> Tensor:
    """The fused optimiser assumes that a moment has its parameter's layout in memory."""
    return (
        parameter.detach().clone().copy_(tensor)
        if tensor.ndim
        else tensor.to(parameter.device, copy=True)
    )
