"""A network of either family, new or from a bundle."""

from pathlib import Path

import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from safetensors import SafetensorError
from safetensors.torch import load_file
from timm.models import adapt_input_conv
from torch.utils.flop_counter import FlopCounterMode

from ...core.errors import InputError
from ..bundle import MISFIT, WEIGHTS, Bundle
from .cyclegan.network import CycleGAN
from .unet import UNet

FAMILIES: dict[str, type[UNet]] = {"unet": UNet, "cyclegan": CycleGAN}
REMEDY = (
    "Name a local copy with `--encoder-weights FILE.safetensors`, "
    "or do without with `--encoder-weights none`."
)


def load(folder: Path, bundle: Bundle | None = None) -> UNet:
    """A bundle's network, or its weights in one that is described otherwise."""
    bundle = bundle or Bundle.read(folder)
    network = FAMILIES[bundle.architecture](bundle)
    try:
        network.load_state_dict(load_file(folder / WEIGHTS))
    except (SafetensorError, RuntimeError) as error:
        raise InputError(MISFIT.format(folder)) from error
    return network


def operations(bundle: Bundle) -> int:
    """The arithmetic of predicting a pixel."""
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        UNet(bundle).eval()(torch.empty(1, bundle.bands, 64, 64))
    return counter.get_total_flops() // 64**2


def encoder_file(encoder: str, weights: str) -> Path | None:
    """The encoder's first weights: `imagenet`, `none` or a file's path."""
    if weights != "imagenet":
        return None if weights == "none" else Path(weights)
    where = f"timm/{encoder}", "model.safetensors"
    try:
        cached = try_to_load_from_cache(*where)
        return Path(cached if isinstance(cached, str) else hf_hub_download(*where))
    except Exception as error:  # the hub's client raises many unrelated kinds
        raise InputError(
            f"Cannot fetch the ImageNet weights {'/'.join(where)} from Hugging Face "
            f"({type(error).__name__}). {REMEDY}"
        ) from error


def create(bundle: Bundle, encoder_weights: Path | None, seed: int) -> UNet:
    torch.manual_seed(seed)
    try:
        network = FAMILIES[bundle.architecture](bundle)
    except (RuntimeError, ValueError) as error:
        raise InputError(
            f"Cannot build a U-Net on the encoder {bundle.encoder}: {error}. Name a timm ResNet."
        ) from error
    if encoder_weights:
        encoder = network.unet.encoder.model
        try:
            given = load_file(encoder_weights)
            weights = {name: given[name] for name in encoder.state_dict()}
            stem = next(iter(weights))
            weights[stem] = adapt_input_conv(bundle.bands, weights[stem])
            encoder.load_state_dict(weights)
        except (OSError, SafetensorError, KeyError, RuntimeError) as error:
            raise InputError(
                f"{encoder_weights} does not hold timm's weights for {bundle.encoder}. {REMEDY}"
            ) from error
    return network
