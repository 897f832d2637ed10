"""The rows to insert, update and delete in each of the user's layers."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from ....core.classes import FeatureClass
from ....core.errors import InputError
from ....sources.formats.wkb import from_wkb
from ...finished import FinishedMap
from ...table import Row
from ...view import View
from .changes import Change, ClassChanges, log_moves
from .keys import Keys
from .labels import Label, Name, given_labels
from .redraw import Redrawer
from .sources import ROW, SHAPE, Source, lines_beyond, read_sources

EDIT = "mapmend_edit"
"""The column that says what to do with a row."""
DEFAULT = b"GDAL:OGR:default"
MEASURES = {
    b"FILEGEODATABASE_SHAPE_AREA": shapely.area,
    b"FILEGEODATABASE_SHAPE_LENGTH": shapely.length,
}
"""By the default that GDAL marks it with, how a geodatabase computes a column from the geometry."""
log = logging.getLogger("mapmend")


class Edit(StrEnum):
    """What to do with a row."""

    INSERT = "insert"
    UPDATE = "update"
    DELETE = "delete"


@dataclass(frozen=True)
class Edits:
    """The edits to one layer.

    Attributes:
        source: The layer.
        key: The column, or the layer's own key, that tells its rows apart. None if none does.
        rows: In the source's schema, with `EDIT`. The inserts come last, and a delete is as it was.
        features: By `ROW`, each label and addition as the reviewed map has it.
    """

    source: Source
    key: str | None
    rows: pa.Table
    features: Mapping[int, Row]

    def applied(self) -> Iterator[pa.Table]:
        """Yield the whole layer with its edits made, some rows at a time."""
        updates, inserts = (
            self.rows.filter(pc.field(EDIT) == edit.value).drop_columns(EDIT)
            for edit in (Edit.UPDATE, Edit.INSERT)
        )
        for table in self.source.tables():
            same = table.filter(pc.invert(pc.is_in(table[ROW], self.rows[ROW])))
            new = updates.filter(pc.is_in(updates[ROW], table[ROW]))
            yield pa.concat_tables([same, new]).sort_by(ROW)
        yield inserts


def find_edits(finished: FinishedMap) -> list[Edits]:
    """Return the edits that turn each layer that a job read into the reviewed map."""
    view = finished.view
    sources, from_osm = read_sources(view)
    _require_same_labels(sources, from_osm, view)
    log_moves(finished)
    keys, changes, beyond = Keys(sources), dict[Name, Change](), lines_beyond(sources, view.crs)
    added: list[list[tuple[FeatureClass, Change]]] = [[] for _ in sources]
    for feature_class in view.classes:
        found = ClassChanges(finished, feature_class, beyond)
        additions = found.fitted(found.additions)
        changes |= {(feature_class.name, name): change for name, change in found.labels.items()}
        for addition, home in zip(additions, _homes(additions, sources, feature_class)):
            added[home].append((feature_class, addition))
    return [_edits(one, changes, new, keys, view.crs) for one, new in zip(sources, added)]


def _require_same_labels(sources: Sequence[Source], from_osm: Sequence[Label], view: View) -> None:
    """Refuse files in which a label has been changed, added or deleted since the run."""
    then = given_labels(view)
    rows = chain(from_osm, *(source.near.values() for source in sources))
    now = {label.name: label for label in rows}
    for name in sorted(then.keys() | now.keys()):
        old, new = then.get(name), now.get(name)
        if not (old and new and new.has_shape_of(old) and new.has_values_of(old)):
            raise InputError(
                f"This format is made from the labels' files, where the {' '.join(name)} is not as "
                "the job read it. Use `mapmend apply`, which leaves such rows as they are, or put "
                "the files back as they were."
            )


def _homes(
    additions: Sequence[Change], sources: Sequence[Source], feature_class: FeatureClass
) -> list[int]:
    """Return the number of the source that takes each addition: that of the nearest label."""
    members = [
        (number, label.geometry)
        for number, source in enumerate(sources)
        for label in source.labels.values()
        if label.kind == feature_class.name
    ]
    what = feature_class.layer
    if not additions:
        return []
    if not members:
        log.warning("Warning: no layer has %s, so %d added are left out.", what, len(additions))
        return []
    numbers, geometries = map(np.array, zip(*members))
    if len({*numbers}) > 1:
        log.info("Several layers have %s. An addition goes into that of the nearest.", what)
    return numbers[shapely.STRtree(geometries).nearest([one.outline for one in additions])].tolist()


def _edits(
    source: Source,
    changes: Mapping[Name, Change],
    additions: Sequence[tuple[FeatureClass, Change]],
    keys: Keys,
    crs: str,
) -> Edits:
    """Return the edits to one layer, and log them."""
    redrawer, labels, rows = Redrawer(source, crs), source.labels, []
    features: dict[int, Row] = {}
    new: list[tuple[dict[str, Any], Change]] = []
    for table in source.tables():
        is_label = pc.is_in(table[ROW], pa.array(labels, pa.int64()))
        for row in table.filter(is_label).to_pylist():
            change = changes[labels[row[ROW]].name]
            features[row[ROW]] = change.feature
            if change.is_deleted:
                rows.append(row | {EDIT: Edit.DELETE})
                continue
            wkb, *parts = redrawer.label(row[SHAPE], change)
            if wkb != row[SHAPE]:
                rows.append(row | _shape(wkb, source) | {EDIT: Edit.UPDATE})
            new += [(row | _shape(part, source), change) for part in parts]
    for feature_class, change in additions:
        blank = _defaults(source) | class_tag(source, feature_class)
        new += [(blank | _shape(wkb, source), change) for wkb in redrawer.addition(change)]
    for number, (row, change) in enumerate(new, source.last_row + 1):
        fresh = keys.fresh(source, change.feature.id)
        rows.append(row | fresh | {ROW: number, EDIT: Edit.INSERT})
        features[number] = change.feature
    key = keys.column(source) or source.key_name or None
    table = pa.Table.from_pylist(rows, source.schema.append(pa.field(EDIT, pa.string())))
    _log(edits := Edits(source, key, table, features))
    return edits


def _shape(wkb: bytes, source: Source) -> dict[str, Any]:
    """Return a row's geometry, and its columns that follow from that."""
    values: dict[str, Any] = {SHAPE: wkb}
    for field in source.schema:
        if measure := MEASURES.get((field.metadata or {}).get(DEFAULT, b"")):
            [values[field.name]] = measure(from_wkb(pa.chunked_array([[wkb]])))
    return values


