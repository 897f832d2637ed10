"""An addition's confidence as the chance that it is right, learnt where the labels are complete."""

from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from scipy.special import expit, logit

from ...models.bundle import Odds
from ...tiling.rasterise import PLANES, VALIDATION_CELL_M
from ...tiling.stores import RasterStore, shapes
from ..evaluate.scores import ROAD_TOLERANCE_M, match
from ..evidence import probes

COMPLETE = 0.8
"""In a complete cell, this share of the surer half of the found features lies on a label."""
FOLLOWS = 0.8
"""A found road is right if this share of it follows a mapped one."""
FEWEST = 100
RIDGE = 0.3


def examples(found: gpd.GeoDataFrame, labels: gpd.GeoDataFrame, held: RasterStore) -> pd.DataFrame:
    """The found features on validation ground: their cell, and whether a label bears them out."""
    xy = shapely.get_coordinates(shapely.point_on_surface(shapes(found)))
    planes = np.unpackbits(held.sample(xy), axis=1)
    found = found.assign(cell=(xy // VALIDATION_CELL_M).view(complex)[:, 0], size=_sizes(found))
    rows = []
    for kind, (plane, *_) in PLANES.items():
        ours = found[(found.kind == kind) & (planes[:, plane] > 0) & found.confidence.notna()]
        theirs = shapes(labels[labels.kind == kind])
        points, owner = probes(shapes(ours))
        reach = ROAD_TOLERANCE_M * (kind == "road")
        near = shapely.STRtree(theirs).query(shapely.points(points), "dwithin", distance=reach)[0]
        share = np.bincount(owner[np.unique(near)], minlength=len(ours)) / np.bincount(owner)
        right = share >= FOLLOWS
        if kind == "building":
            right = np.isin(range(len(ours)), match(shapes(ours), theirs)[:, 0])
        rows.append(ours.assign(mapped=share > 0.3, right=right))
    return pd.concat(rows)[["kind", "cell", "confidence", "size", "mapped", "right"]]


def calibrate(rows: pd.DataFrame) -> dict[str, Any]:
    """For each class with enough examples: its weights, and confidence and hit rate by tenths."""
    fits = {}
    for kind, ours in rows.groupby("kind"):
        mapped = ours[ours.confidence >= ours.confidence.median()].groupby("cell").mapped.mean()
        ours = ours[~ours.cell.isin(mapped.index[mapped < COMPLETE])]
        if len(ours) >= FEWEST:
            terms, right = _terms(ours.confidence, ours["size"]), ours.right.to_numpy(float)
            weights = _regress(terms, right).round(4)
            pairs = np.c_[expit(terms @ weights), right][(terms @ weights).argsort(kind="stable")]
            tenths = [part.mean(0).round(3).tolist() for part in np.array_split(pairs, 10)]
            fits[kind] = {"odds": weights.tolist(), "examples": len(ours), "tenths": tenths}
    return fits


def calibrated(features: pd.DataFrame, odds: Odds) -> pd.DataFrame:
    confidence = features.confidence.to_numpy(float, copy=True)
    for kind, weights in odds.items():
        added = ((features.kind == kind) & (features.status == "added")).to_numpy()
        confidence[added] = expit(_terms(confidence[added], _sizes(features[added])) @ weights)
    return features.assign(confidence=confidence)


def _sizes(features: pd.DataFrame) -> np.ndarray:
    geometries = features.geometry.to_numpy()
    return np.where(features.kind == "road", shapely.length(geometries), shapely.area(geometries))


def _terms(probability: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Specks are seldom right, and nor are the largest, which are often several joined."""
    scale = np.log(np.clip(size, 10, 2000) / 100)
    return np.c_[np.ones_like(scale), logit(np.clip(probability, 0.005, 0.995)), scale, scale**2]


def _regress(terms: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Logistic regression by Newton's method."""
    weights, ridge = np.zeros(terms.shape[1]), RIDGE * np.eye(terms.shape[1])
    for _ in range(25):
        chance = expit(terms @ weights)
        curvature = terms.T * (chance * (1 - chance)) @ terms + ridge
        weights -= np.linalg.solve(curvature, terms.T @ (chance - right) + ridge @ weights)
    return weights
