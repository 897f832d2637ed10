"""What the probabilities say on, along and around polygons. 1 is a clear example's probability."""

import numpy as np
import shapely

from ...core.classes import FeatureClass
from ...models.classifier import logit
from ..evidence import probes
from .inputs import Evidence

STEP_M = 1.5
"""The longest step between the points at which a wall is sampled."""
RING_M = 2.5
"""The ring around a polygon runs so far outside its walls."""
TELLING_M2 = 300
"""Up to this area, a larger polygon is stronger evidence."""


def inside(polygons: np.ndarray, feature_class: FeatureClass, evidence: Evidence) -> np.ndarray:
    """Return the mean probability of a class's mask on each polygon."""
    return _means(*probes(polygons), len(polygons), feature_class, evidence)[0]


def on_walls(walls: np.ndarray, feature_class: FeatureClass, evidence: Evidence) -> np.ndarray:
    """Return the mean probability of a class's outline along each line, or polygon's edge."""
    return _means(*_along(walls, feature_class), len(walls), feature_class, evidence)[1]


def around(polygons: np.ndarray, feature_class: FeatureClass, evidence: Evidence) -> np.ndarray:
    """Return the mean probability of a class's mask on a ring around each polygon."""
    rings = shapely.buffer(polygons, RING_M * feature_class.scale, quad_segs=1)
    return _means(*_along(rings, feature_class), len(rings), feature_class, evidence)[0]


def log_odds(probabilities: np.ndarray, least: float = 0.01) -> np.ndarray:
    """Return the log odds of probabilities that are first kept so far from 0 and from 1."""
    return logit(np.clip(probabilities, least, 1 - least))


def log_size(polygons: np.ndarray, feature_class: FeatureClass) -> np.ndarray:
    """Return the logarithm of each area's share of `TELLING_M2`, up to 0."""
    return np.log(np.minimum(shapely.area(polygons) / feature_class.scale**2 / TELLING_M2, 1))


def _along(geometries: np.ndarray, feature_class: FeatureClass) -> tuple[np.ndarray, np.ndarray]:
    dense = shapely.segmentize(geometries, STEP_M * feature_class.scale)
    return shapely.get_coordinates(dense, return_index=True)


def _means(
    xy: np.ndarray, owner: np.ndarray, count: int, feature_class: FeatureClass, evidence: Evidence
) -> list[np.ndarray]:
    """Return for each of a class's planes the mean at each of so many owners' points."""
    bundle = evidence.bundle
    values = evidence.probabilities.sample(xy)[:, bundle.planes(feature_class)]
    clear = 255 * bundle.clear_probability(feature_class)
    points = np.bincount(owner, minlength=count).clip(1)
    return [np.bincount(owner, plane, count) / points / clear for plane in values.T]
