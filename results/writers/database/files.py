"""The mended layers, and their edits alone, as a GeoPackage or a file geodatabase."""

import logging
import re
from collections.abc import Iterable, Iterator
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from ....core.errors import InputError
from ....core.files import built
from ...finished import FinishedMap
from ...table import Row
from ..columns import CHANGE_COLUMNS, lacking_columns, own_column
from ..tables import GEOPACKAGE, require_closed
from .edits import DEFAULT, EDIT, MEASURES, Edits, find_edits
from .geometry import LINE, MULTI, NAMES, POLYGON, Type, as_multi, type_name, without_nan
from .sources import ROW, SHAPE, Source

ANNOTATIONS = "status", "confidence", "review"
"""The properties that `--annotate` adds, each as a column whose name starts with `mapmend_`."""
NOT_CARRIED = b"GDAL:OGR:domain_name"
"""pyogrio cannot make the domain that a column would name."""
log = logging.getLogger("mapmend")


class Target(NamedTuple):
    """A layer to write.

    Attributes:
        name: Its name, which may not be free yet.
        geometry_type: As pyogrio calls it.
        family: If given, it takes only the geometries of this family.
        takes_empty: Whether it then takes the rows without geometry too.
    """

    name: str
    geometry_type: str
    family: str = ""
    takes_empty: bool = True


def database(name: str, finished: FinishedMap, folder: Path, annotate: bool) -> list[Path]:
    """Write each layer that the job read, in its own schema, into one file.

    Args:
        name: `mended` for all rows or `edits` for the changed ones, with `.gpkg` or `.gdb`.
        finished: The map. Its filters choose which edits are made.
        folder: Where the file goes.
        annotate: Whether to add the columns of `ANNOTATIONS`. A map of two photos always
            has `CHANGE_COLUMNS`.
    """
    path, taken = folder / name, set[str]()
    is_gdb = path.suffix == ".gdb"
    require_closed(path)
    every = find_edits(finished)
    added: list[str] = [*ANNOTATIONS] if annotate else []
    added += [name for name in CHANGE_COLUMNS if name not in lacking_columns(finished.view)]
    with built(path) as draft:
        for edits in every:
            source = edits.source
            for target in _feature_classes(source) if is_gdb else [_layer(source)]:
                layer = _unused(target.name, taken)
                if layer != source.layer.name:
                    log.info("In %s, %s has rows of %s.", name, layer, source.layer)
                tables = [edits.rows] if path.stem == "edits" else edits.applied()
                rows = (_arranged(table, edits, target, is_gdb, added) for table in tables)
                _write(rows, draft, layer, edits, target, finished.view.labels.notes)
    return [path]


def _layer(source: Source) -> Target:
    """Return the GeoPackage layer for a source. Its type is multi-part if any of its rows is."""
    codes = {one.code for one in source.types}
    first, last = min(codes, default=0), max(codes, default=0)
    is_plain = (first in NAMES or first - MULTI in NAMES) and (
        first == last or (first in NAMES and codes == {first, first + MULTI})
    )
    if source.takes_any_type or not is_plain:
        return Target(source.layer.name, "Unknown")
    return Target(source.layer.name, type_name(last, source.types))


def _feature_classes(source: Source) -> list[Target]:
    """Return a source's layers in a geodatabase, which keeps points, lines and polygons apart."""
    families, targets = sorted({one.family for one in source.types}), list[Target]()
    if "collections" in families:
        raise InputError(
            f"mapmend cannot write the multipatches or collections of {source.layer} into a "
            "geodatabase. Use `--format mended-gpkg` or `edits-gpkg`."
        )
    stem = re.sub(r"\W|^(?=\d)", "_", source.layer.name)
    for family in families:
        types = [one for one in source.types if one.family == family]
        code = {"lines": LINE + MULTI, "polygons": POLYGON + MULTI}.get(family, max(types).code)
        name = f"{stem}_{family}" if len(families) > 1 else stem
        targets.append(Target(name, type_name(code, types), family, takes_empty=not targets))
    return targets


