"""Which changes go into the user's own map: the accepted ones, and those that the user opts into.

An undecided change is taken only with `takes_unreviewed`, and then as the mended map has it. So a
deletion always needs a reviewer, and so does a new outline unless the job has `reshape`.
"""

import logging
from collections import Counter
from collections.abc import Iterator

from ...core.classes import FeatureClass
from ...core.status import Change, Status
from ..review import CANDIDATE, MISPLACED, RESHAPED, Decision
from .finished import Feature, FinishedMap

log = logging.getLogger("mapmend")


def is_taken(finished: FinishedMap, status: str, decision: str | None) -> bool:
    """Return whether a change goes into the user's map. `status` is one of `REVIEWED`."""
    if decision or not finished.takes_unreviewed:
        return decision == Decision.ACCEPTED
    return status in (Status.ADDED, MISPLACED) or (status == RESHAPED and finished.takes_reshapes)


def additions(finished: FinishedMap, feature_class: FeatureClass) -> Iterator[Feature]:
    """Yield the additions of a class that go into the user's map."""
    for batch in finished.batches(feature_class.layer):
        for feature in filter(is_missing, batch):
            if is_taken(finished, Status.ADDED, feature["properties"].get("review")):
                yield feature


def is_missing(feature: Feature) -> bool:
    """Return whether a feature is on the ground today, and not in the labels."""
    properties = feature["properties"]
    return properties["status"] == Status.ADDED and properties.get("change") != Change.GONE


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
