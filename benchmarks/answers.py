"""A run's changes, scored by the key that `faults.py` wrote. Buildings count from 40 m²."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from fates import Fate

from mapmend.pipeline.evaluate.scores import SMALLEST_M2, match

from faults import MISSING, RESHAPED

CRS = "EPSG:5070"
FOUND_IOU = 0.3
IN_PLACE_M = 2.5
Figures = dict[str, float]


def read(path: Path) -> gpd.GeoDataFrame:
    frame = gpd.read_file(path).to_crs(CRS)
    return frame.set_geometry(frame.make_valid(method="structure"))


def covered(shapes: gpd.GeoSeries, by: gpd.GeoDataFrame) -> np.ndarray:
    """Return whether a third of each shape lies under some polygons."""
    ours, theirs = by.sindex.query(shapes, "intersects")
    common = shapely.area(shapely.intersection(shapes.array[ours], by.geometry.array[theirs]))
    return np.bincount(ours, common, len(shapes)) > shapes.area.to_numpy() / 3


def _rates(is_right: pd.Series, is_found: pd.Series) -> Figures:
    """Return the scores of some calls, and of the true cases that they should have found."""
    precision, recall = is_right.mean(), is_found.mean()
    return {"f1": 2 / (1 / precision + 1 / recall), "precision": precision, "recall": recall}


class Answers:
    """A finished run beside its key.

    Args:
        folder: The run's.
        damaged: That of the map which it was given.
        second: Another map of the same photo. Where it differs from the truth, nothing counts.

    Attributes:
        added: The additions that count, each with whether it is a `hit`.
        true: By id, the given buildings that count, with their true outline and their fate.
        mended: The same as the run has them.
    """

    def __init__(self, folder: Path, damaged: Path, second: Path | None = None) -> None:
        self.folder = folder
        key, mended = read(damaged / "key.gpkg"), read(folder / "buildings.geojson")
        key["counts"] = key.is_whole & (key.area >= SMALLEST_M2)
        added, missing = mended[mended.status == "added"], key.index[key.fate == MISSING]
        ours, theirs = match(added.geometry.array, key.geometry[missing].array, FOUND_IOU).T
        added = added.assign(hit=np.isin(range(len(added)), ours))
        key["is_found"] = key.index.isin(missing[theirs])
        if second:
            other = read(second)
            key["counts"] &= covered(key.geometry, other) == (key.fate != Fate.GONE.name)
            is_disputed = covered(added.geometry, other) & ~covered(added.geometry, key)
            added = added[added.hit | ~is_disputed]
        self.added = added[added.area >= SMALLEST_M2]
        self.is_found = key.is_found[key.counts & (key.fate == MISSING)]
        mended = mended.astype({"id": str}).set_index("id")
        given = key[key.fate != MISSING].astype({"id": str})
        given = given[given.id.isin(mended.index)]  # a run may cover only a part of the map
        self.true = given.dissolve("id", {"fate": "first", "counts": "min"}).query("counts")
        self.mended = mended.loc[self.true.index]

    def has(self, *fates: Fate) -> pd.Series:
        """Return whether each given building has one of these fates."""
        return self.true.fate.isin([fate.name for fate in fates])

    @property
    def astray_m(self) -> pd.Series:
        """How far each given building's middle ends from the true one."""
        return self.mended.centroid.distance(self.true.centroid)

    def fates(self) -> Figures:
        """Return what became of the real and of the invented buildings."""
        is_unseen = self.mended.status == "unseen"
        return {
            "offset_left_m": self.astray_m[self.has(Fate.RIGHT)].median(),
            "phantoms_unseen": is_unseen[self.has(Fate.GONE)].mean(),
            "real_unseen": is_unseen[self.has(Fate.RIGHT)].mean(),
        }

    def changes(self) -> dict[str, Figures]:
        """Return the scores of each kind of change, and the share of right buildings shown."""
        is_unseen, is_gone = self.mended.status == "unseen", self.has(Fate.GONE)
        reshapes = read(self.folder / "reshapes.geojson").explode("replaces")
        proposed = reshapes.astype({"replaces": str}).dissolve("replaces").geometry
        is_called = self.true.index.to_series().isin(proposed.index)
        is_reshaped, is_misplaced = self.has(*RESHAPED), self.has(Fate.MISPLACED)
        true = self.true.geometry[is_called & is_reshaped]

        def iou(outlines: gpd.GeoSeries) -> float:
            ours = outlines[true.index]
            return (true.intersection(ours).area / true.union(ours).area).median()

        rows = gpd.read_file(self.folder / "changes.geojson").reindex(columns=["id", "class"])
        listed = rows.id[rows["class"] == "building"].astype(str)
        is_shown = is_called | self.true.index.isin(listed)
        return {
            "added": _rates(self.added.hit, self.is_found),
            "gone": _rates(is_gone[is_unseen], is_unseen[is_gone]),
            "reshaped": _rates(is_reshaped[is_called & ~is_misplaced], is_called[is_reshaped])
            | {"iou_as_given": iou(self.mended.geometry), "iou_proposed": iou(proposed)},
            "misplaced": {"put_back": (self.astray_m[is_misplaced] <= IN_PLACE_M).mean()},
            "right": {"shown": is_shown[self.has(Fate.RIGHT)].mean()},
        }
