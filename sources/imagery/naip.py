"""NAIP scenes from a STAC catalogue. Their descriptions suffice, so no image is opened."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import shapely
from pystac_client import ItemSearch
from pystac_client.exceptions import APIError
from pystac_client.stac_api_io import StacApiIO

from ...core.errors import InputError
from ...core.files import key, read_json, write_json
from ..areas import merge, squares
from ..services.web import (
    TIMEOUT_S,
    USER_AGENT,
    Cache,
    Services,
    TransientError,
    require_whole,
    retrying,
)
from .scenes import Scene

PAGE = 250
"""Items asked for in one page of a search."""
SEARCH_DEGREES = 1.0
"""A side of the largest box in one search."""
SMALLEST_DEGREES = 0.1
"""A box of this size holds less than a page, in all years together."""
SLIVER = 1e-9
"""A scene that adds no more than this is left out. In square degrees: some 10 m²."""
StacJson = dict[str, Any]
"""An item or a page, as the catalogue sends it."""


class _Item(NamedTuple):
    """What is kept of a STAC item. The cache holds these fields as JSON."""

    id: str
    href: str
    date: str
    year: int
    gsd: float
    """The ground sample distance: metres a pixel."""
    bands: int
    outline: str
    """WKT, in degrees."""


def find_naip(
    area: shapely.Geometry, year: int | None, services: Services, cache: Cache
) -> list[Scene]:
    """Return the NAIP scenes that cover an area, newest first.

    Args:
        area: In degrees.
        year: The year of the flights. Without it, each part of the area gets its newest.
        services: The catalogue's address, and whether its scenes need tokens.
        cache: Keeps a search for 30 days.
    """
    url = f"{services.stac_url.rstrip('/')}/search"
    by_id = {
        item.id: item for box in squares(area, SEARCH_DEGREES) for item in _cached(url, box, cache)
    }
    items = [item for item in by_id.values() if area.intersects(shapely.from_wkt(item.outline))]
    if not items:
        raise InputError(
            "The catalogue has no NAIP imagery of the area. NAIP covers the contiguous US; "
            "elsewhere, give imagery of your own."
        )
    years = sorted({item.year for item in items})
    if year and year not in years:
        raise InputError(
            f"NAIP was not flown over the area in {year}. Leave the year out, or take one of "
            f"{', '.join(map(str, years))}."
        )
    items.sort(key=lambda item: (item.year, item.date, item.id), reverse=True)
    scenes, uncovered = [], area
    for flown, group in groupby(items, lambda item: item.year):
        if year in (None, flown):
            candidates = [_scene(item, bool(services.signer)) for item in group]
            taken = [scene for scene in candidates if (scene.footprint & uncovered).area > SLIVER]
            uncovered -= merge([scene.footprint for scene in taken])
            scenes += taken
    return scenes


def _cached(url: str, box: shapely.Polygon, cache: Cache) -> list[_Item]:
    """Return the items in a box in degrees, from the cache or else from the catalogue."""
    path = cache.path(url, box.bounds)
    if cache.holds(path, days=30):
        return [_Item(**fields) for fields in read_json(path)]
    items = [_essentials(item) for item in _search(url, box) if _usable(item)]
    if not any("?" in item.href for item in items):  # a query is a token, and expires
        write_json(path, [item._asdict() for item in items])
    return items


def _search(url: str, box: shapely.Polygon) -> Iterator[StacJson]:
    """Yield the catalogue's items in a box in degrees, some perhaps twice.

    A full last page may have lost its link to the next, so its box is searched again in parts.
    """
    search = ItemSearch(
        url, collections=["naip"], bbox=box.bounds, limit=PAGE, stac_io=_RetryingStacIO(url)
    )
    sizes = []
    for page in search.pages_as_dicts():
        sizes.append(len(page["features"]))
        yield from page["features"]
    west, south, east, north = box.bounds
    side = max(east - west, north - south)
    full = sizes and sizes[-1] >= (sizes[0] if len(sizes) > 1 else PAGE)
    if full and side > SMALLEST_DEGREES:
        for part in squares(box, 2 ** math.floor(math.log2(side / 1.5))):
            yield from _search(url, part)


class _RetryingStacIO(StacApiIO):
    """Fetches a search's pages, and asks again for the one page that failed."""

    def __init__(self, url: str) -> None:
        require_whole(url)
        super().__init__({"User-Agent": USER_AGENT}, timeout=TIMEOUT_S, max_retries=None)
        self.url = url

    def read_json(self, *arguments: Any, **options: Any) -> StacJson:
        return retrying(self.url, partial(self._attempt, *arguments, **options))

    def _attempt(self, *arguments: Any, **options: Any) -> StacJson:
        try:
            return super().read_json(*arguments, **options)
        except ValueError:
            raise TransientError("the reply is not whole JSON") from None
        except APIError as error:
            status = getattr(error, "status_code", None)
        if status and status < 500 and status not in (408, 429):
            raise InputError(f"{self.url} answered HTTP {status}. Check `stac_url`.")
        raise TransientError(f"HTTP {status}" if status else "no whole reply")


def _usable(item: StacJson) -> bool:
    return bool(item.get("geometry") and "image" in item["assets"])


def _essentials(item: StacJson) -> _Item:
    properties, image = item["properties"], item["assets"]["image"]
    date = (properties["datetime"] or properties["start_datetime"])[:10]
    return _Item(
        id=item["id"],
        href=image["href"],
        date=date,
        year=int(properties.get("naip:year", date[:4])),  # a winter's flights are in one year
        gsd=round(properties.get("gsd", 1), 3),
        bands=min(len(image.get("eo:bands") or image.get("bands") or "RGB"), 4),
        outline=shapely.geometry.shape(item["geometry"]).wkt,
    )


def _scene(item: _Item, signed: bool) -> Scene:
    return Scene(
        path=item.href,
        stamp=key(item.id, item.gsd),
        name=item.id,
        date=item.date,
        outline=item.outline,
        pixel_m=item.gsd,
        bands=tuple(range(1, item.bands + 1)),
        signed=signed,
    )
