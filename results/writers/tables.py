"""GeoPackage, GeoParquet and PMTiles."""

import json
from collections.abc import Collection, Iterator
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
from ..features import geometries
from ..finished import FinishedMap
from ..table import Table
from .columns import Columns, lacking_columns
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
        for feature_class in finished.view.classes:
            reader = class_reader(finished, feature_class, crs, is_gdal=True)
            about = {"dataset_metadata": finished.view.labels.notes, "dataset_options": GEOPACKAGE}
            _write(reader, draft, feature_class.layer, crs, **about)
        pyogrio.write_arrow(layer_styles(finished.view.classes, "geom"), draft, "layer_styles")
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
    for feature_class in finished.view.classes:
        path = folder / f"{feature_class.layer}.parquet"
        reader = class_reader(finished, feature_class, crs, is_gdal=False)
        schema = reader.schema.with_metadata(finished.view.labels.notes | {"geo": json.dumps(geo)})
        with atomic(path) as file, pq.ParquetWriter(file, schema) as writer:
            for batch in reader:
                writer.write_batch(batch)
        paths.append(path)
    return paths


def pmtiles(finished: FinishedMap, folder: Path, columns: Collection[str]) -> list[Path]:
    """Write `map.pmtiles`, with all classes in one layer: GDAL cannot add a second to it.

    It is made to be published, so of the user's columns it has only these, in any letter case.
    """
    view, wanted = finished.view, {name.lower() for name in columns}

    def public(tags: str) -> str:
        return json.dumps({k: v for k, v in json.loads(tags).items() if k.lower() in wanted})

    def tables() -> Iterator[Table]:
        for feature_class in view.classes:
            for table in filter(len, finished.tables(feature_class)):
                yield finished.for_the_public(table).assign(tags=table.tags.map(public))

    if next(tables(), None) is None:
        raise InputError("No feature is left, and PMTiles cannot be empty. Loosen the filters.")
    schema = Columns(tables(), lacking_columns(view))
    if unknown := [name for name in columns if name.lower() not in map(str.lower, schema.keys)]:
        raise InputError(f"No feature to export has a column {unknown[0]}. Correct `--column`.")
    path = folder / "map.pmtiles"
    description = "; ".join(f"{name}: {text}" for name, text in finished.view.labels.notes.items())
    with built(path) as draft:
        options = ZOOMS | {"DESCRIPTION": description}
        reader = _reader(tables(), schema, view.crs, WGS84)
        _write(reader, draft, "map", WGS84, dataset_options=options)
    return [path]


def class_reader(
    finished: FinishedMap, feature_class: FeatureClass, crs: str, is_gdal: bool
) -> pa.RecordBatchReader:
    """Return a class's features as Arrow. They are read twice: for the schema, and for the rows."""
    view = finished.view
    declared = view.labels.column_types.get(feature_class.name, ())
    without = *UNUSED_COLUMNS[feature_class.geometry], *lacking_columns(view)
    columns = Columns(finished.tables(feature_class), without, declared, is_gdal)
    return _reader(finished.tables(feature_class), columns, view.crs, crs)


def _reader(
    tables: Iterator[Table], columns: Columns, grid_crs: str, crs: str
) -> pa.RecordBatchReader:
    batches = (columns.batch(one, geometries(one, grid_crs, crs)) for one in filter(len, tables))
    return pa.RecordBatchReader.from_batches(columns.schema, batches)


def _write(reader: pa.RecordBatchReader, path: Path, layer: str, crs: str, **options: Any) -> None:
    geometry = {"geometry_name": "geometry", "geometry_type": "Unknown"}
    pyogrio.write_arrow(reader, path, layer, crs=CRS(crs).to_wkt(), **geometry, **options)