def class_tag(source: Source, feature_class: FeatureClass) -> dict[str, str]:
    """Return an addition's value in the column of its class's tag, if a layer has that."""
    key, value = feature_class.tag
    texts = (field.name for field in source.schema if field.type == pa.string())
    return {name: value for name in texts if name.lower() == key.lower()}


def _defaults(source: Source) -> dict[str, Any]:
    """Return by column each default that is a constant."""
    values = {}
    for field in source.schema:
        default = (field.metadata or {}).get(DEFAULT, b"").decode()
        if default.startswith("'") or (default and field.type != pa.string()):
            with suppress(pa.ArrowException):  # it is an expression
                text = default.removeprefix("'").removesuffix("'").replace("''", "'")
                values[field.name] = pa.scalar(text).cast(field.type).as_py()
    return values


def _log(edits: Edits) -> None:
    """Log how many edits a layer has, and all that its owner must look at before making them."""
    source, key, counts = edits.source, edits.key, Counter(edits.rows[EDIT].to_pylist())
    by = key or "row number, as it has no key"
    made = ", ".join(f"{counts[edit]:,} to {edit}" for edit in Edit)
    log.info("Edits to %s, by %s: %s.", source.layer, by, made)
    if source.id_columns and key != source.id_columns[0]:
        words = "Warning: %s repeats or is empty in %s, so it cannot be the key."
        log.warning(words, source.id_columns[0], source.layer)
    needed = (field.name for field in source.schema if not field.nullable or field.name == key)
    if lacking := [name for name in needed if edits.rows[name].null_count]:
        words = "Warning: the inserts into %s have no value for %s, which its rows need."
        log.warning(words, source.layer, ", ".join(lacking))
