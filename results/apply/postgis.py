"""A PostGIS database as the target of `apply`.

Each table is copied into a GeoPackage as a job's labels are, so that its rows compare with those.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from ...core.errors import InputError
from ...sources.formats.layer import Layer
from ...sources.labels.intake import Intake
from ...sources.services.postgis import Database, Relation, quoted
from ...sources.snapshots.postgis import read_relation
from ...sources.snapshots.snapshot import number_of, write_layer
from ..writers.database.edits import Edit
from ..writers.database.geometry import without_nan
from ..writers.database.sources import read_source
from .rows import RowEdit, Table
from .target import Made, edited_meanwhile

if TYPE_CHECKING:
    from psycopg import Connection

HIGHEST_KEY = 2**63 - 1
"""A table's `last_key`. Any key of a committed row counts as given out."""
ABORTED = """SELECT one FROM unnest(%s::bigint[]) AS one WHERE CASE
    WHEN one < txid_snapshot_xmax(txid_current_snapshot()) THEN txid_status(one) = 'aborted' END"""


class PostGIS:
    """A database to edit, by its connection string. If that names tables, no other is looked at."""

    def __init__(self, source: str) -> None:
        database = Database.of(source)
        wanted = {name: value for name, value in database.wanted.items() if name != "sql"}
        self._database = replace(database, wanted=wanted)
        self.name, self._folder, self._is_rehearsal = database.name, Path(), False
        self._relations: dict[str, Relation] = {}
        self._keys: dict[str, dict[int, Any]] = {}

    @contextmanager
    def opened(self, is_rehearsal: bool) -> Iterator["PostGIS"]:
        """Yield this target. A rehearsal makes the edits, and takes them back."""
        with TemporaryDirectory() as folder:
            self._folder, self._is_rehearsal = Path(folder), is_rehearsal
            yield self

    def layers(self) -> list[str]:
        """Return the names of the tables with geometry."""
        with self._database.connected() as connection:
            return [*self._database.layers(connection)]

    def read(self, name: str, like: Layer | None, intake: Intake) -> Table | None:
        """Return a table, unless it is empty. It is read as the job read `like`, if any."""
        with self._database.connected() as connection:
            relation = self._database.relation(connection, name)
            if not any(column.is_key for column in relation.columns):
                raise InputError(
                    f"{name} in {self.name} has no primary key of one column, so its rows cannot "
                    "be told apart. Add one, or name the table that a view is of."
                )
            stamps = _stamps(connection, relation)
            features = read_relation(connection, relation, None)
        if not len(features.rows):
            return None
        write_layer(features, path := self._folder / f"{len(self._relations)}.gpkg", name)
        reading = (like.own_class, like.has_outlines) if like else ("", False)
        self._relations[name], keys = relation, {number_of(key): key for key in stamps}
        self._keys[name] = keys
        if not (source := read_source(Layer(path, name, "", True, *reading), intake)):
            return None
        source.takes_any_type = not any(one in relation.shape for one in ("(Poly", "(Line"))
        words = {n: f"{relation.key} {key}" for n, key in keys.items() if isinstance(key, str)}
        return Table(source, _numbered(stamps), HIGHEST_KEY, words)

    @contextmanager
    def making(self, edits: Sequence[RowEdit], tables: Sequence[Table]) -> Iterator[list[Made]]:
        """Make some edits as `Target.making` does. Others can read meanwhile, but not write."""
        with self._database.connected(writes=True) as connection:
            relations = {table: self._relations[table.name] for table in tables}
            for table, relation in relations.items():
                connection.execute(f"LOCK TABLE {relation.sql} IN SHARE ROW EXCLUSIVE MODE")
                if _numbered(_stamps(connection, relation)) != table.stamps:
                    raise edited_meanwhile(self.name)
            keys = [0] * len(edits)
            # Inserts come first: a split row's parts copy it, and none gets a deleted row's key.
            for number in sorted(range(len(edits)), key=lambda n: edits[n].edit != Edit.INSERT):
                keys[number] = self._make(connection, edits[number])
            connection.execute("SET CONSTRAINTS ALL IMMEDIATE")
            edited = {edit.table for edit in edits}
            stamps = {table: _numbered(_stamps(connection, relations[table])) for table in edited}
            [(transaction,)] = connection.execute("SELECT txid_current()")
            yield [
                Made(key, stamps[edit.table].get(key, ""), transaction)
                for key, edit in zip(keys, edits)
            ]
            if not self._is_rehearsal:
                connection.commit()

    def aborted(self, transactions: Collection[int]) -> set[int]:
        """Return those of its own transactions that were never committed."""
        with self._database.connected() as connection:
            return {one for (one,) in connection.execute(ABORTED, [[*filter(None, transactions)]])}

    def _make(self, connection: "Connection", edit: RowEdit) -> int:
        """Make one edit, and return the number of its row's key."""
        from psycopg import RawCursor

        edit = replace(edit, wkb=edit.wkb and without_nan(edit.wkb))
        relation = self._relations[edit.table.name]
        table, key, geometry = relation.sql, quoted(relation.key), quoted(relation.geometry)
        row = None if edit.key is None else str(self._keys[relation.name][edit.key])
        shape = f"ST_GeomFromWKB($2, {relation.srid})"
        if edit.edit == Edit.INSERT:
            statement, values = _insert(relation, edit, row)
        elif edit.edit == Edit.UPDATE:
            statement, values = (
                f"UPDATE {table} SET {geometry} = {shape} WHERE {key} = $1",
                [row, edit.wkb],
            )
        else:
            statement, values = f"DELETE FROM {table} WHERE {key} = $1", [row]
        cursor = RawCursor(connection).execute(f"{statement} RETURNING {_key(relation)}", values)
        if not (made := cursor.fetchone()):
            raise InputError(
                f"Nothing was changed in {self.name}: a trigger or a policy passes over the "
                f"{edit.slot.kind} {edit.slot.id}. Relax it, or reject that change."
            )
        return number_of(made[0])


