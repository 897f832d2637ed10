"""What earlier calls of `apply` wrote, so that a later one tells its rows from other people's.

A line is written before its edit is committed, and a target may since have been copied or restored.
So a line proves nothing alone: it counts only where the target bears it out.
"""

from collections.abc import Iterable
from pathlib import Path

from ...core.errors import DamagedFileError
from ...core.files import write_bytes
from ...core.records import JsonModel
from ..writers.database.edits import Edit
from .rows import Slot


class Written(JsonModel, frozen=True):
    """One edit that was made."""

    labels: str
    """Identifies the job's labels. Other labels may give the same id to another feature."""
    target: str
    table: str
    key: int
    edit: Edit
    slot: Slot
    is_routine: bool
    """Whether the call took the routine moves, so that the row lies in the imagery's frame."""
    shape: str
    """The `digest` of the WKB that was written."""
    stamp: str
    """The row's after the edit, as in `Table.stamps`."""
    given: str
    """A label's WKB as the job read it, in hexadecimal. Empty for a row that was inserted."""
    transaction: int = 0
    """The target's number for the commit, if it keeps those."""


class Ledger:
    """A file with a line of JSON for each edit, which need not exist.

    Attributes:
        labels: Identifies the job's labels.
        entries: The edits that were made from those labels, the earliest first.
    """

    def __init__(self, path: Path, labels: str) -> None:
        self.path, self.labels = path, labels
        self._text = path.read_bytes() if path.exists() else b""
        try:
            every = [*map(Written.model_validate_json, self._text.splitlines())]
        except ValueError as error:
            raise DamagedFileError(
                f"{path} is damaged. Delete it: `apply` then leaves the rows that it has edited."
            ) from error
        self.entries = [entry for entry in every if entry.labels == labels]

    def add(self, entries: Iterable[Written]) -> None:
        """Record some edits, and return once they are on disk."""
        self._text += "".join(f"{entry.model_dump_json()}\n" for entry in entries).encode()
        write_bytes(self.path, self._text)
