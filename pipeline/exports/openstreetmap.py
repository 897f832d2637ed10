"""Files for people who edit OpenStreetMap: additions, tasks, and where to begin."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import shapely

from ...core.classes import BUILDING
from ...core.files import key
from ...core.status import Proposal, Status
from ...tiling.grid import WGS84, project
from ...tiling.labels.tags import lower
from ..review import Decision
from .finished import CHANGES, RESHAPES, Feature, FinishedMap
from .geojson import write_collection, write_lines
from .squares import Squares

SQUARE_M = 500
"""The side of the squares in `missing.geojson`."""
SITE = "https://www.openstreetmap.org"
RECORD_SEPARATOR = b"\x1e"
"""Starts each line of a GeoJSON text sequence (RFC 8142)."""
NOT_IN_A_TASK = "id", "replaces", "tags"
SHOWN_AS = {
    Proposal.EXTENDED: "larger than it is mapped",
    Proposal.REDUCED: "smaller than it is mapped",
    Proposal.SPLIT: "as several",
}
"""A task's words for each kind of reshape."""


def editor(finished: FinishedMap, folder: Path) -> list[Path]:
    """Write `additions.geojson`: the additions, with their class's tag and a `source`.

    JOSM makes a tag of every property, so there are no others.
    """
    tags = {feature_class.name: dict([feature_class.tag]) for feature_class in finished.classes}

    def tagged(feature: Feature) -> Feature:
        properties = feature["properties"]
        imagery = " ".join(
            filter(None, ("imagery", properties["scene"], properties["imagery_date"]))
        )
        source = {"source": f"mapmend; {imagery}"}
        return feature | {"properties": tags[properties["class"]] | source}

    changes = chain.from_iterable(finished.batches(CHANGES))
    added = (tagged(f) for f in changes if f["properties"]["status"] == Status.ADDED)
    path = folder / "additions.geojson"
    write_collection(path, added, finished.notes)
    return [path]


def maproulette(finished: FinishedMap, folder: Path) -> list[Path]:
    """Write `maproulette.geojson`: a task for each misplaced, unseen or reshaped label.

    Routine moves get tasks only if they are asked for. An accepted change is not yet in
    OpenStreetMap, so its task stays; a rejected one's goes.
    """

    def tasks() -> Iterator[dict[str, Any]]:
        layers = [layer for layer in (CHANGES, RESHAPES) if layer in finished.layers]
        for feature in chain.from_iterable(chain.from_iterable(map(finished.reviewed, layers))):
            properties = feature["properties"]
            if (
                properties.get("status") != Status.ADDED
                and (finished.lists_routine or not properties.get("routine"))
                and properties.get("review") != Decision.REJECTED
            ):
                task = feature | {"properties": _task(properties) | finished.notes}
                yield {"type": "FeatureCollection", "features": [task]}

    path = folder / "maproulette.geojson"
    write_lines(path, tasks(), RECORD_SEPARATOR)
    return [path]


def grid(finished: FinishedMap, folder: Path) -> list[Path]:
    """Write `missing.geojson`: squares, ranked by how many buildings were added in them.

    Filters choose among the additions; what is mapped counts in full.
    """
    squares = Squares(finished.review.crs, SQUARE_M)
    for batch in finished.batches(BUILDING.layer):
        squares.add([f for f in batch if f["properties"]["status"] == Status.ADDED])
    label_statuses = Status.KEPT, Status.MOVED, Status.UNSEEN
    labels = replace(finished, statuses=label_statuses, min_confidence=None)
    for batch in labels.batches(BUILDING.layer):
        squares.add(batch)
    ranked = [(at, square) for at, square in squares.items() if square.added]
    ranked.sort(key=lambda item: -item[1].added)
    features = (
        {
            "type": "Feature",
            "properties": {
                "rank": rank,
                "missing": square.added,
                "mapped": square.labels,
                "missing_share": round(square.missing, 3),
            },
            "geometry": shapely.geometry.mapping(project(squares.polygon(*at), squares.crs, WGS84)),
        }
        for rank, (at, square) in enumerate(ranked, 1)
    )
    path = folder / "missing.geojson"
    write_collection(path, features, finished.notes)
    return [path]


def osm_object(name: str, columns: dict[str, Any]) -> str | None:
    """Return the OpenStreetMap object that a label is, like `way/1`, or None.

    A bare `osm_id` is a way, unless its sign or another column says otherwise.

    Args:
        name: The label's id.
        columns: The user's columns.
    """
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


def _task(properties: dict[str, Any]) -> dict[str, Any]:
    """Return a MapRoulette task's properties from those of a change or a reshape."""
    kind, name = properties["class"], osm_object(properties["id"], properties["tags"])
    subject = [kind, properties["id"]]
    if "replaces" in properties:
        subject.append(RESHAPES)  # its label may have a task for its move as well
        shown = SHOWN_AS[properties["kind"]]
        ask = f"The imagery shows this {kind} {shown}. Is the outline drawn here the right one?"
    elif properties["status"] == Status.UNSEEN:
        ask = f"The imagery does not show this {kind}. Is it gone, newer, or under trees?"
    else:
        move = f"{properties['dx_m']:+.1f} m east and {properties['dy_m']:+.1f} m north"
        where = f"{move} of the map"
        if "length_m" in properties:  # a line's ends may move opposite ways
            where = f"off the mapped line, at least in part (on average {move})"
        ask = f"The imagery shows this {kind} {where}. Which of the two is right?"
    digest = key(*subject).translate(str.maketrans("0123456789", "ghijklmnop"))
    return {
        "externalId": f"mapmend-{digest}",
        **({"@id": name, "osm_url": f"{SITE}/{name}"} if name else {}),
        "label": properties["id"],
        "instruction": ask,
        **{name: value for name, value in properties.items() if name not in NOT_IN_A_TASK},
    }
