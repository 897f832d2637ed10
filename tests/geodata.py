"""Small label files, scenes and classes that the tests of `tiling` share."""

from dataclasses import replace

import geopandas as gpd
import numpy as np
import rasterio
import shapely
from affine import Affine
from rasterio.enums import ColorInterp
from scipy import ndimage

from mapmend.core.classes import BASE_CLASSES, ROAD, FeatureClass, Geometry

HOUSE, STREET = shapely.box(500, 100, 520, 110), shapely.LineString([(10, 50), (1500, 50)])
PARKING = FeatureClass(
    name="parking",
    layer="parking_lots",
    geometry=Geometry.POLYGON,
    outputs=("parking", "parking_outline"),
    tag=("amenity", "parking"),
    fewest_labels=20,
    smallest_addition=100,
    confidence_needed=(0.9, 0.8),
    alignment_weights=(1, 1),
    colour=(0, 158, 115),
)
RAILWAY = replace(
    ROAD,
    name="railway",
    layer="railways",
    outputs=("railway",),
    tag=("railway", "rail"),
    width_m=4.0,
)
MORE_CLASSES = *BASE_CLASSES, PARKING, RAILWAY
"""A further class of each geometry, which `CLASSES` does not have."""
NORTH_UP = Affine(1, 0, 100, 0, -1, 400)
NOISE = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(4, 300, 300)), (0, 2, 2))
PHOTO = (128 + NOISE / abs(NOISE).max() * 126).astype(np.uint8)


def save(path, geometries, crs=4326, layer=None, **columns):
    frame = gpd.GeoDataFrame(columns, geometry=geometries, crs=5070).to_crs(crs)
    frame.to_parquet(path) if path.suffix == ".parquet" else frame.to_file(path, layer=layer)
    return path


def write_scene(path, array=PHOTO[:3], transform=NORTH_UP, crs=5070, fourth=None, **profile):
    count, height, width = array.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, count, crs, transform, array.dtype, **profile
    ) as file:
        if fourth is not None:
            file.colorinterp = [ColorInterp.red, ColorInterp.green, ColorInterp.blue, fourth]
        file.write(array)
    return path
