"""How sure a model is of what it sees. It is less so on imagery unlike that it was trained on."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .bundle import Bundle

POSSIBLE, SURE = 0.5, 1.5
"""The multiples of a class's threshold above which a pixel might be of it, and surely is."""
FEWEST_PIXELS = 20_000
"""Fewer possible pixels say too little of the imagery."""
UNFAMILIAR = 0.9
"""Imagery is unfamiliar if decisiveness on it is below this share of that on the model's own."""


class PixelCounts(NamedTuple):
    """How many pixels might be of a class, and how many of those surely are."""

    possible: int
    sure: int

    @classmethod
    def of(cls, probabilities: np.ndarray, threshold: float) -> "PixelCounts":
        """Return those in a class's probabilities, given its threshold on the same scale."""
        possible, sure = (np.count_nonzero(probabilities > k * threshold) for k in (POSSIBLE, SURE))
        return cls(int(possible), int(sure))

    @classmethod
    def by_class(cls, probabilities: np.ndarray, bundle: Bundle) -> dict[str, "PixelCounts"]:
        """Return those of each trained class, given all of a model's planes from 0 to 255."""
        return {
            one.name: cls.of(probabilities[bundle.planes(one)[0]], 255 * bundle.threshold(one))
            for one in bundle.trained_classes
        }

    @classmethod
    def total(cls, parts: Iterable[Mapping[str, "PixelCounts"]], name: str) -> "PixelCounts":
        """Return a class's counts over some parts of the imagery."""
        counts = [part[name] for part in parts if name in part]
        return cls(sum(one.possible for one in counts), sum(one.sure for one in counts))

    @property
    def decisiveness(self) -> float:
        """The share of the possible pixels that are sure."""
        return self.sure / max(self.possible, 1)

    def is_unfamiliar(self, at_home: float) -> bool:
        """Return whether the model hesitates here, given its decisiveness on its own imagery."""
        return self.possible >= FEWEST_PIXELS and self.decisiveness < UNFAMILIAR * at_home


def unfamiliar(parts: Sequence[Mapping[str, PixelCounts]], bundle: Bundle) -> list[str]:
    """Return the classes of which a model is less sure in some imagery than in its own."""
    return [
        name
        for name, at_home in bundle.decisiveness.items()
        if PixelCounts.total(parts, name).is_unfamiliar(at_home)
    ]
