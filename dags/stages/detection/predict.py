"""Running a network over a photo."""

import time
from collections import defaultdict
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from ....core.lazy import cached_property
from ....core.records import Record
from ....models.bundle import Bundle
from ....models.decisiveness import PixelCounts, unfamiliar
from ....models.inference.engines import Engine, load_engine
from ....models.inference.views import AS_IT_IS, View, turning
from ....models.inference.windows import MARGIN, predict
from ....models.turning import turn_between
from ....tiling.grid import WINDOW, Block, Box
from ....tiling.stores import RasterStore
from ...executor.stage import DeviceStage, Halo
from ...jobs.recipe import FlightView
from ..inputs.imagery import Imagery
from .network import Network
from .precision import ChoosePrecision


class PredictRecord(Record, frozen=True):
    """The time that the network took on a block, and how sure it was."""

    network_seconds: float = 0
    pixel_counts: dict[str, PixelCounts] = Field({})
    """By class name. Only a network that was trained elsewhere has them."""


@dataclass(frozen=True, eq=False)
class Predict(DeviceStage[PredictRecord]):
    """Gives every pixel of a photo a probability for each of a network's outputs.

    Attributes:
        photo: The photo.
        network: The network.
        views: How the network gets to see those flights that need a view.
        precision: Gives the number type.
    """

    photo: Annotated[Imagery, Halo(blocks=1)]
    network: Network
    views: tuple[FlightView, ...]
    precision: ChoosePrecision

    name, action, record_type = "probabilities", "predict", PredictRecord
    is_regional = False

    @property
    def uses_gpu(self) -> bool:
        """Whether its tasks can make use of a GPU, which those of a job in int8 cannot."""
        return super().uses_gpu and self.precision.record().precision != "int8"

    @property
    def pixels(self) -> RasterStore:
        """(outputs, rows, columns) from 0 to 255."""
        return RasterStore(self.folder, "seen", self.grid, len(self.network.recipe.bundle.outputs))

    @property
    def bundle(self) -> Bundle:
        """The description of the outputs, with their thresholds."""
        return self.network.bundle

    @cached_property
    def engine(self) -> Engine:
        """The network, ready to predict. A worker drops it with the stage."""
        return self.load_engine()

    def load_engine(self) -> Engine:
        """Return the network on this worker's device, in the job's precision."""
        self.network.require_whole()
        return load_engine(self.network.folder, self.device, self.precision.record().precision)

    def task(self, block: Block) -> PredictRecord:
        """Write a block's probabilities and their overviews."""
        box = self.grid.box(block)
        if not self.photo.pixels.path(block).exists():
            return PredictRecord()
        image = self.photo.pixels.read(box.pad(MARGIN))
        engine, started = self.engine, time.monotonic()
        probabilities = self.infer(engine, image, box)
        seconds = time.monotonic() - started
        self.pixels.write(block, probabilities)
        self.pixels.write_overviews(block, probabilities, np.ones(box.shape, bool))
        if self.network.recipe.steps:
            return PredictRecord(network_seconds=seconds)
        counts = PixelCounts.by_class(probabilities, self.bundle)
        return PredictRecord(network_seconds=seconds, pixel_counts=counts)

    def infer(self, engine: Engine, image: np.ndarray, box: Box) -> np.ndarray:
        """Return uint8 (outputs, rows, columns) for a box of whole windows.

        The network sees each window with north where it learnt it, and each flight in its view.

        Args:
            engine: Runs the network.
            image: The photo in the box and `MARGIN` pixels around it.
            box: Where to predict.
        """
        windows, learnt = [one for _, one in box.squares(WINDOW)], self.network.recipe.bundle.north
        masks: dict[tuple[int, View], np.ndarray] = defaultdict(lambda: np.zeros(box.shape, bool))
        for window, north in zip(windows, self.grid.north(windows)):
            for view, pixels in self._pixels_by_view(window).items():
                masks[turn_between(north, learnt), view][window.within(box)] = pixels
        seen = np.zeros((engine.outputs, *box.shape), np.uint8)
        for (turn, view), mask in masks.items():
            seen |= predict(turning(view.of(engine), turn), image, WINDOW, mask)
        return seen

    @cached_property
    def _views(self) -> dict[int, View]:
        """By scene number, from 1, the view of each scene whose flight has one."""
        views = {stamp: flight.view for flight in self.views for stamp in flight.scenes}
        scenes = enumerate(self.photo.scenes, 1)
        return {number: views[scene.stamp] for number, scene in scenes if scene.stamp in views}

    def _pixels_by_view(self, window: Box) -> dict[View, np.ndarray | bool]:
        """Return which of a window's pixels are seen in each view."""
        if not self._views:
            return {AS_IT_IS: True}
        store = self.photo.scene_numbers
        numbers = store.read(window)[0]
        numbers[numbers == 0] = numbers.max()  # registering moves pixels beyond their scene
        cells: dict[View, np.ndarray] = defaultdict(lambda: np.zeros(numbers.shape, bool))
        for number in np.unique(numbers).tolist():
            cells[self._views.get(number, AS_IT_IS)] |= numbers == number
        cell = np.ones((store.cell, store.cell), bool)
        return {view: np.kron(one, cell) for view, one in cells.items()}

    def unfamiliar(self) -> list[str]:
        """Return the classes of which a borrowed network is less sure than on its own photo."""
        recipe = self.network.recipe
        if recipe.steps or not recipe.bundle.decisiveness:
            return []
        return unfamiliar([record.pixel_counts for record in self.records()], recipe.bundle)
