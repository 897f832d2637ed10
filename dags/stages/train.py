"""Training a round's model. Torch takes seconds to load, so it is imported only where needed."""

import logging
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from dask.system import cpu_count
from safetensors import SafetensorError, safe_open

from ...core.errors import DamagedFileError, InputError
from ...core.files import checksum, read_whole_json
from ...core.memory import release_memory
from ...models.bundle import DESCRIPTION, WEIGHTS, Bundle, copy_bundle
from ...models.inference.engines import load_engine
from ...models.training.summary import TrainingSummary, steps_done
from ..executor import mpi
from ..executor.keys import SUMMARY
from ..executor.stage import Part, Progress, Stage
from ..planning.plan import first_weights_key
from ..planning.scope import Scope
from .prepare import Prepare

if TYPE_CHECKING:
    from ...models.distributed.strategy import Strategy
    from ...models.networks.unet import UNet

log = logging.getLogger("mapmend")


class Train(Stage[TrainingSummary]):
    """Trains a round's model, in this process or on MPI ranks, and never on Dask.

    Its folder becomes a bundle. A job of 0 steps copies its `init` bundle there. A finished model
    is kept by every later release, so the version only tells unfinished trainings apart.

    Args:
        scope: The round.
        prepare: The round's targets.
        previous: That of the round before, from whose model training goes on.
    """

    name, version, record_type = "model", 1, TrainingSummary
    kept_files = SUMMARY, WEIGHTS, DESCRIPTION

    def __init__(self, scope: Scope, prepare: Prepare, previous: "Train | None") -> None:
        plan = scope.plan
        recipe = (prepare.key, plan.steps, plan.augmentation, plan.job.seed) if plan.steps else None
        super().__init__(scope, "train", plan.start, plan.bundle.fingerprint(), recipe)
        self.prepare, self.previous = prepare, previous
        self.checkpoint = self.folder / "checkpoint.safetensors"

    @property
    def blocks(self) -> Sequence[None]:
        """One piece of work, whose record is the summary."""
        return [None]

    @property
    def is_finished(self) -> bool:
        """Whether the model was made. Its files are checked only when they are needed."""
        return self.has_summary

    @property
    def lost_file(self) -> Path | None:
        """A file of the bundle that is missing or damaged, if there is one."""
        try:
            safe_open(self.folder / WEIGHTS, "numpy")
        except (FileNotFoundError, SafetensorError):
            return self.folder / WEIGHTS
        return None if read_whole_json(self.folder / DESCRIPTION) else self.folder / DESCRIPTION

    def require_whole(self) -> None:
        """Refuse to go on without the model. One that is trained again need not be the same."""
        if path := self.lost_file:
            rounds = self.scope.folder.work / f"{self.scope.prefix}*"
            raise DamagedFileError(
                f"{path} is missing or damaged. Put it back; or, to train again from that round, "
                f"delete {rounds} and the folders of later rounds."
            )

    def recover(self, published: Path | None, summary: TrainingSummary | None) -> None:
        """Make a finished model's folder whole again, as far as that takes no training.

        Args:
            published: An undamaged bundle that is a copy of this very model, if there is one.
            summary: What its training reported, if that is known.
        """
        plan, lost = self.plan, self.lost_file
        summary = self.summary if self.is_finished else summary
        if published and (lost or not self.is_finished):  # no summary vouches for the weights
            with suppress(InputError):  # the copy is cut short too
                copy_bundle(published, self.folder, odds={} if plan.steps else plan.bundle.odds)
                self._record(summary or TrainingSummary(steps=plan.steps))
                words = "%s was missing or damaged, and is restored from %s."
                log.info(words, lost or self.summary_path, published)
        if self.lost_file and not plan.steps and self.folder.exists():
            self.summary_path.unlink(missing_ok=True)
            with self.naming_damage():
                self.finish(lambda *_: None)
        if not (self.lost_file or self.is_finished or self.checkpoint.exists()):
            self._record(summary or TrainingSummary(steps=plan.steps))

    def require_same_weights(self, published: Path) -> None:
        """Refuse two copies of the model that differ, if no checksum says which one is whole."""
        ours, theirs = self.folder / WEIGHTS, published / WEIGHTS
        if self.summary.files or not theirs.exists():
            return
        if ours.stat().st_size == theirs.stat().st_size and checksum(ours) != checksum(theirs):
            raise DamagedFileError(
                f"{ours} and {theirs} should be the same model, but one is damaged. Put that one "
                "back from a backup, or move it away to have it restored from the other."
            )

    def _record(self, summary: TrainingSummary) -> None:
        """Write the summary, which marks the model as finished and holds its files' checksums."""
        self.write_record(None, summary, (self.folder / WEIGHTS, self.folder / DESCRIPTION))

    def damage(self, block: Part | None, unneeded: Collection[Path] = ()) -> list[Path]:
        """Return the bundle's lost file or the missing summary, if there is one."""
        path = self.lost_file
        return [path] if path else super().damage(block, unneeded)

    @property
    def summary(self) -> TrainingSummary:
        """What the finished training reported."""
        return TrainingSummary.read(self.summary_path)

    @property
    def bundle(self) -> Bundle:
        """The finished model's description, for the classes that this job maps."""
        self.require_whole()
        return Bundle.read(self.folder).model_copy(update={"classes": self.plan.bundle.classes})

    def progress(self) -> tuple[int, int]:
        """Return how many steps are done, and how many there are."""
        steps = self.plan.steps
        return steps if self.is_finished else steps_done(self.checkpoint), steps

    def check(self) -> str:
        """Refuse a device, MPI or first weights that cannot be had. Return the device's name."""
        job = self.plan.job
        if not self.plan.steps:
            bundle = Path(str(job.init)) if self.lost_file else self.folder
            engine = load_engine(bundle, "auto" if job.scheduler else job.device, job.precision)
            return "as each worker finds" if job.scheduler else engine.name
        from ...models.device import Device

        device = Device.choose(job.device)
        if not self.is_finished:
            self.first_network()
        if job.ranks == 1:
            return str(device)
        mpi.mpiexec()
        return f"{device}; {job.ranks} ranks under {job.strategy}"

    def finish(self, progress: Progress, strategy: "Strategy | None" = None) -> None:
        """Train what is left, and write the bundle and the summary.

        Args:
            progress: Told of each step.
            strategy: Given to a process that is one of several ranks. Without it, this process
                trains alone, or starts the job's ranks.
        """
        plan = self.plan
        if self.is_finished:
            return
        self.require_same_version()
        if self.previous:
            self.previous.require_whole()
        elif first_weights_key(plan.job) != plan.start:
            raise InputError(
                "The first weights have changed since the plan. Run `mapmend plan` again."
            )

        def on_step(step: int) -> None:
            progress(self.title, step, plan.steps)

        if not plan.steps:
            if strategy is None or strategy.leads:
                copy_bundle(Path(str(plan.job.init)), self.folder)
                self._record(TrainingSummary(steps=0))
        elif plan.job.ranks > 1 and strategy is None:
            mpi.launch(self.scope.folder, plan.job, on_step)
        else:
            self._train(on_step, strategy)
            release_memory()

    def first_network(self) -> "UNet":
        """Return the network to start from: the last round's, the `init` bundle's or a new one."""
        from ...models.networks import factory

        job, bundle = self.plan.job, self.plan.bundle
        if self.previous:
            return factory.load(self.previous.folder, bundle)
        if job.init:
            return factory.load(Path(job.init), bundle)
        return factory.create(bundle, job.encoder_weights, job.seed)

    def _train(self, on_step: Callable[[int], None], strategy: "Strategy | None") -> None:
        from ...models.distributed.strategy import Strategy
        from ...models.networks.factory import save
        from ...models.training.loop import train
        from ...models.training.validation import validate

        plan, number, strategy = self.plan, self.scope.round_number, strategy or Strategy()
        if not (crops := self.prepare.sampler("weight")):
            raise InputError(
                "Nothing is left to learn from: the labels lie where the imagery has no data, or "
                "on the tenth kept for validation. Give a larger area, or "
                "`--init BUNDLE --steps 0`."
            )
        device = strategy.choose_device(plan.job.device, cpu_count())
        network, seed = device.place(self.first_network()), (plan.job.seed, number)
        summary = train(
            network, crops, device, plan.steps, seed, self.checkpoint, on_step, strategy
        )
        if not strategy.leads:
            return
        held_out = self.prepare.sampler("validation") or crops
        bundle = validate(network, crops, held_out, device, self.scope.folder.sheet(number))
        save(network, bundle, self.folder)
        measured = {"device": str(device), "thresholds": bundle.thresholds}
        self._record(summary.model_copy(update=measured))
        self.checkpoint.unlink(missing_ok=True)
