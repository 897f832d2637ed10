"""A random sample of a list of changes, and what it says of the list's precision.

Each change has a fixed place in one random order, and a sample is the start of that order. So all
reviewers share it, and nothing that anyone decides or skips changes which features are in it.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import takewhile

from ..core.files import key
from ..pipeline.metrics import Precision
from .review import Decision, Name

SMALLEST = 50
"""The first sample's size. Each further one is twice the last, and holds it."""
Z = 1.96
"""The standard normal quantile of a 95% interval."""


def rank(name: Name) -> int:
    """Return a change's place in the random order."""
    return int(key(*name), 16)


def sample_sizes(decisions: Sequence[str | None]) -> tuple[int, int]:
    """Return the sizes of the largest sample that is wholly decided, or 0, and of the next.

    Args:
        decisions: On each change of a list, in the order of `rank`. None where there is none.
    """
    leading = len([*takewhile(bool, decisions)])
    if leading == len(decisions):
        return leading, leading
    done, size = 0, SMALLEST
    while size <= leading:
        done, size = size, 2 * size
    return done, min(size, len(decisions))


def precision(decisions: Sequence[str | None]) -> Precision | None:
    """Return the share of a list that is right, or None until a sample is wholly decided.

    Part of a sample would not do, as what is decided first is what is sure or easy. The interval
    is Wilson's, narrowed for a sample that is much of the list.

    Args:
        decisions: As for `sample_sizes`.
    """
    listed, (sampled, _) = len(decisions), sample_sizes(decisions)
    if not sampled:
        return None
    accepted = decisions[:sampled].count(Decision.ACCEPTED)
    share = accepted / sampled
    spread = Z**2 / sampled * (listed - sampled) / max(listed - 1, 1)
    middle = (share + spread / 2) / (1 + spread)
    reach = math.sqrt(spread * share * (1 - share) + spread**2 / 4) / (1 + spread)
    low, high = round(max(middle - reach, 0), 3), round(middle + reach, 3)
    return Precision(listed=listed, sampled=sampled, accepted=accepted, low=low, high=high)


def in_random_order(changes: Iterable[tuple[Name, str | None]]) -> list[tuple[Name, str | None]]:
    """Return named decisions in the order of `rank`."""
    return sorted(changes, key=lambda change: rank(change[0]))
