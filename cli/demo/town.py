"""A generated town: its photo, its true map, and a damaged copy of that map."""

import io
from dataclasses import dataclass
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from affine import Affine
from rasterio.features import rasterize
from rasterio.io import MemoryFile
from scipy import ndimage
from shapely import affinity

from ...core.files import write_bytes

CRS = "EPSG:26914"
CORNER = np.array([536_000, 4_408_000])
"""The south-west corner, in a field near the middle of the contiguous US."""
PIXEL_M = 0.6
"""A side of the photo's pixels."""
STREET_M = 110
"""The distance between junctions."""
ROOFS = [(150, 85, 70), (105, 105, 112), (190, 185, 175), (92, 78, 70), (215, 210, 205)]
"""The roofs' colours: red, green and blue."""


@dataclass(frozen=True)
class Town:
    """The files of a town in a folder."""

    folder: Path

    @property
    def photo(self) -> Path:
        """The imagery: an RGB GeoTIFF."""
        return self.folder / "generated_photo.tif"

    @property
    def truth(self) -> Path:
        """The map that matches the photo."""
        return self.folder / "generated_truth.geojson"

    @property
    def damaged(self) -> Path:
        """The labels to mend: the true map with features lost, invented and displaced."""
        return self.folder / "generated_damaged.geojson"

    def generate(self, size_m: int, seed: int = 0) -> None:
        """Write the files of a square town, `size_m` a side, unless they are there."""
        if self.damaged.exists():
            return
        rng = np.random.default_rng(seed)
        roads = streets(size_m, rng)
        buildings = houses(roads, size_m, rng)
        write_bytes(self.photo, photograph(buildings, roads, size_m, rng))
        truth = gpd.GeoDataFrame(
            {
                "id": [f"b{n}" for n in range(len(buildings))]
                + [f"r{n}" for n in range(len(roads))],
                "building": ["yes"] * len(buildings) + [None] * len(roads),
                "highway": [None] * len(buildings) + ["residential"] * len(roads),
            },
            geometry=np.r_[buildings, roads],
        )
        for path, features in (self.truth, truth), (self.damaged, _damage(truth, size_m, rng)):
            placed = features.set_geometry(features.translate(*CORNER), crs=CRS)
            placed.to_crs(4326).to_file(buffer := io.BytesIO(), driver="GeoJSON", layer=path.stem)
            write_bytes(path, buffer.getvalue())


def _waves(xy: np.ndarray, metres: float, length: float) -> np.ndarray:
    """Return a smooth (dx, dy) for each (x, y): sines of amplitude `metres` and this wavelength."""
    return metres * np.sin(xy[:, ::-1] * 2 * np.pi / length + [0.5, 2])


def streets(size: int, rng: np.random.Generator) -> np.ndarray:
    """Return a bent and rotated street grid, a line from junction to junction, with gaps."""
    steps = np.arange(-size, 2 * size, STREET_M)
    lines = [
        shapely.LineString([(x, y), (x + dx, y + dy)]).segmentize(STREET_M / 5)
        for x in steps
        for y in steps
        for dx, dy in ((STREET_M, 0), (0, STREET_M))
        if rng.random() < 0.85
    ]
    rotation = np.array([[0.95, 0.312], [-0.312, 0.95]])
    bent = shapely.transform(lines, lambda xy: (xy + _waves(xy, 22, 640)) @ rotation)
    clipped = shapely.get_parts(shapely.clip_by_rect(bent, 0, 0, size, size))
    return clipped[shapely.length(clipped) > 15]


