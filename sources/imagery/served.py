"""Describing a tile or map service as one scene, which covers a job's area."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import rasterio
import shapely

from ...core.errors import InputError
from ...core.files import key
from ...core.secrets import redact
from ...tiling.grid import WGS84, project, steady_wkt
from ..services.addresses import Address
from ..services.arcgis import Service
from ..services.tiles import arcgis, wms, wmts, xyz
from ..services.tiles.client import TIFF, Tile, TileClient
from ..services.tiles.pyramid import Level, Offer, Pyramid
from ..services.web import Access, is_web
from .bands import Bands, choose_bands
from .dates import date_in, split_date
from .scenes import COARSEST_M, Scene, stamp_with
from .stretch import Stretch, common_stretch, histogram

PROBES = 3
"""A level is looked at on a lattice of so many places a side, until one has imagery."""
FINEST_M = 0.03
"""No finer level is looked at."""
MARGIN_DEGREES = 0.001
"""A scene's outline reaches so far beyond the area, as the tiles on the area's edge do."""
SLIVER_DEGREES = 1e-7


def is_imagery_service(source: str) -> bool:
    """Return whether a source of imagery is a tile or map service, and not a file."""
    address = Address.of(url := split_date(source)[0] if is_web(source) else "")
    tests = wmts.is_wmts, wms.is_wms, Service.of
    return xyz.is_template(url) or any(test(address) for test in tests)


def served_scene(
    source: str,
    area: shapely.Geometry,
    resolution: float,
    access: Access,
    bands: Sequence[int] | None = None,
    nodata: float | None = None,
) -> Scene:
    """Return a service's imagery of an area. One tile is read, unless the first places are blank.

    Args:
        source: The service's address. It may end in the date of the flight, like `:2024`.
        area: In degrees. Only the tiles that meet it will be read.
        resolution: The job's, in metres.
        access: The job's.
        bands: The numbers of red, green, blue and any near-infrared, whatever the service says.
        nodata: The value of pixels without data.
    """
    url, told_date = split_date(source)
    offer = _offer(url, area, resolution)
    # A stated extent is rounded, or holds in another CRS, so it is not taken to the metre.
    cover = area & offer.extent.buffer(1e-5, join_style="mitre") if offer.extent else area
    if not cover.area:
        raise InputError(f"The area lies outside the imagery of {redact(url)}. Check `--area`.")
    level, tile = _probe(offer, cover, resolution, access)
    if xyz.is_template(url) and (side := len(tile.valid)) > level.size[0]:
        level, tile = _probe(offer := xyz.offer(url, area, side), cover, resolution, access)
    tiles = offer.tiles
    if level != tiles.level_for(resolution):  # it is the only one that is known to have imagery
        tiles = replace(tiles, levels=(level,))
    chosen = _bands(redact(url), offer, tile, bands)
    stretches: list[Stretch | None] = [None, None]
    if tile.values.dtype != np.uint8:
        values = tile.values[np.array(chosen.numbers) - 1][:, tile.valid]
        stretches = [common_stretch([histogram(part, 1)]) for part in (values[:3], values[3:])]
    pixels = key(hashlib.sha256(tile.values.tobytes()).hexdigest(), level.pixel, level.corner)
    return Scene(
        path=offer.template,
        stamp=stamp_with(pixels, bands, nodata, told_date),
        name=offer.name,
        date=told_date or date_in(offer.name),
        outline=steady_wkt(_widened(cover.envelope, MARGIN_DEGREES), 8),
        cover=steady_wkt(_widened(cover, SLIVER_DEGREES), 8),
        pixel_m=round(level.pixel * tiles.unit_m, 3),
        bands=chosen.numbers,
        stretch=stretches[0],
        nir_stretch=stretches[1] if len(chosen.numbers) > 3 else None,
        nodata=nodata,
        false_colour=chosen.false_colour,
        digest=pixels,
        notes=(chosen.note,) if chosen.note else (),
        tiles=tiles,
    )


def _offer(url: str, area: shapely.Geometry, resolution: float) -> Offer:
    """Return what a service of any protocol offers."""
    address = Address.of(url)
    if xyz.is_template(url):
        return xyz.offer(url, area)
    if wmts.is_wmts(address):
        return wmts.offer(address, area)
    if service := Service.of(address):
        return arcgis.offer(service, area, resolution)
    return wms.offer(address, area, resolution)


def _probe(
    offer: Offer, cover: shapely.Geometry, resolution: float, access: Access
) -> tuple[Level, Tile]:
    """Return the best level that has imagery on some ground in degrees, and one of its tiles."""
    ground = project(cover, WGS84, offer.tiles.crs)
    west, south, east, north = ground.bounds
    shares = (np.argwhere(np.ones((PROBES, PROBES))) + 0.5) / PROBES
    lattice = shapely.points([west, south] + shares * [east - west, north - south])
    points = [ground.point_on_surface(), *lattice[shapely.intersects(ground, lattice)]]
    with TileClient(offer.template, access) as client:
        for level in _by_preference(offer.tiles, resolution):
            for place in dict.fromkeys(map(level.place_of, points)):
                if (tile := client.tile(level, place)) and _shows_ground(tile):
                    return level, tile
    raise InputError(
        f"{redact(offer.template)} has no imagery of {COARSEST_M:.0f} m or finer at the places "
        "that were tried in the area. Check `--area`, and the address: where rows count from the "
        "south, as in TMS, write `{-y}`."
    )


def _by_preference(tiles: Pyramid, resolution: float) -> list[Level]:
    """Return the usable levels: that which suits a resolution, the coarser ones, and the finer."""
    suiting = tiles.levels.index(tiles.level_for(resolution))
    levels = [*tiles.levels[suiting::-1], *tiles.levels[suiting + 1 :]]
    return [one for one in levels if FINEST_M <= one.pixel * tiles.unit_m <= COARSEST_M]


def _shows_ground(tile: Tile) -> bool:
    """Return whether a tile has imagery, and is not transparent or of one colour."""
    return bool(tile.valid.any() and np.ptp(tile.values[:, tile.valid], axis=1).any())


def _bands(name: str, offer: Offer, tile: Tile, given: Sequence[int] | None) -> Bands:
    """Return how to read a service's bands, by the rules for a file's."""
    count, height, width = tile.values.shape
    if count < 3:
        raise InputError(f"{name} has {count} band(s). Use red, green and blue imagery.")
    profile = {"count": count, "height": height, "width": width, "dtype": tile.values.dtype}
    with rasterio.open(
        offer.name, "w+", "MEM", **profile, transform=offer.tiles.levels[0].transform
    ) as file:
        if len(offer.band_names) == count:
            file.descriptions = offer.band_names
        chosen = choose_bands(offer.name, file, tile.values[:, tile.valid], given)
    is_picture = not tile.data.startswith(TIFF)
    return chosen._replace(note=None) if is_picture and not chosen.false_colour else chosen


def _widened(ground: shapely.Geometry, degrees: float) -> shapely.Geometry:
    return ground.buffer(degrees, join_style="mitre").segmentize(0.05)
