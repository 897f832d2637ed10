"""What the model detects in a block, as features."""

import geopandas as gpd
import numpy as np
import shapely

from ...core.classes import FeatureClass
from ...core.status import Status
from ...models.bundle import Bundle
from ...sources.labels.reader import geometry_id
from ...tiling.grid import Block
from ...tiling.schema import FeatureFrame
from ...tiling.stores import RasterStore, join, meets
from ..evidence import confidence, widths
from .centrelines import trace_centrelines
from .footprints import trace_footprints

SHORTEST_M = 0.05
"""What the area's edge leaves of a line is dropped unless it is longer."""


def vectorise(
    image: RasterStore,
    probabilities: RasterStore,
    block: Block,
    bundle: Bundle,
    area: shapely.Geometry,
) -> FeatureFrame:
    """Return a block's detections, class by class.

    Args:
        image: Tells where there is imagery.
        probabilities: The bundle's outputs, 0 to 255, for the block and its neighbours.
        block: The block to trace.
        bundle: Only its trained classes are traced.
        area: In the grid's CRS. Polygons that meet it come whole, and lines up to its edge.
    """
    frames = []
    for feature_class in bundle.feature_classes:
        if feature_class not in bundle.trained_classes:
            continue
        if feature_class.is_polygon:
            polygons = trace_footprints(probabilities, block, bundle, feature_class)
            frames.append(new_features(feature_class, polygons[meets(polygons, area)]))
        else:
            lines = trace_centrelines(probabilities, block, bundle, feature_class)
            frames.append(new_features(feature_class, _clipped(lines, area)))
    detections = join(frames)
    return detections.assign(
        confidence=confidence(detections, image, probabilities, bundle),
        predicted_width_m=widths(detections, probabilities, bundle),
    )


def new_features(feature_class: FeatureClass, geometries: np.ndarray) -> FeatureFrame:
    """Return geometries as added features, as yet without `confidence` and `predicted_width_m`."""
    return gpd.GeoDataFrame(geometry=geometries).assign(
        kind=feature_class.name,
        id=[geometry_id(geometry) for geometry in geometries],
        tags="{}",
        visible=True,
        width_m=float(feature_class.width_m),
        teaches=True,
        is_owner=True,
        since="",
        status=Status.ADDED.value,
        dx=np.nan,
        dy=np.nan,
        max_offset_m=0.0,
        reason="",
    )


def _clipped(lines: np.ndarray, area: shapely.Geometry) -> np.ndarray:
    shapely.prepare(area)
    cut = ~shapely.contains(area, lines)
    lines = np.r_[lines[~cut], shapely.get_parts(shapely.intersection(lines[cut], area))]
    return lines[shapely.length(lines) > SHORTEST_M]
