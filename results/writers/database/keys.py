"""The columns that tell the user's rows apart, and unused values in them for new rows."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any
from uuid import NAMESPACE_OID, uuid5

import pyarrow as pa

from ....sources.formats.layer import Layer
from .sources import Source

GUID = re.compile(r"\{?[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\}?", re.IGNORECASE)
WIDTH, UNIQUE = b"GDAL:OGR:width", b"GDAL:OGR:unique"
GLOBAL_ID, OSM_ID = "globalid", "osm_id"
"""ArcGIS needs the first in every row. Only OpenStreetMap can give out the second."""
ATTEMPTS = 100
"""At finding unused text that fits its column."""


class Values:
    """Those that a key column holds, in all layers that have one of its name."""

    def __init__(self, values: set[Any]) -> None:
        self.taken = {*map(str, values)}
        self.example = min(self.taken, key=lambda text: (len(text), text), default="")
        self.highest = int(max(map(_number, values), default=0))

    def fresh(self, field: pa.Field, seed: str) -> int | str | None:
        """Return an unused value that is like the others, or None if none fits the column.

        Numbers count on from the highest. Other text is made from `seed`, so that it stays the same
        from one export to the next.
        """
        if pa.types.is_integer(field.type) or pa.types.is_floating(field.type):
            self.highest += 1
            return self.highest if self.highest < 2 ** (field.type.bit_width - 1) else None
        width = int((field.metadata or {}).get(WIDTH, 0)) or None
        for attempt in range(ATTEMPTS if field.type == pa.string() else 0):
            guid = uuid5(NAMESPACE_OID, f"{seed} {attempt}")
            if GUID.fullmatch(self.example):
                text = f"{{{guid}}}".upper() if self.example.startswith("{") else str(guid)
            elif self.example.isdecimal():
                self.highest += 1
                text = str(self.highest).zfill(len(self.example))
            else:
                text = (guid.hex[:16] if attempt else seed)[:width]
            if text not in self.taken and text == text[:width]:
                self.taken.add(text)
                return text
        return None


class Keys:
    """The key columns of some layers."""

    def __init__(self, sources: Sequence[Source]) -> None:
        taken: dict[str, set[Any]] = defaultdict(set)
        self.ambiguous: set[tuple[Layer, str]] = set()
        for source in sources:
            columns: dict[str, list[Any]] = {field.name: [] for field in _key_fields(source)}
            for table in source.tables() if columns else ():
                for name, column in columns.items():
                    column += table[name].to_pylist()
            for name, column in columns.items():
                taken[name.lower()] |= (distinct := {*column} - {None, ""})
                if len(distinct) < len(column):
                    self.ambiguous.add((source.layer, name))
        self.values = {name: Values(values) for name, values in taken.items()}

    def column(self, source: Source) -> str | None:
        """Return the first of a layer's id columns that has a different value in every row."""
        names = (name for name in source.id_columns if (source.layer, name) not in self.ambiguous)
        return next(names, None)

    def fresh(self, source: Source, seed: str) -> dict[str, Any]:
        """Return by name a value for each key column of a layer's new row."""
        fresh = {}
        for field in _key_fields(source):
            name = field.name.lower()
            fresh[field.name] = None if name == OSM_ID else self.values[name].fresh(field, seed)
        return fresh


def _key_fields(source: Source) -> list[pa.Field]:
    """Return the columns of a layer, but for its own key, in which rows must differ."""
    return [
        field
        for field in source.schema
        if field.name in source.id_columns
        or field.name.lower() == GLOBAL_ID
        or (field.metadata or {}).get(UNIQUE) == b"true"
    ]


def _number(key: Any) -> float:
    """Return a key that is a number or text of digits as a number, and any other as 0."""
    if isinstance(key, str) and key.isdecimal():
        return int(key)
    return key if isinstance(key, int | float) and math.isfinite(key) else 0
