"""A target's rows as they were read, and the edits to make to them."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..writers.database.edits import Edit
from ..writers.database.labels import Label
from ..writers.database.sources import Source


class Slot(NamedTuple):
    """One row of a feature, by its class and id. A split one's further parts count from 1."""

    kind: str
    id: str
    part: int = 0


@dataclass(frozen=True, eq=False)
class Table:
    """One of a target's layers.

    Attributes:
        source: Its schema, and its rows in and near the area.
        stamps: By key, a digest of the geometry and the values of each of its rows.
        last_key: The highest key that it has given out, also to a row that is deleted.
        text_keys: If its own key is no number: each in words, by the number that stands for it.
    """

    source: Source
    stamps: Mapping[int, str]
    last_key: int
    text_keys: Mapping[int, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """The layer's."""
        return self.source.layer.name

    def rows(self) -> list["Row"]:
        """Return its rows in and near the area."""
        return [Row(self, key) for key in self.source.near]


class Row(NamedTuple):
    """A row in or near the area, by its table and its key."""

    table: Table
    key: int

    @property
    def label(self) -> Label:
        """It as a job would read it now."""
        return self.table.source.near[self.key]

    @property
    def wkb(self) -> bytes:
        """Its geometry as it is stored."""
        return self.table.source.wkb[self.key]

    def __str__(self) -> str:
        name = self.table.text_keys.get(self.key) or f"{self.table.source.key_name} {self.key}"
        return f"{name} in {self.table.name}"


@dataclass(frozen=True)
class RowEdit:
    """What to do to one row.

    Attributes:
        edit: Its kind.
        slot: The feature that the row is.
        table: Where the row is, or goes.
        key: The row's. For an insert, that of a row whose values it copies, or None.
        wkb: The new geometry, unless it is a delete.
        values: By column, those of an insert. It has the table's default in any other.
        given: For an update of a label, its geometry as the job read it.
    """

    edit: Edit
    slot: Slot
    table: Table
    key: int | None
    wkb: bytes = b""
    values: Mapping[str, Any] = field(default_factory=dict)
    given: bytes = b""


def digest(data: bytes) -> str:
    """Return a digest of some bytes, as 16 hexadecimal digits."""
    return hashlib.blake2b(data, digest_size=8).hexdigest()
