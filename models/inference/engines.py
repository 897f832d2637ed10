"""What runs a trained network: OpenVINO where it is the faster, and else torch."""

import ctypes
import platform
import re
import sys
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..bundle import Bundle

PLAIN_RESNET = re.compile(r"resnet(18|34)(\..*)?")
GPU_BATCH = 8


class Engine(NamedTuple):
    name: str
    batch: int
    see: Callable[[np.ndarray], np.ndarray]
    """From (windows, bands, rows, columns) of 8-bit pixels to probabilities from 0 to 255."""


@cache
def gpus() -> int:
    """Importing torch takes seconds, so it is asked only where NVIDIA's driver is installed."""
    try:
        ctypes.CDLL("nvcuda" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    import torch

    return torch.cuda.device_count()


@lru_cache(1)
def engine(folder: Path, device: str, precision: str) -> Engine:
    on_cpu = device == "cpu" or (device == "auto" and not gpus())
    suits = platform.machine() in ("x86_64", "AMD64") and precision == "auto"
    if on_cpu and suits and PLAIN_RESNET.fullmatch(Bundle.read(folder).encoder):
        from .openvino_int8 import compiled

        return Engine("cpu, int8", 1, compiled(folder))
    return _torch(folder, device, precision)


def _torch(folder: Path, name: str, precision: str) -> Engine:
    import torch

    from ..device import Device
    from ..networks.factory import load

    device = Device.choose(name)
    if precision == "float32":
        device = Device(device.name, torch.float32)
    network = device.place(load(folder).eval())

    def see(images: np.ndarray) -> np.ndarray:
        with torch.inference_mode(), device.autocast():
            logits = network(torch.from_numpy(images).to(device.name).float())
        return (logits.float().sigmoid() * 255).round().byte().cpu().numpy()

    return Engine(str(device), GPU_BATCH if device.name == "cuda" else 1, see)