def _unused(name: str, taken: set[str]) -> str:
    """Take a name that is free in any letter case: this one, or else `name_2`, `name_3`, ..."""
    names = chain([name], (f"{name}_{number}" for number in count(2)))
    free = next(one for one in names if one.lower() not in taken)
    taken.add(free.lower())
    return free


def _arranged(
    table: pa.Table, edits: Edits, target: Target, is_gdb: bool, added: Iterable[str]
) -> pa.Table:
    """Return those of some rows that a layer takes, with the columns that it has."""
    source = edits.source
    if target.family:
        families = (wkb and Type.of(wkb).family for wkb in table[SHAPE].to_pylist())
        takes = [one == target.family if one else target.takes_empty for one in families]
        table = table.filter(pa.array(takes, pa.bool_()))
    rows, shapes = table[ROW], table[SHAPE].to_pylist()
    if "Multi" in target.geometry_type:
        shapes = [*map(as_multi, shapes)]
    if is_gdb and any(one.has_z or one.has_m for one in source.types):
        shapes = [wkb and without_nan(wkb) for wkb in shapes]
    fields = [_declared(field, edits, is_gdb) for field in table.schema]
    table = pa.table(table.columns, schema=pa.schema(fields)).drop_columns([ROW, SHAPE])
    if source.key_name:
        table = table.add_column(0, source.key_name, rows)
    elif not edits.key and EDIT in table.column_names:
        table = table.append_column(ROW, rows)
    unmapped = Row()
    for own in added:
        name = f"mapmend_{own}"
        values = [getattr(edits.features.get(row, unmapped), own) for row in rows.to_pylist()]
        table = table.drop_columns({name} & {*table.column_names})
        table = table.append_column(name, own_column(own, values))
    return table.append_column(SHAPE, pa.array(shapes, pa.binary()))


def _declared(field: pa.Field, edits: Edits, is_gdb: bool) -> pa.Field:
    """Return a column as the file declares it. It is not required if an insert has no value."""
    metadata = {k: v for k, v in (field.metadata or {}).items() if k != NOT_CARRIED}
    if metadata.get(DEFAULT) in MEASURES and not is_gdb:
        del metadata[DEFAULT]
    is_optional = field.nullable or bool(edits.rows[field.name].null_count)
    return pa.field(field.name, field.type, is_optional, metadata)


def _write(
    tables: Iterator[pa.Table],
    path: Path,
    layer: str,
    edits: Edits,
    target: Target,
    notes: dict[str, str],
) -> None:
    """Add a layer to a file."""
    first, source = next(tables), edits.source
    batches = (batch for table in chain([first], tables) for batch in table.to_batches())
    names = {name.lower() for name in first.column_names}
    is_gdb = path.suffix == ".gdb"
    options = {
        "FID": source.key_name or _unused("OBJECTID" if is_gdb else "fid", names),
        "GEOMETRY_NAME": _unused(source.geometry_name or ("SHAPE" if is_gdb else "geom"), names),
    }
    if is_gdb and any(_is_recent(field) for field in source.schema if field.name != ROW):
        options["TARGET_ARCGIS_VERSION"] = "ARCGIS_PRO_3_2_OR_LATER"
    try:
        pyogrio.write_arrow(
            pa.RecordBatchReader.from_batches(first.schema, batches),
            path,
            layer,
            "OpenFileGDB" if is_gdb else "GPKG",
            geometry_name=SHAPE,
            geometry_type=target.geometry_type,
            crs=source.crs,
            append=path.exists(),
            layer_options=options,
            **({} if is_gdb else {"dataset_metadata": notes, "dataset_options": GEOPACKAGE}),
        )
    except (DataSourceError, DataLayerError) as error:
        raise InputError(
            f"{path.name} cannot hold {source.layer}: {' '.join(str(error).split()).rstrip('.')}. "
            "Try the other format, or `--format gpkg`."
        ) from error


def _is_recent(field: pa.Field) -> bool:
    """Return whether a geodatabase has had a column's type only since ArcGIS Pro 3.2."""
    return field.type in (pa.int64(), pa.date32())
