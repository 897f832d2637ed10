"""A GeoPackage as the target of `apply`.

GDAL reads its rows, so that they compare with what the job read, and SQLite writes them in one
transaction. No connection is open while GDAL reads: closing a file drops all of a process's locks.
"""

import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ...core.errors import InputError
from ...core.secrets import refuse_connection
from ...sources.formats.layer import Layer
from ...sources.labels.intake import Intake
from ..writers.database.edits import Edit
from ..writers.database.sources import read_source
from . import blobs
from .rows import RowEdit, Table, digest
from .target import Made, edited_meanwhile

WAIT_S = 5
"""For another program to let go of the file."""
LAYERS = """SELECT name FROM gpkg_geometry_columns JOIN sqlite_master
    ON lower(name) = lower(table_name) AND type = 'table' ORDER BY name"""
GROW = """UPDATE gpkg_contents SET min_x = min(min_x, ?), min_y = min(min_y, ?),
    max_x = max(max_x, ?), max_y = max(max_y, ?) WHERE lower(table_name) = lower(?)"""
TOUCH = """UPDATE gpkg_contents SET last_change = strftime('%Y-%m-%dT%H:%M:%fZ', 'now')
    WHERE lower(table_name) = lower(?)"""


class GeoPackage:
    """A GeoPackage to edit.

    Args:
        path: The file.
        copy: A copy to read and edit in its place.

    Attributes:
        name: What messages and the ledger call it.
    """

    def __init__(self, path: Path, copy: Path | None = None) -> None:
        if not path.is_file():
            refuse_connection(path, "TARGET")
        if path.suffix.lower() != ".gpkg" or not path.is_file():
            raise InputError(
                f"{path} is not a GeoPackage file. Name the one to edit, or a PostGIS database; "
                "for another format use `mapmend export --format edits-gpkg` or `edits-gdb`."
            )
        self.name, self._path = str(path.resolve()), (copy or path).resolve()

    @contextmanager
    def opened(self, is_rehearsal: bool) -> Iterator["GeoPackage"]:
        """Yield this target, or for a rehearsal a temporary copy."""
        if not is_rehearsal:
            yield self
            return
        with TemporaryDirectory() as folder:
            copy = Path(folder) / "copy.gpkg"
            with self._connected() as connection, closing(sqlite3.connect(copy)) as other:
                connection.execute("BEGIN")
                connection.execute(LAYERS).fetchall()  # a backup would wait for a lock for ever
                connection.backup(other)
            yield GeoPackage(self._path, copy)

    def layers(self) -> list[str]:
        """Return the names of the tables with geometry."""
        with self._connected() as connection:
            return [name for (name,) in connection.execute(LAYERS)]

    def read(self, name: str, like: Layer | None, intake: Intake) -> Table | None:
        """Return a layer, unless it is empty. It is read as the job read `like`, if any."""
        with self._connected() as connection:
            stamps, last_key = _stamps(connection, name), _last_key(connection, name)
        reading = (like.own_class, like.has_outlines) if like else ("", False)
        source = read_source(Layer(self._path, name, "", True, *reading), intake)
        return Table(source, stamps, last_key) if source else None

    @contextmanager
    def making(self, edits: Sequence[RowEdit], tables: Sequence[Table]) -> Iterator[list[Made]]:
        """Make some edits as `Target.making` does."""
        with self._connected(writes=True) as connection:
            blobs.add_functions(connection)
            connection.execute("PRAGMA foreign_keys = ON")
            connection.execute("BEGIN EXCLUSIVE")
            if any(_stamps(connection, table.name) != table.stamps for table in tables):
                raise edited_meanwhile(self.name)
            keys = [0] * len(edits)
            # Inserts come first, so that none is given the key of a row that is deleted with it.
            for number in sorted(range(len(edits)), key=lambda n: edits[n].edit != Edit.INSERT):
                keys[number] = _make(connection, edits[number])
            stamps = {}
            for table in {edit.table for edit in edits}:
                _describe(connection, table, [one.wkb for one in edits if one.table is table])
                stamps[table] = _stamps(connection, table.name)
            yield [Made(key, stamps[edit.table].get(key, "")) for key, edit in zip(keys, edits)]
            connection.execute("COMMIT")

    def aborted(self, transactions: Collection[int]) -> set[int]:
        """Return none: its `Table.last_key` is taken back with a transaction, and tells."""
        return set()

    @contextmanager
    def _connected(self, writes: bool = False) -> Iterator[sqlite3.Connection]:
        """Yield a connection. Closing it takes back whatever is not committed."""
        # The last writer to close a file folds in its log, and only a writer clears a log away.
        mode = "ro" if not writes and Path(f"{self._path}-wal").exists() else "rw"
        address = f"{self._path.as_uri()}?mode={mode}"
        try:
            with closing(sqlite3.connect(address, WAIT_S, isolation_level=None, uri=True)) as one:
                yield one
        except sqlite3.Error as error:
            raise InputError(self._explain(error)) from error

    def _explain(self, error: sqlite3.Error) -> str:
        """Return the cause and the remedy of an error of SQLite's."""
        code = getattr(error, "sqlite_errorname", "")
        if code.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
            cause, remedy = (
                "another program has locked it",
                "Save and close it there, and try again",
            )
        elif isinstance(error, sqlite3.IntegrityError):
            cause = f"one of its rules refuses an edit ({error})"
            remedy = "Relax the rule or give the column a default, or reject that change"
        else:
            cause, remedy = str(error), "Check that it is a whole GeoPackage that you may write"
        return f"Nothing was changed in {self.name}: {cause}. {remedy}."


