"""The U-Net on a plain ResNet as an OpenVINO graph in 8-bit integers. It needs no torch.

A layer's range comes from its BatchNorm, which sets each channel's mean and spread, so no sample
of imagery is needed.
"""

import os
import sys
from collections.abc import Callable
from itertools import count, takewhile
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from safetensors.numpy import load_file

from ...core.errors import InputError
from ..bundle import MISFIT, WEIGHTS, Bundle

# Without this, OpenVINO reports each import to its maker.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]

import openvino as ov  # noqa: E402
import openvino.opset13 as op  # noqa: E402

SPREADS = 7
WEIGHT_STEPS = 63
"""Seven bits: with eight, sums overflow on processors without VNNI."""


class Layer(NamedTuple):
    node: Any
    mean: np.ndarray
    spread: np.ndarray

    def rectified(self) -> "Layer":
        return self._replace(node=op.relu(self.node)).quantised()

    def quantised(self) -> "Layer":
        span = np.float32(0), (self.mean + SPREADS * self.spread).max()
        return self._replace(node=op.fake_quantize(self.node, *span, *span, 256))


def compiled(folder: Path) -> Callable[[np.ndarray], np.ndarray]:
    bundle, weights = Bundle.read(folder), load_file(folder / WEIGHTS)
    pixels = op.parameter([1, bundle.bands, -1, -1], np.uint8)
    centre = np.float32(round(bundle.mean))
    centred, span = op.subtract(op.convert(pixels, np.float32), centre), (-centre, 255 - centre)
    try:
        logits = _unet(op.fake_quantize(centred, *span, *span, 256), weights, bundle)
    except (KeyError, ValueError, RuntimeError) as error:
        raise InputError(MISFIT.format(folder)) from error
    seen = op.convert(
        op.add(op.multiply(op.sigmoid(logits), np.float32(255)), np.float32(0.5)), np.uint8
    )
    settings = {"INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
    settings["INFERENCE_NUM_THREADS"] = os.environ.get("OMP_NUM_THREADS", "0").split(",")[0]
    model, lock = ov.Core().compile_model(ov.Model([seen], [pixels]), "CPU", settings), Lock()

    def see(images: np.ndarray) -> np.ndarray:
        with lock:  # a worker may have several threads
            return model(images + (images[:, :1] == 0) * np.uint8(centre))[0]

    return see


def _unet(image: Any, weights: dict[str, np.ndarray], bundle: Bundle) -> Any:
    def layer(node: Any, conv: str, norm: str, stride: int = 1, gain: float = 1) -> Layer:
        gamma, beta, mean, variance = (
            weights[f"unet.{norm}.{name}"]
            for name in ("weight", "bias", "running_mean", "running_var")
        )
        scale = gamma / np.sqrt(variance + 1e-5)
        kernel = weights[f"unet.{conv}.weight"] * scale[:, None, None, None] * np.float32(gain)
        return Layer(_convolve(node, kernel, beta - mean * scale, stride), beta, abs(gamma))

    def numbers(pattern: str, start: int = 0) -> list[int]:
        return [*takewhile(lambda n: f"unet.{pattern.format(n)}.weight" in weights, count(start))]

    def block(given: Layer, name: str, stride: int) -> Layer:
        inner = layer(given.node, f"{name}.conv1", f"{name}.bn1", stride).rectified()
        inner = layer(inner.node, f"{name}.conv2", f"{name}.bn2")
        if stride > 1:
            given = layer(given.node, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        node, mean = op.add(inner.node, given.node), inner.mean + given.mean
        return Layer(node, mean, np.hypot(inner.spread, given.spread)).rectified()

    x = layer(
        image, "encoder.model.conv1", "encoder.model.bn1", 2, 1 / bundle.deviation
    ).rectified()
    skips = [x]
    x = x._replace(node=op.max_pool(x.node, [2, 2], [1, 1], [1, 1], [1, 1], [3, 3]).output(0))
    for stage in range(1, len(bundle.widths) + 1):
        for number in numbers(f"encoder.model.layer{stage}.{{}}.conv1"):
            x = block(x, f"encoder.model.layer{stage}.{number}", 1 + (stage > 1 and not number))
        skips.append(x)
    skips.pop()
    for number in range(len(bundle.widths)):
        doubled = op.interpolate(x.node, np.array([1, 1, 2, 2], np.float32), "nearest", "scales")
        nodes, *statistics = zip(x._replace(node=doubled), skips.pop())
        x = Layer(op.concat([*nodes], 1), *map(np.concatenate, statistics)).quantised()
        for conv in (f"decoder.blocks.{number}.conv{half}" for half in (1, 2)):
            x = layer(x.node, f"{conv}.0", f"{conv}.1").rectified()
    head = "unet.segmentation_head.0"
    cells = _convolve(x.node, weights[f"{head}.weight"], weights[f"{head}.bias"])
    return op.depth_to_space(cells, "depth_first", 2)


def _convolve(node: Any, kernel: np.ndarray, bias: np.ndarray, stride: int = 1) -> Any:
    step = np.maximum(abs(kernel).max((1, 2, 3), keepdims=True), 1e-12) / WEIGHT_STEPS
    kernel = op.convert(op.constant((kernel / step).round().astype(np.int8)), np.float32) * step
    pad = [kernel.shape[-1] // 2] * 2
    return op.convolution(node, kernel, [stride] * 2, pad, pad, [1, 1]) + bias[None, :, None, None]
