"""An encoder's pretrained weights, through timm's loader. Only safetensors files are read."""

from typing import Any

from huggingface_hub import try_to_load_from_cache
from safetensors import SafetensorError
from safetensors.torch import load_file
from timm.models import load_pretrained
from torch import Tensor, nn

from ...core.errors import InputError
from ..bundle import Bundle

HUB_FILE = "model.safetensors"
"""Naming it keeps timm from falling back on a pickle."""
REMEDY = (
    "Name a local copy with `--encoder-weights FILE.safetensors`, "
    "or do without with `--encoder-weights none`."
)


def load_imagenet(encoder: nn.Module, bundle: Bundle) -> None:
    """Load a timm encoder's ImageNet weights from Hugging Face, or from its cache.

    timm asks the hub even about a cached file, and so waits where a firewall drops the request.
    """
    repository = f"timm/{bundle.encoder}"
    try:
        cached = try_to_load_from_cache(repository, HUB_FILE)
        if isinstance(cached, str):
            _load(encoder, bundle.bands, state_dict=load_file(cached))
        else:
            _load(encoder, bundle.bands, hf_hub_id=repository, hf_hub_filename=HUB_FILE)
    except Exception as error:  # the hub's client raises many unrelated kinds
        raise InputError(
            f"Cannot fetch the ImageNet weights {repository}/{HUB_FILE} from Hugging Face "
            f"({type(error).__name__}). {REMEDY}"
        ) from error


def load_local(encoder: nn.Module, bundle: Bundle, path: str) -> None:
    """Load a timm encoder's weights from a safetensors file of the whole model."""
    try:
        # Given the path, timm would unpickle a file whose name has another suffix.
        _load(encoder, bundle.bands, state_dict=load_file(path))
    except (OSError, SafetensorError, KeyError, RuntimeError) as error:
        raise InputError(
            f"{path} does not hold timm's weights for {bundle.encoder}. {REMEDY}"
        ) from error


def _load(encoder: Any, bands: int, **origin: object) -> None:
    """Load every tensor of the encoder from `origin` alone, with its stem adapted to `bands`."""
    config = {"first_conv": encoder.pretrained_cfg["first_conv"], **origin}
    load_pretrained(encoder, config, in_chans=bands, filter_fn=_used_by, strict=True)


def _used_by(weights: dict[str, Tensor], encoder: nn.Module) -> dict[str, Tensor]:
    """Return the weights without the classifier and the stages that a shallow encoder lacks."""
    return {name: weights[name] for name in encoder.state_dict()}
