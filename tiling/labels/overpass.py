"""Checking and converting the JSON replies of Overpass, streamed."""

import codecs
import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import ijson
import osmium
from osmium.osm import mutable

UNUSED_IDS = 2**50
"""The first id for the nodes of inline geometry, far above any real one."""


def is_reply(path: Path) -> bool:
    """Return whether a file begins as a JSON reply of Overpass does."""
    with path.open("rb") as file:
        return bool(re.match(rb'[^\[]*"elements"\s*:', file.read(4096)))


def check_reply(path: Path) -> None:
    """Raise `ValueError` unless a reply is whole.

    A query that timed out says so only in a remark.
    """
    for remark in _items(path, "remark"):
        raise ValueError(f'Overpass remarks "{remark}"')
    if not is_reply(path):
        raise ValueError("it lists no elements")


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

        for element in _items(path, "elements.item"):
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


def _items(path: Path, prefix: str) -> Iterator[Any]:
    """Yield the values at an ijson prefix of a JSON file."""
    with path.open("rb") as file:
        if file.read(3) != codecs.BOM_UTF8:
            file.seek(0)
        try:
            yield from ijson.items(file, prefix, use_float=True)
        except ijson.JSONError:
            raise ValueError("its JSON is damaged or cut short") from None
