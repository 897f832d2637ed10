"""The U-Net on a plain ResNet as an OpenVINO graph in 8-bit integers. It needs no torch.

A layer's range comes from its BatchNorm, which sets each channel's mean and deviation, so no sample
of imagery is needed.
"""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import cv2
import numpy as np
from safetensors.numpy import load_file

from ...core.errors import InputError
from ..bundle import MISFIT, WEIGHTS, Bundle

# Without this, OpenVINO reports each import to its maker.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]

import openvino as ov  # noqa: E402
import openvino.opset13 as op  # noqa: E402

RANGE_DEVIATIONS = 7
"""An activation is clipped this many standard deviations above its mean."""
WEIGHT_LEVELS = 63
"""A weight's largest integer. Seven bits: with eight, sums overflow on processors without VNNI."""
SIDES = np.array([2, 3])
"""The axes of the rows and the columns."""
Weights = dict[str, np.ndarray]


class Activation(NamedTuple):
    """A node of the graph, with the mean and standard deviation of each of its channels."""

    node: Any
    mean: np.ndarray
    deviation: np.ndarray

    def rectified(self) -> "Activation":
        """Return it after a ReLU, in 8 bits."""
        return self._replace(node=op.relu(self.node)).quantised()

    def quantised(self) -> "Activation":
        """Return it in 256 levels, from 0 to the top of its widest channel's range."""
        span = np.float32(0), (self.mean + RANGE_DEVIATIONS * self.deviation).max()
        return self._replace(node=op.fake_quantize(self.node, *span, *span, 256))


def compile_bundle(folder: Path) -> Callable[[np.ndarray], np.ndarray]:
    """Return a bundle's network as an `Engine.predict` that takes one window at a time.

    Raises:
        InputError: If the weights do not fit the bundle's description.
    """
    bundle, weights = Bundle.read(folder), load_file(folder / WEIGHTS)
    pixels = op.parameter([1, bundle.bands, -1, -1], np.uint8)
    centre = np.float32(round(bundle.mean))
    centred = op.subtract(op.convert(pixels, np.float32), centre)
    span = -centre, 255 - centre
    try:
        logits = _unet(op.fake_quantize(centred, *span, *span, 256), weights, bundle)
    except (KeyError, ValueError, RuntimeError) as error:
        raise InputError(MISFIT.format(folder)) from error
    if bundle.zoom != 1:
        zoomed = op.convert(op.gather(op.shape_of(pixels), SIDES, 0), np.float32)
        sizes = op.convert(
            op.add(op.divide(zoomed, np.float32(bundle.zoom)), np.float32(0.5)), np.int64
        )
        logits = op.interpolate(logits, sizes, "linear_onnx", "sizes", axes=SIDES)
    scaled = op.multiply(op.sigmoid(logits), np.float32(255))
    probabilities = op.convert(op.add(scaled, np.float32(0.5)), np.uint8)
    settings = {"INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
    settings["INFERENCE_NUM_THREADS"] = os.environ.get("OMP_NUM_THREADS", "0").split(",")[0]
    model = ov.Core().compile_model(ov.Model([probabilities], [pixels]), "CPU", settings)
    lock = Lock()

    def predict(images: np.ndarray) -> np.ndarray:
        [image] = images + (images[:, :1] == 0) * np.uint8(centre)
        if bundle.zoom != 1:  # OpenVINO's own cubic interpolation takes ten times as long
            size = [int(side * bundle.zoom) for side in image.shape[:0:-1]]
            image = np.stack(
                [cv2.resize(band, size, interpolation=cv2.INTER_CUBIC) for band in image]
            )
        with lock:  # a worker may have several threads
            return model(image[None])[0]

    return predict


def _unet(image: Any, weights: Weights, bundle: Bundle) -> Any:
    """Return the node of the logits, given that of the centred pixels."""
    *skips, x = _encoder(image, weights, bundle)
    for number in range(len(bundle.widths)):
        skip = skips.pop()
        doubled = op.interpolate(x.node, np.array([1, 1, 2, 2], np.float32), "nearest", "scales")
        x = Activation(
            op.concat([doubled, skip.node], 1),
            np.concatenate([x.mean, skip.mean]),
            np.concatenate([x.deviation, skip.deviation]),
        ).quantised()
        for half in 1, 2:
            name = f"unet.decoder.blocks.{number}.conv{half}"
            x = _layer(x.node, weights, f"{name}.0", f"{name}.1").rectified()
    head = "unet.segmentation_head.0"
    cells = _convolve(x.node, weights[f"{head}.weight"], weights[f"{head}.bias"])
    return op.depth_to_space(cells, "depth_first", 2)


def _encoder(image: Any, weights: Weights, bundle: Bundle) -> list[Activation]:
    """Return the output of the ResNet's stem and of each stage, from fine to coarse."""
    name = "unet.encoder.model"
    x = _layer(image, weights, f"{name}.conv1", f"{name}.bn1", 2, 1 / bundle.deviation).rectified()
    stages = [x]
    x = x._replace(node=op.max_pool(x.node, [2, 2], [1, 1], [1, 1], [1, 1], [3, 3]).output(0))
    for stage in range(1, len(bundle.widths) + 1):
        number = 0
        while f"{name}.layer{stage}.{number}.conv1.weight" in weights:
            stride = 2 if stage > 1 and number == 0 else 1
            x = _residual_block(x, weights, f"{name}.layer{stage}.{number}", stride)
            number += 1
        stages.append(x)
    return stages


def _residual_block(x: Activation, weights: Weights, name: str, stride: int) -> Activation:
    """Return the output of the ResNet's basic block of this name."""
    branch = _layer(x.node, weights, f"{name}.conv1", f"{name}.bn1", stride).rectified()
    branch = _layer(branch.node, weights, f"{name}.conv2", f"{name}.bn2")
    if stride > 1:
        x = _layer(x.node, weights, f"{name}.downsample.0", f"{name}.downsample.1", stride)
    node, mean = op.add(branch.node, x.node), branch.mean + x.mean
    return Activation(node, mean, np.hypot(branch.deviation, x.deviation)).rectified()


def _layer(
    node: Any, weights: Weights, conv: str, norm: str, stride: int = 1, gain: float = 1
) -> Activation:
    """Return the convolution `conv` of `gain` times a node, with the BatchNorm `norm` folded in."""
    gamma, beta = weights[f"{norm}.weight"], weights[f"{norm}.bias"]
    mean, variance = weights[f"{norm}.running_mean"], weights[f"{norm}.running_var"]
    scale = gamma / np.sqrt(variance + 1e-5)
    kernel = weights[f"{conv}.weight"] * scale[:, None, None, None] * np.float32(gain)
    return Activation(_convolve(node, kernel, beta - mean * scale, stride), beta, abs(gamma))


def _convolve(node: Any, kernel: np.ndarray, bias: np.ndarray, stride: int = 1) -> Any:
    """Return a padded convolution whose kernel is rounded to integers, channel by channel."""
    step = np.maximum(abs(kernel).max((1, 2, 3), keepdims=True), 1e-12) / WEIGHT_LEVELS
    kernel = op.convert(op.constant((kernel / step).round().astype(np.int8)), np.float32) * step
    pad = [kernel.shape[-1] // 2] * 2
    return op.convolution(node, kernel, [stride] * 2, pad, pad, [1, 1]) + bias[None, :, None, None]
