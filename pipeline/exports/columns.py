"""Features as typed Arrow columns, the user's own among them."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import shapely

from .finished import Feature, geometries

OURS = {
    **dict.fromkeys(["id", "status", "review"], pa.string()),
    **dict.fromkeys(["confidence", "dx_m", "dy_m", "area_m2", "length_m"], pa.float64()),
    "width_m": pa.float64(),
    **dict.fromkeys(["scene", "imagery_date", "class"], pa.string()),
}
REST = "other_tags"
RESERVED = {*OURS, REST, "tags", "fid", "ogc_fid", "geom", "geometry", "mvt_id"}
MOST_COLUMNS = 500
"""SQLite takes 2,000, and OpenStreetMap has more keys than that."""
TYPES = {"bool": pa.bool_(), "int": pa.int64(), "float": pa.float64(), "float int": pa.float64()}


class Columns:
    """Chosen in one pass over the features, less those of our own properties in `without`."""

    def __init__(self, features: Iterable[Feature], without: Iterable[str] = ()) -> None:
        uses: Counter[str] = Counter()
        kinds: dict[str, set[str]] = defaultdict(set)
        for tags in (feature["properties"]["tags"] for feature in features):
            for key, value in tags.items():
                uses[key] += value is not None
                kinds[key] |= set() if value is None else {_kind(value)}
        self.ours = [name for name in OURS if name not in without]
        self.keys = [key for key, _ in uses.most_common(MOST_COLUMNS)]
        fields, taken = [(name, OURS[name]) for name in self.ours], set(RESERVED)
        for name in self.keys:
            kind = TYPES.get(" ".join(sorted(kinds[name])), pa.string())
            while not name or name.lower() in taken:  # GeoPackage ignores letter case
                name = f"src_{name}"
            taken.add(name.lower())
            fields.append((name, kind))
        self.rest = len(uses) > MOST_COLUMNS
        self.schema = pa.schema(
            [*fields, *[(REST, pa.string())] * self.rest, ("geometry", "binary")]
        )

    def batch(self, features: list[Feature], crs: str) -> pa.RecordBatch:
        rows = [feature["properties"] for feature in features]
        columns = [[row.get(name) for row in rows] for name in self.ours]
        columns += [[row["tags"].get(key) for row in rows] for key in self.keys]
        if self.rest:
            known = set(self.keys)
            columns += [
                [{k: v for k, v in r["tags"].items() if k not in known} or None for r in rows]
            ]
        columns += [shapely.to_wkb(geometries(features, crs))]
        return pa.record_batch([*map(_array, columns, self.schema.types)], self.schema)


def _kind(value: Any) -> str:
    return "huge" if isinstance(value, int) and abs(value) >= 2**63 else type(value).__name__


def _array(values: Iterable[Any], kind: pa.DataType) -> pa.Array:
    if kind == pa.string():
        values = [
            v if isinstance(v, str | None) else json.dumps(v, ensure_ascii=False) for v in values
        ]
    elif kind == pa.float64():
        values = [None if value is None else float(value) for value in values]
    return pa.array(values, kind)
