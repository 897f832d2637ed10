"""What each MPI rank of `training.py` runs. The first prints a line of JSON for each case."""

import json
import os
import socket
import sys
import tempfile
import time
from pathlib import Path

import psutil
import torch
from mpi4py import MPI
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from mapmend.core.folder import RunFolder
from mapmend.dags.planning.schedule import PRESETS
from mapmend.dags.stages.train import crop_sampler
from mapmend.dags.workflow import Run
from mapmend.models.bundle import Bundle
from mapmend.models.device import Device
from mapmend.models.distributed.distributed_strategy import RULES, DistributedStrategy
from mapmend.models.distributed.group import ProcessGroup, wait
from mapmend.models.distributed.rules import adpsgd
from mapmend.models.distributed.strategy import Strategy
from mapmend.models.distributed.summary import RankSummary
from mapmend.models.networks.unet import UNet
from mapmend.models.training.loop import train

REAL_STEPS = 16
SLOWER = 10
GPU_BELOW_S = 0.1
"""A shorter sleep stands for a GPU's step, and gossip then exchanges as it does on one."""
SIMULATED_S = 10
"""How long each rank sleeps, in all."""
ASYNCHRONOUS = "adpsgd", "rand"


def _ddp(network: nn.Module, group: ProcessGroup) -> nn.Module:
    if not torch.distributed.is_initialized():
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        address = f"tcp://127.0.0.1:{group.gather(port)[0]}"
        torch.distributed.init_process_group(
            "gloo", address, world_size=group.size, rank=group.rank
        )
    return DistributedDataParallel(network, gradient_as_bucket_view=True)


def real(folder: str, name: str) -> dict[str, float]:
    """Through the product's own loop, after a few steps to warm up."""
    group, device = ProcessGroup(node_size=1), Device.choose("cpu")
    if name == "one-rank":
        group = group.node
        if ProcessGroup().rank:
            return {}
    first = Run.open(RunFolder(folder)).round(1)
    network = device.place(first.networks[0].first_network())
    sampler = crop_sampler(first.targets, first.plan.recipe, "weight")
    distributed = DistributedStrategy(name, group) if name in RULES else None
    network.unet = _ddp(network.unet, group) if name == "ddp" else network.unet
    for steps, strategy in (
        (3, None),
        (REAL_STEPS * (group.size if distributed else 1), distributed),
    ):
        with tempfile.TemporaryDirectory() as scratch:
            group.barrier()
            state, seed = Path(scratch) / "state", (0 if distributed else group.rank,)
            summary = train(network, sampler, device, steps, seed, state, lambda _: None, strategy)
    seconds, batch = max(group.gather(summary.seconds)), len(sampler.batch(0)[0])
    return {"samples_per_second": REAL_STEPS * group.size * batch / seconds} | _exchanges(
        summary.ranks
    )


def _exchanges(ranks: list[RankSummary] | None) -> dict[str, float]:
    shares = [rank.exchanges / max(rank.steps, 1) for rank in ranks or []]
    return {"fewest_exchanges_a_step": min(shares)} if shares else {}


class Sleeper(nn.Module):
    """As many weights as the network of `--preset best` has."""

    def __init__(self, seconds: float) -> None:
        super().__init__()
        widths = PRESETS["best"].widths
        model = UNet(Bundle(encoder="resnet18", widths=widths, bands=3, resolution=1, classes=()))
        self.seconds = seconds
        self.weights = nn.Parameter(torch.ones(sum(p.numel() for p in model.parameters())))

    def forward(self) -> torch.Tensor:
        time.sleep(self.seconds)
        return self.weights[0]


def _simulated_steps(name: str, has_slow_rank: bool, sleep_s: float) -> int:
    """Gossip gets more with a slow rank, so that its last step does not weigh too much."""
    if name in ASYNCHRONOUS or name == "alone":
        return max(int(SIMULATED_S / sleep_s), 100 if has_slow_rank else 0)
    return min(int(SIMULATED_S / sleep_s), 64) // (5 if has_slow_rank else 1)


def simulated(sleep_s: str, case: str) -> dict[str, float]:
    name, _, slow = case.partition(" ")
    group = ProcessGroup(node_size=4)
    if float(sleep_s) < GPU_BELOW_S:
        adpsgd.LOCAL_STEPS["cpu"] = adpsgd.LOCAL_STEPS["cuda"]
    network = Sleeper(float(sleep_s) * (SLOWER if slow and group.rank == group.size - 2 else 1))
    strategy = DistributedStrategy(name, group) if name in RULES else Strategy()
    strategy.attach(network)
    network = _ddp(network, group) if name == "ddp" else network
    steps = _simulated_steps(name, bool(slow), float(sleep_s))
    group.barrier()
    started, _ = time.monotonic(), psutil.cpu_percent()
    for _ in strategy.iterations(0, steps * (group.size if name in RULES else 1)):
        output = network()
        if name == "ddp":
            output.backward()
        strategy.update(lambda: None)
    group.barrier()
    seconds, busy = time.monotonic() - started, psutil.cpu_percent()
    figures = {"steps_per_second": steps * group.size / seconds, "cpu_percent": busy}
    summary = strategy.finish()
    return figures | _exchanges(summary.ranks if summary else None)


if __name__ == "__main__":
    mode, subject, *cases = sys.argv[1:]
    for case in cases:
        figures = {"real": real, "simulated": simulated}[mode](subject, case)
        wait(MPI.COMM_WORLD.Ibarrier(), longest_s=0.2)
        if ProcessGroup().rank == 0:
            print(json.dumps({"case": case, **figures}), flush=True)
