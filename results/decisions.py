"""What a review does to the feature table. The page, the report and the writers all show this."""

import numpy as np
import pandas as pd
import shapely

from ..core.status import Change, Proposal, Status
from ..pipeline.mend.moving import moved_by
from ..tiling.grid import Block, Grid
from .review import CANDIDATE, LINE_BUFFER_M, MISPLACED, RESHAPED, Decision, Entry, Review, surface
from .stored import StoredMap, routine_moves
from .table import Table, names, to_table

LABEL = ["kind", "id"]
"""The columns that a label shares with its new outline."""


def apply_review(
    table: Table,
    review: Review,
    stored: StoredMap,
    block: Block,
    takes_reshapes: bool,
    kind: str | None = None,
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

    An accepted change has any outline that its reviewer gave it. What reviewers drew comes last.

    Args:
        table: The block's rows, or those of one class.
        review: The decisions.
        stored: The map that the table is from. It is read only if a move was rejected.
        block: The block.
        takes_reshapes: Whether a label also takes a new outline that nobody decided on.
        kind: The name of that one class.
    """
    if not (review.names or takes_reshapes):
        return table
    table, taken = _with_corrections(table, review)
    drawn = (one for one in review.drawn if kind in (None, one.name[0]) and one.uid not in taken)
    table = _with_drawn(table, review, [*drawn], stored.features.grid, block)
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


def standing_entries(table: Table, review: Review) -> dict[int, Entry]:
    """Return by its row's place the decision that stands on each change that has one."""
    asked = np.flatnonzero(table.question != "")
    entries = review.entries_for(names(table.iloc[asked]), table.geometry.to_numpy()[asked])
    return {row: entry for row, entry in zip(asked.tolist(), entries) if entry and entry.decision}


def _with_verdicts(table: Table, standing: dict[int, Entry]) -> Table:
    """Return a table with the `review` and the `reviewer` of the decisions on its rows."""
    verdicts = np.full((len(table), 2), "", object)
    for row, entry in standing.items():
        verdicts[row] = entry.decision, entry.reviewer or ""
    return table.assign(review=verdicts[:, 0], reviewer=verdicts[:, 1])


def _with_corrections(table: Table, review: Review) -> tuple[Table, set[str]]:
    """Return a table with its decisions and the reviewers' outlines, and those decisions' `uid`s.

    A misplaced label gets its outline by a further row, as if that had been proposed.
    """
    table = _with_verdicts(table, standing := standing_entries(table, review))
    geometries, is_corrected = table.geometry.to_numpy(copy=True), np.zeros(len(table), bool)
    for row, entry in standing.items():
        if entry.outline and entry.decision == Decision.ACCEPTED:
            geometries[row], is_corrected[row] = review.corrected(entry, geometries[row]), True
    taken = {entry.uid for entry in standing.values()}
    if not is_corrected.any():
        return table, taken
    corrected = table.assign(geometry=geometries, is_corrected=is_corrected)
    is_label = is_corrected & (table.question == MISPLACED).to_numpy()
    outlines = corrected[is_label].assign(
        status=RESHAPED, question=RESHAPED, heights="", is_drawn=True
    )
    grows = shapely.area(geometries[is_label]) > shapely.area(table.geometry.to_numpy()[is_label])
    outlines["proposal"] = np.where(grows, Proposal.EXTENDED.value, Proposal.REDUCED.value)
    in_order = pd.concat([table[is_label], corrected[~is_label]]).sort_index()
    return pd.concat([in_order, outlines], ignore_index=True), taken


def _with_drawn(
    table: Table, review: Review, drawn: list[Entry], grid: Grid, block: Block
) -> Table:
    """Return a table with the drawn additions that its block owns, and that no label covers."""
    geometries = np.array([*map(review.shape, drawn)], object)
    owned = np.flatnonzero((grid.owners(geometries) == block).all(1)) if drawn else ()
    seen = table[table.status.isin([Status.KEPT, Status.MOVED])]
    kept = [n for n in owned if not is_mapped(seen, drawn[n].name[0], geometries[n])]
    if not kept:
        return table
    entries = [drawn[n] for n in kept]
    kinds, _, ids = zip(*(entry.name for entry in entries))
    columns = {"kind": kinds, "id": ids, "geometry": geometries[kept]}
    added = to_table(columns).assign(status=Status.ADDED.value, question=Status.ADDED.value)
    added = added.assign(confidence=1.0, is_drawn=True, is_corrected=True)
    return pd.concat([table, _with_verdicts(added, dict(enumerate(entries)))], ignore_index=True)


def is_mapped(features: Table, kind: str, shape: shapely.Geometry) -> bool:
    """Return whether some features of its class cover over half of a polygon, or of a line."""
    others = features.geometry.to_numpy()[features.kind == kind]
    near = others[shapely.dwithin(others, shape, LINE_BUFFER_M)]
    shared = shape & shapely.union_all([*map(surface, near)])
    return bool(2 * shared.area > shape.area if shape.area else 2 * shared.length > shape.length)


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
