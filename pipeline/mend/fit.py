"""Whether the map as a whole fits the photo, once it has been moved as far as mending can.

The model tells of every class. But on a small area it learns even misplaced labels by heart, so the
buildings' walls are also compared with the photo's edges.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import shapely

from ...core.classes import BUILDING
from ...core.status import Obstacle, Status
from ...tiling.grid import Block
from ...tiling.schema import FeatureFrame
from ...tiling.stores import shapes
from ..align.walls import decoy_wins
from ..changes.inputs import Evidence
from ..parts import without_parts
from .moving import moved_by

MISSED, FEWEST_LABELS = 0.25, 20
"""A class does not fit if the model misses this share of at least so many labels. Of a good map it
misses about a tenth, mostly sheds."""
ASTRAY, FEWEST_FOOTPRINTS = 0.4, 50
"""Likewise for the buildings whose walls lie on no edges. Of a good map, up to a quarter do not."""


class Fit(NamedTuple):
    """Sums over a block's labels of one class, which add up over blocks.

    Attributes:
        labels: How many were judged.
        size_m: Their lengths, or for polygons the square roots of their areas. So neither sheds nor
            one mall decide.
        missed_m: The same of those whose mean probability is under the threshold.
        footprints: How many were compared with the photo's edges.
        astray: About how many of those lie on no roof.
    """

    labels: float
    size_m: float
    missed_m: float
    footprints: float
    astray: float


def measure_fit(
    features: FeatureFrame, block: Block, evidence: Evidence, are_moved: bool
) -> dict[str, Fit]:
    """Return, by layer, how a block's own labels fit, but for those that the photo cannot show.

    Args:
        features: The block's, mended.
        block: The block.
        evidence: The round's.
        are_moved: Whether their offsets have been applied.
    """
    labels = without_parts(features[features.status != Status.ADDED])
    labels = labels[labels.is_owner & labels.confidence.notna() & (labels.reason != Obstacle.NEWER)]
    box, fits = evidence.image.grid.coarse.box(block), {}
    for feature_class in evidence.bundle.trained_classes:
        members = labels[labels.kind == feature_class.name]
        geometries, wins = shapes(members), np.empty(0)
        if feature_class.name == BUILDING.name:
            steps = members[["dx", "dy"]].to_numpy(float) * (not are_moved)
            wins = decoy_wins(moved_by(geometries, steps), evidence.image, box)
        areas = shapely.area(geometries)
        sizes = np.where(areas > 0, np.sqrt(areas), shapely.length(geometries))
        missed = sizes[members.confidence < evidence.bundle.threshold(feature_class)]
        sums = len(members), sizes.sum(), missed.sum(), len(wins), 2 * wins.sum()
        fits[feature_class.layer] = Fit(*np.round(sums, 1).tolist())
    return fits


def misfits(blocks: Iterable[Mapping[str, Iterable[float]]]) -> dict[str, float]:
    """Return, for each layer that does not fit by some blocks' `Fit`, the share that does not."""
    totals: dict[str, np.ndarray] = {}
    for fits in blocks:
        totals |= {layer: totals.get(layer, 0) + np.array(fit) for layer, fit in fits.items()}
    shares = {}
    for layer, sums in totals.items():
        fit = Fit(*sums.tolist())
        missed = fit.missed_m / fit.size_m if fit.labels >= FEWEST_LABELS else 0
        astray = fit.astray / fit.footprints if fit.footprints >= FEWEST_FOOTPRINTS else 0
        if missed >= MISSED or astray >= ASTRAY:
            shares[layer] = min(max(missed, astray), 1)
    return shares
