"""What the model sees in a block, as features."""

import geopandas as gpd
import numpy as np
import shapely

from ...models.bundle import Bundle
from ...tiling.grid import Block
from ...tiling.labels.reader import geometry_id
from ...tiling.labels.tags import ROAD_WIDTH_M
from ...tiling.stores import RasterStore, join, meets
from ..evidence import confidence, widths
from .centrelines import trace_centrelines
from .footprints import trace_footprints


def vectorise(
    image: RasterStore, seen: RasterStore, block: Block, bundle: Bundle, area: shapely.Geometry
) -> gpd.GeoDataFrame:
    """Buildings that meet the area, whole, and roads up to its edge."""
    found = []
    if "building" in bundle.classes:
        footprints = trace_footprints(seen, block, bundle.thresholds)
        found.append(new_features("building", footprints[meets(footprints, area)]))
    if "road" in bundle.classes:
        lines = trace_centrelines(seen, block, bundle.thresholds.road)
        shapely.prepare(area)
        cut = ~shapely.contains(area, lines)
        lines = np.r_[lines[~cut], shapely.get_parts(shapely.intersection(lines[cut], area))]
        found.append(new_features("road", lines[shapely.length(lines) > 0.05]))
    features = join(found)
    return features.assign(
        confidence=confidence(features, image, seen),
        seen_width_m=widths(features, seen, bundle.thresholds.road),
    )


def new_features(kind: str, geometries: np.ndarray) -> gpd.GeoDataFrame:
    return gpd.GeoDataFrame(geometry=geometries).assign(
        kind=kind,
        id=[geometry_id(geometry) for geometry in geometries],
        tags="{}",
        visible=True,
        width_m=ROAD_WIDTH_M if kind == "road" else 0.0,
        inside=True,
        home=True,
        status="added",
        dx=np.nan,
        dy=np.nan,
    )
