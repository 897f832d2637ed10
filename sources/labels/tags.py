"""A label's class, visibility and width, from its columns read as OpenStreetMap tags."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ...core.classes import BUILDING, ROAD, FeatureClass
from .dialects import OTHER, translated

BUILDING_KEY, HIGHWAY_KEY = BUILDING.tag[0], ROAD.tag[0]
NO = {"no", "f", "false", "0", "0.0", "none"}
"""The values that deny a tag."""
NOT_BUILT = {"proposed", "planned", "construction", "demolished", "razed", "abandoned"}
"""The values of a building or highway that does not stand."""
PATHS = {
    *("footway", "path", "steps", "cycleway", "bridleway", "pedestrian", "corridor", "platform"),
    *("elevator", "bus_stop"),
}
"""The highways that are not for cars."""
OTHER_KEYS = {
    *("landuse", "natural", "leisure", "amenity", "boundary", "place"),
    *("waterway", "railway", "barrier", "power", "aeroway"),
}
"""The keys of OpenStreetMap features that are neither buildings nor roads."""
MINOR = ("service", "track")
"""The highways that are mapped too unevenly to be trained on, as road or as background."""
WIDTHS_M = {"motorway": 10, "trunk": 10, "primary": 9, "secondary": 8, "service": 6, "track": 6}
"""By highway, the width of a road whose tags give neither width nor lanes."""
LANE_M = 3.5
"""The width of a lane."""
WIDTH_BOUNDS_M = 3, 20
"""A road's width is clipped to these."""
LENGTH = re.compile(
    r"""(\d+(?:[.,]\d+)?(?:e\+\d\d)?)\s*(?:m|(ft|feet|')\s*(?:(\d+)\s*(?:"|''|in))?)?"""
)
"""A length in metres, or in feet and inches."""


class Classification(NamedTuple):
    """What a label's tags say of it. The fields are columns of `schema.LABELS`."""

    kind: str
    visible: bool
    width_m: float = 0


def classify(
    columns: Mapping[str, Any], polygon: bool, classes: Sequence[FeatureClass]
) -> Classification:
    """Return a label's class, whether it shows from above, and its width.

    A label with the tag and the geometry of a further class is of that class, unless it is a
    polygon that is tagged as a building. Other polygons are buildings and other lines are roads,
    unless the tags say otherwise.

    Args:
        columns: The user's columns, in any case and of any type.
        polygon: Whether the label is a polygon, and not a line.
        classes: The job's classes. Of the further ones that match, the first is taken.
    """
    tags = lower(columns)
    is_building = polygon and has_tag(tags, BUILDING)
    further = None if is_building else _further_class(tags, polygon, classes)
    if further is None:
        return _building_or_road(tags, polygon, is_other(columns, tags))
    return as_class(further, columns)


def as_class(feature_class: FeatureClass, columns: Mapping[str, Any]) -> Classification:
    """Return the classification of a label that is known to be of a class beyond the base ones."""
    if feature_class.is_polygon:
        return Classification(feature_class.name, True)
    width_m = _tagged_width(lower(columns)) or feature_class.width_m
    return Classification(feature_class.name, True, width_m)


def has_tag(tags: Mapping[str, str], feature_class: FeatureClass) -> bool:
    """Return whether tags, as `lower` gives them, mark a label of a class."""
    if feature_class.is_own:
        return False
    key, wanted = feature_class.tag
    value = tags.get(key.lower())
    if feature_class.any_value:
        return value is not None and value not in NO
    return value == wanted.lower()


def is_outline(columns: Mapping[str, Any], classes: Sequence[FeatureClass]) -> bool:
    """Return whether a closed line is a polygon's outline, and not a road that comes round."""
    tags = lower(columns)
    if _further_class(tags, True, classes):
        return True
    return BUILDING_KEY in tags and not (tags[BUILDING_KEY] in NO and HIGHWAY_KEY in tags)


