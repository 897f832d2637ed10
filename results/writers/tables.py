"""GeoPackage, GeoParquet and PMTiles."""

import json
from collections.abc import Collection, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio
from pyproj import CRS

from ...core.classes import FeatureClass, Geometry
from ...core.errors import InputError
from ...core.files import atomic, built
from ...tiling.grid import WGS84
from .columns import COMPARISON_COLUMNS, FOOTPRINT_COLUMNS, Columns
from .finished import Feature, FinishedMap
from .qgis.styles import layer_styles

UNUSED_COLUMNS = {
    Geometry.POLYGON: ("class", "length_m", "width_m"),
    Geometry.LINE: ("class", "area_m2", "reshaped"),
}
"""Those of mapmend's own columns that a layer of one class does not have."""
GEOPACKAGE = {"VERSION": "1.3"}
"""Programs with a GDAL before 3.7 warn of a later version."""
ZOOMS = {"MINZOOM": "10", "MAXZOOM": "16"}
"""The zoom levels in a PMTiles file."""


def geopackage(finished: FinishedMap, folder: Path, crs: str) -> list[Path]:
    """Write `map.gpkg`, with a layer for each class and its default style for QGIS."""
    require_closed(path := folder / "map.gpkg")
    with built(path) as draft:
        for feature_class in finished.classes:
            stream = _class_stream(finished, feature_class, crs, is_gdal=True)
            about = {"dataset_metadata": finished.notes, "dataset_options": GEOPACKAGE}
            _write(stream, draft, feature_class.layer, crs, **about)
        pyogrio.write_arrow(layer_styles(finished.classes, "geom"), draft, "layer_styles")
    return [path]


def require_closed(path: Path) -> None:
    """Refuse to replace a GeoPackage while edits to it are still in its write-ahead log.

    They would be lost, and SQLite would lay the old log over the new file, which corrupts it.
    """
    log = path.with_name(f"{path.name}-wal")
    if log.exists() and log.stat().st_size:
        raise InputError(
            f"A program has edited {path} and not closed it. Close it there, and export again. If "
            f"that program has crashed, open and close the file once, or delete {log.name}."
        )


def geoparquet(finished: FinishedMap, folder: Path, crs: str) -> list[Path]:
    """Write `LAYER.parquet` for each class."""
    column = {"encoding": "WKB", "geometry_types": [], "crs": CRS(crs).to_json_dict()}
    geo = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": column}}
    paths = []
    for feature_class in finished.classes:
        path = folder / f"{feature_class.layer}.parquet"
        stream = _class_stream(finished, feature_class, crs, is_gdal=False)
        schema = stream.schema.with_metadata(finished.notes | {"geo": json.dumps(geo)})
        with atomic(path) as file, pq.ParquetWriter(file, schema) as writer:
            for batch in stream:
                writer.write_batch(batch)
        paths.append(path)
    return paths


def pmtiles(finished: FinishedMap, folder: Path, columns: Collection[str]) -> list[Path]:
    """Write `map.pmtiles`, with all classes in one layer: GDAL cannot add a second to it.

    It is made to be published, so of the user's columns it has only these, in any letter case.
    """
    wanted = {name.lower() for name in columns}

    def public(feature: Feature, kind: str) -> Feature:
        properties = finished.for_the_public(feature["properties"])
        tags = {key: value for key, value in properties["tags"].items() if key.lower() in wanted}
        return feature | {"properties": properties | {"class": kind, "tags": tags}}

    def batches() -> Iterator[list[Feature]]:
        for feature_class in finished.classes:
            for batch in finished.batches(feature_class.layer):
                yield [public(feature, feature_class.name) for feature in batch]

    if not any(batches()):
        raise InputError("No feature is left, and PMTiles cannot be empty. Loosen the filters.")
    table = Columns(chain.from_iterable(batches()), _lacking(finished))
    if unknown := [name for name in columns if name.lower() not in map(str.lower, table.keys)]:
        raise InputError(f"No feature to export has a column {unknown[0]}. Correct `--column`.")
    path = folder / "map.pmtiles"
    description = "; ".join(f"{name}: {text}" for name, text in finished.notes.items())
    with built(path) as draft:
        options = ZOOMS | {"DESCRIPTION": description}
        _write(_stream(batches(), table, WGS84), draft, "map", WGS84, dataset_options=options)
    return [path]


def _class_stream(
    finished: FinishedMap, feature_class: FeatureClass, crs: str, is_gdal: bool
) -> pa.RecordBatchReader:
    """Return a class's features as Arrow. They are read twice: for the schema, and for the rows."""
    features = chain.from_iterable(finished.batches(feature_class.layer))
    declared = finished.column_types.get(feature_class.name, ())
    without = *UNUSED_COLUMNS[feature_class.geometry], *_lacking(finished)
    columns = Columns(features, without, declared, is_gdal)
    return _stream(finished.batches(feature_class.layer), columns, crs)


def _lacking(finished: FinishedMap) -> tuple[str, ...]:
    """Return those of mapmend's own columns that no layer of a map has."""
    lacking = () if finished.has_proposals else FOOTPRINT_COLUMNS
    return lacking if finished.compares else (*lacking, *COMPARISON_COLUMNS)


def _stream(batches: Iterator[list[Feature]], columns: Columns, crs: str) -> pa.RecordBatchReader:
    tables = (columns.batch(batch, crs) for batch in batches if batch)
    return pa.RecordBatchReader.from_batches(columns.schema, tables)


def _write(stream: pa.RecordBatchReader, path: Path, layer: str, crs: str, **options: Any) -> None:
    geometry = {"geometry_name": "geometry", "geometry_type": "Unknown"}
    pyogrio.write_arrow(stream, path, layer, crs=CRS(crs).to_wkt(), **geometry, **options)
