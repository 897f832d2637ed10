"""What runs a trained network: OpenVINO where it is the faster, and else torch."""

import platform
import re
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...core.errors import InputError
from ..bundle import Bundle
from ..gpus import gpus

PLAIN_RESNET = re.compile(r"resnet(18|34)(\..*)?")
"""The encoders that the 8-bit engine can build."""
GPU_BATCH = 8
"""How many windows a GPU takes at once."""


class Engine(NamedTuple):
    """A trained network that is ready to predict."""

    name: str
    """Its device and number type, for the user, such as `cpu, int8`."""
    outputs: int
    """How many planes it predicts."""
    batch_size: int
    """The most windows that `predict` takes at once."""
    predict: Callable[[np.ndarray], np.ndarray]
    """From uint8 (windows, bands, rows, columns) to uint8 (windows, outputs, rows, columns).

    A probability of 1 is 255.
    """


def fastest_precision(encoder: str, device: str) -> str:
    """Return `int8`, `bfloat16` or `float32`: the fastest for an encoder on a job's `device`."""
    if not gpus(device) and _has_int8() and PLAIN_RESNET.fullmatch(encoder):
        return "int8"
    from ..device import Device

    return Device.choose(device).precision


def load_engine(folder: Path, device: str, precision: str) -> Engine:
    """Return an engine for a bundle.

    Args:
        folder: The bundle folder.
        device: `auto`, `cpu`, `cuda` or `mps`.
        precision: `bfloat16`, `float32`, `int8`, which runs on the CPU, or `auto` for the fastest.

    Raises:
        InputError: If the bundle is damaged, or the device is not there or does not work.
    """
    bundle = Bundle.read(folder)
    precision = fastest_precision(bundle.encoder, device) if precision == "auto" else precision
    if precision != "int8":
        return _torch_engine(folder, device, precision)
    if not _has_int8():
        raise InputError(
            "This job began to predict in int8, which needs OpenVINO on an x86 CPU. Go on with it "
            "on such machines, or run it with `--precision float32`."
        )
    from .openvino_int8 import compile_bundle

    return Engine("cpu, int8", len(bundle.outputs), 1, compile_bundle(folder))


def _has_int8() -> bool:
    return platform.machine() in ("x86_64", "AMD64") and bool(find_spec("openvino"))


def _torch_engine(folder: Path, device_name: str, precision: str) -> Engine:
    """Return an engine that runs the network in torch."""
    import torch

    from ..device import Device
    from ..networks.factory import load

    device = Device(Device.choose(device_name).name, getattr(torch, precision))
    network = device.place(load(folder).eval())

    def predict(images: np.ndarray) -> np.ndarray:
        with torch.inference_mode(), device.autocast():
            logits = network(device.upload(images).float())
        return (logits.float().sigmoid() * 255).round().byte().cpu().numpy()

    batch_size = 1 if device.name == "cpu" else GPU_BATCH
    return Engine(str(device), len(network.bundle.outputs), batch_size, predict)
