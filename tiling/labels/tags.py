"""What a feature's columns, read as OpenStreetMap tags, say about how it looks from above."""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

NO = {"no", "f", "false", "0", "0.0", "none"}
NOT_BUILT = {"proposed", "planned", "construction", "demolished", "razed", "abandoned"}
PATHS = {
    *("footway", "path", "steps", "cycleway", "bridleway", "pedestrian", "corridor", "platform"),
    *("elevator", "bus_stop"),
}
OTHER_THINGS = {
    *("landuse", "natural", "leisure", "amenity", "boundary", "place"),
    *("waterway", "railway", "barrier", "power", "aeroway"),
}
MINOR = ("service", "track")
"""Mapped too unevenly to be taught either as road or as background."""
WIDTHS_M = {"motorway": 10, "trunk": 10, "primary": 9, "secondary": 8, "service": 6, "track": 6}
ROAD_WIDTH_M = 7.0
LANE_M = 3.5
WIDTH_BOUNDS_M = 3, 20
LENGTH = re.compile(r"""(\d+(?:[.,]\d+)?)\s*(?:m|(ft|feet|')\s*(?:(\d+)\s*(?:"|''|in))?)?""")


class Look(NamedTuple):
    kind: str
    visible: bool
    width_m: float = 0


def look(columns: Mapping[str, Any], polygon: bool) -> Look:
    """Polygons are buildings and lines are roads, unless the tags say otherwise."""
    tags = lower(columns)
    highway = tags.get("highway") or tags.get("fclass", "")
    tagged = tags.get("highway") or tags.get("building")
    from_osm = any(name.lower() in ("building", "highway", "osm_id") for name in columns)
    absent = (
        tags.get("tunnel", "no") not in NO
        or tags.get("location") == "underground"
        or (from_osm and not tagged and any(key in tags for key in OTHER_THINGS))
    )
    if polygon and ("building" in tags or "highway" not in tags):
        buried = tags.get("layer", "").startswith("-") or tags.get("parking") == "underground"
        return Look("building", not (absent or buried or tags.get("building") in NO | NOT_BUILT))
    if polygon or absent or highway in NOT_BUILT | PATHS or tags.get("area") == "yes":
        return Look("road", False)
    return Look("road", not highway.startswith(MINOR), _width(tags, highway))


def is_outline(columns: Mapping[str, Any]) -> bool:
    """Whether a closed line is a building's walls, and not a road that comes round."""
    tags = lower(columns)
    return "building" in tags and not (tags["building"] in NO and "highway" in tags)


def is_minor(tags: str) -> bool:
    """Whether the columns, as JSON, are those of a service road or a track."""
    return lower(json.loads(tags)).get("highway") in MINOR


def is_separated(tags: str) -> bool:
    """Whether the columns, as JSON, are a motorway's or a bridge's, which no side road joins."""
    values = lower(json.loads(tags))
    return values.get("highway", "").startswith("motorway") or values.get("bridge", "no") not in NO


def lower(columns: Mapping[str, Any]) -> dict[str, str]:
    """The columns that have a value, as lower-case text."""
    text = {
        key.lower(): str(value).strip().lower()
        for key, value in columns.items()
        if value is not None
    }
    return {key: value for key, value in text.items() if value not in ("", "nan")}


def _width(tags: Mapping[str, str], highway: str) -> float:
    width = 0.0
    if match := LENGTH.fullmatch(tags.get("width", "")):
        number, feet, inches = match.groups()
        width = float(number.replace(",", "."))
        if feet:
            width = width * 0.3048 + int(inches or 0) * 0.0254
    if not width and (lanes := re.fullmatch(r"(\d\d?)(\.0)?", tags.get("lanes", ""))):
        width = int(lanes[1]) * LANE_M
    low, high = WIDTH_BOUNDS_M
    return min(max(width or WIDTHS_M.get(highway, ROAD_WIDTH_M), low), high)