def houses(roads: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Return footprints along both sides of the roads, clear of them and of each other."""
    built: list[shapely.Polygon] = []
    free = shapely.box(3, 3, size - 3, size - 3) - shapely.union_all(shapely.buffer(roads, 8))
    shapely.prepare(free)
    for road in roads:
        for along in np.arange(12, road.length - 8, 21):
            here, ahead = (np.array(road.interpolate(along + d).coords[0]) for d in (0, 1))
            for side in 0, np.pi:
                width, depth = rng.uniform(9, 17), rng.uniform(8, 13)
                house = shapely.box(-width / 2, 0, width / 2, depth)
                if rng.random() < 0.4:
                    house |= shapely.box(-width / 2, 1, 0, depth + rng.uniform(4, 8))
                house = affinity.translate(house, 0, rng.uniform(11, 15))
                angle = np.arctan2(*(ahead - here)[::-1]) + side
                house = affinity.translate(affinity.rotate(house, angle, (0, 0), True), *here)
                if free.contains(house) and not shapely.dwithin(house, built, 2.5).any():
                    built.append(house.simplify(0.01))
    return np.array(built)


def photograph(
    buildings: np.ndarray, roads: np.ndarray, size: int, rng: np.random.Generator, scale: float = 1
) -> bytes:
    """Return the bytes of a GeoTIFF that shows the town, with shadows, trees and noise.

    With a `scale` under 1, the town and its pixels are that much smaller on the ground.
    """
    side = round(size / PIXEL_M)
    transform = Affine(PIXEL_M, 0, 0, 0, -PIXEL_M, size)

    def numbers(polygons: np.ndarray) -> np.ndarray:
        numbered = zip(polygons, range(1, len(polygons) + 1))
        return rasterize(numbered, (side, side), transform=transform, dtype="int32")

    def texture(pixels: float) -> np.ndarray:
        noise = ndimage.gaussian_filter(rng.normal(size=(side, side)), pixels)
        return (noise / noise.std())[..., None]

    photo = np.array([108, 126, 84]) + texture(25) * [14, 7, 9] + texture(2) * 4
    photo[numbers(shapely.buffer(roads, 5.2)) > 0] = 165, 162, 152
    photo[numbers(shapely.buffer(roads, 3.8)) > 0] = 98, 98, 102
    roofs = numbers(buildings)
    photo[np.roll(roofs > 0, (-4, -2), (0, 1))] *= 0.55
    colours = rng.choice(ROOFS, len(buildings) + 1) + rng.normal(0, 6, (len(buildings) + 1, 3))
    photo[roofs > 0] = colours[roofs[roofs > 0]]
    trunks = shapely.points(rng.uniform(0, size, (size**2 // 700, 2)))
    trunks = np.delete(
        trunks, shapely.STRtree(np.r_[buildings, roads]).query(trunks, "dwithin", 3)[0]
    )
    crowns = numbers(shapely.buffer(trunks, rng.uniform(2, 5.5, len(trunks)))) > 0
    photo[np.roll(crowns, (-5, -3), (0, 1))] *= 0.6
    photo[crowns] = (np.array([58, 88, 54]) + texture(1.5) * 9)[crowns]
    photo = ndimage.gaussian_filter(photo, (0.7, 0.7, 0)) + rng.normal(0, 3, photo.shape)
    profile = {"driver": "GTiff", "width": side, "height": side, "count": 3, "dtype": "uint8"}
    with MemoryFile() as memory:
        placed = Affine.translation(*CORNER) @ Affine.scale(scale) @ transform
        with memory.open(**profile, crs=CRS, transform=placed, tiled=True) as file:
            file.write(photo.clip(1, 255).astype(np.uint8).transpose(2, 0, 1))
        return memory.read()


def _damage(truth: gpd.GeoDataFrame, size: int, rng: np.random.Generator) -> gpd.GeoDataFrame:
    """Return the map with faults: features lost, a few houses invented, everything displaced.

    One quarter of the town loses all of its houses, and the rest many.
    """
    house = truth.building.notna().to_numpy()
    middles = shapely.get_coordinates(truth.centroid)
    lost = (house & (middles > size / 2).all(1)) | (
        rng.random(len(truth)) < np.where(house, 0.3, 0.2)
    )
    spots = shapely.points(rng.uniform(20, size - 20, (size // 8, 2)))
    spots = np.delete(spots, truth.sindex.query(spots, "dwithin", distance=16)[0])[
        : house.sum() // 60
    ]
    phantoms = gpd.GeoDataFrame(
        {"id": [f"phantom{n}" for n in range(len(spots))], "building": "yes"},
        geometry=shapely.buffer(spots, 5, cap_style="square"),
    )
    kept = pd.concat([truth[~lost], phantoms], ignore_index=True)
    moved = [
        affinity.translate(shape, *_waves(np.array(shape.centroid.coords), 3, size)[0])
        if shape.area
        else shapely.transform(shape, lambda xy: xy + _waves(xy, 3, size))
        for shape in kept.geometry
    ]
    return kept.set_geometry(moved)
