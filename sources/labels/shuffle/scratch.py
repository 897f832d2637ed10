"""The files through which one step hands its rows to the next."""

import json
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ....core.files import atomic

OPTIONS = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
ABOUT = b"mapmend"


def write_table(path: Path, table: pa.Table, about: Any = None) -> None:
    """Write a table, and a JSON-like value that describes it."""
    table = table.replace_schema_metadata({ABOUT: json.dumps(about)})
    with atomic(path) as file, pa.ipc.new_file(file, table.schema, options=OPTIONS) as writer:
        writer.write_table(table)


def read_table(path: Path) -> tuple[pa.Table, Any]:
    """Return what `write_table` was given."""
    with pa.OSFile(str(path)) as file:
        table = pa.ipc.open_file(file).read_all()
    return table.replace_schema_metadata(), json.loads(table.schema.metadata[ABOUT])


def write_shards(
    path: Path, table: pa.Table, shards: np.ndarray, count: int, about: Any = None
) -> None:
    """Write a table so that each shard's rows can be read alone.

    Args:
        path: One file takes them all, as clusters limit the number of files.
        table: The rows. Each shard's keep their order.
        shards: The shard of each row, from 0.
        count: The number of shards.
        about: A JSON-like value that comes with every shard.
    """
    order = np.argsort(shards, kind="stable")
    starts = np.searchsorted(shards[order], np.arange(count + 1))
    columns = [column.combine_chunks() for column in table.take(order).columns]
    rows = pa.record_batch(columns, schema=table.schema)
    write_in_turn(path, table.schema, (rows[start:end] for start, end in pairwise(starts)), about)


def write_in_turn(
    path: Path, schema: pa.Schema, shards: Iterable[pa.RecordBatch], about: Any = None
) -> None:
    """As `write_shards`, for shards that come one after the other."""
    schema = schema.with_metadata({ABOUT: json.dumps(about)})
    with atomic(path) as file, pa.ipc.new_file(file, schema, options=OPTIONS) as writer:
        for rows in shards:
            writer.write_batch(rows)


def read_shard(path: Path, shard: int) -> tuple[pa.Table, Any]:
    """Return one shard's rows in a file of `write_shards`, and what describes them."""
    with pa.OSFile(str(path)) as file:
        rows = pa.ipc.open_file(file).get_batch(shard)
    return pa.table(rows).replace_schema_metadata(), json.loads(rows.schema.metadata[ABOUT])
