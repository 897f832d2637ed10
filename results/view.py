"""All that the page, the report and the writers are told of a run: its stores and settings."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import shapely

from ..core.classes import FeatureClass
from ..core.files import key
from ..core.folder import RunFolder
from ..core.lazy import cached_property
from ..pipeline.metrics import OlderPhoto
from ..sources.formats.layer import Layer
from ..sources.imagery.scenes import Scene
from ..sources.layers.choice import LayerChoice
from ..tiling.grid import WGS84, Block, Box, Grid, project
from ..tiling.schema import LABELS, LabelFrame
from ..tiling.source import SourceStore
from ..tiling.stores import RasterStore, VectorStore, join
from .layers import DIFFERENCES, MENDING_LAYERS
from .stored import StoredMap

MARGIN_M = 300
"""Imagery and labels reach a little beyond the area."""


@dataclass(frozen=True)
class Photo:
    """The imagery of one date, on the grid.

    Attributes:
        image: Its first bands are red, green and blue, and 0 means no data. If its pixels were not
            kept, this is a `SourceStore`.
        scene_numbers: Each pixel's place in `scenes`, counted from 1; 0 where there is no imagery.
        scenes: The first in rank first.
        source: Reads red, green and blue from the scenes, for a box of any grid in the job's CRS.
        is_registered: Whether `image` was laid on an earlier photo, which `source` is not.
    """

    image: RasterStore
    scene_numbers: RasterStore
    scenes: Sequence[Scene]
    source: Callable[[Grid, Box], np.ndarray] | None = field(default=None, compare=False)
    is_registered: bool = False

    @property
    def finest_m(self) -> float:
        """A side of the finest pixels that its scenes have."""
        return min((scene.finest_m for scene in self.scenes), default=np.inf)

    @property
    def is_stored(self) -> bool:
        """Whether its pixels are in the run folder, so that no scene need be read."""
        return not isinstance(self.image, SourceStore)


@dataclass(frozen=True, kw_only=True)
class Labels:
    """The user's map, and where it came from.

    Attributes:
        store: Its features, as they were given.
        blocks: The blocks that hold every label in or near the area.
        notes: What each exported file says of them: the `attribution` and the `labels_date`.
        column_types: By class name, the types that the user's files gave their columns.
        files: The files that they were read from, in order. They may have gone.
        layers: Returns the layers that were read of each file, or raises `InputError` if a file
            has changed or gone.
        layer_choices: What the plan made of each layer. It lacks those of downloaded files.
        id_column: The column that the user named as their key.
    """

    store: VectorStore
    blocks: Sequence[Block]
    notes: dict[str, str] = field(default_factory=dict)
    column_types: Mapping[str, pa.Schema] = field(default_factory=dict)
    files: Sequence[Path] = ()
    layers: Callable[[], Mapping[Path, Sequence[Layer]]] = dict
    layer_choices: Sequence[LayerChoice] = ()
    id_column: str | None = None

    @property
    def credit(self) -> str:
        """The attribution that the labels ask for, or an empty string."""
        return self.notes.get("attribution", "")

    def of_class(self, feature_class: FeatureClass) -> LabelFrame:
        """Return a class's labels in and near the area, each once, numbered from 0."""
        frames = map(self.store.read, self.blocks)
        labels = join([LABELS.empty(), *(one[one.kind == feature_class.name] for one in frames)])
        return labels.drop_duplicates("id", ignore_index=True)


@dataclass(frozen=True, kw_only=True)
class View:
    """A run, finished or not.

    Attributes:
        folder: The run folder.
        area: The job's area, in the grid's CRS.
        ground: The part of the area that has imagery.
        blocks: The blocks that may own a feature, in the order of the files and of the review.
        classes: The classes that the job's model has outputs for.
        photos: The job's photo, or an earlier and a later one. The map is of the last.
        probabilities: The model's outputs from 0 to 255, in the order of `classes`.
        earlier_probabilities: The same for the earlier photo, if there are two.
        labels: The user's map.
        maps: The map that is exported, and then those that the page shows while a block of it is
            unfinished, the newest first.
        tables: The folder in which the export stage leaves each block's feature table.
        mends: Whether the job mends labels, and does not only predict.
        trusts_map: Whether the labels stay where they are, and what is new lies in their frame.
        takes_reshapes: Whether the map takes the new outlines that nobody decided on.
        mapped: By class name, the ground that its labels cover, if that is only a part of `ground`.
        older_photo: The dates by which the photo is older than the map, if it is.
        imagery_credit: The attribution that the imagery asks for, or an empty string.
        public_scenes: The names of the scenes that a public catalogue gave.
    """

    folder: RunFolder
    area: shapely.Geometry
    ground: shapely.Geometry
    blocks: Sequence[Block]
    classes: tuple[FeatureClass, ...]
    photos: Sequence[Photo]
    probabilities: RasterStore
    earlier_probabilities: RasterStore | None = None
    labels: Labels
    maps: Sequence[StoredMap]
    tables: Path
    mends: bool
    trusts_map: bool = False
    takes_reshapes: bool = False
    mapped: Mapping[str, shapely.Geometry] = field(default_factory=dict)
    older_photo: OlderPhoto | None = None
    imagery_credit: str = ""
    public_scenes: Collection[str] = ()

    @property
    def photo(self) -> Photo:
        """The photo that the map is of."""
        return self.photos[-1]

    @property
    def map(self) -> StoredMap:
        """The map that is exported."""
        return self.maps[0]

    @property
    def grid(self) -> Grid:
        """The job's grid."""
        return self.photo.image.grid

    @property
    def crs(self) -> str:
        """The grid's CRS."""
        return self.grid.crs

    @property
    def layers(self) -> list[str]:
        """The names of the map's files: a layer for each class, and then those that mix classes."""
        layers = [feature_class.layer for feature_class in self.classes]
        if self.mends:
            layers += MENDING_LAYERS
        return [*layers, DIFFERENCES] if len(self.photos) > 1 else layers

    @property
    def folder_digest(self) -> str:
        """A digest of the run folder's path, which tells one served run from another."""
        return key(str(self.folder.root))

    @cached_property
    def bounds(self) -> tuple[float, ...]:
        """West, south, east and north of all that there is to show, in degrees."""
        frame = self.ground.envelope.buffer(MARGIN_M + self.grid.block_size * self.grid.resolution)
        return project(frame.segmentize(frame.length / 64), self.crs, WGS84).bounds

    @cached_property
    def outline(self) -> shapely.Geometry:
        """`ground` in degrees, simplified for drawing."""
        return self._for_drawing(self.ground)

    @cached_property
    def mapped_outlines(self) -> dict[str, shapely.Geometry]:
        """`mapped` in degrees, simplified for drawing."""
        return {name: self._for_drawing(ground) for name, ground in self.mapped.items()}

    def _for_drawing(self, ground: shapely.Geometry) -> shapely.Geometry:
        return project(ground.simplify(ground.envelope.length / 8000), self.crs, WGS84)
