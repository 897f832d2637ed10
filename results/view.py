"""The parts of a run that are shown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import shapely

from ..core.classes import FeatureClass
from ..core.files import key
from ..core.folder import RunFolder
from ..core.lazy import cached_property
from ..pipeline.metrics import OlderPhoto
from ..sources.imagery.scenes import Scene
from ..tiling.grid import WGS84, Block, Grid, project
from ..tiling.stores import RasterStore, VectorStore
from .review import CANDIDATE, RESHAPED
from .writers.finished import CANDIDATES, RESHAPES

MARGIN_M = 300
"""Imagery and labels reach a little beyond the area."""
IMAGERY_LAYER, EARLIER_LAYER = "imagery", "earlier"
"""The raster layers of the photo, and of the earlier one where two are compared."""
LABELS_LAYER, MAP_LAYER, CHANGES_LAYER = "given", "map", "changes"
"""The public names of the vector layers: the labels, the mended map, and all of it but the kept."""
PROPOSAL_LAYERS = {RESHAPES: RESHAPED, CANDIDATES: CANDIDATE}
"""The vector layers of what is only proposed, and the `status` of their features."""
HashableOdds = tuple[tuple[str, tuple[float, ...]], ...]
"""The items of a bundle's `odds`, in a form that can be part of a cache's key."""


class Photos(NamedTuple):
    """The raster layer on each side of the divider, and of a chip."""

    before: str
    after: str


@dataclass(frozen=True)
class View:
    """All that the server and the report know of a run, finished or not.

    Attributes:
        folder: The run folder.
        area: The ground that has imagery, in the grid's CRS.
        blocks: The blocks of the map, in the order in which they are reviewed.
        scenes: The imagery's scenes, the first in rank first.
        image: The imagery. Its first bands are red, green and blue, and 0 means no data.
        scene_numbers: Each pixel's place in `scenes`, counted from 1; 0 where there is no imagery.
        probabilities: The model's outputs from 0 to 255, in the order of `classes`.
        labels: The user's features, as they were given.
        maps: The rounds' maps, the newest first.
        classes: The classes that the job's model has outputs for.
        mends: Whether the job mends labels, and does not only predict.
        keeps_pixels: False if the job streams. `image` is then read from the scenes, and only the
            blocks that were trained on have `probabilities`.
        moves: Whether the offsets are applied to the labels.
        moved_over_m: The offset above which a label counts as moved.
        odds: By class name, the weights that calibrate an addition's confidence.
        imagery_credit: The attribution that the imagery asks for, or an empty string.
        labels_credit: The same for the labels.
        proposals: The candidates and new outlines of each of `maps`, if the job mends.
        trusts_map: Whether the labels stay where they are, whatever a reviewer says of the moves.
        takes_reshapes: Whether the map takes the new outlines that nobody decided on.
        mapped: By class name, the ground that its labels cover, if that is only a part of `area`.
        earlier: The earlier photo, if two are compared. `image` and `scenes` are then the later.
        earlier_scenes: Its scenes.
        older_photo: The dates by which the photo is older than the map, if it is.
    """

    folder: RunFolder
    area: shapely.Geometry
    blocks: Sequence[Block]
    scenes: Sequence[Scene]
    image: RasterStore
    scene_numbers: RasterStore
    probabilities: RasterStore
    labels: VectorStore
    maps: Sequence[VectorStore]
    classes: tuple[FeatureClass, ...]
    mends: bool
    keeps_pixels: bool
    moves: bool
    moved_over_m: float
    odds: HashableOdds
    imagery_credit: str
    labels_credit: str
    proposals: Sequence[VectorStore] = ()
    trusts_map: bool = False
    takes_reshapes: bool = False
    mapped: Mapping[str, shapely.Geometry] = field(default_factory=dict)
    earlier: RasterStore | None = None
    earlier_scenes: Sequence[Scene] = ()
    older_photo: OlderPhoto | None = None

    @property
    def grid(self) -> Grid:
        """The job's grid."""
        return self.image.grid

    @property
    def folder_digest(self) -> str:
        """A digest of the run folder's path, which tells one served run from another."""
        return key(str(self.folder.root))

    @property
    def photos(self) -> Photos:
        """The layers that show the ground before and after. Often one photo is both."""
        return Photos(EARLIER_LAYER if self.earlier else IMAGERY_LAYER, IMAGERY_LAYER)

    @cached_property
    def bounds(self) -> tuple[float, ...]:
        """West, south, east and north of all that there is to show, in degrees."""
        frame = self.area.envelope.buffer(MARGIN_M + self.grid.block_size * self.grid.resolution)
        return project(frame.segmentize(frame.length / 64), self.grid.crs, WGS84).bounds

    @cached_property
    def outline(self) -> shapely.Geometry:
        """The area in degrees, simplified for drawing."""
        return self._for_drawing(self.area)

    @cached_property
    def mapped_outlines(self) -> dict[str, shapely.Geometry]:
        """`mapped` in the same way."""
        return {name: self._for_drawing(ground) for name, ground in self.mapped.items()}

    def _for_drawing(self, ground: shapely.Geometry) -> shapely.Geometry:
        return project(ground.simplify(ground.envelope.length / 8000), self.grid.crs, WGS84)

    def store(self, layer: str, block: Block) -> VectorStore | None:
        """Return the store that a vector layer shows a block from.

        But for the labels, it is that of the newest map that has finished the block, or None.
        """
        if layer == LABELS_LAYER:
            return self.labels
        stores = self.proposals if layer in PROPOSAL_LAYERS else self.maps
        for mended, store in zip(self.maps, stores):
            if (mended.folder / f"{block.name}.json").exists():
                return store
        return None
