"""The ids given out so far, and those of the features that were left out."""

import sqlite3
from collections.abc import Iterable, Iterator


class Ids:
    """Keeps them in a temporary database, as a country's do not fit in memory."""

    def __init__(self) -> None:
        self.db = sqlite3.connect("")
        self.db.execute("CREATE TABLE ids (kind, id, n, PRIMARY KEY (kind, id)) WITHOUT ROWID")
        self.db.execute("CREATE TABLE skipped (object UNIQUE, record)")
        self.db.execute("CREATE TABLE outside (object UNIQUE, id, file, layer)")

    def unique(self, kind: str, name: str, layer: str | None = None) -> str:
        """Give out `name` if it is still free within `kind`, and else `name-2`, `name-3`, ...

        Args:
            kind: The name of the feature's class.
            name: Its id in its file.
            layer: Given if `name` is that layer's own key. If it is taken, `layer:name` comes next.
        """
        count = "INSERT INTO ids VALUES (?, ?, 1) ON CONFLICT DO UPDATE SET n = n + 1 RETURNING n"
        [(uses,)] = self.db.execute(count, (kind, name))
        if uses == 1:
            return name
        return self.unique(kind, f"{layer}:{name}" if layer else f"{name}-{uses}")

    def skip(self, osm_object: str | None, record: str) -> None:
        """Note an unusable feature. An OpenStreetMap object is noted once."""
        self.db.execute("INSERT OR IGNORE INTO skipped VALUES (?, ?)", (osm_object, record))

    def skipped(self) -> Iterator[str]:
        """Return the records of unusable features, less the objects that another file had whole."""
        whole = "SELECT 1 FROM ids WHERE kind = 'object' AND id = object"
        rows = self.db.execute(f"SELECT record FROM skipped WHERE NOT EXISTS ({whole})")
        return (record for (record,) in rows)

    def leave_out(self, names: Iterable[str], file: str, layer: str) -> None:
        """Note features outside the area. OpenStreetMap's, which have no layer, are noted once."""
        rows = ((None if layer or "/-" in name else name, name, file, layer) for name in names)
        self.db.executemany("INSERT OR IGNORE INTO outside VALUES (?, ?, ?, ?)", rows)

    def outside(self) -> Iterator[tuple[str, str, str]]:
        """Return the id, the file and the layer of each feature outside the area."""
        return self.db.execute("SELECT id, file, layer FROM outside")

    def close(self) -> None:
        """Delete the database."""
        self.db.close()
