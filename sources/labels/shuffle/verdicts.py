"""Carrying what `Ids.settle` decided back to a batch's labels."""

from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

SCHEMA = pa.schema({"place": pa.int64(), "id": pa.large_string()})
"""A label's place in its batch, and its new id, or null if it is to be dropped."""


def to_rows(verdicts: Mapping[int, str | None]) -> pa.RecordBatch:
    """Return what `Ids.settle` gave as rows of `SCHEMA`."""
    return pa.record_batch([[*verdicts], [*verdicts.values()]], schema=SCHEMA)


def apply(copies: pa.Table, parts: Sequence[pa.Table]) -> pa.Table:
    """Return a batch's copies with their final ids, given every shard's verdicts on it."""
    verdicts = pa.concat_tables(parts)
    found = pc.index_in(copies["place"], verdicts["place"].combine_chunks())
    ids = pc.if_else(found.is_valid(), verdicts["id"].take(found), copies["id"])
    return copies.set_column(copies.column_names.index("id"), "id", ids).filter(ids.is_valid())
