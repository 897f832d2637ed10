"""Where each result lies. A folder's name is a digest of all that its contents depend on."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..core.files import key, read_json
from ..core.folder import RunFolder
from ..models.bundle import OUTPUTS, Bundle, Odds
from ..pipeline.align.offsets import SUPPORT_M, OffsetField, vote_store
from ..pipeline.review import Review
from ..tiling.grid import Block
from ..tiling.imagery.mosaic import SOURCE_CELL
from ..tiling.stores import RasterStore, VectorStore
from .planning.plan import Plan

SUMMARY = "summary.json"


@dataclass(frozen=True)
class Run:
    folder: RunFolder
    plan: Plan

    def work(self, name: str, *inputs: Any) -> Path:
        names = [value.name if isinstance(value, Path) else value for value in inputs]
        return self.folder.work / f"{name}-{key(*names)}"

    @cached_property
    def image(self) -> RasterStore:
        plan = self.plan
        scenes = [(scene.name, scene.stamp, scene.outline) for scene in plan.scenes]
        used_up_by = plan.streams and (plan.start, plan.bundle.model_dump(), plan.job.precision)
        folder = self.work("imagery", plan.ground_key, scenes, plan.bundle.bands, used_up_by)
        return RasterStore(folder, "image", plan.grid, plan.bundle.bands)

    @property
    def imaged(self) -> bool:
        """Whether all of the imagery is tiled."""
        if not self.image.folder.exists():
            return False
        records = (self.image.folder / f"{block.name}.json" for block in self.plan.blocks)
        return all(map(Path.exists, records))

    @property
    def source(self) -> RasterStore:
        return RasterStore(self.image.folder, "source", self.plan.grid, 1, "int32", SOURCE_CELL)

    @cached_property
    def given(self) -> VectorStore:
        plan = self.plan
        stamps = [*plan.labels.values(), *(wanted.stamp for wanted in plan.downloads)]
        inputs = plan.ground_key, stamps, plan.train_area_wkt
        return VectorStore(self.work("labels", *inputs), plan.grid)

    @property
    def edges(self) -> Path:
        return self.work("edges", self.image.folder, self.given.folder)

    @property
    def shift(self) -> np.ndarray:
        """The move, on the grid, that all labels have in common, once it is known."""
        known = self.plan.job.rounds and (self.edges / SUMMARY).exists()
        return np.array(read_json(self.edges / SUMMARY)["shift"] if known else [0, 0], float)

    @cached_property
    def moves(self) -> bool:
        """Whether the map has its offsets applied. A reviewer's word overrides the job's."""
        decided = Review(self.folder.review, self.plan.grid.crs).moves
        return self.plan.job.move if decided is None else decided

    @property
    def label_blocks(self) -> list[Block]:
        """Those that are home to a given feature, once that is known."""
        summary = self.given.folder / SUMMARY
        return [Block(*block) for block in read_json(summary)["blocks"]] if summary.exists() else []

    def rounds(self) -> list["Round"]:
        """Those that have begun or come next: up to the first that is unfinished or the last."""
        rounds = [Round(self, 1)]
        while (last := rounds[-1]).summary and not last.stop:
            rounds.append(Round(self, last.number + 1))
        return rounds


@dataclass(frozen=True)
class Round:
    """Train, predict and mend. With `everywhere`, ground outside the training area is included."""

    run: Run
    number: int
    everywhere: bool = False

    @cached_property
    def previous(self) -> "Round | None":
        return Round(self.run, self.number - 1) if self.number > 1 else None

    @property
    def final(self) -> "Round":
        return Round(self.run, self.number, everywhere=True)

    @property
    def whole(self) -> bool:
        return self.everywhere or not self.run.plan.train_area_wkt

    @property
    def moves(self) -> bool:
        """Training always has the labels moved; only the map may leave them where they were."""
        return not self.everywhere or self.run.moves

    @property
    def image_blocks(self) -> list[Block]:
        return self.run.plan.blocks if self.whole else self.run.plan.train_blocks

    @property
    def map_blocks(self) -> list[Block]:
        """Given features may lie where there is no imagery."""
        mends = self.whole and self.run.plan.job.rounds
        return sorted({*self.image_blocks, *(self.run.label_blocks if mends else ())})

    @property
    def lattice_blocks(self) -> list[Block]:
        """Roads run on beyond the imagery, as far as votes are heard."""
        plan = self.run.plan
        if not plan.scenes:
            return []
        ground = (plan.area if self.whole else plan.train_area) & plan.imaged
        return plan.grid.blocks(ground.buffer(SUPPORT_M, cap_style="square", join_style="mitre"))

    def _work(self, name: str, *inputs: Any) -> Path:
        return self.run.work(f"{self.number}-{name}", *inputs)

    @cached_property
    def lessons(self) -> Path:
        if self.previous:
            return self._work("lessons", self.previous.mended.folder)
        run = self.run
        inputs = run.image.folder, run.given.folder, run.shift.tolist(), run.plan.bundle.classes
        return self._work("lessons", *inputs)

    def lesson(self, name: str) -> RasterStore:
        return RasterStore(self.lessons, name, self.run.plan.grid, 1)

    @cached_property
    def model(self) -> Path:
        plan = self.run.plan
        training = (
            (self.lessons.name, plan.steps, plan.variety, plan.job.seed) if plan.steps else None
        )
        return self._work("model", plan.start, plan.bundle.model_dump(), training)

    @property
    def bundle(self) -> Bundle:
        """The trained model's, for the classes that this job maps."""
        return Bundle.read(self.model).model_copy(update={"classes": self.run.plan.bundle.classes})

    @property
    def trained(self) -> bool:
        return (self.model / SUMMARY).exists()

    @cached_property
    def seen(self) -> RasterStore:
        folder = self._work("seen", self.model, self.run.image.folder, self.run.plan.job.precision)
        return RasterStore(folder, "seen", self.run.plan.grid, len(OUTPUTS))

    @cached_property
    def found(self) -> VectorStore:
        plan = self.run.plan
        part = None if self.whole else plan.train_area_wkt
        return VectorStore(self._work("found", self.seen.folder, part), plan.grid)

    @cached_property
    def votes(self) -> RasterStore:
        run = self.run
        inputs = self.found.folder, run.given.folder, run.shift.tolist()
        return vote_store(self._work("votes", *inputs), run.plan.grid)

    @cached_property
    def lattice(self) -> OffsetField:
        return OffsetField(
            self._work("lattice", self.votes.folder), self.run.plan.grid, self.run.shift
        )

    @cached_property
    def mended(self) -> VectorStore:
        return self.mended_with(self.moves)

    def mended_with(self, moves: bool) -> VectorStore:
        return VectorStore(self._work("mended", self.lattice.folder, moves), self.run.plan.grid)

    @cached_property
    def calibration(self) -> Path:
        mended = Round(self.run, self.number).mended.folder
        return self._work("calibration", mended, bool(self.run.plan.job.rounds))

    @property
    def fits(self) -> dict[str, Any]:
        """By class, how this round's confidence was calibrated."""
        path = self.calibration / SUMMARY
        return read_json(path)["fits"] if path.exists() else {}

    @property
    def odds(self) -> Odds:
        if not self.run.plan.steps:
            return self.run.plan.bundle.odds
        return {kind: tuple(fit["odds"]) for kind, fit in self.fits.items()}

    @cached_property
    def exported(self) -> Path:
        job = self.run.plan.job
        if job.rounds:
            return self._work("export", self.mended.folder, job.moved_over_m)
        return self._work("export", self.found.folder)

    @property
    def summary(self) -> dict[str, Any] | None:
        """What mending did, once the round is over."""
        path = self.mended.folder / SUMMARY
        return read_json(path) if self.run.plan.job.rounds and path.exists() else None

    @property
    def stop(self) -> str | None:
        """Why no round follows this one, if that is known."""
        plan, summary = self.run.plan, self.summary
        if not plan.job.rounds:
            return "no rounds of mending were asked for" if self.trained else None
        if not summary:
            return None
        if not plan.steps:
            return "the model is used as it is, so a further round would change nothing"
        if summary["settled"]:
            return "the last round changed little"
        return "the round limit was reached" if self.number >= plan.job.rounds else None

    def folders(self) -> set[Path]:
        stores = self.seen, self.found, self.votes, self.lattice, self.mended
        others = self.lessons, self.model, self.calibration, self.exported
        return {*others, *(store.folder for store in stores)}
