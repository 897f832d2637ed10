"""The training loop."""

import logging
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ...core.errors import MapmendError
from ..device import Device
from ..distributed.strategy import Strategy
from ..networks.unet import UNet
from . import checkpoint
from .muon import Muon
from .sampler import Batch, Sampler

KERNEL_STEP = 6e-4
CHECKPOINT_SECONDS = 20
GRACE_SECONDS = 5
"""A rank that is told to stop goes on this long, for the first to reach its checkpoint."""
HALF_SCALE = 4096
"""Keeps float16 gradients from underflowing."""
log = logging.getLogger("mapmend")


def train(
    network: UNet,
    sampler: Sampler,
    device: Device,
    steps: int,
    seed: tuple[int, ...],
    state: Path,
    on_step: Callable[[int], None],
    strategy: Strategy | None = None,
) -> dict[str, Any]:
    """Train in place, going on from the checkpoint `state`, which any number of ranks wrote."""
    strategy = strategy or Strategy()
    device.place(network).train()
    kernels = network.kernels()
    others = [parameter for parameter in network.parameters() if parameter not in set(kernels)]
    adam, muon = optimisers = torch.optim.AdamW(others, fused=True), Muon(kernels, device.dtype)
    progress: dict[str, Any] = {"steps": 0, "seconds": 0.0, "loss": None, "pace": 1}
    if state.exists():
        progress = checkpoint.restore(state, network, optimisers)
        if strategy.leads:
            log.info("Training resumes at step %d of %d.", progress["steps"], steps)
    show = on_step if strategy.leads else lambda step: None
    show(progress["steps"])
    saved = time.monotonic()
    began = saved - progress["seconds"]

    def step() -> None:
        if device.dtype == torch.float16:
            for gradient in (p.grad for p in network.parameters() if p.grad is not None):
                gradient.nan_to_num_(0, 0, 0).div_(HALF_SCALE)  # what overflowed
        adam.step()
        muon.step()

    batches = sampler.batches(seed, count(progress["steps"] + strategy.rank, strategy.size))
    with _deferred_signals() as signals:
        for turn in strategy.turns(progress["steps"], steps):
            share = schedule(turn.first, steps)
            _tune(adam, muon, network, share, strategy.pace, progress["pace"])
            network.zero_grad(set_to_none=False)
            if turn.batch < turn.end:
                value = _backward(network, next(batches), (*seed, turn.batch), device)
                progress["loss"] = 0.98 * (progress["loss"] or value) + 0.02 * value
            strategy.update(step)
            now = time.monotonic()
            progress |= {"steps": turn.end, "seconds": now - began, "pace": strategy.pace}
            if turn.end < steps:
                show(turn.end)
            stop = bool(signals) and (strategy.leads or now > min(signals.values()) + GRACE_SECONDS)
            if strategy.leads and (stop or now > saved + CHECKPOINT_SECONDS):
                checkpoint.write(state, network, optimisers, progress)
                saved = time.monotonic()
            if stop:
                break
        else:
            progress |= strategy.finish() | {"steps": steps, "seconds": time.monotonic() - began}
            if strategy.leads:
                checkpoint.write(state, network, optimisers, progress)
            show(steps)
    return progress


def _tune(
    adam: torch.optim.AdamW, muon: Muon, network: UNet, share: float, pace: float, last_pace: float
) -> None:
    """Moments fade by the square of the pace, so Adam's count of steps follows a change."""
    betas = tuple(beta ** (pace**2) for beta in (network.momentum, 0.999))
    for optimiser, rate in (adam, network.learning_rate), (muon, KERNEL_STEP):
        optimiser.param_groups[0].update(lr=rate * pace * share, betas=betas)
    for moments in adam.state.values() if pace != last_pace else ():
        moments["step"] *= (last_pace / pace) ** 2


def _backward(network: UNet, batch: Batch, seed: tuple[int, ...], device: Device) -> float:
    """Add a minibatch's gradient, and return its loss."""
    image, target, weight = (torch.from_numpy(array).to(device.name).float() for array in batch)
    with device.autocast():
        error = network.error(image, target, weight, np.random.default_rng((*seed, 1)))
    if not math.isfinite(value := error.item()):
        raise MapmendError("Training diverged. Try another `--seed`.")
    (error * (HALF_SCALE if device.dtype == torch.float16 else 1)).backward()
    return value


def schedule(step: int, steps: int) -> float:
    """The learning rate's share of its peak: a short rise, a plateau and a long fall."""
    return min((step + 1) / (0.05 * steps), 1, (steps - step) / (0.7 * steps))


@contextmanager
def _deferred_signals() -> Iterator[dict[int, float]]:
    """Hold back Ctrl-C and SIGTERM until the block is left, and note when each came."""
    came: dict[int, float] = {}
    main = threading.current_thread() is threading.main_thread()
    handlers = {
        number: signal.signal(number, lambda number, _: came.setdefault(number, time.monotonic()))
        for number in ((signal.SIGINT, signal.SIGTERM) if main else ())
        if signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        yield came
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if came:
        signal.raise_signal(next(iter(came)))
        raise KeyboardInterrupt  # a handler that returns must not pass half a run off as whole
