"""Two generated photos of the town, with known changes between them."""

import geopandas as gpd
import numpy as np
import rasterio
import shapely
from affine import Affine
from rasterio.io import MemoryFile

from mapmend.cli.demo.town import CORNER, CRS, photograph

SIZE_M, MOVE_M = 640, (4, -3)
CLOUD, HOLE = shapely.box(60, 60, 170, 170), shapely.box(450, 60, 560, 170)
DATES = "2018-06-01", "2022-09-15"


class Flights:
    """The later photo has other roofs, trees and light, lies off, and has a cloud and a hole.

    `houses` has the `fate` of each: `same`, `gone`, `new`, `unmapped` (in both photos and not in
    the labels), `lost` (gone, and not in them), `clouded`, `no_data`, or `rim` if partly hidden.
    """

    def __init__(self, town, folder):
        truth = gpd.read_file(town.truth).to_crs(CRS)
        local = truth.translate(*-CORNER)
        is_house = truth.building.notna()
        fates = ["same", "gone", "new", "unmapped", "lost"]
        fate = np.random.default_rng(1).choice(fates, len(truth), p=[0.82, 0.06, 0.06, 0.04, 0.02])
        fate = np.where(is_house, fate, "road").astype(object)
        for name, patch in ("clouded", CLOUD), ("no_data", HOLE):
            fate[is_house & local.intersects(patch.buffer(15))] = "rim"
            fate[is_house & local.within(patch.buffer(-15))] = name
        self.truth = truth.assign(fate=fate)
        self.houses = self.truth[is_house].set_index("id")
        self.earlier, self.later = (folder / f"town_{date}.tif" for date in DATES)
        self.labels = folder / "labels.gpkg"

    def generate(self):
        """Write the photos and the labels."""
        truth, local = self.truth, self.truth.translate(*-CORNER)
        is_house = truth.building.notna()
        given = truth[~truth.fate.isin(["new", "unmapped", "lost"])].drop(columns="fate")
        given.assign(change="the user's").to_file(self.labels)
        roads = local[~is_house].to_numpy()
        for seed, path, absent in (2, self.earlier, ["new"]), (3, self.later, ["gone", "lost"]):
            standing = local[is_house & ~truth.fate.isin(absent)].to_numpy()
            photo = photograph(standing, roads, SIZE_M, np.random.default_rng(seed))
            _write(photo, path, is_later=path == self.later)

    def area(self, *bounds):
        """A job's `area`, from its bounds in metres east and north of the town's corner."""
        box = shapely.box(*np.add(bounds, np.tile(CORNER, 2)))
        return tuple(gpd.GeoSeries([box], crs=CRS).to_crs(4326).total_bounds)

    def having(self, fate):
        return self.houses[self.houses.fate == fate]


def _write(photo, path, is_later):
    with MemoryFile(photo) as memory, memory.open() as scene:
        pixels, profile = scene.read(), scene.profile
    if is_later:
        pixels = (pixels * np.reshape([1.08, 0.92, 0.85], (3, 1, 1))).clip(1, 255).astype(np.uint8)
        for patch, value in (CLOUD, 240), (HOLE, 0):
            bounds = np.add(patch.bounds, [*CORNER, *CORNER])
            window = rasterio.windows.from_bounds(*bounds, profile["transform"])
            rows, columns = window.round_offsets().round_lengths().toslices()
            pixels[:, rows, columns] = value
        profile |= {"transform": Affine.translation(*MOVE_M) @ profile["transform"], "nodata": 0}
    with rasterio.open(path, "w", **profile) as scene:
        scene.write(pixels)
