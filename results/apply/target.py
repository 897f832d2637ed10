"""What `apply` needs of the user's database."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from ...core.errors import InputError
from ...sources.formats.layer import Layer
from ...sources.labels.intake import Intake
from .rows import RowEdit, Table


class Made(NamedTuple):
    """An edit that waits to be committed.

    Attributes:
        key: Its row's.
        stamp: Its row's afterwards, as in `Table.stamps`.
        transaction: The database's number for it, if it keeps those.
    """

    key: int
    stamp: str
    transaction: int = 0


class Target(Protocol):
    """A GeoPackage or a PostGIS database.

    Attributes:
        name: What messages and the ledger call it. It holds no secret.
    """

    name: str

    def opened(self, is_rehearsal: bool) -> AbstractContextManager["Target"]:
        """Yield the target to read and edit. A rehearsal behaves alike, but keeps no edit."""

    def layers(self) -> list[str]:
        """Return the names of the tables with geometry."""

    def read(self, name: str, like: Layer | None, intake: Intake) -> Table | None:
        """Return a layer, unless it is empty. It is read as the job read `like`, if any."""

    def making(
        self, edits: Sequence[RowEdit], tables: Sequence[Table]
    ) -> AbstractContextManager[list[Made]]:
        """Make some edits, and commit all of them unless the block raises.

        Args:
            edits: The edits.
            tables: All that they were decided from. None may have changed since it was read.
        """

    def aborted(self, transactions: Collection[int]) -> set[int]:
        """Return those of its own `Made.transaction`s that were never committed."""


def edited_meanwhile(name: str) -> InputError:
    """Return the error for a target whose tables have changed since they were read."""
    return InputError(
        f"Somebody saved edits to {name} while it was read, so nothing was changed. "
        "Run `mapmend apply` again."
    )
