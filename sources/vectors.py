"""Vector files of any format, streamed in batches."""

import json
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pyarrow as pa
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS
from pyproj.exceptions import CRSError

from ..core.errors import InputError
from ..core.files import expand
from ..tiling.grid import WGS84, project
from .formats import gdal, parquet
from .formats.layer import Layer, Table

BATCH = 50_000
"""Features in a batch."""
MOST_VERTICES = 1_000_000
"""A file is refused if one feature has more."""
SUFFIXES = (
    *(".gpkg", ".geojson", ".json", ".geojsonl", ".geojsons", ".shp", ".zip", ".parquet"),
    *(".geoparquet", ".fgb", ".gdb", ".csv", ".csv.gz", ".tsv", ".ndjson", ".geojson.gz"),
    ".geojsonl.gz",
)
"""Of the vector files that are taken from a folder or a glob."""
NOT_CLOSED = "its outline is not closed"
UNREADABLE = (
    *(DataSourceError, DataLayerError, pa.ArrowException, CRSError, json.JSONDecodeError),
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError),
)
"""What the libraries raise for a file that is damaged or of another kind."""


@dataclass(frozen=True)
class Batch:
    """Some of a file's features, as columns of one length.

    Attributes:
        geometries: In degrees, and None where there is none.
        rows: Each feature's attributes, by the user's column names.
        ids: Given by a format that has its own.
        problems: Why each feature cannot be used, or "". Given by a reader that can tell.
        keys: The layer's own key of each, if it has one, as a GeoPackage does.
        schema: The types of the columns, if the file declares them.
        own_class: That of the layer.
        created: The day on which each was first mapped, as YYYY-MM-DD, or "". Given by a format
            that records it.
    """

    geometries: np.ndarray
    rows: list[dict[str, Any]]
    ids: list[str] | None = None
    problems: list[str] | None = None
    keys: list[int] | None = None
    schema: pa.Schema | None = None
    own_class: str = ""
    created: list[str] | None = None

    def is_near(self, area: shapely.Geometry) -> np.ndarray:
        """Return whether each feature's bounds meet an area's, in degrees, or it lies nowhere."""
        edges = shapely.bounds(self.geometries)
        west, south, east, north = area.bounds
        return ~((edges[:, :2] > [east, north]).any(1) | (edges[:, 2:] < [west, south]).any(1))

    def where(self, wanted: np.ndarray) -> "Batch":
        """Return the features for which a boolean array is true."""
        kept = np.flatnonzero(wanted).tolist()
        names = "rows", "ids", "problems", "keys", "created"
        lists = {name: getattr(self, name) for name in names}
        taken: dict[str, Any] = {
            name: values and [values[i] for i in kept] for name, values in lists.items()
        }
        return replace(self, geometries=self.geometries[kept], **taken)


def find_files(source: str, what: str, suffixes: Sequence[str] = SUFFIXES) -> list[Path]:
    """Return the vector files that a name, a folder or a glob stands for.

    A geodatabase is a folder, and counts as one file.

    Args:
        source: What the user gave.
        what: What the files are, for the message when there are none.
        suffixes: Those that count in a folder or a glob.
    """
    found = expand(source, (*suffixes, ".gdbtable"), what)
    files = (path.parent if path.suffix.lower() == ".gdbtable" else path for path in found)
    return [path for path in dict.fromkeys(files) if path.is_file() or _is_geodatabase(path)]


def _is_geodatabase(path: Path) -> bool:
    return any(file.suffix.lower() == ".gdbtable" for file in path.iterdir())


def find_layers(path: Path, or_none: bool = False) -> list[Layer]:
    """Return a file's layers with geometry. Raise `InputError` if it has none, unless `or_none`."""
    with _explained(path):
        layers = _reader(path).layers(path)
    if not (layers or or_none):
        raise InputError(
            f"Cannot read {path} as a vector file: it has no layer with geometry. A CSV needs WKT "
            "in a column `WKT` or `geometry`, named in its header, and Parquet needs "
            "GeoParquet's metadata or a column of the type Geometry."
        )
    return layers


def count_features(layer: Layer) -> int:
    """Return the number of a layer's features."""
    with _explained(layer.path):
        return _reader(layer.path).count(layer)


def read_layer(layer: Layer, size: int = BATCH) -> Iterator[Batch]:
    """Yield a layer's features with their heights. Raise `InputError` if it is unusable."""
    return (to_batch(table, layer) for table in read_tables(layer, size))


def read_tables(layer: Layer, size: int = BATCH) -> Iterator[Table]:
    """Yield a layer's features as they are stored. Raise `InputError` if it is unusable."""
    with _explained(layer.path):
        yield from _reader(layer.path).tables(layer, size)


def to_batch(table: Table, layer: Layer) -> Batch:
    """Return one of a layer's tables in degrees. Raise `InputError` if it is unusable."""
    with _explained(layer.path):
        vertices = shapely.get_num_coordinates(table.geometries).max(initial=0)
    if vertices > MOST_VERTICES:
        raise InputError(
            f"A feature of {layer} has {vertices:,} vertices, and the limit is "
            f"{MOST_VERTICES:,}. Split it into its parts, or simplify it."
        )
    with _explained(layer.path):
        geometries = _in_degrees(table.geometries, table.crs, layer)
        schema = table.columns.schema if table.is_typed else None
        rows, own_class = _rows(table), layer.own_class
        batch = Batch(geometries, rows, keys=table.keys, schema=schema, own_class=own_class)
    return _filled(batch) if layer.has_outlines else batch


