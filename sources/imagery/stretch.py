"""Bringing values of more than 8 bits to 8, with one stretch for all the scenes of a flight."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

Stretch = tuple[float, float]
"""The values that become 0 and 255."""
EIGHT_BITS = 0.0, 255.0
QUANTILES = np.linspace(0, 1, 2001)
OUTLIER = 2.5
"""Values beyond this multiple of the 98th percentile, either way, are glints or fill."""
HEADROOM = 0.8
"""The 99.9th percentile becomes this share of white, as in a typical 8-bit photo."""
FILLED = 0.7
"""Values that reach this share of a sensor's bits are taken to use its whole range."""
OTHER_PIXELS, OTHER_UNITS = 1.2, 10
"""A scene with pixels or values so many times as large as another's is of another flight."""


class Histogram(NamedTuple):
    """A scene's values in little room: its `QUANTILES`, and the m² that they stand for."""

    quantiles: np.ndarray
    ground: float


class Values(NamedTuple):
    """What a scene's stretch follows from.

    Attributes:
        kind: What all scenes of its flight share, such as the year and the type of the values.
        pixel_m: A side of its pixels.
        colour: The histogram of its visible bands together, unless they are blank.
        infrared: That of near-infrared.
    """

    kind: Hashable
    pixel_m: float
    colour: Histogram | None
    infrared: Histogram | None


def is_fill(colour: np.ndarray) -> np.ndarray:
    """Return which pixels of a sample (3, pixels) are not numbers, or are one extreme grey."""
    finite = np.isfinite(colour).all(0)
    if not finite.any():
        return ~finite
    extremes = [0, colour[:, finite].min(), colour[:, finite].max()]
    return ~finite | ((colour == colour[0]).all(0) & np.isin(colour[0], extremes))


def histogram(values: np.ndarray, ground: float) -> Histogram | None:
    """Return the histogram of a sample of so many m², or None if it holds no number."""
    values = values[np.isfinite(values)]
    if not len(values):
        return None
    return Histogram(np.quantile(values, QUANTILES, method="nearest").astype(float), ground)


def flight_stretches(scenes: Mapping[str, Values]) -> dict[str, tuple[Stretch, Stretch | None]]:
    """Return, by scene, its flight's stretch for colour and that for any near-infrared."""
    stretches: dict[str, tuple[Stretch, Stretch | None]] = {}
    for names in _flights(scenes):
        colour, infrared = common_stretch([scenes[name].colour for name in names]), None
        if any(histograms := [scenes[name].infrared for name in names]):
            infrared = common_stretch(histograms)
            if colour == EIGHT_BITS and infrared[1] < 255:
                infrared = EIGHT_BITS
        stretches |= dict.fromkeys(names, (colour, infrared))
    return stretches


def _flights(scenes: Mapping[str, Values]) -> list[list[str]]:
    """Group the scenes of one kind whose pixel sizes and values are alike."""
    kinds: dict[Hashable, dict[str, float]] = defaultdict(dict)
    for name, scene in scenes.items():
        kinds[scene.kind][name] = scene.pixel_m
    flights = []
    for names in (part for sizes in kinds.values() for part in _parted(sizes, OTHER_PIXELS)):
        shown = [name for name in names if scenes[name].colour]
        flights += _parted({n: common_stretch([scenes[n].colour])[1] for n in shown}, OTHER_UNITS)
        flights[-1] += [name for name in names if not scenes[name].colour]
    return flights


def _parted(measures: Mapping[str, float], ratio: float) -> list[list[str]]:
    """Sort names by a measure, and part them wherever it jumps by more than a ratio."""
    names = sorted(measures, key=lambda name: measures[name])
    parts = [names[:1]]
    for before, name in pairwise(names):
        if measures[name] > ratio * measures[before]:
            parts.append([])
        parts[-1].append(name)
    return parts


def common_stretch(histograms: Sequence[Histogram | None]) -> Stretch:
    """Return one stretch for some scenes, which neither a glint nor a stray fill value moves."""
    if not (known := [one for one in histograms if one]):
        return EIGHT_BITS
    values = np.concatenate([one.quantiles for one in known])
    weights = np.repeat([one.ground for one in known], len(QUANTILES))
    typical = np.quantile(values, 0.98, weights=weights, method="inverted_cdf")
    weights = weights * (abs(values) <= OUTLIER * abs(typical))
    dark, bright = np.quantile(values, [0.001, 0.999], weights=weights, method="inverted_cdf")
    if bright <= 0:
        return EIGHT_BITS
    if dark >= 0 and 127 < bright <= 255:
        return EIGHT_BITS
    full = 2 ** np.ceil(np.log2(bright))
    if (full == 1 or full > 256) and bright > FILLED * full:
        return min(float(dark), 0.0), 1.0 if full == 1 else float(full * 255 / 256)
    return min(float(dark), 0.0), float(bright / HEADROOM)


def to_8_bits(values: np.ndarray, stretches: Sequence[Stretch]) -> np.ndarray:
    """Return uint8 (bands, rows, columns), given a stretch for each band."""
    low, high = np.array(stretches, np.float32).T[..., None, None]
    scaled = (values.clip(low, high) - low) * (255 / (high - low))
    return np.nan_to_num(scaled).round().astype(np.uint8)
