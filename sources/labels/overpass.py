"""Converting the JSON replies of Overpass, streamed."""

from itertools import count
from pathlib import Path
from typing import Any

import osmium
from osmium.osm import mutable

from ..services.overpass import check_reply, items

UNUSED_IDS = 2**50
"""The first id for the nodes of inline geometry, far above any real one."""


def to_pbf(path: Path, target: Path) -> None:
    """Write a reply's objects to the PBF file `target`, for osmium to read.

    Inline geometry, from `out geom`, becomes nodes and ways.
    """
    check_reply(path)
    spare = count(UNUSED_IDS)
    with osmium.SimpleWriter(target) as writer:

        def add_way(number: int, element: dict[str, Any]) -> None:
            nodes = element.get("nodes", [])
            if "geometry" in element:
                nodes = [next(spare) for _ in element["geometry"]]
                for node, point in zip(nodes, element["geometry"]):
                    if point:
                        writer.add_node(mutable.Node(id=node, location=_location(point)))
            writer.add_way(mutable.Way(id=number, nodes=nodes, **_about(element)))

        for element in items(path, "elements.item"):
            number, about = element["id"], _about(element)
            if element["type"] == "node" and "lat" in element:
                writer.add_node(mutable.Node(id=number, location=_location(element), **about))
            elif element["type"] == "way":
                add_way(number, element)
            elif element["type"] == "relation":
                ways = [member for member in element.get("members", []) if member["type"] == "way"]
                for member in ways:
                    if "geometry" in member:
                        add_way(member["ref"], member)
                members = [("w", member["ref"], member["role"]) for member in ways]
                writer.add_relation(mutable.Relation(id=number, members=members, **about))


def _about(element: dict[str, Any]) -> dict[str, Any]:
    return {name: element.get(name) for name in ("tags", "version", "timestamp")}


def _location(point: dict[str, float]) -> tuple[float, float]:
    return point["lon"], point["lat"]
