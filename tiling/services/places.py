"""Looking up place names, by Nominatim."""

import logging
from time import sleep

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
    """Return the outline, in degrees, of the best match that has one.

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
    outlined = [m for m in matches if "Polygon" in m.get("geojson", {}).get("type", "")]
    if not outlined:
        cause = f"{matches[0]['display_name']} has no outline" if matches else "Nothing is"
        raise InputError(
            f"The area {name!r} is not a file, and as a place: {cause} in OpenStreetMap. "
            "Give a town or county with its state, a vector file, or a box W,S,E,N."
        )
    best, *others = outlined
    log.info("Place:   %s (%s/%s, %s)", *(best[name] for name in SHOWN), CREDIT)
    if others:
        log.info("Not:     %s", "; ".join(other["display_name"] for other in others))
    return shapely.make_valid(shapely.geometry.shape(best["geojson"]), method="structure")