def _quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))


def _columns(connection: sqlite3.Connection, table: str) -> list[str]:
    """Return the names of a table's columns, but for its key and those that it computes."""
    query = "SELECT name FROM pragma_table_info(?) WHERE NOT pk ORDER BY name"
    return [name for (name,) in connection.execute(query, [table])]


def _stamps(connection: sqlite3.Connection, table: str) -> dict[int, str]:
    """Return a table's `Table.stamps`. A new key or a new, empty column changes no row's."""
    names = _columns(connection, table)
    query = f"SELECT _rowid_, {', '.join(map(_quoted, names))} FROM {_quoted(table)}"
    connection.text_factory = bytes  # its text need not be UTF-8
    stamps = {
        key: digest(repr([pair for pair in zip(names, values) if pair[1] is not None]).encode())
        for key, *values in connection.execute(query)
    }
    connection.text_factory = str
    return stamps


def _has_table(connection: sqlite3.Connection, name: str) -> bool:
    return bool(connection.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [name]).fetchall())


def _last_key(connection: sqlite3.Connection, table: str) -> int:
    """Return a table's `Table.last_key`."""
    keys = connection.execute(f"SELECT max(_rowid_) FROM {_quoted(table)}").fetchall()
    if _has_table(connection, "sqlite_sequence"):
        keys += connection.execute("SELECT seq FROM sqlite_sequence WHERE name = ?", [table])
    return max(key or 0 for (key,) in keys)


def _make(connection: sqlite3.Connection, edit: RowEdit) -> int:
    """Make one edit, and return the key of its row."""
    name, geometry = edit.table.name, edit.table.source.geometry_name
    table, values = _quoted(name), dict[str, Any](edit.values)
    if edit.wkb:
        query = "SELECT srs_id FROM gpkg_geometry_columns WHERE lower(table_name) = lower(?)"
        values[geometry] = blobs.to_blob(edit.wkb, *connection.execute(query, [name]).fetchone())
    if edit.edit == Edit.INSERT:
        cursor = _insert(connection, name, values, edit.key)
    elif edit.edit == Edit.UPDATE:
        query = f"UPDATE {table} SET {_quoted(geometry)} = ? WHERE _rowid_ = ?"
        cursor = connection.execute(query, [values[geometry], edit.key])
    else:
        cursor = connection.execute(f"DELETE FROM {table} WHERE _rowid_ = ?", [edit.key])
    key = cursor.lastrowid if edit.edit == Edit.INSERT else edit.key
    if cursor.rowcount != 1 or key is None:
        raise sqlite3.IntegrityError(f"a trigger passes over the {edit.slot.kind} {edit.slot.id}")
    return key


def _insert(
    connection: sqlite3.Connection, table: str, values: Mapping[str, Any], like: int | None
) -> sqlite3.Cursor:
    """Insert a row with some values. The others are those of the row `like`, or the defaults."""
    copied = (
        [] if like is None else [one for one in _columns(connection, table) if one not in values]
    )
    names = ", ".join(map(_quoted, [*values, *copied]))
    selected = ", ".join([*"?" * len(values), *map(_quoted, copied)])
    query = f"INSERT INTO {_quoted(table)} ({names}) SELECT {selected}"
    if like is None:
        return connection.execute(query, [*values.values()])
    query += f" FROM {_quoted(table)} WHERE _rowid_ = ?"
    return connection.execute(query, [*values.values(), like])


def _describe(connection: sqlite3.Connection, table: Table, drawn: Sequence[bytes]) -> None:
    """Bring a layer's extent, time of change and count up to date. Its triggers keep the index."""
    if boxes := [blobs.bounds(wkb) for wkb in drawn if wkb]:
        extent = np.r_[np.min(boxes, 0)[:2], np.max(boxes, 0)[2:]].tolist()
        connection.execute(GROW, [*extent, table.name])
    connection.execute(TOUCH, [table.name])
    if _has_table(connection, "gpkg_ogr_contents"):
        count = f"(SELECT count(*) FROM {_quoted(table.name)})"
        query = f"UPDATE gpkg_ogr_contents SET feature_count = {count}"
        connection.execute(f"{query} WHERE lower(table_name) = lower(?)", [table.name])
