"""Vector files of any format, streamed in batches."""

import json
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS

from ..core.errors import InputError
from .grid import WGS84, project

SUFFIXES = (
    *(".gpkg", ".geojson", ".json", ".geojsonl", ".geojsons"),
    *(".shp", ".zip", ".parquet", ".geoparquet", ".fgb"),
)
BATCH = 50_000
"""Features in a batch."""
MOST_VERTICES = 1_000_000
"""A file is refused if one feature has more."""


@dataclass(frozen=True)
class Batch:
    """Some of a file's features, as columns of one length.

    Attributes:
        geometries: Two-dimensional, in degrees, and None where there is none.
        rows: Each feature's attributes, by the user's column names.
        ids: Given by a format that has its own.
        problems: Why each feature cannot be used, or "". Given by a reader that can tell.
    """

    geometries: np.ndarray
    rows: list[dict[str, Any]]
    ids: list[str] | None = None
    problems: list[str] | None = None

    def near(self, area: shapely.Geometry) -> "Batch":
        """Return the features whose bounds meet an area's, in degrees, or that lie nowhere."""
        edges = shapely.bounds(self.geometries)
        west, south, east, north = area.bounds
        apart = (edges[:, :2] > [east, north]).any(1) | (edges[:, 2:] < [west, south]).any(1)
        kept = np.flatnonzero(~apart).tolist()
        ids = [self.ids[i] for i in kept] if self.ids else None
        problems = [self.problems[i] for i in kept] if self.problems else None
        return Batch(self.geometries[kept], [self.rows[i] for i in kept], ids, problems)


def read_batches(path: Path) -> Iterator[Batch]:
    """Yield every feature of every layer of a file. Raise `InputError` if it is unusable."""
    tables = _parquet(path) if path.suffix.lower().endswith("parquet") else _gdal(path)
    try:
        for table, column, crs in tables:
            wkb = table[column].to_numpy(zero_copy_only=False)
            geometries = shapely.force_2d(shapely.from_wkb(wkb, on_invalid="fix"))
            vertices = shapely.get_num_coordinates(geometries).max(initial=0)
            if vertices > MOST_VERTICES:
                raise InputError(
                    f"A feature of {path} has {vertices:,} vertices, and the limit is "
                    f"{MOST_VERTICES:,}. Split it into its parts, or simplify it."
                )
            rows = table.drop_columns(column).to_pylist() or [{}] * len(geometries)
            yield Batch(_in_degrees(geometries, crs, path), rows)
    except (
        DataSourceError,
        DataLayerError,
        pa.ArrowException,
        zipfile.BadZipFile,
        OSError,
    ) as error:
        cause = str(error).split(";")[0].rstrip(".")
        raise InputError(
            f"Cannot read {path} as a vector file: {cause}. "
            "Save it as GeoPackage, GeoJSON, Shapefile, GeoParquet or FlatGeobuf."
        ) from error


def _datasets(path: Path) -> list[str]:
    """Return the names for GDAL to open: the file, or each Shapefile in a zip archive.

    GDAL does not look into an archive's folders.
    """
    if path.suffix.lower() != ".zip":
        return [str(path)]
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if n.lower().endswith(".shp") and "/._" not in n]
    return [f"/vsizip/{path}/{name}" for name in sorted(names)] or [str(path)]


def _gdal(path: Path) -> Iterator[tuple[pa.Table, str, str | None]]:
    """Yield each batch that GDAL reads, with the name of its WKB column and its CRS."""
    warnings.filterwarnings("ignore", category=RuntimeWarning, module=f"pyogrio|{__name__}")
    layers = [(d, name) for d in _datasets(path) for name, kind in pyogrio.list_layers(d) if kind]
    if not layers:
        raise DataSourceError("it has no layer with geometry")
    for dataset, layer in layers:
        options = {"batch_size": BATCH, "use_pyarrow": True, "datetime_as_string": True}
        with pyogrio.open_arrow(dataset, layer, return_fids=True, **options) as (meta, reader):
            for number, batch in enumerate(reader):
                table = pa.Table.from_batches([batch])
                fid, *others = table.column_names
                fids, table = table[0], table.remove_column(0)
                counted = np.array_equal(fids, number * BATCH + np.arange(len(fids)))
                if "json" in path.suffix.lower() and not counted:  # numeric ids of GeoJSON features
                    fid = "id"
                if fid.lower() in {"id", "osm_id"} - {name.lower() for name in others}:
                    table = table.add_column(0, fid, fids)
                yield table, meta["geometry_name"] or "wkb_geometry", meta["crs"]


def _parquet(path: Path) -> Iterator[tuple[pa.Table, str, str | None]]:
    """Yield each batch of a GeoParquet file, with the name of its WKB column and its CRS."""
    file = pq.ParquetFile(path)
    if b"geo" not in (file.metadata.metadata or {}):
        raise DataSourceError("it is Parquet without GeoParquet's metadata")
    geo = json.loads(file.metadata.metadata[b"geo"])
    column = geo["primary_column"]
    if geo["columns"][column]["encoding"] != "WKB":
        raise DataSourceError("its geometry is not encoded as WKB")
    crs = geo["columns"][column].get("crs", WGS84)
    for batch in file.iter_batches(BATCH):
        yield pa.Table.from_batches([batch]), column, crs and CRS(crs).to_wkt()


def _in_degrees(geometries: np.ndarray, crs: str | None, path: Path) -> np.ndarray:
    """Return the geometries in WGS 84, with None for those that fall off the globe.

    If most coordinates do, the CRS is wrong, and the error names the likely cause.
    """
    if not crs or CRS(crs).is_engineering or CRS(crs).name.startswith("Undefined"):
        raise InputError(
            f"{path} has no coordinate reference system (CRS). "
            "Assign one, for instance with `ogr2ogr -a_srs`."
        )
    geometries = project(geometries, crs, WGS84)
    xy, owner = shapely.get_coordinates(geometries, return_index=True)
    off_earth = ~(np.abs(xy) <= [180, 90]).all(1)
    if len(xy) and off_earth.mean() > 0.5:
        if (np.abs(xy[off_earth]) <= [90, 180]).all():
            raise InputError(f"{path} has latitude and longitude swapped. Put longitude first.")
        raise InputError(
            f"The coordinates in {path} do not fit its CRS, {CRS(crs).name}; they look projected. "
            "Assign the right CRS, or save the file in WGS 84 degrees."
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
        dimensions = shapely.get_dimensions(parts)
        geometries[index] = shapely.union_all(parts[dimensions == dimensions.max()])
    return geometries
