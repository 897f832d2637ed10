"""Looking up place names, by Nominatim."""

import logging
from time import sleep
from typing import Any

import shapely

from ...core.errors import InputError, MapmendError
from .web import Cache

PAUSE_S = 1.0
"""The pause before a request. The usage policy allows one a second."""
SHOWN = "display_name", "osm_type", "osm_id"
"""The fields of the chosen match that are logged."""
CREDIT = "© OpenStreetMap contributors"
log = logging.getLogger("mapmend")


def find_place(name: str, url: str, cache: Cache, in_the_us: bool) -> shapely.Geometry:
    """Return the outline, in degrees, of the best match.

    A best match without one is refused: a later match may be another place altogether.

    Args:
        name: What the user typed, such as a town with its state.
        url: Nominatim's address.
        cache: Keeps the reply for 30 days.
        in_the_us: Whether to search the US alone.
    """
    url = f"{url.rstrip('/')}/search"
    query = {"q": " ".join(name.split()), "format": "jsonv2", "polygon_geojson": 1, "limit": 5}
    if in_the_us:
        query["countrycodes"] = "us"
    if not cache.holds(cache.path(url, query), days=30):
        sleep(PAUSE_S)
    matches = cache.json(url, PAUSE_S, **query)
    if not isinstance(matches, list):
        raise MapmendError(f"{url} does not answer as Nominatim does. Check `nominatim_url`.")
    if not (matches and _has_outline(matches[0])):
        raise InputError(
            f"The area {name!r} is not a file, and as a place: {_why_not(matches)}. "
            "Give a town or county with its state, a vector file, or a box W,S,E,N."
        )
    best, *others = filter(_has_outline, matches)
    log.info("Place:   %s (%s/%s, %s)", *(best[name] for name in SHOWN), CREDIT)
    if others:
        log.info("Not:     %s", "; ".join(other["display_name"] for other in others))
    return shapely.make_valid(shapely.geometry.shape(best["geojson"]), method="structure")


def _geometry_type(match: dict[str, Any]) -> str:
    return match.get("geojson", {}).get("type", "Point")


def _has_outline(match: dict[str, Any]) -> bool:
    return "Polygon" in _geometry_type(match)


def _why_not(matches: list[dict[str, Any]]) -> str:
    """Return why the best of some matches gives no area, and which outline was passed over."""
    if not matches:
        return "Nothing is in OpenStreetMap"
    shape = "line" if "Line" in _geometry_type(matches[0]) else "point"
    cause = f"{matches[0]['display_name']} has no outline in OpenStreetMap, only a {shape}"
    if other := next(filter(_has_outline, matches), None):
        return f"{cause}, and the first outline, {other['display_name']}, may be another place"
    return cause
