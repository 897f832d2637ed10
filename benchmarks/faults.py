"""A good map made wrong on purpose, with an answer key."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import geopandas as gpd
import numpy as np
import shapely
from fates import Fate, simulate
from scipy.ndimage import map_coordinates

MISSING = "MISSING"
"""In the key, the fate of a building that the map lacks. The others are the names of `Fate`."""
MINOR_ROADS = "residential", "unclassified", "service", "track"
NEIGHBOURHOOD_M = 300
Field = Callable[[np.ndarray], np.ndarray]


class Damage(NamedTuple):
    """What is done to a map.

    Attributes:
        neighbourhoods: The share of squares that lose all their buildings.
        buildings: The share of the other buildings that is removed.
        roads: The share of the minor roads that is.
        faults: By fate, the share of all buildings that gets it.
        offset_m: The root mean square of the offsets at the nodes of a square lattice.
        lattice_m: How far apart the nodes are.
        is_smooth: Whether the offsets run smoothly between the nodes, or jump half way.
    """

    neighbourhoods: float
    buildings: float
    roads: float
    faults: dict[Fate, float]
    offset_m: float
    lattice_m: float
    is_smooth: bool


RESHAPED = {Fate.EXTENDED: 0.03, Fate.REDUCED: 0.015, Fate.SPLIT: 0.01}
AGED = Damage(0, 0.1, 0.1, {Fate.GONE: 0.02, Fate.MISPLACED: 0.02} | RESHAPED, 2, 1000, False)
RUINED = Damage(0.3, 0.3, 0.3, {Fate.GONE: 0.015}, 3.5, 500, True)


def damaged(place: Path, area: Path, damage: Damage, folder: Path) -> Path:
    """Return `folder`, with a place's damaged map in it. One that is there already is kept.

    Its `key.gpkg` has each true or invented building, with its `fate`, the `id` under which the map
    has it, and whether it `is_whole` in the area.
    """
    if (folder / "key.gpkg").exists():
        return folder
    rng, outline = np.random.default_rng(0), gpd.read_file(area)
    crs = outline.estimate_utm_crs()
    ground = outline.to_crs(crs).buffer(0.1).union_all()
    buildings, roads = (
        gpd.read_file(place / f"osm_{kind}.gpkg", mask=outline).to_crs(crs)
        for kind in ("buildings", "roads")
    )
    key = _key(buildings.make_valid(method="structure"), ground, damage, rng)
    field = _offsets(ground.buffer(damage.lattice_m).bounds, damage, rng)
    drawn = key[key.fate != MISSING].drop_duplicates("id").sort_values("id")
    moves = field(drawn.centroid.get_coordinates().to_numpy())
    xy, owner = shapely.get_coordinates(drawn.drawn, return_index=True)
    footprints = shapely.set_coordinates(drawn.drawn.to_numpy(copy=True), xy + moves[owner])
    roads = roads[~roads.highway.isin(MINOR_ROADS) | (rng.random(len(roads)) > damage.roads)]

    folder.mkdir(exist_ok=True)
    columns = {"osm_id": drawn.id.to_numpy(), "building": "yes"}
    gpd.GeoDataFrame(columns, geometry=footprints, crs=crs).to_file(folder / "buildings.gpkg")
    roads.set_geometry(roads.transform(lambda xy: xy + field(xy))).to_file(folder / "roads.gpkg")
    key.drop(columns="drawn").to_file(folder / "key.gpkg")
    return folder


def _key(
    true: gpd.GeoSeries, ground: shapely.Geometry, damage: Damage, rng: np.random.Generator
) -> gpd.GeoDataFrame:
    """Return the key, with each building's outline in the damaged map as `drawn`."""
    squares = (true.centroid.get_coordinates() // NEIGHBOURHOOD_M).groupby(["x", "y"]).ngroup()
    is_lost = rng.random(squares.max() + 1)[squares] < damage.neighbourhoods
    is_lost |= rng.random(len(true)) < damage.buildings
    shapes, tree = [*true], shapely.STRtree(true)
    drawn, owners = [*true], [*range(len(true))]
    fates = [MISSING if lost else Fate.RIGHT.name for lost in is_lost]
    for fate, share in damage.faults.items():
        faults = (simulate(fate, n, tree, rng, 1) for n in rng.permutation(len(true)).tolist())
        possible = (
            fault
            for fault in faults
            if fault
            and ground.contains(fault.footprint)
            and all(fates[n] == Fate.RIGHT.name for n in fault.replaces)
        )
        for _, (footprint, replaces) in zip(range(int(share * len(true))), possible):
            for n in replaces:
                fates[n], drawn[n], owners[n] = fate.name, footprint, replaces[0]
            if not replaces:
                shapes.append(footprint)
                drawn.append(footprint)
                owners.append(len(owners))
                fates.append(fate.name)
    ids = rng.permutation(len(owners))[owners] + 1  # so that an id tells nothing of a fate
    columns = {"id": ids, "fate": fates, "drawn": drawn}
    key = gpd.GeoDataFrame(columns, geometry=shapes, crs=true.crs)
    return key.assign(is_whole=shapely.contains_properly(ground, shapes))


def _offsets(bounds: tuple[float, ...], damage: Damage, rng: np.random.Generator) -> Field:
    """Return a random function from (points, 2) to their offsets, all in metres."""
    corner, far = np.reshape(bounds, (2, 2))
    nodes = np.ceil((far - corner) / damage.lattice_m).astype(int) + 1
    planes = rng.normal(0, damage.offset_m / np.sqrt(2), (2, *nodes))

    def field(xy: np.ndarray) -> np.ndarray:
        at, order = ((xy - corner) / damage.lattice_m).T, 3 if damage.is_smooth else 0
        return np.stack([map_coordinates(p, at, order=order, mode="nearest") for p in planes], 1)

    return field
