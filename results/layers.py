"""The layers that users see, each a choice of rows from a reviewed feature table."""

from collections.abc import Callable

import pandas as pd

from ..core.status import Change, Status
from .review import CANDIDATE, RESHAPED
from .table import Table

GIVEN = "given"
"""The user's labels, as they were given."""
MAP = "map"
"""The mended map. The files have a layer of it for each class."""
CHANGES = "changes"
"""What a reviewer is shown: additions, unseen and misplaced labels, and new outlines."""
CANDIDATES, RESHAPES = "candidates", "reshapes"
"""What is only proposed."""
DIFFERENCES = "differences"
"""What changed between two photos."""
DROPPED = "dropped"
"""What the review leaves out. Only the page has it."""
MENDING_LAYERS = CHANGES, CANDIDATES, RESHAPES
"""The files that only a job that mends has."""
DIFFERENT = Change.NEW, Change.GONE, Change.RESHAPED


def in_map(table: Table) -> pd.Series:
    """Return which rows are features of the mended map."""
    return ~table.status.isin([CANDIDATE, RESHAPED]) & ~table.is_left_out


def in_either_photo(table: Table) -> pd.Series:
    """Return which rows are in the map, or were until a reviewer confirmed that they are gone."""
    return in_map(table) | ((table.status == Status.UNSEEN) & (table.change == Change.GONE))


def is_routine(table: Table) -> pd.Series:
    """Return which rows moved only with their neighbourhood."""
    return (table.status == Status.MOVED) & (table.question == "")


def is_change(table: Table) -> pd.Series:
    """Return which rows are changes, whatever was decided. A candidate is one once it is added.

    The outline that a reviewer gave a misplaced label is a part of that change.
    """
    is_part = table.is_drawn & (table.question == RESHAPED)
    return (table.question != "") & (table.status != CANDIDATE) & ~is_part


MEMBERS: dict[str, Callable[[Table], pd.Series]] = {
    GIVEN: lambda table: table.status == "",
    MAP: in_map,
    CHANGES: lambda table: is_change(table) & ~table.is_left_out,
    CANDIDATES: lambda table: (table.status == CANDIDATE) & ~table.is_left_out,
    RESHAPES: lambda table: (table.status == RESHAPED) & ~table.is_left_out,
    DIFFERENCES: lambda table: in_either_photo(table) & table.change.isin(DIFFERENT),
    DROPPED: lambda table: table.is_left_out,
}
"""By layer, the function that says which rows it has."""


def select(table: Table, layer: str) -> Table:
    """Return the rows of a table that a layer has."""
    return table[MEMBERS[layer](table)]
