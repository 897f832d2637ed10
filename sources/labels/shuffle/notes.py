"""What the steps note of their pieces, and the summary that the notes add up to."""

from collections import Counter
from collections.abc import Iterable, Sequence

import pyarrow as pa
from pydantic import Field

from ....core.records import JsonModel, Record
from ....tiling.grid import Block
from ..column_types import ColumnTypes, read_types


class LabelSummary(Record, frozen=True):
    """What was read of a job's labels."""

    counts: dict[str, int]
    """By class name, the labels in the area; those of them that are not visible (`not_taught`);
    the unusable features (`skipped`); and those `outside` the area. A 0 may be left out."""
    blocks: list[Block]
    """The blocks that hold the representative point of a label in or near the area."""
    from_osm: bool
    """Whether any label is OpenStreetMap's, which must then be credited."""
    date: str
    """The day of the oldest file, as `label_date` gives it."""
    dates: list[str]
    """The distinct days of all files, likewise."""
    column_types: dict[str, str] = Field(default_factory=dict)
    """By class name, the types of the user's columns, as `ColumnTypes` stores them."""


class BatchNote(JsonModel, frozen=True):
    """One batch's share of a `LabelSummary`."""

    counts: dict[str, int]
    from_osm: bool
    kinds: list[str]
    """The names of its labels' classes."""
    columns: str
    """What `columns_of` gave for it, as `write_types` stores that."""

    @classmethod
    def of(cls, copies: pa.Table, columns: str) -> "BatchNote":
        """Return the note of a batch's copies, as `copy_into_blocks` gives them."""
        labels = copies.filter(copies["is_home"]).drop_columns("wkb").to_pandas()
        counts = Counter(labels.kind[labels.is_owner].tolist())
        if len(labels):
            counts["not_taught"] = int((labels.is_owner & ~labels.visible).sum())
        own = labels.id.str.match(r"(way|relation)/")
        in_column = labels.tags.str.contains('"(?:osm_id|@id)":', case=False)
        return cls(
            counts=counts,
            from_osm=bool((own | in_column).any()),
            kinds=labels.kind.unique().tolist(),
            columns=columns,
        )


class ShardNote(JsonModel, frozen=True):
    """What one shard of blocks was given."""

    blocks: list[Block]
    """As in `LabelSummary`."""
    files: dict[str, int]
    """The size of each file, by its path in the store's folder."""


def summarise(
    batches: Iterable[BatchNote], shards: Sequence[ShardNote], listed: Counter[str], dates: set[str]
) -> LabelSummary:
    """Add up the notes of all batches, in their order, and of all shards.

    Args:
        batches: Their notes.
        shards: Theirs.
        listed: How many features were `skipped`, and how many lie `outside`.
        dates: Those of the label files.
    """
    counts, types, from_osm = Counter[str](), ColumnTypes(), False
    for note in batches:
        counts.update(note.counts)
        types.add(note.kinds, read_types(note.columns))
        from_osm |= note.from_osm
    counts.update(listed)
    return LabelSummary(
        counts=dict(counts),
        blocks=sorted(block for note in shards for block in note.blocks),
        from_osm=from_osm,
        date=min(dates),
        dates=sorted(dates),
        column_types=types.stored(),
        files=dict(sorted(file for note in shards for file in note.files.items())),
    )
