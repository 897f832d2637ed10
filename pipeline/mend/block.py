"""A block's labels moved onto the imagery, judged, and completed."""

from collections import Counter
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from ...models.bundle import Bundle
from ...tiling.grid import Block
from ...tiling.stores import RasterStore, join, meets, shapes
from ..align.offsets import OffsetField
from ..evidence import confidence, widths
from ..topology import clusters
from ..vectorise.detections import new_features
from .additions import ISOLATED_M, confidence_needed, new_buildings, new_roads, unmapped_lines

HALO_M = ISOLATED_M + 50
UNSEEN_BELOW = 0.015
SETTLED_SHARE = 0.03
NOTICEABLE_M = 1.0


def mend(
    given: gpd.GeoDataFrame,
    found: gpd.GeoDataFrame,
    block: Block,
    image: RasterStore,
    seen: RasterStore,
    lattice: OffsetField,
    bundle: Bundle,
    moves: bool,
) -> gpd.GeoDataFrame:
    """The features that cross a block or are at home in it, decided afresh from those given.

    Without `moves`, the given features are judged where they belong but stay where they are.
    """
    grid = image.grid
    square = grid.polygon(grid.box(block))
    moved = move(given, lattice)

    def sure(kind: str, geometries: np.ndarray) -> np.ndarray:
        needed = confidence_needed(kind, geometries, lattice, bundle.thresholds)
        return geometries[confidence(new_features(kind, geometries), image, seen) >= needed]

    placed = moved if moves else given
    ours = moved.home | meets(shapes(placed), square)
    mended = join(
        [
            moved[ours].assign(status="kept"),
            new_buildings(
                sure("building", shapes(found[found.home & (found.kind == "building")])), moved
            ),
            new_roads(sure("road", unmapped_lines(found, moved)), moved, shapes(placed), square),
        ]
    )
    judged = mended.visible & mended.kind.isin(bundle.classes)
    mended["confidence"] = np.where(judged, confidence(mended, image, seen), np.nan)
    mended["seen_width_m"] = np.where(judged, widths(mended, seen, bundle.thresholds.road), np.nan)
    mended.loc[(mended.status == "kept") & (mended.confidence < UNSEEN_BELOW), "status"] = "unseen"
    geometries = shapes(mended)
    geometries[: ours.sum()] = shapes(placed[ours])
    return mended.set_geometry(geometries)


def move(features: gpd.GeoDataFrame, lattice: OffsetField) -> gpd.GeoDataFrame:
    """Buildings move whole, and as one where they touch. Roads move vertex by vertex."""
    geometries = shapes(features)
    xy, owner = shapely.get_coordinates(geometries, return_index=True)
    building = (features.kind == "building").to_numpy()
    standing = building & features.visible.to_numpy()
    anchors = shapely.get_coordinates(shapely.centroid(geometries))
    anchors[standing] = _middles(geometries[standing], features.inside.to_numpy()[standing])
    offsets = lattice.offsets(np.where(building[owner, None], anchors[owner], xy))
    dx, dy = pd.DataFrame(offsets).groupby(owner).mean().to_numpy().T
    moved = shapely.set_coordinates(geometries, xy + offsets)
    return features.set_geometry(moved).assign(dx=dx, dy=dy)


def _middles(polygons: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """The centre of each one's group; of its members in the training area, if there are any."""
    group = clusters(polygons)
    weight = shapely.area(polygons) * (inside | (np.bincount(group, inside)[group] == 0))
    centres = shapely.get_coordinates(shapely.centroid(polygons))
    sums = np.stack([np.bincount(group, weight * axis) for axis in centres.T], 1)
    return (sums / np.bincount(group, weight)[:, None])[group]


def conclude(features: gpd.GeoDataFrame, moved_over_m: float) -> gpd.GeoDataFrame:
    """Tell the features that moved from those that were kept."""
    far = (features.status == "kept") & (np.hypot(features.dx, features.dy) > moved_over_m)
    return features.assign(status=features.status.mask(far, "moved"))


def tally(features: gpd.GeoDataFrame, before: gpd.GeoDataFrame | None) -> dict[str, Any]:
    """A block's counts by status, and how many of its features differ from the round before."""
    status = conclude(features, NOTICEABLE_M).status
    counts = {f"{kind}s": Counter(status[features.kind == kind]) for kind in ("building", "road")}
    if before is None:
        before = features[features.status != "added"].assign(dx=0.0, dy=0.0, status="kept")
    (new, now), (old, then) = (
        [f[f.status == "added"], f[f.status != "added"]] for f in (features, before)
    )
    both = now.merge(then, on=["kind", "id"], suffixes=("", "_then"))
    changed = (both.status != both.status_then) | (
        np.hypot(both.dx - both.dx_then, both.dy - both.dy_then) > NOTICEABLE_M
    )
    come_or_gone = _strangers(new, old) + _strangers(old[old.home], new)
    return counts | {"features": len(features), "changed": int(changed.sum()) + come_or_gone}


def settled(counts: dict[str, Any]) -> bool:
    return counts["changed"] <= SETTLED_SHARE * counts["features"]


def _strangers(these: gpd.GeoDataFrame, those: gpd.GeoDataFrame) -> int:
    middles = shapely.point_on_surface(shapes(these))
    known = shapely.STRtree(shapes(those)).query(middles, "dwithin", distance=3)[0]
    return len(these) - len(set(known))
