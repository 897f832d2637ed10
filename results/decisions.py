"""What a review does to the feature table. The page, the report and the writers all show this."""

import numpy as np
import pandas as pd

from ..core.status import Change, Status
from ..pipeline.mend.moving import moved_by
from ..tiling.grid import Block
from .review import CANDIDATE, MISPLACED, RESHAPED, Decision, Review
from .stored import StoredMap, routine_moves
from .table import Table, names

LABEL = ["kind", "id"]
"""The columns that a label shares with its new outline."""


def apply_review(
    table: Table, review: Review, stored: StoredMap, block: Block, takes_reshapes: bool
) -> Table:
    """Return a block's table as a review leaves it.

    No row is deleted, so that every decision can be found and undone: what goes `is_left_out`.

    | question  | accepted                    | rejected                                   |
    | --------- | --------------------------- | ------------------------------------------ |
    | added     | stays                       | is left out                                |
    | unseen    | is left out                 | stays                                      |
    | reshaped  | its label takes the outline | is left out                                |
    | misplaced | stays                       | is left out, for a row with a routine move |
    | candidate | becomes `added`             | is left out                                |

    Args:
        table: The block's rows, or those of one class.
        review: The decisions.
        stored: The map that the table is from. It is read only if a move was rejected.
        block: The block.
        takes_reshapes: Whether a label also takes a new outline that nobody decided on.
    """
    if not (review.names or takes_reshapes):
        return table
    table = with_decisions(table, review)
    is_accepted, is_rejected = table.review == Decision.ACCEPTED, table.review == Decision.REJECTED
    is_outline, is_unseen = table.question == RESHAPED, table.question == Status.UNSEEN
    table = table.assign(
        status=table.status.mask(is_accepted & (table.question == CANDIDATE), Status.ADDED.value),
        is_left_out=np.where(is_unseen, is_accepted, is_rejected),
    )
    if (is_taken := is_outline & (~is_rejected if takes_reshapes else is_accepted)).any():
        table = _with_outlines(table, table[is_taken])
    if (is_denial := is_rejected & (is_outline | is_unseen)).any():
        table = _without_changes(table, table[is_denial])
    if (is_undone := is_rejected & (table.question == MISPLACED)).any():
        table = _without_own_moves(table, is_undone, routine_moves(stored, block), stored.is_moved)
    return table


def with_decisions(table: Table, review: Review) -> Table:
    """Return a table with the `review` and the `reviewer` of each row that has a question."""
    asked = np.flatnonzero(table.question != "")
    entries = review.entries_for(names(table.iloc[asked]), table.geometry.to_numpy()[asked])
    verdicts = np.full((len(table), 2), "", object)
    for row, entry in zip(asked, entries):
        if entry and entry.decision:
            verdicts[row] = entry.decision, entry.reviewer or ""
    return table.assign(review=verdicts[:, 0], reviewer=verdicts[:, 1])


def _with_outlines(table: Table, outlines: Table) -> Table:
    """Return a table in which the labels of some new outlines have them, without heights."""
    is_reshaped = _are_labels_of(table, outlines)
    labels = pd.MultiIndex.from_frame(table.loc[is_reshaped, LABEL])
    geometries = table.geometry.to_numpy(copy=True)
    geometries[is_reshaped] = outlines.set_index(LABEL).geometry[labels].to_numpy()
    heights = table.heights.mask(is_reshaped, "")
    return table.assign(geometry=geometries, heights=heights, reshaped=is_reshaped)


def _without_changes(table: Table, rejected: Table) -> Table:
    """Return a table in which a label whose loss or new outline was rejected is the `same`."""
    outlines, losses = (rejected[rejected.question == one] for one in (RESHAPED, Status.UNSEEN))
    is_same = _are_labels_of(table, outlines) & (table.change == Change.RESHAPED)
    is_same |= _are_labels_of(table, losses) & (table.change == Change.GONE)
    return table.assign(
        change=table.change.mask(is_same, Change.SAME.value),
        change_confidence=table.change_confidence.mask(is_same),
    )


def _without_own_moves(
    table: Table, is_undone: pd.Series, routine: pd.DataFrame, is_moved: bool
) -> Table:
    """Return a table with routine moves for some misplaced labels, and their old rows last."""
    rejected = table[is_undone]
    routine = routine.loc[pd.MultiIndex.from_frame(rejected[LABEL])].set_axis(rejected.index)
    steps = (routine[["dx", "dy"]] - rejected[["dx", "dy"]]).to_numpy() * is_moved
    geometries = moved_by(rejected.geometry.to_numpy(), steps)
    labels = rejected.assign(**routine, geometry=geometries, question="", is_left_out=False)
    in_order = pd.concat([table[~is_undone], labels]).sort_index()
    return pd.concat([in_order, rejected], ignore_index=True)


def _are_labels_of(table: Table, others: Table) -> np.ndarray:
    """Return which rows of a table are the labels that some other rows are about."""
    are_labels = (table.id.isin(others.id) & (table.status != RESHAPED)).to_numpy(copy=True)
    wanted = {*zip(others.kind, others.id)}
    are_labels[are_labels] = [
        label in wanted for label in zip(table.kind[are_labels], table.id[are_labels])
    ]
    return are_labels
