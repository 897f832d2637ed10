"""Searching for the U-Net's widths and depth by short trainings. Only `mapmend search` uses it."""

import logging
from dataclasses import replace
from functools import cache
from typing import TypeVar

import tomli_w

from ...core.errors import InputError
from ...core.files import write_bytes
from ...core.folder import RunFolder
from ...core.records import Record
from ...models.bundle import Bundle
from ...models.designs import DESIGNS, Design, Widths, peak, starts
from ..executor.base import Executor
from ..executor.stage import Stage
from ..planning.job import Job
from .prepare import Prepare

TOLERANCE = 0.003
"""The search ends when a trial's IoU is this near to what the spline expected."""
Candidate = TypeVar("Candidate", Design, Widths)
log = logging.getLogger("mapmend")


class TrialRecord(Record, frozen=True):
    """A network's mean IoU with the labels on the validation cells."""

    score: float


class Search(Stage[TrialRecord]):
    """Trains and scores networks on a job's labels as given. A network takes a block's place.

    Args:
        prepare: The first round's targets.
        steps: The minibatches of each trial.
    """

    name, version, record_type, uses_gpu = "trials", 1, TrialRecord, True

    def __init__(self, prepare: Prepare, steps: int) -> None:
        plan, scope = prepare.plan, replace(prepare.scope, round_number=0)
        recipe = plan.bundle.encoder, plan.start, plan.job.seed, plan.augmentation, steps
        super().__init__(scope, "search", prepare.key, *recipe)
        # Publishing clears away unused folders that have a hyphen, and trials are worth keeping.
        self.key = replace(self.key, lineage=self.key.lineage.replace("-", "."))
        self.prepare, self.minibatches = prepare, steps

    def task(self, block: Design | Widths) -> TrialRecord:
        """Train one network briefly, and score it."""
        from ...models.device import Device
        from ...models.networks.factory import create
        from ...models.training.loop import train
        from ...models.training.validation import agreement

        job = self.plan.job
        crops, held_out = self.prepare.sampler("weight"), self.prepare.sampler("validation")
        if not (crops and held_out):
            raise InputError("The area is too small to train and validate on. Give a larger one.")
        device = Device.choose(job.device)
        network = create(self._bundle(block), job.encoder_weights, job.seed)
        checkpoint = self.folder / f"{block.name}.safetensors"
        train(network, crops, device, self.minibatches, (job.seed,), checkpoint, lambda _: None)
        score = agreement(network, held_out, device)
        checkpoint.unlink()
        return TrialRecord(score=score)

    def cost(self, design: Design | Widths) -> float:
        """Return a network's arithmetic, as a multiple of that of the job's own network."""
        own = _operations(self.plan.bundle.model_dump_json())
        return _operations(self._bundle(design).model_dump_json()) / own

    def scores(self, designs: list[Candidate], executor: Executor) -> dict[Candidate, float]:
        """Return each network's score, after training those that have none yet."""
        executor.finish_blocks(self, designs, self.title)
        return {design: TrialRecord.read(self.record_path(design)).score for design in designs}

    def explore(self, trials: int, max_cost: float, executor: Executor) -> dict[Design, float]:
        """Try some designs at random, and then each that a spline through the scores puts highest.

        Args:
            trials: The most designs to try.
            max_cost: The most that `cost` may be.
            executor: Runs the trials.

        Returns:
            Every design that was tried, in order, with its score.
        """

        def allowed(design: Design) -> bool:
            return self.cost(design) <= max_cost

        if not allowed(DESIGNS[0]):
            raise InputError(f"No network is as cheap as {max_cost}. Raise `--max-cost`.")
        scores = self.scores(starts(allowed, self.plan.job.seed)[:trials], executor)
        while len(scores) < trials and (proposal := peak(scores, allowed)):
            design, expected = proposal
            scores = self.scores([*scores, design], executor)
            if abs(scores[design] - expected) < TOLERANCE:
                break
        return scores

    def best(self, trials: int, max_cost: float, executor: Executor) -> Widths:
        """Return the best network that `explore` finds, unless the job's own is better."""
        candidates = [Widths(self.plan.bundle.widths)] if max_cost >= 1 else []
        candidates += [Widths(design.widths) for design in self.explore(trials, max_cost, executor)]
        scores = self.scores(candidates, executor)
        for design, score in scores.items():
            log.info("%-22s cost %.2f  agreement %.3f", design.name, self.cost(design), score)
        return max(scores, key=scores.__getitem__)

    def _bundle(self, design: Design | Widths) -> Bundle:
        changes = {"architecture": "unet", "paired": True, "widths": design.widths}
        return self.plan.bundle.model_copy(update=changes)


def write_job(folder: RunFolder, job: Job, design: Widths) -> None:
    """Write a job, with a design's widths, as the folder's `search.toml`."""
    job = job.replace(widths=design.widths)
    settings = job.model_dump(mode="json", exclude_defaults=True, exclude_none=True)
    write_bytes(folder.best_job, tomli_w.dumps(settings).encode())
    log.info("The best is %s. Next: `mapmend run --config %s`.", design.name, folder.best_job)


@cache
def _operations(bundle: str) -> int:
    """Return the arithmetic for a pixel of the network that a bundle's JSON describes."""
    from ...models.networks.factory import operations

    return operations(Bundle.model_validate_json(bundle))