def is_other(columns: Mapping[str, Any], tags: Mapping[str, str]) -> bool:
    """Return whether columns, and their `lower` tags, mark a thing that is no building or road.

    `OTHER_KEYS` count only in OpenStreetMap's data: a county's buildings may have `LANDUSE`.
    """
    if BUILDING_KEY in tags or HIGHWAY_KEY in tags:
        return False
    from_osm = any(name.lower() in (BUILDING_KEY, HIGHWAY_KEY, "osm_id") for name in columns)
    return OTHER in translated(tags) or (from_osm and not OTHER_KEYS.isdisjoint(tags))


def highway_of(columns: Mapping[str, Any]) -> str:
    """Return a road's OpenStreetMap `highway` value in lower case, or "" if its columns give none.

    It may come from `highway`, Geofabrik's `fclass`, Overture's `class` or TIGER's `MTFCC`.
    """
    return translated(lower(columns)).get(HIGHWAY_KEY, "")


def is_separated(tags: str) -> bool:
    """Return whether the columns, as JSON, are a motorway's or a bridge's.

    No side road joins these.
    """
    values = translated(lower(json.loads(tags)))
    is_motorway = values.get(HIGHWAY_KEY, "").startswith("motorway")
    return is_motorway or values.get("bridge", "no") not in NO


def lower(columns: Mapping[str, Any]) -> dict[str, str]:
    """Return the columns that have a value, with names and values as lower-case text."""
    text = {
        key.lower(): str(value).strip().lower()
        for key, value in columns.items()
        if value is not None
    }
    return {key: value for key, value in text.items() if value not in ("", "nan")}


def _further_class(
    tags: Mapping[str, str], polygon: bool, classes: Sequence[FeatureClass]
) -> FeatureClass | None:
    """Return the first class beyond the base ones that has this geometry and one of the tags."""
    for feature_class in classes:
        matches = feature_class.is_polygon == polygon and has_tag(tags, feature_class)
        if matches and not feature_class.is_base:
            return feature_class
    return None


def _building_or_road(tags: Mapping[str, str], polygon: bool, other: bool) -> Classification:
    """Classify a label that no further class claims. `other` is what `is_other` says of it."""
    is_building = polygon and (BUILDING_KEY in tags or HIGHWAY_KEY not in tags)
    tags = translated(tags)  # only now, as a building's `class` may be `residential`
    highway = tags.get(HIGHWAY_KEY, "")
    absent = other or tags.get("tunnel", "no") not in NO or tags.get("location") == "underground"
    if is_building:
        buried = tags.get("layer", "").startswith("-") or tags.get("parking") == "underground"
        denied = tags.get(BUILDING_KEY) in NO | NOT_BUILT
        return Classification(BUILDING.name, not (absent or buried or denied))
    if polygon or absent or highway in NOT_BUILT | PATHS or tags.get("area") == "yes":
        return Classification(ROAD.name, False)
    return Classification(ROAD.name, not highway.startswith(MINOR), _road_width(tags, highway))


def _tagged_width(tags: Mapping[str, str]) -> float:
    """Return the `width` tag in metres, or 0 if it is absent or not a length."""
    match = LENGTH.fullmatch(tags.get("width", ""))
    if not match:
        return 0.0
    number, feet, inches = match.groups()
    width = float(number.replace(",", "."))
    return width * 0.3048 + int(inches or 0) * 0.0254 if feet else width


def _road_width(tags: Mapping[str, str], highway: str) -> float:
    """Return a road's width in metres: as tagged, else by its lanes, else by its kind."""
    width = _tagged_width(tags)
    if not width and (lanes := re.fullmatch(r"(\d\d?)(\.0)?", tags.get("lanes", ""))):
        width = int(lanes[1]) * LANE_M
    low, high = WIDTH_BOUNDS_M
    return min(max(width or WIDTHS_M.get(highway, ROAD.width_m), low), high)
