"""Which U-Net to try next: the peak of a polyharmonic spline (after Finkler et al., 2021)."""

from collections.abc import Callable, Iterator
from itertools import islice, product
from typing import NamedTuple

import numpy as np
from scipy.interpolate import RBFInterpolator

DEPTHS = 3, 4, 5
COARSEST = 32, 48, 64, 96, 128, 192, 256
FINEST = 16, 24, 32, 48, 64
STARTS = 2 * 3 + 3


class Widths(NamedTuple):
    """Any network, where a `Design` is one that the spline knows."""

    widths: tuple[int, ...]

    @property
    def name(self) -> str:
        return "-".join(map(str, self.widths))


class Design(NamedTuple):
    depth: int
    coarsest: int
    finest: int

    @property
    def widths(self) -> tuple[int, ...]:
        channels = np.geomspace(self.coarsest, self.finest, self.depth - 1)
        return tuple(8 * round(width / 8) for width in channels)

    @property
    def name(self) -> str:
        return Widths(self.widths).name


DESIGNS = [Design(*values) for values in product(DEPTHS, COARSEST, FINEST)]
"""The cheapest is the first."""
Allowed = Callable[[Design], bool]


def at_random(allowed: Allowed, seed: int) -> Iterator[Design]:
    order = np.random.default_rng(seed).permutation(len(DESIGNS))
    return filter(allowed, (DESIGNS[index] for index in order))


def starts(allowed: Allowed, seed: int) -> list[Design]:
    return [*islice(at_random(allowed, seed), STARTS)]


def peak(scores: dict[Design, float], allowed: Allowed) -> tuple[Design, float] | None:
    """The untried design that the spline puts highest, and the score that it expects."""
    places = np.array([(d.depth, np.log(d.coarsest), np.log(d.finest)) for d in DESIGNS])
    places = (places - places.min(0)) / np.ptp(places, axis=0)
    tried = places[[DESIGNS.index(design) for design in scores]]
    spread = np.linalg.matrix_rank(tried - tried[0]) == places.shape[1]
    spline = RBFInterpolator(tried, [*scores.values()], kernel="linear", degree=int(spread))
    expected = spline(places)
    ranked = ((DESIGNS[index], float(expected[index])) for index in np.argsort(-expected))
    return next((row for row in ranked if row[0] not in scores and allowed(row[0])), None)
