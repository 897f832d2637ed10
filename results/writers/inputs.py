"""What a map was made from, for the exports that put the two together."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import shapely

from ...core.classes import FeatureClass
from ...pipeline.align.offsets import OffsetField
from ...sources.formats.layer import Layer
from ...sources.layers.choice import LayerChoice
from ...tiling.grid import Block
from ...tiling.schema import LABELS, LabelFrame
from ...tiling.stores import RasterStore, VectorStore, join


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """A job's labels and imagery, and how its map lies to them.

    Attributes:
        area: What was mapped, in the grid's CRS.
        image: The imagery on the grid. A streamed job has dropped it.
        image_blocks: Those with imagery.
        labels: The user's, as they were given.
        label_blocks: Those that hold every label in or near the area.
        label_files: The files that they were read from, in order. They may have gone.
        label_layers: Returns the layers that were read of each file, or raises `InputError` if a
            file has gone.
        layer_choices: What the plan made of each layer. It lacks those of downloaded files.
        id_column: The column that the user named as their key.
        offsets: From the labels to the imagery.
        trusts_map: Whether the map's additions are in the labels' frame, and not the imagery's.
        moves: Whether the map's labels are in the imagery's frame.
        moved_over_m: The offset above which a label is `moved`.
    """

    area: shapely.Geometry
    image: RasterStore
    image_blocks: Sequence[Block]
    labels: VectorStore
    label_blocks: Sequence[Block]
    label_files: Sequence[Path]
    label_layers: Callable[[], Mapping[Path, Sequence[Layer]]]
    layer_choices: Sequence[LayerChoice]
    id_column: str | None
    offsets: OffsetField
    trusts_map: bool
    moves: bool
    moved_over_m: float

    @property
    def crs(self) -> str:
        """The grid's."""
        return self.labels.grid.crs

    def given(self, feature_class: FeatureClass) -> LabelFrame:
        """Return a class's labels in and near the area, each once, numbered from 0."""
        frames = map(self.labels.read, self.label_blocks)
        labels = join([LABELS.empty(), *(one[one.kind == feature_class.name] for one in frames)])
        return labels.drop_duplicates("id", ignore_index=True)
