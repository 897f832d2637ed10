"""Giving out ids, and listing the features that were left out.

These are the only matters in which a feature depends on those before it.
"""

import re
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

CLAIMS = pa.schema(
    {
        "place": pa.int64(),  # in its batch
        "id": pa.string(),  # as its file has it
        "problem": pa.string(),  # why it cannot be used, or ""
        "is_far": pa.bool_(),  # from the area, so that it was not looked at
        "is_outside": pa.bool_(),  # the area
        "kind": pa.string(),  # the name of its class if it is to be stored, else ""
    }
)
"""All that `Ids` needs to know of a feature."""
NUMBERED = re.compile(r"(-[1-9][0-9]*)+\Z")
"""What `Ids` may have put after an id."""
PLACE_BITS = 32
"""For a place in a rank. The lists go batch by batch, with each one's far features first."""


class Origin(NamedTuple):
    """Where a batch of features comes from.

    Attributes:
        file: The file's name.
        layer: The layer's, or "" in an OpenStreetMap file.
        is_osm: Whether it is one, so that other files may hold the same objects.
        is_keyed: Whether its ids are its layer's own key, which other layers repeat.
    """

    file: str
    layer: str
    is_osm: bool
    is_keyed: bool


class Listed(NamedTuple):
    """A feature that is not in the map.

    Attributes:
        rank: Orders the lists.
        id: As its file has it.
        file: That file's name.
        layer: Its layer's.
        problem: Why it cannot be used, or "" if it lies outside the area.
    """

    rank: int
    id: str
    file: str
    layer: str
    problem: str


def id_shards(ids: Sequence[str], count: int) -> np.ndarray:
    """Return a shard for each id, such that each shard can have an `Ids` of its own.

    An id shares its shard with all that could be made of it, such as `17-2` and `south:17`.
    """
    stems = (NUMBERED.sub("", name.rpartition(":")[2]) for name in ids)
    return np.array([zlib.crc32(stem.encode()) % count for stem in stems], int)


class Ids:
    """Keeps the ids and the lists in a temporary database, as a country's do not fit in memory."""

    def __init__(self) -> None:
        self.db = sqlite3.connect("", isolation_level=None)
        self.db.execute("BEGIN")  # never committed, so that little is written
        self.db.execute("CREATE TABLE ids (kind, id, n, PRIMARY KEY (kind, id)) WITHOUT ROWID")
        columns = "rank INTEGER PRIMARY KEY, id, file, layer, problem, object, is_outside"
        self.db.execute(f"CREATE TABLE listed ({columns}, UNIQUE (object, is_outside))")

    def settle(self, batch: int, origin: Origin, claims: pa.Table) -> dict[int, str | None]:
        """Take in some of a batch's features, after those of all earlier batches.

        Args:
            batch: Its number.
            origin: Where it comes from.
            claims: With the schema `CLAIMS`, in the order of their places.

        Returns:
            By place, the id of each label that cannot keep its own, and None for an OpenStreetMap
            object that an earlier file had, as extracts and queries overlap.
        """
        places, names, problems, is_far, is_outside, kinds = (
            claims[name].to_numpy() for name in CLAIMS.names
        )
        is_shared = np.array([origin.is_osm and "/-" not in name for name in names], bool)
        is_new = np.ones(len(names), bool)  # a negative id is one file's own
        objects = is_shared & ~is_far & (problems == "")
        is_new[objects] = self._unique(["object"] * objects.sum(), names[objects]) == names[objects]
        listed = is_new & (is_outside | (problems != ""))
        ranks = ((2 * batch + ~is_far) << PLACE_BITS) + places
        self._list(origin, ranks[listed], names[listed], problems[listed], is_shared[listed])
        stored, layer = is_new & (kinds != ""), origin.layer if origin.is_keyed else None
        given = self._unique(kinds[stored], names[stored], layer)
        renamed = given != names[stored]
        verdicts = dict(zip(places[stored][renamed].tolist(), given[renamed]))
        return verdicts | dict.fromkeys(places[~is_new].tolist())

    def _unique(
        self, kinds: Iterable[str], names: np.ndarray, layer: str | None = None
    ) -> np.ndarray:
        """Return what `unique` gives for each name in turn. That is quick while all are free."""
        pairs = [*zip(kinds, names)]
        self.db.execute("SAVEPOINT before")
        try:
            self.db.executemany("INSERT INTO ids VALUES (?, ?, 1)", pairs)
        except sqlite3.IntegrityError:
            self.db.execute("ROLLBACK TO before")
            names = np.array([self.unique(*pair, layer) for pair in pairs], object)
        self.db.execute("RELEASE before")
        return names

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

    def _list(self, origin: Origin, *columns: np.ndarray) -> None:
        """Note features that are not in the map. A shared object is in each list once."""
        rows = (
            (
                rank,
                name,
                origin.file,
                origin.layer,
                problem,
                name if is_shared else None,
                not problem,
            )
            for rank, name, problem, is_shared in sorted(zip(*(one.tolist() for one in columns)))
        )
        self.db.executemany("INSERT OR IGNORE INTO listed VALUES (?, ?, ?, ?, ?, ?, ?)", rows)

    def listed(self) -> Iterator[Listed]:
        """Return the features that are not in the map, by rank.

        An object that is unusable in one file and whole in another is not among them.
        """
        whole = "SELECT 1 FROM ids WHERE kind = 'object' AND ids.id = object"
        wanted = f"is_outside OR NOT EXISTS ({whole})"
        query = f"SELECT {', '.join(Listed._fields)} FROM listed WHERE {wanted} ORDER BY rank"
        return map(Listed._make, self.db.execute(query))

    def close(self) -> None:
        """Delete the database."""
        self.db.close()