def _insert(relation: Relation, edit: RowEdit, like: str | None) -> tuple[str, list[Any]]:
    """Return the statement and the values that insert a row, with those of the row `like`, if any.

    The database fills each key or unique column that has a default.
    """
    values: list[Any] = [edit.wkb]
    selected = {relation.geometry: f"ST_GeomFromWKB($1, {relation.srid})"}
    for column in relation.columns:
        name = quoted(column.name)
        if column.is_computed or (column.is_unique and column.has_default):
            continue
        if column.is_key and column.is_integer:
            selected[column.name] = f"(SELECT max({name}) + 1 FROM {relation.sql})"
        elif column.name in edit.values:
            values.append(None if (value := edit.values[column.name]) is None else str(value))
            selected[column.name] = f"${len(values)}::text::{column.declared}"
        elif like is not None:
            selected[column.name] = name
    statement = f"INSERT INTO {relation.sql} ({', '.join(map(quoted, selected))})"
    statement += f" SELECT {', '.join(selected.values())}"
    if like is None:
        return statement, values
    values.append(like)
    return f"{statement} FROM {relation.sql} WHERE {quoted(relation.key)} = ${len(values)}", values


def _key(relation: Relation) -> str:
    """Return the SQL of a table's key: an integer as it is, and any other as text."""
    [column] = [one for one in relation.columns if one.is_key]
    return f"{quoted(relation.key)}::{'bigint' if column.is_integer else 'text'}"


def _stamps(connection: "Connection", relation: Relation) -> dict[Any, str]:
    """Return by key a digest of each row. A new, empty column changes none."""
    names = sorted([relation.geometry, *(one.name for one in relation.columns if not one.is_key)])
    values = ", ".join(f"'{name.encode().hex()}=' || {quoted(name)}::text" for name in names)
    digest = f"left(md5(array_to_string(ARRAY[{values}], '|')), 16)"
    return dict(
        connection.execute(f"SELECT {_key(relation)}, {digest} FROM {relation.sql}").fetchall()
    )


def _numbered(stamps: dict[Any, str]) -> dict[int, str]:
    return {number_of(key): stamp for key, stamp in stamps.items()}
