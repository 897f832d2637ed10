"""One round's training."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from safetensors import safe_open

from ..core.errors import InputError, MapmendError
from ..core.files import write_json
from ..models.bundle import Thresholds, copy_bundle
from ..models.inference.engines import engine
from ..models.training.sampler import Sample, Sampler
from .executor.cluster import Progress, affinity, cores, release_memory
from .executor.mpi import launch, mpiexec
from .order import preparing, title
from .planning.plan import start_key
from .workflow import SUMMARY, Round, Run

if TYPE_CHECKING:
    from ..models.device import Device
    from ..models.distributed.group import ProcessGroup
    from ..models.networks.unet import UNet

CHECKPOINT = "checkpoint.safetensors"
SHARE_GRADIENTS = "sync", "hadpsgd"


def check_model(run: Run) -> str:
    """Refuse a device, MPI or first weights that cannot be had, and name the device."""
    job, first = run.plan.job, Round(run, 1)
    if not run.plan.steps:
        bundle = first.model if first.trained else Path(str(job.init))
        here = engine.__wrapped__(bundle, "auto" if job.scheduler else job.device, job.precision)
        return "as each worker finds" if job.scheduler else here.name
    from ..models.device import Device

    device = Device.choose(job.device)
    if not first.trained:
        _first_network(first)
    if job.ranks == 1:
        return str(device)
    mpiexec()
    return f"{device}; {job.ranks} ranks under {job.strategy}"


def learn(round: Round, progress: Progress, team: "ProcessGroup | None" = None) -> None:
    """As one of a team of ranks, or else alone or by starting the job's ranks."""
    plan = round.run.plan
    if round.trained:
        return
    if not round.previous and start_key(plan.job) != plan.start:
        raise InputError("The first weights have changed since the plan. Run `mapmend plan` again.")

    def on_step(step: int) -> None:
        progress(title(round, "train"), step, plan.steps)

    if plan.steps and plan.job.ranks > 1 and not team:
        return launch(round.run, on_step)
    summary = _train(round, on_step, team) if plan.steps else {"steps": 0}
    if not (team and team.rank):
        if not plan.steps:
            copy_bundle(Path(str(plan.job.init)), round.model)
        write_json(round.model / SUMMARY, summary)
        (round.model / CHECKPOINT).unlink(missing_ok=True)
    release_memory()


def steps_done(round: Round) -> int:
    if round.trained:
        return round.run.plan.steps
    try:
        with safe_open(round.model / CHECKPOINT, "numpy") as file:
            return json.loads(file.metadata()["progress"])["steps"]
    except FileNotFoundError:
        return 0


def _train(
    round: Round, on_step: Callable[[int], None], team: "ProcessGroup | None"
) -> dict[str, object]:
    import torch

    from ..models.device import Device
    from ..models.distributed.strategy import Strategy
    from ..models.training.checkpoint import serialise
    from ..models.training.loop import train

    plan = round.run.plan
    if not (crops := sampler(round, "weight")):
        raise InputError(
            "Nothing is left to learn from: the labels lie where the imagery has no data, or on "
            "the tenth kept for validation. Give a larger area, or `--init BUNDLE --steps 0`."
        )
    machine = team.machine if team else None
    sharing = machine.gather(affinity()).count(affinity()) if machine else 1
    limited = "OMP_NUM_THREADS" in os.environ or not team  # under MPI, torch's own default is 1
    most = torch.get_num_threads() if limited else cores()
    torch.set_num_threads(max(min(most, cores() // sharing), 1))
    device = Device.choose(plan.job.device, machine.rank if machine else None)
    if team and len(set(team.gather((device.name, device.dtype == torch.float16)))) > 1:
        raise InputError("Some ranks lack the GPU that others have. Give all the same kind.")
    if team and plan.job.strategy in SHARE_GRADIENTS and len(set(team.gather(device))) > 1:
        device = Device(device.name, torch.float32)  # or one gradient would give unlike steps
    network, strategy = device.place(_first_network(round)), Strategy()
    if team:
        from ..models.distributed.distributed_strategy import DistributedStrategy

        strategy = DistributedStrategy(plan.job.strategy, team, network)
    seed, state = (plan.job.seed, round.number), round.model / CHECKPOINT
    summary = train(network, crops, device, plan.steps, seed, state, on_step, strategy)
    if not strategy.leads:
        return summary
    thresholds = _examine(round, network, crops, device)
    bundle = plan.bundle.model_copy(update={"thresholds": thresholds, "odds": {}})
    bundle.write(round.model, serialise(network.state_dict()))
    return summary | {"device": str(device), "thresholds": thresholds.model_dump()}


def _examine(round: Round, network: "UNet", crops: Sampler, device: "Device") -> Thresholds:
    """A CycleGAN can collapse, and then must not come near the user's map."""
    from ..models.networks.cyclegan.network import CycleGAN
    from ..models.networks.cyclegan.sheet import write_sheet
    from ..models.training.validation import Trial

    validation = sampler(round, "validation") or crops
    if isinstance(network, CycleGAN):
        write_sheet(sheet := round.run.folder.sheet(round.number), network, validation, device)
        if kinds := Trial(network, crops, device).collapsed():
            raise MapmendError(
                f"The CycleGAN has collapsed: it draws the same {'s and '.join(kinds)}s, or none, "
                f"for every photo ({sheet}). Nothing was mended with it. Use `--model unet`, or "
                "try another `--seed` or more `--steps`."
            )
    return Trial(network, validation, device).thresholds()


def sampler(round: Round, weight: str) -> Sampler | None:
    image, target = round.run.image, round.lesson("target")
    weights, centres = round.lesson(weight), round.lesson(f"{weight}-centres")
    samples = [
        Sample(
            image.path(block),
            target.path(block),
            weights.path(block),
            centres.path(block),
            record[weight],
        )
        for block, record in zip(round.run.plan.train_blocks, preparing(round).records())
        if record[weight][0]
    ]
    variety = round.run.plan.variety if weight == "weight" else "plain"
    return Sampler(samples, variety) if samples else None


def _first_network(round: Round) -> "UNet":
    """A round goes on from the model of the round before."""
    from ..models.networks import factory as network

    plan, job = round.run.plan, round.run.plan.job
    if round.previous:
        return network.load(round.previous.model)
    if job.init:
        return network.load(Path(job.init), plan.bundle)
    weights = network.encoder_file(plan.bundle.encoder, job.encoder_weights)
    return network.create(plan.bundle, weights, job.seed)