def _filled(batch: Batch) -> Batch:
    """Return a batch with the polygon within each closed line. An open line gets a problem."""
    geometries, is_ring = batch.geometries.copy(), are_rings(batch.geometries)
    for index in np.flatnonzero(is_ring):
        outer, *others = rings = [*map(shapely.Polygon, shapely.get_parts(geometries[index]))]
        geometries[index] = shapely.make_valid(shapely.MultiPolygon(rings)) if others else outer
    problems = np.where(shapely.get_dimensions(geometries) == 1, NOT_CLOSED, "").tolist()
    return replace(batch, geometries=geometries, problems=problems)


def are_rings(geometries: np.ndarray) -> np.ndarray:
    """Return whether each geometry is a line whose every part closes round some ground."""
    parts, owners = shapely.get_parts(geometries, return_index=True)
    is_ring = shapely.is_closed(parts) & (shapely.get_num_points(parts) > 3)
    return np.isin(np.arange(len(geometries)), np.setdiff1d(owners, owners[~is_ring]))


def _reader(path: Path) -> ModuleType:
    """Return the module that reads a file: it has `layers`, `count` and `tables`."""
    return parquet if path.suffix.lower() in parquet.SUFFIXES else gdal


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    """Turn a library's error in reading a file into one that names the file and the remedy."""
    try:
        yield
    except UnicodeDecodeError as error:
        remedy = "Save it as UTF-8."
        if path.suffix.lower() in (".shp", ".zip"):
            remedy = (
                "State its encoding in a `.cpg` file beside the `.shp`, of the same name: "
                "`1252` for Western Windows."
            )
        raise InputError(f"The text in {path} is not UTF-8. {remedy}") from error
    except UNREADABLE as error:
        cause = " ".join(str(error).split(";")[0].split()).rstrip(".")
        raise InputError(
            f"Cannot read {path} as a vector file: {cause}. "
            "Save it as GeoPackage, GeoJSON, Shapefile, GeoParquet or FlatGeobuf."
        ) from error


def _rows(table: Table) -> list[dict[str, Any]]:
    """Return each feature's attributes. GeoJSON's objects, which GDAL makes text, are restored."""
    rows = table.columns.to_pylist() or [{}] * len(table.geometries)
    for field in () if table.is_typed else table.columns.schema:
        if getattr(field.type, "extension_name", None) == "arrow.json":
            for row in rows:
                if (row[field.name] or "").startswith(("{ ", "[ ")):
                    with suppress(ValueError):  # it was text among values of other types
                        row[field.name] = json.loads(row[field.name])
    return rows


def _in_degrees(geometries: np.ndarray, crs: str | None, layer: Layer) -> np.ndarray:
    """Return the geometries in WGS 84, with None for those that fall off the globe.

    If most coordinates do, the CRS is wrong, and the error names the likely cause.
    """
    if not crs or CRS(crs).is_engineering or CRS(crs).name.startswith("Undefined"):
        raise InputError(
            f"{layer.path} has no coordinate reference system (CRS) for {layer.name}. "
            "Assign one, for instance with `ogr2ogr -a_srs`."
        )
    geometries = project(geometries, crs, WGS84, keep_heights=True)
    xy, owner = shapely.get_coordinates(geometries, return_index=True)
    off_earth = ~(np.abs(xy) <= [180, 90]).all(1)
    if len(xy) and off_earth.mean() > 0.5:
        if (np.abs(xy[off_earth]) <= [90, 180]).all():
            raise InputError(
                f"{layer.path} has latitude and longitude swapped. Put longitude first."
            )
        raise InputError(
            f"The coordinates in {layer} do not fit its CRS, {CRS(crs).name}; they look projected. "
            "Assign the right CRS (a CSV's in a `.prj` file), or save the file in WGS 84 degrees."
        )
    geometries[owner[off_earth]] = None
    return geometries


def repair(geometries: np.ndarray) -> np.ndarray:
    """Return valid points, lines or polygons, and None where nothing is left.

    Valid ones are not touched. Of a collection, the parts of the highest dimension are kept.
    """
    geometries = geometries.copy()
    broken = ~shapely.is_valid(geometries)
    geometries[broken] = shapely.make_valid(
        geometries[broken], method="structure", keep_collapsed=False
    )
    geometries[shapely.is_empty(geometries)] = None
    mixed = shapely.get_type_id(geometries) == shapely.GeometryType.GEOMETRYCOLLECTION
    for index in np.flatnonzero(mixed):
        parts = shapely.get_parts(geometries[index])
        while (shapely.get_type_id(parts) == shapely.GeometryType.GEOMETRYCOLLECTION).any():
            parts = shapely.get_parts(parts)
        dimensions = np.where(shapely.is_empty(parts), -1, shapely.get_dimensions(parts))
        geometries[index] = shapely.union_all(parts[dimensions == dimensions.max()])
    return geometries
