"""Searching for the U-Net's widths and depth by short trainings. Only `mapmend search` uses it."""

import logging
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Annotated, TypeVar

import tomli_w

from ..core.errors import InputError
from ..core.files import write_bytes
from ..core.folder import RunFolder
from ..core.lazy import cached_property
from ..core.records import Record
from ..models.bundle import Bundle
from ..models.designs import DESIGNS, Design, Widths, peak, starts
from .executor.base import Executor
from .executor.stage import UNKEYED, DeviceStage
from .graphs.rounds import Round
from .jobs.job import Job
from .jobs.recipe import Recipe
from .stages.inputs.imagery import Imagery
from .stages.prepare import SPLITS, Prepare
from .stages.train import crop_sampler

TOLERANCE = 0.003
"""The search ends when a trial's IoU is this near to what the spline expected."""
Candidate = TypeVar("Candidate", Design, Widths)
log = logging.getLogger("mapmend")


class TrialRecord(Record, frozen=True):
    """A network's mean IoU with the labels on the validation cells."""

    score: float


@dataclass(frozen=True, eq=False)
class Search(DeviceStage[TrialRecord]):
    """Trains and scores networks on a job's labels as given. A network takes a block's place.

    Attributes:
        targets: The first round's, in each photo.
        photos: The photos of `targets`.
        recipe: The job's own network, its first weights and its augmentation.
        seed: The job's.
        minibatches: The length of each trial.
        job: Says where the first weights lie.
    """

    targets: tuple[Prepare, ...]
    photos: tuple[Imagery, ...]
    recipe: Recipe
    seed: int
    minibatches: int
    job: Annotated[Job, UNKEYED]

    name, action, record_type = "trials", "search", TrialRecord

    @classmethod
    def before(cls, first: Round, minibatches: int) -> "Search":
        """Return the search on the targets of a job's first round."""
        scope, plan = replace(first.outcome.scope, round_number=0, heading=""), first.plan
        return cls(
            scope,
            first.targets,
            first.trial.photos,
            plan.recipe,
            plan.job.seed,
            minibatches,
            plan.job,
            device=plan.job.device,
        )

    @cached_property
    def folder(self) -> Path:
        """It has no hyphen, so that publishing does not clear the trials away."""
        return self.scope.folder.work / f"{self.name}.{self.key}"

    def task(self, block: Design | Widths) -> TrialRecord:
        """Train one network briefly, and score it."""
        from ..models.device import Device
        from ..models.networks.factory import create
        from ..models.training.loop import train
        from ..models.training.validation import agreement

        crops, held_out = (crop_sampler(self.targets, self.recipe, split) for split in SPLITS)
        if not (crops and held_out):
            raise InputError("The area is too small to train and validate on. Give a larger one.")
        device = Device.choose(self.device)
        network = create(self._bundle(block), self.job.encoder_weights, self.seed)
        checkpoint = self.folder / f"{block.name}.safetensors"
        train(network, crops, device, self.minibatches, (self.seed,), checkpoint, lambda _: None)
        score = agreement(network, held_out, device)
        checkpoint.unlink()
        return TrialRecord(score=score)

    def cost(self, design: Design | Widths) -> float:
        """Return a network's arithmetic, as a multiple of that of the job's own network."""
        own = _operations(self.recipe.bundle.model_dump_json())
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
        scores = self.scores(starts(allowed, self.seed)[:trials], executor)
        while len(scores) < trials and (proposal := peak(scores, allowed)):
            design, expected = proposal
            scores = self.scores([*scores, design], executor)
            if abs(scores[design] - expected) < TOLERANCE:
                break
        return scores

    def best(self, trials: int, max_cost: float, executor: Executor) -> Widths:
        """Return the best network that `explore` finds, unless the job's own is better."""
        candidates = [Widths(self.recipe.bundle.widths)] if max_cost >= 1 else []
        candidates += [Widths(design.widths) for design in self.explore(trials, max_cost, executor)]
        scores = self.scores(candidates, executor)
        for design, score in scores.items():
            log.info("%-22s cost %.2f  agreement %.3f", design.name, self.cost(design), score)
        return max(scores, key=scores.__getitem__)

    def _bundle(self, design: Design | Widths) -> Bundle:
        changes = {"architecture": "unet", "paired": True, "widths": design.widths}
        return self.recipe.bundle.model_copy(update=changes)


def write_job(folder: RunFolder, job: Job, design: Widths) -> None:
    """Write a job, with a design's widths, as the folder's `search.toml`."""
    job = job.replace(widths=design.widths)
    settings = job.model_dump(mode="json", exclude_defaults=True, exclude_none=True)
    write_bytes(folder.best_job, tomli_w.dumps(settings).encode())
    log.info("The best is %s. Next: `mapmend run --config %s`.", design.name, folder.best_job)


@cache
def _operations(bundle: str) -> int:
    """Return the arithmetic for a pixel of the network that a bundle's JSON describes."""
    from ..models.networks.factory import operations

    return operations(Bundle.model_validate_json(bundle))
