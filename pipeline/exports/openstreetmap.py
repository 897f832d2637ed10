"""Files for people who edit OpenStreetMap: additions, tasks, and where to begin."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import shapely

from ...core.files import key
from ...tiling.grid import WGS84, project
from ...tiling.labels.tags import lower
from .finished import Feature, FinishedMap
from .geojson import write_collection, write_lines
from .squares import Squares

TAGS = {"building": {"building": "yes"}, "road": {"highway": "road"}}
SQUARE_M = 500
SITE = "https://www.openstreetmap.org"
RECORD_SEPARATOR = b"\x1e"


def editor(map: FinishedMap, folder: Path) -> list[Path]:
    """JOSM makes a tag of every property, so there are no others."""

    def tagged(feature: Feature) -> Feature:
        ours = feature["properties"]
        imagery = " ".join(filter(None, ("imagery", ours["scene"], ours["imagery_date"])))
        return feature | {"properties": TAGS[ours["class"]] | {"source": f"mapmend; {imagery}"}}

    changes = chain.from_iterable(map.batches("changes"))
    added = (tagged(f) for f in changes if f["properties"]["status"] == "added")
    write_collection(path := folder / "additions.geojson", added, map.notes)
    return [path]


def maproulette(map: FinishedMap, folder: Path) -> list[Path]:
    """An accepted `unseen` is still in OpenStreetMap, so its task stays; a rejected one's goes."""

    def tasks() -> Iterator[dict[str, Any]]:
        for feature in chain.from_iterable(map.reviewed("changes")):
            ours = feature["properties"]
            if ours["status"] != "added" and ours.get("review") != "rejected":
                task = feature | {"properties": _task(ours) | map.notes}
                yield {"type": "FeatureCollection", "features": [task]}

    write_lines(path := folder / "maproulette.geojson", tasks(), RECORD_SEPARATOR)
    return [path]


def grid(map: FinishedMap, folder: Path) -> list[Path]:
    """Filters choose among the additions; what is mapped counts in full."""
    squares = Squares(map.review.crs, SQUARE_M)
    for batch in map.batches("buildings"):
        squares.add([feature for feature in batch if feature["properties"]["status"] == "added"])
    given = replace(map, statuses=("kept", "moved", "unseen"), min_confidence=None)
    for batch in given.batches("buildings"):
        squares.add(batch)
    ranked = sorted((item for item in squares.items() if item[1].added), key=lambda i: -i[1].added)
    features = (
        {
            "type": "Feature",
            "properties": {
                "rank": rank,
                "missing": square.added,
                "mapped": square.given,
                "missing_share": round(square.missing, 3),
            },
            "geometry": shapely.geometry.mapping(project(squares.polygon(*at), squares.crs, WGS84)),
        }
        for rank, (at, square) in enumerate(ranked, 1)
    )
    write_collection(path := folder / "missing.geojson", features, map.notes)
    return [path]


def osm_object(name: str, columns: dict[str, Any]) -> str | None:
    """Like `way/1`. A bare `osm_id` is a way, unless its sign or another column says otherwise."""
    tags = lower(columns)
    for text in name, tags.get("@id", ""):
        if re.fullmatch(r"(way|relation)/\d+", text):
            return text
    number = re.fullmatch(r"(-?)(\d+)(\.0)?", tags.get("osm_way_id") or tags.get("osm_id", ""))
    if not number:
        return None
    by_gdal = "osm_way_id" in columns and "osm_way_id" not in tags
    relation = number[1] or by_gdal or tags.get("osm_type", "").startswith("r")
    return f"{'relation' if relation else 'way'}/{number[2]}"


def _task(ours: dict[str, Any]) -> dict[str, Any]:
    kind, name = ours["class"], osm_object(ours["id"], ours["tags"])
    if ours["status"] == "unseen":
        ask = f"The imagery does not show this {kind}. Is it gone, newer, or under trees?"
    else:
        move = f"{ours['dx_m']:+.1f} m east and {ours['dy_m']:+.1f} m north"
        ask = f"The imagery shows this {kind} {move} of the map. Which of the two is right?"
    digest = key(kind, ours["id"]).translate(str.maketrans("0123456789", "ghijklmnop"))
    return {
        "externalId": f"mapmend-{digest}",
        **({"@id": name, "osm_url": f"{SITE}/{name}"} if name else {}),
        "label": ours["id"],
        "instruction": ask,
        **{name: value for name, value in ours.items() if name not in ("id", "tags")},
    }
