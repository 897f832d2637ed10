"""GeoParquet in all its layouts, read by pyarrow."""

import json
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import geopandas as gpd
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import shapely
from pyproj import CRS

from ...tiling.grid import WGS84
from .layer import Layer, Table

SUFFIXES = ".parquet", ".geoparquet"
EXTENSION = b"ARROW:extension:name"
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def layers(path: Path) -> list[Layer]:
    """Return a file's one layer, unless it has no geometry. Overture's is named by its folder."""
    if not _geometry_column(pq.ParquetFile(path)):
        return []
    return [Layer(path, _partitions(path).get("type") or path.stem)]


def count(layer: Layer) -> int:
    """Return the number of a layer's features."""
    return pq.ParquetFile(layer.path).metadata.num_rows


def tables(layer: Layer, size: int) -> Iterator[Table]:
    """Yield a layer's features, `size` at a time, with the columns that its folders' names hold.

    A column of bounding boxes is an index, which a move would make wrong, and is left out.
    """
    file = pq.ParquetFile(layer.path)
    about = _geometry_column(file)
    name, crs = about["name"], about.get("crs", WGS84)
    boxes = {path[0] for path in about.get("covering", {}).get("bbox", {}).values()}
    done = 0
    for batch in file.iter_batches(size):
        table = pa.Table.from_batches([batch])
        columns = table.drop_columns([name, *(boxes & {*table.column_names})])
        for key, value in _partitions(layer.path).items():
            if key not in table.column_names:
                columns = columns.append_column(key, pa.array([value] * len(table), pa.string()))
        wkb, places = _wkb(table[name], about["encoding"]), done + np.arange(len(table))
        done += len(table)
        yield Table(wkb, columns, crs and CRS(crs).to_wkt(), places, geometry_name=name)


def _geometry_column(file: pq.ParquetFile) -> dict[str, Any]:
    """Return the geometry's `name` and what GeoParquet's metadata says of it, or else nothing.

    Without that metadata, it is the first column of Parquet's own geometry type or of GeoArrow's.
    """
    metadata = file.metadata.metadata or {}
    if b"geo" in metadata:
        geo = json.loads(metadata[b"geo"])
        return geo["columns"][geo["primary_column"]] | {"name": geo["primary_column"]}
    for column in file.schema:
        about = json.loads(column.logical_type.to_json())
        if about["Type"] in ("Geometry", "Geography"):
            crs = about.get("crs") or WGS84
            if crs.startswith("projjson:"):
                crs = metadata[crs.removeprefix("projjson:").encode()].decode()
            crs = None if crs == "srid:0" else crs.replace("srid:", "EPSG:")
            return {"name": column.path, "encoding": "WKB", "crs": crs}
    for field in file.schema_arrow:
        family, _, encoding = (field.metadata or {}).get(EXTENSION, b"").decode().partition(".")
        if family == "geoarrow":
            about = json.loads(field.metadata.get(b"ARROW:extension:metadata") or "{}")
            return {"name": field.name, "encoding": encoding, "crs": about.get("crs")}
    return {}


def _wkb(column: pa.ChunkedArray, encoding: str) -> pa.ChunkedArray:
    """Return as WKB a column of that, or of one of GeoArrow's native encodings."""
    if encoding.lower() == "wkb":
        return column
    field = pa.field("geometry", column.type, metadata={EXTENSION: f"geoarrow.{encoding}"})
    table = pa.table([column], pa.schema([field]))
    geometries = gpd.GeoDataFrame.from_arrow(table).geometry.to_numpy()
    return pa.chunked_array([shapely.to_wkb(geometries, flavor="iso")], pa.binary())


def _partitions(path: Path) -> dict[str, str | None]:
    """Return the columns that the folders just above a file stand for, as in `county=037/`."""
    names = takewhile(lambda name: "=" in name, (folder.name for folder in path.parents))
    pairs = (name.split("=", 1) for name in reversed([*names]))
    return {key: None if value == NULL_PARTITION else unquote(value) for key, value in pairs}
