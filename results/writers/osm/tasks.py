"""Challenges for MapRoulette."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from ....core.files import key, write_json
from ....core.status import Change, Proposal, Status
from ....sources.labels.tags import lower
from ...features import to_geojson
from ...finished import FinishedMap
from ...layers import CHANGES, RESHAPES, is_change, is_routine
from ...review import MISPLACED, RESHAPED, Decision
from ..geojson import write_lines

MOST_TASKS = 25_000
"""In a file. A challenge takes 50,000 with its finished ones, so this leaves room for a rebuild."""
CHALLENGE = {
    "name": "Check the map against the imagery",
    "description": "Places where a model found that aerial imagery and the map disagree.",
    "instruction": (
        "**{{instruction}}**\n\n"
        "A model found this by comparing the map with aerial imagery, and it may be wrong. Look at "
        "the newest imagery that you have, and allow for its offset. Edit only what you can see "
        "for yourself. If the map is right, choose *Not an Issue*."
    ),
    "checkinComment": "Checked against aerial imagery #mapmend",
    "osmIdProperty": "externalId",
}
"""By the names in MapRoulette's API. Mappers see a task's `instruction` only where the challenge's
own quotes it, and without `osmIdProperty` one object's tasks would replace each other."""
SITE = "https://www.openstreetmap.org"
RECORD_SEPARATOR = b"\x1e"
"""Starts each line of a GeoJSON text sequence (RFC 8142)."""
TYPE_COLUMNS = "osm_type", "element_type", "element"
"""Those in which programs say whether an `osm_id` is a way's or a relation's."""
NOT_IN_A_TASK = "id", "tags"
SHOWN_AS = {
    Proposal.EXTENDED: "larger than it is mapped",
    Proposal.REDUCED: "smaller than it is mapped",
    Proposal.SPLIT: "as several",
}
"""A task's words for each kind of reshape."""


def maproulette(finished: FinishedMap, folder: Path) -> list[Path]:
    """Write the tasks into `maproulette.geojson`, `maproulette-2.geojson` and so on.

    `maproulette-challenge.json` has the settings for the challenge that each file becomes.
    """
    tasks, paths = _tasks(finished), list[Path]()
    while (some := [*islice(tasks, MOST_TASKS)]) or not paths:
        number = f"-{len(paths) + 1}" if paths else ""
        paths.append(folder / f"maproulette{number}.geojson")
        write_lines(paths[-1], some, RECORD_SEPARATOR)
    for stale in {*folder.glob("maproulette-[0-9]*.geojson")} - {*paths}:
        stale.unlink()
    write_json(challenge := folder / "maproulette-challenge.json", CHALLENGE)
    return [*paths, challenge]


def _tasks(finished: FinishedMap) -> Iterator[dict[str, Any]]:
    """Yield a task for each misplaced, unseen or reshaped label.

    Routine moves get tasks only if they are asked for. An accepted change is not yet in
    OpenStreetMap, so its task stays; a rejected one's goes.
    """
    view = finished.view
    nouns = {feature_class.name: feature_class.noun for feature_class in view.classes}
    lists_routine = finished.takes_routine or Status.MOVED in finished.statuses
    for table in map(finished.filtered, finished.reviewed()):
        is_task = is_change(table) & table.question.isin([MISPLACED, Status.UNSEEN, RESHAPED])
        is_task |= is_routine(table) & lists_routine
        asked = finished.for_the_public(table[is_task & (table.review != Decision.REJECTED)])
        for feature in to_geojson(asked, view.crs, CHANGES):
            words = _task(feature["properties"], nouns[feature["properties"]["class"]])
            task = feature | {"properties": words | view.labels.notes}
            yield {"type": "FeatureCollection", "features": [task]}


def osm_object(name: str, columns: dict[str, Any]) -> str | None:
    """Return the OpenStreetMap object that a label is, like `way/1`, or None.

    A way and a relation may share a number, so a bare `osm_id` tells neither.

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
    stated = next((tags[name][:1] for name in TYPE_COLUMNS if tags.get(name)), "")
    is_gdals = "osm_way_id" in map(str.lower, columns)  # its `osm_id` holds relations alone
    if tags.get("osm_way_id") or (stated == "w" and not number[1]):
        return f"way/{number[2]}"
    return f"relation/{number[2]}" if number[1] or is_gdals or stated == "r" else None


def _task(properties: dict[str, Any], noun: str) -> dict[str, Any]:
    """Return a MapRoulette task's properties from those of a change to a `noun`."""
    kind, name = properties["class"], osm_object(properties["id"], properties["tags"])
    subject = [kind, properties["id"]]
    if properties["status"] == RESHAPED:
        subject.append(RESHAPES)  # its label may have a task for its move as well
        shown = SHOWN_AS[properties["kind"]]
        ask = f"The imagery shows this {noun} {shown}. Is the outline drawn here the right one?"
    elif properties.get("change") == Change.GONE:
        ask = f"This {noun} is missing from the later of two photos. Is it gone?"
    elif properties["status"] == Status.UNSEEN:
        ask = f"The imagery does not show this {noun}. Is it gone, newer, or under trees?"
    else:
        move = f"{properties['dx_m']:+.1f} m east and {properties['dy_m']:+.1f} m north"
        where = f"{move} of the map"
        if "length_m" in properties:  # a line's ends may move opposite ways
            where = f"off the mapped line, at least in part (on average {move})"
        ask = f"The imagery shows this {noun} {where}. Which of the two is right?"
    digest = key(*subject).translate(str.maketrans("0123456789", "ghijklmnop"))
    return {
        "externalId": f"mapmend-{digest}",
        **({"@id": name, "osm_url": f"{SITE}/{name}"} if name else {}),
        "label": properties["id"],
        "instruction": ask,
        **{name: value for name, value in properties.items() if name not in NOT_IN_A_TASK},
    }
