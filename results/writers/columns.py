"""Features as typed Arrow columns, the user's own among them."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import shapely
from numpy.typing import ArrayLike

from ..layers import DIFFERENCES
from ..table import Table
from ..view import View
from .values import for_gdal, for_parquet, has_zone, is_date_time, to_array

OWN_COLUMNS = {
    **dict.fromkeys(["id", "status", "review"], pa.string()),
    **dict.fromkeys(["confidence", "dx_m", "dy_m", "area_m2", "length_m"], pa.float64()),
    "width_m": pa.float64(),
    **dict.fromkeys(["scene", "imagery_date", "class", "reason"], pa.string()),
    "reshaped": pa.bool_(),
    "change": pa.string(),
    "change_confidence": pa.float64(),
    **dict.fromkeys(["earlier_date", "later_date"], pa.string()),
}
"""The properties that mapmend writes, in order, and their types."""
FOOTPRINT_COLUMNS = "reason", "reshaped"
"""Only a mended map has them. Where the user has such a column, ours gets `mapmend_`."""
CHANGE_COLUMNS = "change", "change_confidence", "earlier_date", "later_date"
"""Only a map of two photos has them. There, a user's column of such a name gets `src_`."""
REST = "other_tags"
"""The column that holds, as JSON, the user's keys beyond `MOST_COLUMNS`."""
RESERVED = {*OWN_COLUMNS, REST, "tags", "fid", "ogc_fid", "geom", "geometry", "mvt_id"}
RESERVED -= {*FOOTPRINT_COLUMNS, *CHANGE_COLUMNS}
"""Names that a user's column cannot keep. It gets the prefix `src_`."""
MOST_COLUMNS = 500
"""How many of the user's keys get a column. SQLite takes 2,000, and OpenStreetMap has more."""
TYPES = {"bool": pa.bool_(), "int": pa.int64(), "float": pa.float64(), "float int": pa.float64()}
"""A column's type by the sorted names of its values' types. Any other mix is text."""


def lacking_columns(view: View) -> tuple[str, ...]:
    """Return those of `OWN_COLUMNS` that no layer of a run has."""
    lacking = () if view.mends else FOOTPRINT_COLUMNS
    return lacking if DIFFERENCES in view.layers else (*lacking, *CHANGE_COLUMNS)


class Columns:
    """The Arrow schema of some features, chosen in one pass over them.

    Args:
        tables: All the features to write. The commonest keys of their `tags` become columns.
        without: Those of `OWN_COLUMNS` to leave out.
        declared: The types that the user's files gave. Other columns go by their values.
        is_gdal: Whether GDAL writes the table. It has fewer types than Parquet.
    """

    def __init__(
        self,
        tables: Iterable[Table],
        without: Iterable[str] = (),
        declared: Iterable[pa.Field] = (),
        is_gdal: bool = False,
    ) -> None:
        known = {field.name: field for field in declared}
        zones: dict[str, set[bool]] = {name: set() for name in known if is_date_time(known[name])}
        uses: Counter[str] = Counter()
        type_names: dict[str, set[str]] = defaultdict(set)
        for tags in (tags for table in tables for tags in _tags(table)):
            for key, value in tags.items():
                uses.setdefault(key, 0)  # a key that is always null still gets its column
                if value is not None:
                    uses[key] += 1
                    type_names[key].add(_type_name(value))
                    if key in zones:
                        zones[key].add(has_zone(value))
        self.own = [name for name in OWN_COLUMNS if name not in without]
        places = {name: place for place, name in enumerate(known)}
        commonest = (key for key, _ in uses.most_common(MOST_COLUMNS))
        self.keys = sorted(commonest, key=lambda key: places.get(key, len(places)))
        theirs = {key.lower() for key in self.keys} & {*FOOTPRINT_COLUMNS}
        fields = [
            pa.field(f"mapmend_{name}" if name in theirs else name, OWN_COLUMNS[name])
            for name in self.own
        ]
        taken = {*RESERVED, *(field.name for field in fields)}
        for name in self.keys:
            if field := known.get(name):
                field = for_gdal(field) if is_gdal else for_parquet(field, zones.get(name, ()))
            data_type = TYPES.get(" ".join(sorted(type_names[name])), pa.string())
            field = field or pa.field(name, data_type)
            while not name or name.lower() in taken:  # GeoPackage ignores letter case
                name = f"src_{name}"
            taken.add(name.lower())
            fields.append(field.with_name(name))
        self.has_rest = len(uses) > MOST_COLUMNS
        if self.has_rest:
            fields.append((REST, pa.string()))
        self.schema = pa.schema([*fields, ("geometry", "binary")])

    def batch(self, table: Table, geometries: np.ndarray) -> pa.RecordBatch:
        """Return some of the features as rows of the schema, with these geometries as WKB."""
        tags = _tags(table)
        columns = [[row.get(key) for row in tags] for key in self.keys]
        if self.has_rest:
            known = set(self.keys)
            columns.append([_other_tags(row, known) for row in tags])
        ours = [own_column(name, table["kind" if name == "class" else name]) for name in self.own]
        theirs = map(to_array, columns, self.schema.types[len(ours) :])
        wkb = pa.array(shapely.to_wkb(geometries, flavor="iso"), pa.binary())
        return pa.record_batch([*ours, *theirs, wkb], self.schema)


def own_column(name: str, values: ArrayLike) -> pa.Array:
    """Return the values of one of `OWN_COLUMNS` as Arrow, with nulls for "", NaN and false."""
    data_type = OWN_COLUMNS[name]
    values = np.asarray(values, data_type.to_pandas_dtype())
    is_null = np.isnan(values) if data_type == pa.float64() else ~values.astype(bool)
    return pa.array(values, data_type, mask=is_null)


def _tags(table: Table) -> list[dict[str, Any]]:
    return json.loads(f"[{','.join(table.tags.to_numpy())}]")


def _other_tags(tags: dict[str, Any], known: set[str]) -> dict[str, Any] | None:
    return {key: value for key, value in tags.items() if key not in known} or None


def _type_name(value: Any) -> str:
    return "huge" if isinstance(value, int) and abs(value) >= 2**63 else type(value).__name__
