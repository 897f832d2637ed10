"""A round's network as it is stored with the job: a bundle, and the record of its training."""

import logging
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from safetensors import SafetensorError, safe_open

from ....core.errors import DamagedFileError, InputError
from ....core.files import read_whole_json
from ....core.lazy import cached_property
from ....models.bundle import DESCRIPTION, WEIGHTS, Bundle, copy_bundle, weights_digest
from ....models.gpus import gpus, try_gpu
from ....models.inference.engines import load_engine
from ....models.training.summary import TrainingSummary
from ...executor.stage import SUMMARY, Kept, Part, Progress
from ...jobs.job import Job
from ...jobs.recipe import Recipe, first_weights_key
from ...jobs.value import digest_of

log = logging.getLogger("mapmend")


@dataclass(frozen=True, eq=False)
class Network(Kept[TrainingSummary]):
    """A network whose folder is a bundle. The stages that follow key on its weights.

    Attributes:
        job: Says where the first weights lie, and which device to use.
        recipe: The network's description and its schedule.
        suffix: Tells several networks of one round apart, such as `-west`.
    """

    job: Job
    recipe: Recipe
    suffix: str = field(default="", kw_only=True)

    name, action, record_type = "round", "train", TrainingSummary

    @property
    def stem(self) -> str:
        """Its folder's name, such as `round-2`."""
        return f"{self.name}-{self.scope.round_number}{self.suffix}"

    @cached_property
    def folder(self) -> Path:
        """The bundle's folder."""
        return self.scope.models / self.stem

    @property
    def length(self) -> int:
        """The minibatches that its round trains on."""
        return self.recipe.steps_in(self.scope.round_number)

    @property
    def checkpoint(self) -> Path:
        """The file from which an unfinished training goes on."""
        return self.folder / "checkpoint.safetensors"

    def record_path(self, block: Part | None = None) -> Path:
        """Return the file of the training's summary."""
        return self.folder / SUMMARY

    def digest(self, record: TrainingSummary) -> str:
        """Return a digest of the weights, and of the description that the job gives them."""
        return digest_of(record.weights, self.recipe.bundle)

    @property
    def bundle(self) -> Bundle:
        """The finished network's description, for the classes that this job maps."""
        self.require_whole()
        return Bundle.read(self.folder).model_copy(update={"classes": self.recipe.bundle.classes})

    def device(self) -> str:
        """Return the device's name. Refuse a device or first weights that cannot be had."""
        raise NotImplementedError

    def damage(self, block: Part | None, unneeded: Collection[Path] = ()) -> list[Path]:
        """Return the bundle's lost file, or else the summary if that is lost."""
        return [path] if (path := self._lost_part()) else super().damage(block, unneeded)

    def _lost_part(self) -> Path | None:
        """Return a file of the bundle that is missing or cut short, if there is one."""
        try:
            safe_open(self.folder / WEIGHTS, "numpy")
        except (FileNotFoundError, SafetensorError):
            return self.folder / WEIGHTS
        return None if read_whole_json(self.folder / DESCRIPTION) else self.folder / DESCRIPTION

    def require_whole(self) -> None:
        """Refuse to go on without the network. One that is trained again need not be the same."""
        if path := self._lost_part():
            raise DamagedFileError(
                f"{path} is missing or damaged. Put it back; or, to train the job again, delete "
                f"{self.scope.models} and {self.scope.folder.metrics}."
            )

    def unrecorded_training(self) -> TrainingSummary | None:
        """Return a bare summary of a bundle that is whole, with no checkpoint beside it."""
        if self._lost_part() or self.checkpoint.exists():
            return None
        return TrainingSummary(steps=self.length, weights=weights_digest(self.folder))

    def restore(self, copy: Path, summary: TrainingSummary) -> None:
        """Make its folder whole from a bundle, if that has the weights that a summary names."""
        lost = self.lost_file
        with suppress(InputError, FileNotFoundError):  # the copy is lost too
            if weights_digest(copy) == summary.weights:
                copy_bundle(
                    copy, self.folder, odds={} if summary.steps else self.recipe.bundle.odds
                )
                self.record_training(summary)
                log.info("%s was missing or damaged, and is restored from %s.", lost, copy)

    def record_training(self, summary: TrainingSummary) -> None:
        """Write the summary, which marks the network as finished and vouches for its files."""
        summary = summary.model_copy(update={"weights": weights_digest(self.folder), "files": {}})
        self.write_record(None, summary, (self.folder / WEIGHTS, self.folder / DESCRIPTION))

    def record_loss(self, summary: TrainingSummary) -> None:
        """Write the summary of a network whose files are lost, so that it is not trained again."""
        self.write_record(None, summary.model_copy(update={"files": {}}), ())

    def _require_first_weights(self) -> None:
        if first_weights_key(self.job) != self.recipe.start:
            raise InputError(
                "The first weights have changed since the plan. Run `mapmend plan` again."
            )


@dataclass(frozen=True, eq=False)
class Borrow(Network):
    """Copies the job's `init` bundle, to use it as it is."""

    def device(self) -> str:
        """Return the name of the engine that will run the network."""
        job, bundle = self.job, Path(str(self.job.init)) if self.lost_file else self.folder
        engine = load_engine(bundle, "cpu", job.precision)
        if job.scheduler:
            return "that of the workers"
        return try_gpu() if gpus(job.device) else engine.name

    def check(self) -> None:
        """Refuse a bundle that is not the planned one."""
        self._require_first_weights()

    def finish(self, progress: Progress) -> None:
        """Copy the bundle."""
        copy_bundle(Path(str(self.job.init)), self.folder)
        self.record_training(TrainingSummary(steps=0))
