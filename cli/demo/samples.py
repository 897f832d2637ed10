"""The generated photos and maps that the tutorials use."""

import logging
import os
from datetime import datetime
from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely

from ...core.errors import InputError
from ...core.files import built, write_bytes
from .town import CORNER, CRS, houses, photograph, streets

TOWN_M, VILLAGE_M = 640, 220
VILLAGE_SCALE = 0.4
"""The village is a town of smaller houses, and its photo has pixels of 0.24 m."""
FATES = {"same": 0.93, "new": 0.04, "gone": 0.02, "extended": 0.01}
"""The shares of the town's houses, by what happens to them between the two photos."""
SETTINGS = """\
# A generated town is easy to learn, so a small network and a short training will do.
# Leave this file out for real imagery.
encoder_weights = "none"
widths = [16, 16]
steps = 60
rounds = 2
"""
FILES = {
    "town_2020.tif": "a town from the air",
    "town_2024.tif": "the same town four years later",
    "buildings.gpkg": "its footprints as of 2020",
    "drone.tif": "a village from a drone",
    "traced.gpkg": "the houses of its western part",
    "small.toml": "settings that train in a minute",
}
log = logging.getLogger("mapmend")


def write_samples(folder: Path) -> None:
    """Write `FILES` into a folder. Refuse one that has any of them, as it may have been edited."""
    if present := [name for name in FILES if (folder / name).exists()]:
        raise InputError(f"{folder / present[0]} exists already. Name another folder.")
    earlier, later, footprints, drone, traced, settings = (folder / name for name in FILES)
    rng = np.random.default_rng(0)
    _write_town(earlier, later, footprints, rng)
    _write_village(drone, traced, rng)
    write_bytes(settings, SETTINGS.encode())
    log.info("These files are generated, and show no real place:")
    for name, content in FILES.items():
        log.info("%-28s%s", folder / name, content)


def _write_town(earlier: Path, later: Path, footprints: Path, rng: np.random.Generator) -> None:
    roads = streets(TOWN_M, rng)
    plots = houses(roads, TOWN_M, rng)
    fate = rng.choice([*FATES], len(plots), p=[*FATES.values()])
    before = np.where(fate == "extended", [*map(_western_half, plots)], plots)[fate != "new"]
    for path, standing in (earlier, before), (later, plots[fate != "gone"]):
        write_bytes(path, photograph(standing, roads, TOWN_M, rng))
    addresses = [f"{number} Generated Street" for number in range(1, len(before) + 1)]
    _write_buildings(footprints, before, address=addresses)
    saved = datetime(2020, 12, 31).timestamp()  # a map's date is that of its file
    os.utime(footprints, (saved, saved))


def _write_village(photo: Path, traced: Path, rng: np.random.Generator) -> None:
    size = round(VILLAGE_M / VILLAGE_SCALE)
    roads = streets(size, rng)
    plots = houses(roads, size, rng)
    write_bytes(photo, photograph(plots, roads, size, rng, VILLAGE_SCALE))
    western = plots[shapely.bounds(plots)[:, 0] < size / 4]
    _write_buildings(traced, shapely.transform(western, lambda xy: xy * VILLAGE_SCALE))


def _western_half(house: shapely.Polygon) -> shapely.Polygon:
    west, south, east, north = house.bounds
    parts = shapely.get_parts(shapely.clip_by_rect(house, west, south, (west + east) / 2, north))
    return max(parts, key=shapely.area)


def _write_buildings(path: Path, outlines: np.ndarray, **columns: list[str]) -> None:
    placed = gpd.GeoSeries(outlines, crs=CRS).translate(*CORNER)
    with built(path) as partial:
        gpd.GeoDataFrame(columns, geometry=placed).to_file(partial, layer="buildings")
