"""The U-Net's widths and depth that suit a job's data, from short trainings."""

import logging
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

import tomli_w

from ..core.errors import InputError
from ..core.files import key, write_bytes
from ..models.bundle import Bundle
from ..models.designs import DESIGNS, Design, Widths, peak, starts
from .executor.cluster import Cluster, Record, Stage
from .learn import sampler
from .workflow import Round, Run

AGREES = 0.003
Tried = TypeVar("Tried", Design, Widths)
log = logging.getLogger("mapmend")


@dataclass(frozen=True)
class Trials:
    """On a tiled job's labels as given."""

    run: Run
    steps: int

    def bundle(self, design: Design | Widths) -> Bundle:
        changes = {"architecture": "unet", "paired": True, "widths": design.widths}
        return self.run.plan.bundle.model_copy(update=changes)

    def cost(self, design: Design | Widths) -> float:
        """Arithmetic, as a share of that of the job's own network."""
        return _operations(self.bundle(design).model_dump_json()) / _operations(
            self.run.plan.bundle.model_dump_json()
        )

    @property
    def folder(self) -> Path:
        plan = self.run.plan
        inputs = Round(self.run, 1).lessons.name, plan.bundle.encoder, plan.start, plan.job.seed
        return self.run.folder.work / f"trials.{key(*inputs, plan.variety, self.steps)}"

    def scores(self, designs: list[Tried], cluster: Cluster) -> dict[Tried, float]:
        on_gpu = self.run.plan.job.device != "cpu"
        stage = Stage("Search", self.folder, partial(_trial, self), designs, on_gpu)
        cluster.finish(stage)
        return {design: record["score"] for design, record in zip(designs, stage.records())}


def search(trials: Trials, most: int, most_cost: float, cluster: Cluster) -> dict[Design, float]:
    """Every design that was tried, in order, with its agreement on validation ground."""

    def allowed(design: Design) -> bool:
        return trials.cost(design) <= most_cost

    if not allowed(DESIGNS[0]):
        raise InputError(f"No network is as cheap as {most_cost}. Raise `--max-cost`.")
    scores = trials.scores(starts(allowed, trials.run.plan.job.seed)[:most], cluster)
    while len(scores) < most and (hope := peak(scores, allowed)):
        design, expected = hope
        scores = trials.scores([*scores, design], cluster)
        if abs(scores[design] - expected) < AGREES:
            break
    return scores


def choose(trials: Trials, most: int, most_cost: float, cluster: Cluster) -> Widths:
    """The best that the search finds, unless the job's own network is better."""
    found = [Widths(design.widths) for design in search(trials, most, most_cost, cluster)]
    own = [Widths(trials.run.plan.bundle.widths)] * (most_cost >= 1)
    scores = trials.scores(own + found, cluster)
    for design, score in scores.items():
        log.info("%-22s cost %.2f  agreement %.3f", design.name, trials.cost(design), score)
    return max(scores, key=scores.__getitem__)


def write_job(run: Run, design: Widths) -> None:
    job = run.plan.job.replace(widths=design.widths)
    settings = job.model_dump(mode="json", exclude_defaults=True, exclude_none=True)
    write_bytes(run.folder.best_job, tomli_w.dumps(settings).encode())
    log.info("The best is %s. Next: `mapmend run --config %s`.", design.name, run.folder.best_job)


@cache
def _operations(bundle: str) -> int:
    from ..models.networks.factory import operations

    return operations(Bundle.model_validate_json(bundle))


def _trial(trials: Trials, design: Design | Widths) -> Record:
    from ..models.device import Device
    from ..models.networks import factory as network
    from ..models.training.loop import train
    from ..models.training.validation import Trial

    round, job = Round(trials.run, 1), trials.run.plan.job
    crops, held = sampler(round, "weight"), sampler(round, "validation")
    if not (crops and held):
        raise InputError("The area is too small to train and validate on. Give a larger one.")
    bundle, device = trials.bundle(design), Device.choose(job.device)
    model = network.create(
        bundle, network.encoder_file(bundle.encoder, job.encoder_weights), job.seed
    )
    state = trials.folder / f"{design.name}.safetensors"
    train(model, crops, device, trials.steps, (job.seed,), state, lambda step: None)
    score = Trial(model, held, device).agreement()
    state.unlink()
    return {"score": score}
