"""Which U-Net to try next: the peak of a polyharmonic spline (after Finkler et al., 2021)."""

from collections.abc import Callable, Iterator
from itertools import islice, product
from typing import NamedTuple

import numpy as np
import scipy

DEPTHS = 3, 4, 5
"""The encoder's numbers of stages."""
COARSEST = 32, 48, 64, 96, 128, 192, 256
"""The channels of the decoder's first block."""
FINEST = 16, 24, 32, 48, 64
"""The channels of its last."""
STARTS = 2 * 3 + 3
"""How many random designs are tried before the spline is fitted."""


class Widths(NamedTuple):
    """A U-Net with any decoder widths, where a `Design` is one that the spline knows."""

    widths: tuple[int, ...]

    @property
    def name(self) -> str:
        """The widths as text, such as `128-64-32`."""
        return "-".join(map(str, self.widths))


class Design(NamedTuple):
    """A point of the search space: one each of `DEPTHS`, `COARSEST` and `FINEST`."""

    depth: int
    coarsest: int
    finest: int

    @property
    def widths(self) -> tuple[int, ...]:
        """The decoder's channels: a geometric series, rounded to multiples of 8."""
        channels = np.geomspace(self.coarsest, self.finest, self.depth - 1)
        return tuple(8 * round(width / 8) for width in channels)

    @property
    def name(self) -> str:
        """The widths as text, such as `128-64-32`."""
        return Widths(self.widths).name


DESIGNS = [Design(*values) for values in product(DEPTHS, COARSEST, FINEST)]
"""The search space. The cheapest is the first."""
Allowed = Callable[[Design], bool]


def at_random(allowed: Allowed, seed: int) -> Iterator[Design]:
    """Return the allowed designs in a random order."""
    order = np.random.default_rng(seed).permutation(len(DESIGNS))
    return filter(allowed, (DESIGNS[index] for index in order))


def starts(allowed: Allowed, seed: int) -> list[Design]:
    """Return the first designs to try: `STARTS` allowed ones, or as many as there are."""
    return [*islice(at_random(allowed, seed), STARTS)]


def peak(scores: dict[Design, float], allowed: Allowed) -> tuple[Design, float] | None:
    """Return the untried design that the spline puts highest, and the score that it expects.

    Args:
        scores: Of the designs that were tried. Higher is better.
        allowed: Whether a design may be tried. If no untried one may, the result is None.
    """
    points = np.array([(d.depth, np.log(d.coarsest), np.log(d.finest)) for d in DESIGNS])
    points = (points - points.min(0)) / np.ptp(points, axis=0)
    tried = points[[DESIGNS.index(design) for design in scores]]
    spans_all_axes = np.linalg.matrix_rank(tried - tried[0]) == points.shape[1]
    degree = 1 if spans_all_axes else 0
    spline = scipy.interpolate.RBFInterpolator(
        tried, [*scores.values()], kernel="linear", degree=degree
    )
    expected = spline(points)
    for index in np.argsort(-expected):
        design = DESIGNS[index]
        if design not in scores and allowed(design):
            return design, float(expected[index])
    return None
