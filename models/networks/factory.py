"""Making, loading and saving a network of any family."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch.utils.flop_counter import FlopCounterMode

from ...core.errors import InputError
from ..bundle import MISFIT, WEIGHTS, Bundle, Family
from ..tensors import serialise
from .cyclegan.network import CycleGAN
from .pretrained import load_imagenet, load_local
from .unet import UNet

FAMILIES: dict[Family, type[UNet]] = {"unet": UNet, "cyclegan": CycleGAN}
"""By a bundle's `architecture`."""


def create(bundle: Bundle, encoder_weights: str, seed: int) -> UNet:
    """Return a new network.

    Args:
        bundle: Its description.
        encoder_weights: `imagenet`, `none` or the path of a safetensors file.
        seed: For torch's global generator, which draws the other weights.

    Raises:
        InputError: If the encoder or its weights cannot be had.
    """
    torch.manual_seed(seed)
    try:
        network = FAMILIES[bundle.architecture](bundle)
    except (RuntimeError, ValueError) as error:
        raise InputError(
            f"Cannot build a U-Net on the encoder {bundle.encoder}: {error}. Name a timm ResNet."
        ) from error
    encoder = network.unet.encoder.model
    if encoder_weights == "imagenet":
        load_imagenet(encoder, bundle)
    elif encoder_weights != "none":
        load_local(encoder, bundle, encoder_weights)
    return network


def load(folder: Path, bundle: Bundle | None = None) -> UNet:
    """Return the network that a bundle folder holds.

    Args:
        folder: The bundle folder.
        bundle: A description to use in place of the folder's own. If it is of a CycleGAN and the
            folder holds a U-Net, the further networks start afresh, and alike in every process.

    Raises:
        InputError: If the folder is not whole, or its weights do not fit the description.
    """
    stored = Bundle.read(folder)
    bundle = bundle or stored
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        network = FAMILIES[bundle.architecture](bundle)
    fresh = {} if bundle.architecture == stored.architecture else network.state_dict()
    try:
        network.load_state_dict(fresh | load_file(folder / WEIGHTS))
    except (SafetensorError, RuntimeError) as error:
        raise InputError(MISFIT.format(folder)) from error
    return network


def save(network: UNet, bundle: Bundle, folder: Path) -> None:
    """Write a bundle folder with a network's weights, and `bundle` as their description."""
    bundle.write(folder, serialise(network.state_dict()))


def operations(bundle: Bundle) -> int:
    """Return the floating-point operations that predicting one pixel takes."""
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        UNet(bundle).eval()(torch.empty(1, bundle.bands, 64, 64))
    return counter.get_total_flops() // 64**2
