"""The vector formats that GDAL reads, also zipped."""

import gzip
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import IO, Any, cast

import ijson
import numpy as np
import pyarrow as pa
import pyogrio
from pyogrio.errors import DataSourceError

from ...core.files import plain_path
from ...tiling.grid import WGS84
from . import delimited, pages
from .layer import Layer, Table

DATABASES = ".gpkg", ".gdb", ".sqlite", ".gml", ".kml", ".kmz", ".gpx"
"""The formats that hold layers by name."""
KEYED = ".gpkg", ".gdb", ".sqlite"
"""Those in which a feature keeps its number."""
JSON = ".geojson", ".json"
JSON_LINES = ".geojsonl", ".geojsons", ".ndjson"
CSV = ".csv", ".tsv"
NEVER_PAGED = *KEYED, *CSV, *JSON_LINES, ".shp", ".fgb", ".zip"
"""The formats that cannot say that they are one page of a reply. A download may have no suffix."""
CSV_OPTIONS = {
    "GEOM_POSSIBLE_NAMES": ",".join(delimited.GEOMETRY_COLUMNS),
    "KEEP_GEOM_COLUMNS": "NO",
    "EMPTY_STRING_AS_NULL": "YES",
}
"""All other columns stay text, with their leading zeros, unless a `.csvt` file gives types."""
UNNAMED_KEYS = "fid", "ogc_fid"
"""What GDAL calls a key to which the user gave no name. Such a key is not one of the columns."""


def layers(path: Path) -> list[Layer]:
    """Return the layers with geometry of a file or a geodatabase, or of all in a zip archive."""
    warnings.filterwarnings("ignore", category=RuntimeWarning, module=f"pyogrio|{__name__}")
    warnings.filterwarnings("ignore", r"Measured \(M\)")  # Arrow keeps them all the same
    found = []
    for member in _members(path) if path.suffix.lower() == ".zip" else [""]:
        stem = PurePosixPath((member or path.name).removesuffix(".gz")).stem
        _refuse_page(layer := Layer(path, stem, member))
        found += _layers_of(layer)
    return found


def _layers_of(file: Layer) -> list[Layer]:
    """Return the layers with geometry of one file, which is given as a layer of its own name."""
    with _source(file) as (dataset, options):
        if options == CSV_OPTIONS:
            # Only to list it, any bytes will do as text: it may be a mere table among the labels.
            has_bytes = file.path.stat().st_size
            info = has_bytes and pyogrio.read_info(dataset, encoding="latin1", **options)
            return [file] if info and info["geometry_type"] else []
        if _suffix(file) in (".geojson", *JSON_LINES, *CSV):  # to list them is to read them
            return [file]
        names = [name for name, geometry_type in pyogrio.list_layers(dataset) if geometry_type]
    if len(names) > 1 or _suffix(file) in (*DATABASES, ".zip"):
        return [Layer(file.path, name, file.member, in_database=True) for name in names]
    return [file] if names else []


def _refuse_page(layer: Layer) -> None:
    """Refuse one page of a service's reply, as the features of the others would be additions."""
    if _suffix(layer) not in NEVER_PAGED:
        with _open(layer) as file:
            pages.refuse_page(file, str(layer.path))


def count(layer: Layer) -> int:
    """Return the number of a layer's features."""
    with _source(layer) as (dataset, options):
        return pyogrio.read_info(dataset, force_feature_count=True, **options)["features"]


def tables(layer: Layer, size: int) -> Iterator[Table]:
    """Yield a layer's features, `size` at a time. A time of day comes as text, with its zone."""
    arrow = {"batch_size": size, "use_pyarrow": True, "datetime_as_string": True}
    done = 0
    with (
        _source(layer) as (dataset, options),
        pyogrio.open_arrow(dataset, return_fids=True, **arrow, **options) as (meta, reader),
    ):
        is_csv = options == CSV_OPTIONS
        is_json = not is_csv and _suffix(layer) in (*JSON, *JSON_LINES, *CSV)
        for batch in reader:
            table, geometry = pa.Table.from_batches([batch]), meta["geometry_name"]
            key, fids, table = table.column_names[0], table[0], table.remove_column(0)
            has_keys = _suffix(layer) in KEYED or key == "OBJECTID"
            if is_json and not np.array_equal(fids, done + np.arange(len(fids))):
                key = "id"  # the numeric ids of GeoJSON features
            if key.lower() not in (*UNNAMED_KEYS, *map(str.lower, table.column_names)):
                table = table.add_column(0, key, fids)
            done += len(table)
            column = geometry or "wkb_geometry"
            yield Table(
                wkb=table[column],
                columns=table.drop_columns(column),
                crs=meta["crs"] or (WGS84 if is_csv else None),
                fids=fids.to_numpy(),
                has_keys=has_keys,
                is_typed=not is_json,
                is_iso=True,
                key_name=key if has_keys else "",
                geometry_name=geometry,
                takes_any_type=meta["geometry_type"] == "Unknown",
            )
    if is_csv:
        with _open(layer) as file:
            delimited.require_all_rows(file, done)
    elif is_json:
        _require_whole(layer, done)


