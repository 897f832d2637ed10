"""An addition's confidence as the chance that it is right, fitted where the labels are complete."""

import numpy as np
import pandas as pd
import shapely

from ...core.status import Status
from ...models.bundle import Bundle, Odds
from ...models.classifier import expit, logit
from ...tiling.rasterise import VALIDATION_CELL_M
from ...tiling.schema import FeatureFrame, LabelFrame
from ...tiling.stores import RasterStore, shapes
from ..evaluate.scores import LINE_TOLERANCE_M, match
from ..evidence import share_near
from ..metrics import ConfidenceFit

COMPLETE = 0.8
"""In a complete cell, this share of the surer half of the detections is mapped."""
MAPPED_SHARE = 0.3
"""A detection is mapped if more than this share of it lies on labels."""
CORRECT_SHARE = 0.8
"""A detected line is correct if this share of it follows a mapped one."""
FEWEST_EXAMPLES = 100
"""A class with fewer keeps its mean probability as its confidence."""
RIDGE = 0.3
"""The L2 penalty of the logistic regression."""


def examples(
    detections: FeatureFrame, labels: LabelFrame, validation: RasterStore, bundle: Bundle
) -> pd.DataFrame:
    """Return a row for each detection on validation ground, for `calibrate`.

    Args:
        detections: A block's.
        labels: Those in and around the block, without additions.
        validation: The packed validation weight.
        bundle: Gives each class's plane.

    Returns:
        The columns `kind`, `cell` (its validation cell, as a complex number), `confidence`, `size`
        (square metres or metres), `mapped` (it lies on a label) and `correct` (it matches one).
    """
    xy = shapely.get_coordinates(shapely.point_on_surface(shapes(detections)))
    weights = np.unpackbits(validation.sample(xy), axis=1)
    cells = (xy // VALIDATION_CELL_M).view(complex)[:, 0]
    detections = detections.assign(cell=cells, size=_sizes(detections))
    rows = []
    for feature_class in bundle.feature_classes:
        held_out = weights[:, bundle.planes(feature_class)[0]] > 0
        members = detections[
            (detections.kind == feature_class.name) & held_out & detections.confidence.notna()
        ]
        truth = shapes(labels[labels.kind == feature_class.name])
        if feature_class.is_polygon:
            share = share_near(shapes(members), truth, 0)
            correct = np.isin(range(len(members)), match(shapes(members), truth)[:, 0])
        else:
            share = share_near(shapes(members), truth, LINE_TOLERANCE_M)
            correct = share >= CORRECT_SHARE
        rows.append(members.assign(mapped=share > MAPPED_SHARE, correct=correct))
    return pd.concat(rows)[["kind", "cell", "confidence", "size", "mapped", "correct"]]


def calibrate(rows: pd.DataFrame) -> dict[str, ConfidenceFit]:
    """Return a fit, by class name, for each class with enough `examples` in complete cells."""
    fits = {}
    for kind, members in rows.groupby("kind"):
        surer_half = members[members.confidence >= members.confidence.median()]
        mapped = surer_half.groupby("cell").mapped.mean()
        members = members[~members.cell.isin(mapped.index[mapped < COMPLETE])]
        if len(members) >= FEWEST_EXAMPLES:
            fits[kind] = _fit(members)
    return fits


def calibrated(features: FeatureFrame, odds: Odds) -> FeatureFrame:
    """Return the features with each addition's mean probability turned into a chance.

    Args:
        features: Labels keep their confidence.
        odds: By class name, a `ConfidenceFit`'s weights. Other classes keep theirs too.
    """
    confidence = features.confidence.to_numpy(float, copy=True)
    for kind, weights in odds.items():
        added = ((features.kind == kind) & (features.status == Status.ADDED)).to_numpy()
        confidence[added] = expit(_terms(confidence[added], _sizes(features[added])) @ weights)
    return features.assign(confidence=confidence)


def _fit(rows: pd.DataFrame) -> ConfidenceFit:
    terms, correct = _terms(rows.confidence, rows["size"]), rows.correct.to_numpy(float)
    weights = _logistic_regression(terms, correct).round(4)
    logits = terms @ weights
    ranked = np.c_[expit(logits), correct][logits.argsort(kind="stable")]
    tenths = [part.mean(0).round(3).tolist() for part in np.array_split(ranked, 10)]
    return ConfidenceFit(odds=weights.tolist(), examples=len(rows), tenths=tenths)


def _sizes(features: FeatureFrame) -> np.ndarray:
    """Return each polygon's area and each line's length."""
    geometries = features.geometry.to_numpy()
    is_polygon = shapely.get_dimensions(geometries) == 2
    return np.where(is_polygon, shapely.area(geometries), shapely.length(geometries))


def _terms(probability: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Return (examples, 4) regressors: 1, the probability's logit, log size, and its square.

    Specks are seldom right, and nor are the largest, which are often several joined.
    """
    scale = np.log(np.clip(size, 10, 2000) / 100)
    return np.c_[np.ones_like(scale), logit(np.clip(probability, 0.005, 0.995)), scale, scale**2]


def _logistic_regression(terms: np.ndarray, correct: np.ndarray) -> np.ndarray:
    """Return the weights, by Newton's method."""
    weights, ridge = np.zeros(terms.shape[1]), RIDGE * np.eye(terms.shape[1])
    for _ in range(25):
        chance = expit(terms @ weights)
        hessian = terms.T * (chance * (1 - chance)) @ terms + ridge
        weights -= np.linalg.solve(hessian, terms.T @ (chance - correct) + ridge @ weights)
    return weights
