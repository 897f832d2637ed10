"""GeoPackage, GeoParquet and PMTiles."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio
from pyproj import CRS

from ...core.errors import InputError
from ...core.files import atomic
from ...tiling.grid import WGS84
from .columns import Columns
from .finished import CLASSES, Feature, FinishedMap

ABSENT = {"buildings": ("class", "length_m", "width_m"), "roads": ("class", "area_m2")}
ZOOMS = {"MINZOOM": "10", "MAXZOOM": "16"}


def geopackage(map: FinishedMap, folder: Path, crs: str) -> list[Path]:
    with _built(path := folder / "map.gpkg") as draft:
        for layer in CLASSES:
            stream = _stream(partial(map.batches, layer), crs, ABSENT[layer])
            _write(stream, draft, layer, crs, dataset_metadata=map.notes)
    return [path]


def geoparquet(map: FinishedMap, folder: Path, crs: str) -> list[Path]:
    column = {"encoding": "WKB", "geometry_types": [], "crs": CRS(crs).to_json_dict()}
    geo = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": column}}
    for layer in CLASSES:
        stream = _stream(partial(map.batches, layer), crs, ABSENT[layer])
        schema = stream.schema.with_metadata(map.notes | {"geo": json.dumps(geo)})
        with atomic(folder / f"{layer}.parquet") as file, pq.ParquetWriter(file, schema) as writer:
            for batch in stream:
                writer.write_batch(batch)
    return [folder / f"{layer}.parquet" for layer in CLASSES]


def pmtiles(map: FinishedMap, folder: Path) -> list[Path]:
    """Both classes in one layer, as GDAL cannot add a second to this format."""

    def batches() -> Iterator[list[Feature]]:
        for layer, kind in CLASSES.items():
            for batch in map.batches(layer):
                yield [f | {"properties": f["properties"] | {"class": kind}} for f in batch]

    if not any(batches()):
        raise InputError("No feature is left, and PMTiles cannot be empty. Loosen the filters.")
    with _built(path := folder / "map.pmtiles") as draft:
        options = ZOOMS | {"DESCRIPTION": "; ".join(f"{k}: {v}" for k, v in map.notes.items())}
        _write(_stream(batches, WGS84), draft, "map", WGS84, dataset_options=options)
    return [path]


def _stream(
    batches: Callable[[], Iterator[list[Feature]]], crs: str, without: tuple[str, ...] = ()
) -> pa.RecordBatchReader:
    columns = Columns(chain.from_iterable(batches()), without)
    tables = (columns.batch(batch, crs) for batch in batches() if batch)
    return pa.RecordBatchReader.from_batches(columns.schema, tables)


def _write(stream: pa.RecordBatchReader, path: Path, layer: str, crs: str, **options: Any) -> None:
    geometry = {"geometry_name": "geometry", "geometry_type": "Unknown"}
    pyogrio.write_arrow(stream, path, layer, crs=CRS(crs).to_wkt(), **geometry, **options)


@contextmanager
def _built(path: Path) -> Iterator[Path]:
    """Where GDAL builds a file that appears at `path` once it is complete."""
    path.parent.mkdir(exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=path.parent) as scratch:
        yield (draft := Path(scratch) / path.name)
        draft.replace(path)
