"""Copying a layer into batches that any worker can open.

Most formats can only be read from their start, so one worker does that, and little else.
"""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import shapely

from ....core.classes import FeatureClass, tagged
from ... import vectors
from ...formats.layer import Layer, Table
from .. import osm


def spool(source: Layer | Path, classes: Sequence[FeatureClass]) -> Iterator[tuple[pa.Table, Any]]:
    """Yield each batch of a layer or an OpenStreetMap file, as a table and a JSON-like value."""
    if isinstance(source, Path):
        for batch in osm.read_osm(source, tagged(classes)):
            wkb, tags = shapely.to_wkb(batch.geometries), [*map(json.dumps, batch.rows)]
            columns = {"tags": tags, "id": batch.ids, "problem": batch.problems}
            columns["created"] = batch.created
            yield pa.table(columns | {"wkb": pa.array(wkb, pa.binary())}), None
        return
    for table in vectors.read_tables(source, vectors.BATCH):
        keys = pa.array(table.fids, pa.int64())
        schema = pa.schema([("wkb", table.wkb.type), ("key", keys.type), *table.columns.schema])
        about = {"crs": table.crs, "has_keys": table.has_keys, "is_typed": table.is_typed}
        yield pa.Table.from_arrays([table.wkb, keys, *table.columns.columns], schema=schema), about


def unspool(source: Layer | Path, table: pa.Table, about: Any) -> vectors.Batch:
    """Return the batch for which `spool` gave a table and a value."""
    if isinstance(source, Path):
        tags, ids, problems, created, wkb = (column.to_pylist() for column in table.columns)
        geometries = shapely.from_wkb(np.array(wkb, object))
        return vectors.Batch(geometries, [*map(json.loads, tags)], ids, problems, created=created)
    columns = table.remove_column(0).remove_column(0)
    return vectors.to_batch(Table(table[0], columns, fids=table[1].to_numpy(), **about), source)