def _members(path: Path) -> list[str]:
    """Return the paths of an archive's vector files, as GDAL does not look into its folders.

    Text files count only if there is nothing else, as they are mostly metadata or copies.
    """
    with zipfile.ZipFile(path) as archive:
        files = [PurePosixPath(name) for name in archive.namelist()]
    files = [file for file in files if not file.name.startswith(".")]
    files += {file.parent for file in files if file.suffix.lower() == ".gdbtable"}
    for suffixes in (".shp", ".gpkg", ".gdb", ".fgb"), (".geojson", *JSON_LINES, *CSV):
        if members := sorted({str(file) for file in files if file.suffix.lower() in suffixes}):
            return members
    return [""]


def _suffix(layer: Layer) -> str:
    """Return the suffix, in lower case, that tells a layer's format."""
    return PurePosixPath((layer.member or layer.path.name).lower().removesuffix(".gz")).suffix


@contextmanager
def _source(layer: Layer) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the name by which GDAL opens a layer's file, and the options to open it with."""
    suffix = _suffix(layer)
    with ExitStack() as stack:
        path = stack.enter_context(plain_path(layer.path))
        dataset = f"/vsizip/{path}/{layer.member}" if layer.member else str(path)
        if path.suffix.lower() == ".gz":
            dataset = f"/vsigzip/{path}"
        if suffix in JSON_LINES or (suffix in CSV and _begins_as_json(layer)):
            yield f"GeoJSONSeq:{dataset}", {}
        elif suffix in CSV:
            file = stack.enter_context(_open(layer))
            if file.seek(delimited.header_offset(file)):
                dataset = str(stack.enter_context(delimited.remainder(file, path)))
            yield f"CSV:{dataset}", CSV_OPTIONS
        else:
            options = {"layer": layer.name} if layer.in_database else {}
            yield dataset, options | {"DATE_AS_STRING": "YES"} if suffix in JSON else options


def _open(layer: Layer) -> IO[bytes]:
    """Open the bytes of a layer's file, unpacked."""
    if layer.member:
        with zipfile.ZipFile(layer.path) as archive:  # the member stays open without it
            names = {str(PurePosixPath(name)): name for name in archive.namelist()}
            return archive.open(names[layer.member])
    is_gzip = layer.path.suffix.lower() == ".gz"
    return cast(IO[bytes], gzip.open(layer.path)) if is_gzip else layer.path.open("rb")


def _begins_as_json(layer: Layer) -> bool:
    """Return whether a file holds JSON, as Microsoft's footprints do under the name of CSV."""
    with _open(layer) as file:
        return file.read(100).lstrip(b"\xef\xbb\xbf \r\n\x1e").startswith(b"{")


def _require_whole(layer: Layer, features: int) -> None:
    """Refuse a JSON file of which GDAL read only some features, as it says nothing of the rest."""
    is_collection = _suffix(layer) in JSON
    with _open(layer) as file:  # gzip raises at the end of a file that is cut short
        stated = 0 if is_collection else sum(b'"Feature"' in line for line in file)
        file.seek(0)
        prefix = "features.item.type" if is_collection else "type"
        with suppress(ijson.JSONError):  # GDAL takes more than JSON, such as NaN
            stated = max(stated, sum(1 for _ in ijson.items(file, prefix, multiple_values=True)))
    if stated > features:
        raise DataSourceError(
            f"{stated - features} of its {stated} features are cut short, run together, "
            'or of another "type" than "Feature"'
        )
