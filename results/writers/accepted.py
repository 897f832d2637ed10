"""Which changes go into the user's own map: the accepted ones, and those that the user opts into.

An undecided change is taken only with `takes_unreviewed`, and then as the mended map has it. So a
deletion always needs a reviewer, and so does a new outline unless the job has `reshape`.
"""

import logging
from collections import Counter

import pandas as pd

from ...core.classes import FeatureClass
from ...core.status import Change, Status
from ..finished import FinishedMap
from ..review import CANDIDATE, MISPLACED, RESHAPED, Decision
from ..table import Table

log = logging.getLogger("mapmend")


def is_taken(finished: FinishedMap, question: str, decision: str | None) -> bool:
    """Return whether a change goes into the user's map. `question` is one of `REVIEWED`."""
    if decision or not finished.takes_unreviewed:
        return decision == Decision.ACCEPTED
    if question == RESHAPED:
        return finished.view.takes_reshapes
    return question in (Status.ADDED, MISPLACED)


def additions(finished: FinishedMap, feature_class: FeatureClass) -> Table:
    """Return the additions of a class that go into the user's map."""
    added = pd.concat(map(missing, finished.tables(feature_class)), ignore_index=True)
    return added.loc[[is_taken(finished, Status.ADDED, decision) for decision in added.review]]


def missing(table: Table) -> Table:
    """Return those features of a map that are on the ground today, and not in the labels."""
    return table[(table.status == Status.ADDED) & (table.change != Change.GONE)]


def log_undecided(finished: FinishedMap) -> None:
    """Log how many changes are undecided, and whether they are taken."""
    undecided = [status for (_, status, _), decision in finished.decisions() if not decision]
    undecided = [status for status in undecided if status != CANDIDATE]
    taken = Counter(status for status in undecided if is_taken(finished, status, None))
    left = Counter(undecided) - taken
    if taken:
        log.info("`--unreviewed` takes %s.", _in_words(taken))
    if left:
        remedy = "" if finished.takes_unreviewed else ", or see `--unreviewed`"
        words = "The edits leave out %s. Review them with `mapmend serve`%s."
        log.info(words, _in_words(left), remedy)
    if not undecided:
        log.info("No change is undecided.")


def _in_words(counts: Counter[str]) -> str:
    kinds = ", ".join(f"{count:,} {status}" for status, count in counts.most_common())
    return f"{counts.total():,} undecided change(s): {kinds}"
