"""The user's layers, read again to find the row that each label came from."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import compress

import numpy as np
import pyarrow as pa
import shapely

from ....core.errors import InputError
from ....sources import vectors
from ....sources.formats import parquet
from ....sources.formats.layer import Layer, Table
from ....sources.labels.intake import Intake
from ....sources.labels.osm import is_osm
from ....sources.labels.reader import id_columns, label_batches, plain, search_bounds
from ....tiling.grid import WGS84, project
from ...view import View
from ..values import for_gdal, to_array
from .geometry import Type
from .labels import Label, to_labels

ROW, SHAPE = "mapmend_row", "mapmend_shape"
"""The columns that a table of rows has beside the user's: GDAL's number of each, and its WKB."""


@dataclass(eq=False)
class Source:
    """One of the user's layers.

    Attributes:
        layer: Where it is.
        crs: Its own.
        key_name: What it calls its own key, if it has one. Its values are in `ROW`.
        geometry_name: What it calls its geometry, if anything.
        takes_any_type: Whether it declares no type of geometry.
        schema: Of its `tables`.
        id_columns: Those that give its labels their ids, the preferred one first.
        types: Those of its geometries.
        last_row: The highest number in `ROW`.
        near: By `ROW`, each row in or near the area, as a job would read it now.
        labels: Those of them that are in the area.
        wkb: By `ROW`, the geometry of each of `near` as it is stored.
        other_lines: The lines that are not in the area, in degrees.
    """

    layer: Layer
    crs: str
    key_name: str
    geometry_name: str
    takes_any_type: bool
    schema: pa.Schema
    id_columns: list[str]
    types: set[Type] = field(default_factory=set)
    last_row: int = 0
    near: dict[int, Label] = field(default_factory=dict)
    labels: dict[int, Label] = field(default_factory=dict)
    wkb: dict[int, bytes] = field(default_factory=dict)
    other_lines: list[shapely.Geometry] = field(default_factory=list)

    def tables(self) -> Iterator[pa.Table]:
        """Yield all of its rows, some at a time, in types that GDAL writes."""
        for table in vectors.read_tables(self.layer):
            yield _rows(table, self.layer).select(self.schema.names)


def read_sources(view: View) -> tuple[list[Source], list[Label]]:
    """Return the layers that a job read, and the labels of its OpenStreetMap files."""
    layers, sources, from_osm = view.labels.layers(), [], list[Label]()
    with closing(Intake(view.crs, view.classes, view.area, view.labels.id_column)) as intake:
        for path in view.labels.files:
            for _, batch in label_batches(path, view.classes) if is_osm(path) else ():
                from_osm += to_labels(intake.take(batch, path, ""))
            for layer in layers.get(path, ()):
                if source := read_source(layer, intake):
                    sources.append(source)
    if from_osm and not any(source.labels for source in sources):
        raise InputError(
            "The labels are OpenStreetMap's own files, which have no layers and columns to go back "
            "into. Use `--format osm`, or `gpkg`."
        )
    return sources, from_osm


def read_source(layer: Layer, intake: Intake) -> Source | None:
    """Return a layer as a source, unless it is empty."""
    source = None
    for table in vectors.read_tables(layer):
        batch, wkb, rows = vectors.to_batch(table, layer), table.stored.wkb, table.stored.fids
        if not source:
            about, schema = table.stored[2:], _rows(table, layer).schema
            keys = id_columns(batch, intake.id_column)
            source = Source(layer, str(table.crs), *about, schema, keys)
        labels = intake.take(batch, layer.path, layer.name)
        numbers, stored = rows[labels.index].tolist(), wkb.to_pylist()
        source.near |= zip(numbers, to_labels(labels))
        source.labels |= {one: source.near[one] for one in compress(numbers, labels.is_owner)}
        source.wkb |= zip(numbers, (stored[place] for place in labels.index))
        source.types |= {Type.of(one) for one in stored if one}
        source.last_row = int(rows.max(initial=source.last_row))
        others = np.delete(batch.geometries, labels.index[labels.is_owner])
        source.other_lines += [*others[shapely.get_dimensions(others) == 1]]
    return source


def lines_beyond(sources: Sequence[Source], crs: str) -> np.ndarray:
    """Return in the grid's CRS the lines outside the area that a line in it may reach."""
    labels = [label.geometry for source in sources for label in source.labels.values()]
    lines = np.array([line for source in sources for line in source.other_lines], object)
    if not labels:
        return lines[:0]
    around = search_bounds(shapely.box(*shapely.total_bounds(labels)), crs)
    return project(lines[shapely.intersects(lines, around)], WGS84, crs)


def _rows(table: Table, layer: Layer) -> pa.Table:
    """Return a table's columns as GDAL can write them, less its own key, with `ROW` and `SHAPE`."""
    fields, columns = [], []
    for declared, column in zip(table.columns.schema, table.columns.columns):
        if declared.name == table.stored.key_name:
            continue
        if pa.types.is_dictionary(declared.type):
            column = column.combine_chunks()
            # GDAL gives a column of codes as indexes into their descriptions.
            is_parquet = layer.path.suffix.lower() in parquet.SUFFIXES
            column = column.dictionary_decode() if is_parquet else column.indices
            declared = declared.with_type(column.type)
        written = for_gdal(declared) or pa.field(declared.name, pa.string())
        if written.type != declared.type:
            column = to_array(plain(column.to_pylist()), written.type)
        fields.append(written)
        columns.append(column)
    fields += [pa.field(ROW, pa.int64()), pa.field(SHAPE, pa.binary())]
    wkb = pa.array(table.stored.wkb.to_pylist(), pa.binary())
    return pa.table([*columns, table.stored.fids, wkb], schema=pa.schema(fields))
