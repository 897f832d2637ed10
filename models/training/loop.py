"""The training loop."""

import logging
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ...core.errors import MapmendError
from ..device import Device
from ..distributed.strategy import Strategy
from ..networks.unet import UNet
from .checkpoint import is_whole, restore_checkpoint, write_checkpoint
from .feed import Feed, choose_shape
from .muon import Muon
from .on_device import Tensors
from .sampler import Sampler
from .summary import TrainingSummary
from .threads import FreeCores

MUON_LEARNING_RATE = 6e-4
"""The root mean square of a kernel's step, at the schedule's peak."""
CHECKPOINT_SECONDS = 20
"""The time between checkpoints."""
GRACE_SECONDS = 5
"""A rank that is told to stop goes on this long, for the first to reach its checkpoint."""
log = logging.getLogger("mapmend")


def train(
    network: UNet,
    sampler: Sampler,
    device: Device,
    steps: int,
    seed: tuple[int, ...],
    checkpoint: Path,
    on_step: Callable[[int], None],
    strategy: Strategy | None = None,
) -> TrainingSummary:
    """Train a network in place, and return the summary of its training.

    Ctrl-C and SIGTERM take effect once a checkpoint is written.

    Args:
        network: It is moved to `device`.
        sampler: Gives the minibatches.
        device: Where the network runs.
        steps: How many minibatches to train on, over all ranks and with those already done.
        seed: With a minibatch's number, it determines every random draw for that minibatch.
        checkpoint: The file to keep the state in. If it is whole, training goes on from it,
            whatever number of ranks wrote it.
        on_step: Called on the leading rank with the number of steps done.
        strategy: How ranks share the work. By default there is one.

    Raises:
        MapmendError: If the loss is not finite.
    """
    strategy = strategy or Strategy()
    device.place(network).train()
    strategy.attach(network)
    adam, muon = optimisers = _optimisers(network)
    summary = TrainingSummary(steps=0, seconds=0, loss=None, lr_scale=1)
    if is_whole(checkpoint):
        summary = restore_checkpoint(checkpoint, network, optimisers)
        if strategy.leads:
            log.info("Training resumes at step %d of %d.", summary.steps, steps)

    def report(done: int) -> None:
        if strategy.leads:
            on_step(done)

    def step() -> None:
        adam.step()
        muon.step()

    saved = time.monotonic()
    began = saved - summary.seconds
    feed = Feed(sampler, choose_shape(network, device, steps, strategy.size), device, strategy)
    batches, mean_loss = feed.batches(seed, summary.steps), RunningLoss(summary.loss)
    with deferred_signals() as signals, FreeCores() as cores:
        report(summary.steps)
        for iteration in feed.iterations(summary.steps, steps):
            if device.name == "cpu" and strategy.size == 1:  # ranks may have to round alike
                cores.follow()
            share = lr_schedule(iteration.first, steps)
            _set_rates(adam, muon, network, share, feed, summary.lr_scale)
            network.zero_grad(set_to_none=False)
            if iteration.has_batch:
                mean_loss.add(_backward(network, next(batches), (*seed, iteration.batch), device))
            strategy.update(step)
            now = time.monotonic()
            summary = TrainingSummary(
                steps=iteration.end, seconds=now - began, lr_scale=feed.lr_scale
            )
            if iteration.end < steps:
                report(iteration.end)
            stop = bool(signals) and (strategy.leads or now > min(signals.values()) + GRACE_SECONDS)
            if stop or now > saved + CHECKPOINT_SECONDS:
                state = summary.model_copy(update={"loss": mean_loss.read(), "length": steps})
                if strategy.leads:
                    write_checkpoint(checkpoint, network, optimisers, state)
                saved = time.monotonic()
            if stop:
                break
        else:
            summary = summary.model_copy(update={"loss": mean_loss.read()})
            if group_summary := strategy.finish():
                summary = summary.model_copy(update=group_summary._asdict())
            seconds = time.monotonic() - began
            summary = summary.model_copy(update={"steps": steps, "seconds": seconds})
            if strategy.leads:
                write_checkpoint(checkpoint, network, optimisers, summary)
            report(steps)
    return summary


class RunningLoss:
    """A running mean of the loss. It stays on the device, as reading it there waits for a GPU."""

    def __init__(self, start: float | None) -> None:
        self.mean: Tensor | float | None = start

    def add(self, loss: Tensor) -> None:
        """Take in a minibatch's loss."""
        self.mean = loss if self.mean is None else 0.98 * self.mean + 0.02 * loss

    def read(self) -> float | None:
        """Return the mean. Raise `MapmendError` if any loss so far was not finite."""
        if self.mean is None:
            return None
        if not math.isfinite(value := float(self.mean)):
            raise MapmendError("Training diverged. Try another `--seed`.")
        return value


def lr_schedule(step: int, steps: int) -> float:
    """Return the learning rate's share of its peak: a short rise, a plateau and a long fall."""
    return min((step + 1) / (0.05 * steps), 1, (steps - step) / (0.7 * steps))


def _optimisers(network: UNet) -> tuple[torch.optim.AdamW, Muon]:
    """Return Adam for most parameters, and Muon for the kernels that the network names."""
    kernels = network.muon_kernels()
    others = [parameter for parameter in network.parameters() if parameter not in set(kernels)]
    return torch.optim.AdamW(others, fused=True), Muon(kernels)


def _set_rates(
    adam: torch.optim.AdamW,
    muon: Muon,
    network: UNet,
    share: float,
    feed: Feed,
    last_lr_scale: float,
) -> None:
    """Set both optimisers' learning rate, at `share` of its peak, and their moments' decay.

    The second moment decays by the square of `lr_scale`, so Adam's count of steps follows a change
    in it.
    """
    lr_scale = feed.lr_scale
    betas = network.momentum**feed.fade, 0.999 ** (lr_scale**2)
    for optimiser, rate in (adam, network.learning_rate), (muon, MUON_LEARNING_RATE):
        optimiser.param_groups[0].update(lr=rate * lr_scale * share, betas=betas)
    if lr_scale != last_lr_scale:
        for moments in adam.state.values():
            moments["step"] *= (last_lr_scale / lr_scale) ** 2


def _backward(network: UNet, batch: Tensors, seed: tuple[int, ...], device: Device) -> Tensor:
    """Add a minibatch's gradient, and return its loss."""
    image, target, weight = batch
    with device.autocast():
        loss = network.loss(image, target, weight, np.random.default_rng((*seed, 1)))
    loss.backward()
    return loss.detach()


@contextmanager
def deferred_signals() -> Iterator[dict[int, float]]:
    """Hold back Ctrl-C and SIGTERM until the block is left, and yield when each has come."""
    arrivals: dict[int, float] = {}

    def note(number: int, frame: object) -> None:
        arrivals.setdefault(number, time.monotonic())

    handlers = {}
    if threading.current_thread() is threading.main_thread():
        for number in signal.SIGINT, signal.SIGTERM:
            if signal.getsignal(number) != signal.SIG_IGN:
                handlers[number] = signal.signal(number, note)
    try:
        yield arrivals
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    if arrivals:
        signal.raise_signal(next(iter(arrivals)))
        raise KeyboardInterrupt  # a handler that returns must not pass half a run off as whole
