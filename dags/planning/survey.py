"""Samples of a job's labels and imagery, and the ground that the labels have mapped."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely

from ...core.classes import FeatureClass
from ...pipeline.parts import without_parts
from ...pipeline.survey.ground import covers, goes_on, labelled_ground
from ...sources.imagery.mosaic import mosaic
from ...sources.imagery.scenes import Scene, newest_first
from ...sources.services.web import Services
from ...tiling.grid import WINDOW, Block, Box, Grid
from ...tiling.rasterise import VALIDATION_CELL_M, surfaces
from ...tiling.schema import LABELS, LabelFrame
from ...tiling.stores import join, meets, shapes
from .plan import Plan

MOST_LABELS = 30_000
"""Of a class. The edge of so large a map matters little beside what lies within it."""
WINDOWS = 16
"""At most so many windows of the imagery are read for one look at it."""
VALIDATION_CELLS, SMALLEST_CELL_M = 100, 32
"""Small ground is parted into at least so many cells, of which a tenth is held out."""


@dataclass(frozen=True)
class Sample:
    """The visible labels on a job's ground, or the first of them, without copies and parts.

    Attributes:
        labels: In the grid's CRS.
        whole: The names of the classes that have no more.
    """

    labels: LabelFrame
    whole: Collection[str]

    @classmethod
    def of(
        cls, frames: Iterable[LabelFrame], classes: Sequence[FeatureClass], ground: shapely.Geometry
    ) -> "Sample":
        """Read labels until one class, and each of the user's own, has over `MOST_LABELS`."""
        kept, counts, full = [LABELS.empty()], Counter[str](), set[str]()
        for frame in frames:
            frame = without_parts(frame)
            kept.append(
                frame[frame.visible & meets(shapes(frame), ground) & ~frame.kind.isin(full)]
            )
            counts.update(kept[-1].kind)
            full = {name for name, count in counts.items() if count > MOST_LABELS}
            if full and full >= {one.name for one in classes if one.is_own}:
                return cls(join(kept), ())
        return cls(join(kept), counts.keys() - full)

    def members(self, feature_class: FeatureClass) -> LabelFrame:
        """Return a class's labels."""
        return self.labels[self.labels.kind == feature_class.name]

    def polygons(self, classes: Iterable[FeatureClass]) -> dict[FeatureClass, np.ndarray]:
        """Return the labels of each class of polygons that has enough to learn from."""
        members = {one: shapes(self.members(one)) for one in classes if one.is_polygon}
        return {one: some for one, some in members.items() if len(some) >= one.fewest_labels}


@dataclass(frozen=True)
class Photo:
    """A job's imagery before it is tiled.

    Attributes:
        scenes: The job's.
        outlines: Theirs, in the same order and in the grid's CRS.
        grid: The job's.
        ground: The part of its area that has imagery.
        services: For signed scenes.
        as_of: When the job was first planned.
    """

    scenes: Sequence[Scene]
    outlines: shapely.STRtree
    grid: Grid
    ground: shapely.Geometry
    services: Services
    as_of: float

    @classmethod
    def of(cls, plan: Plan, is_later: bool = False) -> "Photo":
        """Return a plan's imagery, or the later photo of a comparison."""
        scenes = plan.later_scenes if is_later else plan.scenes
        return cls(scenes, plan.scene_trees[is_later], plan.grid, plan.ground, plan.job, plan.as_of)

    def part(self, indexes: Sequence[int]) -> "Photo":
        """Return the photo that some of its scenes make, without the others."""
        if len(indexes) == len(self.scenes):
            return self
        scenes, outlines = [self.scenes[i] for i in indexes], self.outlines.geometries[[*indexes]]
        ground = shapely.union_all(shapely.make_valid(outlines)) & self.ground
        return replace(self, scenes=scenes, outlines=shapely.STRtree(outlines), ground=ground)

    def along(self, line: shapely.Geometry) -> Iterator[tuple[Box, np.ndarray]]:
        """Yield at most `WINDOWS` boxes spread along a line, each with its red, green and blue."""
        return self._read(self._windows.blocks(line & self.ground), 3)

    def scattered(self, bands: int) -> Iterator[tuple[Box, np.ndarray]]:
        """Yield at most `WINDOWS` boxes from all over the ground, each with its image."""
        side = np.sqrt(self.ground.area / WINDOWS) / self.grid.resolution
        coarse = replace(self.grid, block_size=max(int(side / WINDOW), 1) * WINDOW)
        cells = [coarse.polygon(coarse.box(cell)) for cell in coarse.blocks(self.ground)]
        parts = shapely.intersection(cells[:: len(cells) // WINDOWS + 1], self.ground)
        windows = self._windows.owners(parts[shapely.area(parts) > 0]).tolist()
        return self._read([Block(*one) for one in windows], bands)

    @property
    def _windows(self) -> Grid:
        return replace(self.grid, block_size=WINDOW)

    def _read(self, blocks: Sequence[Block], bands: int) -> Iterator[tuple[Box, np.ndarray]]:
        """Yield at most `WINDOWS` of some windows, evenly taken, each with its image."""
        grid = self._windows
        for block in blocks[:: len(blocks) // WINDOWS + 1]:
            near = self.outlines.query(grid.polygon(grid.box(block).pad(WINDOW)))
            scenes = newest_first([self.scenes[index] for index in sorted(near)])
            image, _ = mosaic(scenes, bands, grid, block, self.ground, self.services, self.as_of)
            yield grid.box(block), image


def mapped_ground(
    feature_class: FeatureClass, labels: LabelFrame, photo: Photo, told: shapely.Geometry | None
) -> shapely.Geometry | None:
    """Return the ground on which a class is mapped, or None if it is taken to be everywhere.

    Args:
        feature_class: The class.
        labels: All of its visible labels on the imagery.
        photo: Is looked at only if nothing else tells.
        told: The training area, if the user gave one. It is mapped, whatever the labels suggest.
    """
    among = labelled_ground(shapes(labels))
    ground = (among | told if told else among) & photo.ground
    if covers(ground, photo.ground):
        return None
    if feature_class.is_own:  # it may be too rare for the photo to tell
        return ground
    if told and meets(shapes(labels), told).all():
        return ground
    windows = photo.along(ground.boundary)
    return ground if goes_on(windows, photo.grid, surfaces(labels), ground) else None


def validation_cell_m(area_m2: float) -> int:
    """Return the side of the validation cells for mapped ground of some area."""
    side = VALIDATION_CELL_M
    while side > SMALLEST_CELL_M and area_m2 < VALIDATION_CELLS * side**2:
        side //= 2
    return side
