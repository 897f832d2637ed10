"""Adapting a trained network to a flight without labels: its own map there becomes the targets."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np

from ...core.files import write_bytes
from ...core.lazy import cached_property
from ...models.bundle import Bundle, copy_bundle
from ...models.inference.engines import Engine
from ...models.inference.poses import Pose, averaged, best_poses
from ...models.inference.views import SURER, sureness
from ...models.inference.windows import MARGIN, trimmed
from ...models.training.summary import TrainingSummary
from ...pipeline.targets import MAPPED_WITHIN_M, make_targets
from ...tiling.grid import WINDOW, Block
from ...tiling.schema import LabelFrame
from ..executor.stage import Halo, Part, Progress
from .detection.network import Borrow
from .detection.predict import Predict, PredictRecord
from .detection.vectorise import Vectorise
from .prepare import Prepare

OUTLINE_SHARE, LINE_SHARE = 0.7, 0.6
"""Of a network's thresholds, at which it maps for itself. Thin things fade on another flight."""
BLOCKS, WINDOWS = 16, 16
"""The study takes at most so many windows of so many blocks."""
POSED = 256
"""It tries the poses on a square of so many pixels of each."""


@dataclass(frozen=True, eq=False)
class Teacher(Borrow):
    """The job's `init` bundle with lower thresholds, whose map the adapted network learns."""

    def finish(self, progress: Progress) -> None:
        """Copy the bundle."""
        bundle, thresholds = Bundle.read(init := Path(str(self.job.init))), {}
        for one in bundle.feature_classes:
            if one.is_polygon:
                thresholds[one.outputs[1]] = OUTLINE_SHARE * bundle.outline_threshold(one)
            else:
                thresholds[one.outputs[0]] = LINE_SHARE * bundle.threshold(one)
        copy_bundle(init, self.folder, thresholds=bundle.thresholds | thresholds)
        self.record_training(TrainingSummary(steps=0))


class Study(NamedTuple):
    """The step in which `PredictWithCare` tries out how its network is best shown the photo."""

    name: str = "study"


class StudyRecord(PredictRecord, frozen=True):
    """What the `Study` has found. The record of a block leaves both out."""

    is_translated: bool = False
    poses: tuple[Pose, ...] = ()


@dataclass(frozen=True, eq=False)
class PredictWithCare(Predict):
    """Predicts the mean over a photo's best poses, translated if that makes it surer.

    A translation can also erase what the network's own imagery had less of, such as large roofs.
    """

    name, record_type = "careful", StudyRecord

    def steps(self, progress: Progress) -> Iterable[tuple[str, Sequence[Part]]]:
        """Return the study."""
        return [("study", [Study()])]

    def task(self, block: Any) -> PredictRecord:
        """Train a translator and choose the poses, or predict a block."""
        if not isinstance(block, Study):
            return super().task(block)
        from ...models.networks.factory import load
        from ...models.tensors import serialise
        from ...models.training.translation import fit_translator

        windows, plain = self._windows_as_seen(), self.load_engine()
        translator = fit_translator(load(self.network.folder), windows)
        write_bytes(self._translator_file, serialise(translator.state_dict()))
        bundle = Bundle.read(Path(str(self.network.job.init)))  # with its own thresholds
        before, after = sureness([plain, self._translating(plain)], bundle, windows)
        poses = best_poses(plain, bundle, [trimmed(one)[:, :POSED, :POSED] for one in windows])
        return StudyRecord(is_translated=after > SURER * before, poses=tuple(poses))

    @cached_property
    def engine(self) -> Engine:
        """The network, as the study has found it best."""
        study, engine = StudyRecord.read(self.record_path(Study())), self.load_engine()
        engine = averaged(engine, study.poses)
        return self._translating(engine) if study.is_translated else engine

    def _translating(self, engine: Engine) -> Engine:
        from safetensors.torch import load_file

        from ...models.training.translation import Translator

        translator = Translator(self.bundle)
        translator.load_state_dict(load_file(self._translator_file))
        return engine._replace(predict=lambda images: engine.predict(translator.translate(images)))

    @property
    def _translator_file(self) -> Path:
        return self.folder / "translator.safetensors"

    def _windows_as_seen(self) -> list[np.ndarray]:
        """Return windows from all over the photo, each turned and viewed as the network gets it."""
        seen: list[np.ndarray] = []

        def keep(images: np.ndarray) -> np.ndarray:
            seen.extend(images)
            return images[:, :1]

        pixels, blocks = self.photo.pixels, self.region.blocks
        squares = (
            self.grid.box(one).squares(WINDOW) for one in blocks[:: len(blocks) // BLOCKS + 1]
        )
        boxes = [box for square in squares for _, box in square if pixels.read(box).any()]
        for box in boxes[:: len(boxes) // WINDOWS + 1]:
            self.infer(Engine("", 1, 1, keep), pixels.read(box.pad(MARGIN)), box)
        return seen


@dataclass(frozen=True, eq=False)
class PrepareDetections(Prepare):
    """Draws a teacher's detections as the targets, and none of the user's labels.

    Traced walls and joined roads are better than the probabilities that they come from.
    """

    detections: Annotated[Vectorise, Halo(MAPPED_WITHIN_M)]

    def _features(self, block: Block) -> LabelFrame:
        return self.detections.store.around(block, self.grid.pixels(MAPPED_WITHIN_M))

    def _draw(self, block: Block, features: LabelFrame) -> tuple[np.ndarray, np.ndarray]:
        return make_targets(features, self.bundle, self.photo.pixels, block, self.region.teaching)
