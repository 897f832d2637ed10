"""The columns of Overture, Geofabrik and the US Census, translated into OpenStreetMap tags."""

import re
from collections.abc import Mapping

HIGHWAYS = {
    *("motorway", "trunk", "primary", "secondary", "tertiary", "residential", "unclassified"),
    *("living_street", "service", "track", "pedestrian", "footway", "steps", "path", "cycleway"),
    "bridleway",
}
"""The values of Overture's `class` that are OpenStreetMap's too."""
SYNONYMS = {
    **dict.fromkeys(["parking_aisle", "driveway", "alley"], "service"),
    **dict.fromkeys(["sidewalk", "crosswalk"], "footway"),
}
"""The highway of each further `class` in Overture's earlier releases."""
RAILWAYS = {
    *("rail", "standard_gauge", "narrow_gauge", "broad_gauge", "light_rail", "subway", "tram"),
    *("monorail", "funicular", "miniature_railway", "rack"),
}
WATERWAYS = {"river", "stream", "canal", "drain", "ditch"}
GEOFABRIK_CODES = re.compile(r"(15|51)\d\d(\.0)?")
"""The `code` of a building or a road."""
CENSUS_HIGHWAYS = {
    **{"s1500": "track", "s1710": "footway", "s1720": "steps", "s1820": "cycleway"},
    **{"s1830": "bridleway", "s1730": "service", "s1740": "service", "s1780": "service"},
}
"""By TIGER's `MTFCC`, the roads that are not public streets."""
OVERTURE_FLAGS = {
    "is_tunnel": ("tunnel", "yes"),
    "is_indoor": ("location", "underground"),
    "is_bridge": ("bridge", "yes"),
    "is_under_construction": ("highway", "construction"),
    "is_abandoned": ("highway", "abandoned"),
}
"""The tag of each of `road_flags`. One that holds for a stretch counts for the whole segment."""
OTHER = "mapmend:other"
"""The key that marks a feature as neither building nor road. Its value says what it is."""
KEYS = {"fclass", "class", "subtype", "mtfcc", "road_flags", "is_underground"}
"""A feature with none of these needs no translation."""


def translated(tags: Mapping[str, str]) -> Mapping[str, str]:
    """Return tags in lower case, with those added that a publisher's own columns stand for."""
    if KEYS.isdisjoint(tags):
        return tags
    return {**_census(tags), **_overture(tags), **_geofabrik(tags), **tags}


def _geofabrik(tags: Mapping[str, str]) -> dict[str, str]:
    kind = tags.get("fclass")
    if not kind:
        return {}
    has_code = "osm_id" in tags and "code" in tags
    if kind in RAILWAYS | WATERWAYS or (has_code and not GEOFABRIK_CODES.fullmatch(tags["code"])):
        return {OTHER: kind}
    if kind == "building":
        return {"building": "yes"}
    return {"highway": re.sub(r"_grade\d$", "", kind)}


def _overture(tags: Mapping[str, str]) -> dict[str, str]:
    subtype, kind = tags.get("subtype"), tags.get("class", "")
    if subtype in ("rail", "water") or kind in RAILWAYS | WATERWAYS:
        return {OTHER: subtype or kind}
    found = {}
    if subtype == "road" or (not subtype and kind in HIGHWAYS):
        found["highway"] = SYNONYMS.get(kind, kind) or "road"
    if tags.get("is_underground") in ("true", "1", "1.0"):
        found["location"] = "underground"
    flags = tags.get("road_flags", "")
    return found | dict(tag for flag, tag in OVERTURE_FLAGS.items() if flag in flags)


def _census(tags: Mapping[str, str]) -> dict[str, str]:
    code = tags.get("mtfcc", "")
    if re.fullmatch(r"[cghlpr]\d{4}", code):  # fences, districts, water, pipes, boundaries, rails
        return {OTHER: code}
    return {"highway": CENSUS_HIGHWAYS[code]} if code in CENSUS_HIGHWAYS else {}
