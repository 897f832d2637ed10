"""Running a round's model over the imagery."""

import time
from collections import Counter, defaultdict

import numpy as np
from pydantic import Field

from ...core.lazy import cached_property
from ...core.records import Record
from ...models.decisiveness import PixelCounts, unfamiliar
from ...models.inference.engines import Engine, load_engine
from ...models.inference.views import AS_IT_IS, View, turning
from ...models.inference.windows import MARGIN, predict
from ...models.turning import turn_between
from ...pipeline.metrics import Overlap
from ...pipeline.targets import agreement
from ...tiling.grid import WINDOW, Block, Box
from ...tiling.stores import RasterStore
from ..executor.stage import Stage
from ..planning.scope import Scope
from .inputs.imagery import TileImagery
from .inputs.register import Register
from .train import Train


class PredictRecord(Record, frozen=True, extra="allow"):
    """The time that the network took. Each trained class's overlap is a further field."""

    __pydantic_extra__: dict[str, Overlap] = Field(init=False)

    network_seconds: float = 0
    pixel_counts: dict[str, PixelCounts] = Field({})
    """By class, where a model from elsewhere is used as it is."""


class Predict(Stage[PredictRecord]):
    """Gives every pixel a probability for each of the network's outputs.

    Attributes:
        store: (outputs, rows, columns) from 0 to 255.
    """

    name, version, record_type, uses_gpu = "seen", 1, PredictRecord, True

    def __init__(self, scope: Scope, imagery: TileImagery | Register, train: Train) -> None:
        plan, self.is_later = scope.plan, isinstance(imagery, Register)
        action = "predict later" if self.is_later else "predict"
        view = [] if plan.view == AS_IT_IS else [plan.view.model_dump()]
        self.flights = [flight for flight in plan.views if flight.is_later == self.is_later]
        views = *view, *(flight.model_dump() for flight in self.flights)
        super().__init__(scope, action, train.key, imagery.key, plan.job.precision, *views)
        self.imagery, self.train = imagery, train
        self.store = RasterStore(self.folder, "seen", plan.grid, len(plan.bundle.outputs))

    @cached_property
    def engine(self) -> Engine:
        """The model, ready to predict. A worker drops it with the stage, so no later job has it."""
        self.train.require_whole()
        job = self.plan.job
        return load_engine(self.train.folder, job.device, job.precision)

    @cached_property
    def _views(self) -> dict[int, View]:
        """By scene number, from 1, the view of each scene whose flight has one."""
        return {index + 1: flight.view for flight in self.flights for index in flight.scenes}

    def probabilities(self, engine: Engine, image: np.ndarray, box: Box) -> np.ndarray:
        """Return uint8 (outputs, rows, columns) for a box of whole windows.

        The model sees each window with north where it learnt it, and each flight in its view.

        Args:
            engine: Runs the model.
            image: The photo in the box and `MARGIN` pixels around it.
            box: Where to predict.
        """
        plan, windows = self.plan, [window for _, window in box.squares(WINDOW)]
        masks: dict[tuple[int, View], np.ndarray] = defaultdict(lambda: np.zeros(box.shape, bool))
        for window, north in zip(windows, plan.grid.north(windows)):
            for view, pixels in self._pixels_by_view(window).items():
                masks[turn_between(north, plan.bundle.north), view][window.within(box)] = pixels
        seen = np.zeros((engine.outputs, *box.shape), np.uint8)
        for (turn, view), mask in masks.items():
            seen |= predict(turning(view.of(engine), turn), image, WINDOW, mask)
        return seen

    def _pixels_by_view(self, window: Box) -> dict[View, np.ndarray | bool]:
        """Return which of a window's pixels are seen in each view."""
        if not self.flights:
            return {self.plan.view: True}
        store = self.imagery.scene_numbers
        numbers = store.read(window)[0]
        numbers[numbers == 0] = numbers.max()  # registering moves pixels beyond their scene
        cells: dict[View, np.ndarray] = defaultdict(lambda: np.zeros(numbers.shape, bool))
        for number in np.unique(numbers).tolist():
            cells[self._views.get(number, self.plan.view)] |= numbers == number
        cell = np.ones((store.cell, store.cell), bool)
        return {view: np.kron(one, cell) for view, one in cells.items()}

    def task(self, block: Block) -> PredictRecord:
        """Write a block's probabilities, and compare them with its validation targets."""
        box, prepare = self.plan.grid.box(block), self.train.prepare
        if not self.imagery.store.path(block).exists():
            return PredictRecord()
        image = self.imagery.store.read(box.pad(MARGIN))
        engine, started = self.engine, time.monotonic()
        probabilities = self.probabilities(engine, image, box)
        seconds = time.monotonic() - started
        self.store.write(block, probabilities)
        self.store.write_overviews(block, probabilities, np.ones(box.shape, bool))
        if self.is_later:
            return PredictRecord(network_seconds=seconds)
        if not self.plan.steps:
            counts = PixelCounts.by_class(probabilities, self.train.bundle)
            return PredictRecord(network_seconds=seconds, pixel_counts=counts)
        target, held_out = prepare.target.read(box), prepare.weights("validation").read(box)
        overlaps = agreement(probabilities, target, held_out, self.train.bundle)
        return PredictRecord(network_seconds=seconds, **overlaps)

    def unfamiliar(self) -> list[str]:
        """Return the classes of which a model from elsewhere is less sure than on its own photo."""
        if self.plan.steps or not self.plan.bundle.decisiveness:
            return []
        return unfamiliar([record.pixel_counts for record in self.records()], self.plan.bundle)

    def agreement_iou(self) -> dict[str, float]:
        """Return, by class, the IoU of the model and the labels on the validation cells."""
        both: Counter[str] = Counter()
        either: Counter[str] = Counter()
        for record in self.records():
            for name, overlap in record.__pydantic_extra__.items():
                both[name] += overlap.both
                either[name] += overlap.either
        return {name: round(both[name] / count, 4) for name, count in either.items() if count}
