"""A slow and careful prediction: the mean over the poses of a photo that a model is surest of."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from ..bundle import Bundle
from .engines import Engine
from .views import View, sureness, turning

ENLARGEMENT = 1.25
"""A model parts neighbouring houses better in a photo that is so many times as large."""
BEST = 6
"""So many poses are averaged: a quarter of all, which have the shadows about on the known side."""


class Pose(NamedTuple):
    """A photo, enlarged, turned anticlockwise by some degrees, and then perhaps mirrored."""

    degrees: int
    is_mirrored: bool

    def of(self, engine: Engine) -> Engine:
        """Return an engine that looks at its images in this pose."""
        return turning(View(is_mirrored=self.is_mirrored).of(engine), self.degrees, ENLARGEMENT)


POSES = [
    Pose(degrees, is_mirrored)
    for is_mirrored, degrees in product((False, True), sorted(range(-150, 210, 30), key=abs))
]
"""The plainest first."""


def best_poses(engine: Engine, bundle: Bundle, images: Sequence[np.ndarray]) -> list[Pose]:
    """Return the `BEST` poses, by how sure a bundle's engine is of some images in each."""
    scores = dict(zip(POSES, sureness([pose.of(engine) for pose in POSES], bundle, images)))
    return sorted(POSES, key=scores.__getitem__, reverse=True)[:BEST]


def averaged(engine: Engine, poses: Sequence[Pose]) -> Engine:
    """Return an engine that predicts the mean of another's probabilities in some poses."""

    def predict(images: np.ndarray) -> np.ndarray:
        seen = [pose.of(engine).predict(images) for pose in poses]
        return np.mean(seen, 0).round().astype(np.uint8)

    return engine._replace(predict=predict)
