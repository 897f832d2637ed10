"""Buildings and roads from OpenStreetMap files, streamed.

Relations, nodes and ways each get a pass, so their order in the file does not matter.
"""

import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, groupby, islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import osmium
import shapely
from osmium.osm import NODE, NOTHING, RELATION, WAY

from ...core.errors import InputError
from ..vectors import Batch
from . import overpass

FORMATS = {".pbf": "pbf", ".osm": "osm", ".osm.bz2": "osm.bz2", ".osm.gz": "osm.gz"}
BATCH = 20_000
CUT = "some of its nodes are not in the file"


class _Feature(NamedTuple):
    id: str
    tags: dict[str, str]
    wkb: str | bytes | None
    """With a problem, just enough to tell where it lies."""
    problem: str = ""


def is_osm(path: Path) -> bool:
    return bool(_format(path)) or (path.is_file() and overpass.is_reply(path))


def read_osm(path: Path) -> Iterator[Batch]:
    try:
        with tempfile.TemporaryDirectory() as folder:
            features = _features(_readable(path, Path(folder)))
            while batch := list(islice(features, BATCH)):
                ids, tags, wkb, problems = map(list, zip(*batch))
                yield Batch(shapely.from_wkb(np.array(wkb, object)), tags, ids, problems)
    except (RuntimeError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"Cannot read {path} as OpenStreetMap data: {error}. Fetch or save it again."
        ) from error


def timestamp(path: Path) -> str | None:
    """The day of the data, where the file states it."""
    if _format(path) == "pbf":
        with osmium.io.Reader(osmium.io.File(path, "pbf"), NOTHING) as reader:
            return reader.header().get("osmosis_replication_timestamp")[:10] or None
    with path.open("rb") as file:
        stated = re.search(rb'osm_base"?\s*[:=]\s*"(\d{4}-\d\d-\d\d)', file.read(4096))
    return stated[1].decode() if stated else None


def check_whole(pbf: Path) -> None:
    """Raise `RuntimeError` if a block is cut or fails its checksum."""
    osmium.apply(osmium.io.Reader(osmium.io.File(pbf, "pbf")))


def _format(path: Path) -> str | None:
    return next((kind for end, kind in FORMATS.items() if path.name.lower().endswith(end)), None)


def _readable(path: Path, scratch: Path) -> osmium.io.File:
    if not (kind := _format(path)):
        overpass.to_pbf(path, scratch / "reply.pbf")
        return osmium.io.File(scratch / "reply.pbf")
    with path.open("rb") as file:
        file.seek(-min(path.stat().st_size, 1000), os.SEEK_END)
        if kind == "osm" and b"<remark>" in file.read():
            raise ValueError("it ends in a remark of Overpass, so its query did not finish")
    return osmium.io.File(path, kind)


def _features(file: osmium.io.File) -> Iterator[_Feature]:
    def objects(entities: Any, *handlers: Any) -> Iterator[Any]:
        with osmium.io.Reader(file, entities) as reader:
            every: Any = osmium.OsmFileIterator(reader, *handlers)
            yield from (item for item in every if not item.deleted)

    buildings = osmium.filter.KeyFilter("building")
    relations = [
        (r.id, dict(r.tags), list({m.ref: None for m in r.members if m.type == "w"}))
        for r in objects(RELATION, buildings)
    ]
    members: dict[int, Any] = {way: None for _, _, ways in relations for way in ways}
    locations = osmium.NodeLocationsForWays(osmium.index.create_map("sparse_file_array"))
    locations.ignore_errors()
    factory = osmium.geom.WKBFactory()
    for node in objects(NODE, locations, buildings):
        point = factory.create_point(node) if node.location.valid() else None
        yield _Feature(f"node/{node.id}", {}, point, "a point")

    unsaved = _Unsaved(objects(NODE))
    for way in objects(WAY, locations):
        wanted = "building" in way.tags or "highway" in way.tags
        if wanted or way.id in members:
            wkb, whole = _line(way, factory, unsaved)
            if whole and way.id in members:
                members[way.id] = wkb
            if wanted:
                yield _way(way, wkb, whole)
    for number, tags, ways in relations:
        yield _relation(f"relation/{number}", tags, [members[way] for way in ways])


class _Unsaved:
    """Places of the nodes with negative ids, as JOSM gives to new ones. osmium keeps none."""

    def __init__(self, nodes: Iterator[Any]) -> None:
        self.nodes, self.places = nodes, dict[int, tuple[float, float]]()

    def place(self, node: Any) -> tuple[float, float] | None:
        if node.location.valid():
            return node.lon, node.lat
        if node.ref < 0:  # the nodes are read at the first need, and are used up after that
            self.places |= {
                n.id: (n.lon, n.lat) for n in self.nodes if n.id < 0 and n.location.valid()
            }
        return self.places.get(node.ref)


def _line(way: Any, factory: Any, unsaved: _Unsaved) -> tuple[str | bytes | None, bool]:
    """The stretches of a way between its missing nodes, and whether it has none missing."""
    with suppress(osmium.InvalidLocationError, RuntimeError):
        return factory.create_linestring(way), True
    places = [unsaved.place(node) for node in way.nodes]
    runs = [list(run) for known, run in groupby(places, bool) if known]
    lines = [shapely.LineString(run) for run in runs if len(set(run)) > 1]
    if not lines:
        return shapely.Point(runs[0][0]).wkb if runs else None, all(places)
    return (lines[0] if len(lines) == 1 else shapely.MultiLineString(lines)).wkb, all(places)


def _way(way: Any, wkb: str | bytes | None, whole: bool) -> _Feature:
    tags, problem = dict(way.tags), ""
    if "highway" not in tags:
        ends = wkb and (way.is_closed() or shapely.from_wkb(wkb).is_closed)
        problem = CUT if not whole else "" if ends else "its outline is not closed"
    elif not whole and shapely.get_dimensions(shapely.from_wkb(wkb)) < 1:
        problem = CUT
    return _Feature(f"way/{way.id}", tags, wkb, problem)


def _relation(name: str, tags: dict[str, str], members: list[str | bytes | None]) -> _Feature:
    lines = shapely.union_all(shapely.from_wkb(np.array(members, object)))
    if tags.pop("type", None) not in ("multipolygon", "boundary"):
        return _Feature(name, tags, lines.wkb, "a relation that is not a multipolygon")
    if not all(members):
        return _Feature(name, tags, lines.wkb, "some of its ways or nodes are not in the file")
    if (area := _enclosed(shapely.from_wkb(np.array(members, object)))).is_empty:
        return _Feature(name, tags, lines.wkb, "its outline is not closed")
    return _Feature(name, tags, area.wkb)


def _enclosed(ways: np.ndarray) -> shapely.Geometry:
    """Empty unless every ring closes. An edge that two rings share bounds neither."""
    edges = Counter(frozenset(pair) for way in ways for pair in pairwise(way.coords))
    walls = [list(edge) for edge, count in edges.items() if count % 2 and len(edge) == 2]
    if any(count % 2 for count in Counter(chain.from_iterable(walls)).values()):
        return shapely.Polygon()
    return shapely.build_area(shapely.node(shapely.MultiLineString(walls)))
