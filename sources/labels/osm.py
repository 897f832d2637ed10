"""Streaming the labels of OpenStreetMap files.

Relations, nodes and ways each get a pass, so their order in the file does not matter.
"""

import bz2
import gzip
import os
import re
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, groupby, islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple
from xml.parsers import expat

import numpy as np
import osmium
import shapely
from osmium.osm import NODE, NOTHING, RELATION, WAY

from ...core.classes import FeatureClass
from ...core.errors import InputError
from ..services.overpass import is_reply
from ..vectors import NOT_CLOSED, Batch
from . import overpass
from .tags import has_tag, lower

FORMATS = {".pbf": "pbf", ".osm": "osm", ".osm.bz2": "osm.bz2", ".osm.gz": "osm.gz"}
"""By the end of a file's name, osmium's name for its format."""
XML_OPENERS: dict[str | None, Any] = {"osm": open, "osm.bz2": bz2.open, "osm.gz": gzip.open}
BATCH = 20_000
"""Features in a batch."""
CUT = "some of its nodes are not in the file"


class _Feature(NamedTuple):
    """An OpenStreetMap object with its geometry in degrees, and why it cannot be used, if so."""

    id: str
    tags: dict[str, str]
    wkb: str | bytes | None
    """With a problem, just enough to tell where it lies."""
    problem: str = ""
    created: str = ""


class Node(NamedTuple):
    """A node as its file has it. The version is 0 if the file does not say."""

    id: int
    version: int
    tags: dict[str, str]
    lon: float
    lat: float


class Way(NamedTuple):
    """A way as its file has it. The version is 0 if the file does not say."""

    id: int
    version: int
    tags: dict[str, str]
    nodes: list[Node]


def is_osm(path: Path) -> bool:
    """Return whether a file is OpenStreetMap data: by its name, or as a reply of Overpass."""
    return bool(_format(path)) or (path.is_file() and is_reply(path))


def read_osm(path: Path, classes: Sequence[FeatureClass]) -> Iterator[Batch]:
    """Yield the objects that have the tag of one of `classes`, in batches.

    A way is a line, even if it is closed, and a multipolygon relation is a polygon. An object that
    cannot be used, such as a node, comes with its problem.
    """
    with _explained(path), tempfile.TemporaryDirectory() as folder:
        features = _features(_readable(path, Path(folder)), classes, _deleted(path))
        while batch := list(islice(features, BATCH)):
            ids, tags, wkb, problems, created = map(list, zip(*batch))
            geometries = shapely.from_wkb(np.array(wkb, object))
            yield Batch(geometries, tags, ids, problems, created=created)


def read_ways(path: Path, ids: Collection[int]) -> list[Way]:
    """Return those of some ways that a file holds with all of their nodes."""
    with _explained(path), tempfile.TemporaryDirectory() as folder:
        file = _readable(path, Path(folder))
        found = [
            (way.id, way.version, dict(way.tags), [node.ref for node in way.nodes])
            for way in osmium.FileProcessor(file, WAY).with_filter(osmium.filter.IdFilter(ids))
            if isinstance(way, osmium.osm.Way)
        ]
        wanted = {ref for *_, refs in found for ref in refs if 0 < ref < overpass.UNUSED_IDS}
        nodes = {
            node.id: Node(node.id, node.version, dict(node.tags), node.lon, node.lat)
            for node in osmium.FileProcessor(file, NODE).with_filter(osmium.filter.IdFilter(wanted))
            if isinstance(node, osmium.osm.Node) and node.location.valid()
        }
    return [
        Way(number, version, tags, [nodes[ref] for ref in refs])
        for number, version, tags, refs in found
        if nodes.keys() >= {*refs}
    ]


def timestamp(path: Path) -> str | None:
    """Return the day of the data as YYYY-MM-DD, if the file states it."""
    if _format(path) == "pbf":
        with _explained(path), osmium.io.Reader(osmium.io.File(path, "pbf"), NOTHING) as reader:
            return reader.header().get("osmosis_replication_timestamp")[:10] or None
    with path.open("rb") as file:
        stated = re.search(rb'osm_base"?\s*[:=]\s*"(\d{4}-\d\d-\d\d)', file.read(4096))
    return stated[1].decode() if stated else None


def check_whole(pbf: Path) -> None:
    """Raise `RuntimeError` if a block is cut or fails its checksum."""
    osmium.apply(osmium.io.Reader(osmium.io.File(pbf, "pbf")))


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    """Turn osmium's error in reading a file into one that names the file and the remedy."""
    try:
        yield
    except (RuntimeError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"Cannot read {path} as OpenStreetMap data: {error}. Fetch or save it again."
        ) from error


def _format(path: Path) -> str | None:
    """Return osmium's name for a file's format, or None if its name shows none."""
    return next((kind for end, kind in FORMATS.items() if path.name.lower().endswith(end)), None)


def _readable(path: Path, scratch: Path) -> osmium.io.File:
    """Return a file that osmium can read. A reply of Overpass is converted into `scratch`."""
    if not (kind := _format(path)):
        overpass.to_pbf(path, scratch / "reply.pbf")
        return osmium.io.File(scratch / "reply.pbf")
    with path.open("rb") as file:
        file.seek(-min(path.stat().st_size, 1000), os.SEEK_END)
        if kind == "osm" and b"<remark>" in file.read():
            raise ValueError("it ends in a remark of Overpass, so its query did not finish")
    return osmium.io.File(path, kind)


def _deleted(path: Path) -> set[tuple[str, int]]:
    """Return the type's initial and the id of each object that an editor marked as deleted.

    JOSM keeps these in its XML with `action="delete"`, which osmium does not read.
    """
    deleted = set()

    def note(element: str, attributes: dict[str, str]) -> None:
        if attributes.get("action") == "delete":
            deleted.add((element[0], int(attributes["id"])))

    if opener := XML_OPENERS.get(_format(path)):
        parser = expat.ParserCreate()
        parser.StartElementHandler = note
        with opener(path, "rb") as file, suppress(expat.ExpatError, EOFError, OSError):
            parser.ParseFile(file)  # if it is damaged, osmium says how
    return deleted


def _features(
    file: osmium.io.File, classes: Sequence[FeatureClass], deleted: set[tuple[str, int]]
) -> Iterator[_Feature]:
    """Yield the wanted nodes, then ways, then relations, less the deleted ones."""

    def objects(entities: Any, *handlers: Any) -> Iterator[Any]:
        with osmium.io.Reader(file, entities) as reader:
            every: Any = osmium.OsmFileIterator(reader, *handlers)
            for item in every:
                if not (item.deleted or (deleted and (item.type_str(), item.id) in deleted)):
                    yield item

    polygon_classes = [feature_class for feature_class in classes if feature_class.is_polygon]
    line_classes = [feature_class for feature_class in classes if not feature_class.is_polygon]
    keyed = osmium.filter.KeyFilter(*(feature_class.tag[0] for feature_class in polygon_classes))
    relations = [
        (relation.id, dict(relation.tags), _member_ways(relation), _created(relation))
        for relation in objects(RELATION, keyed)
        if _is_wanted(relation.tags, polygon_classes)
    ]
    members: dict[int, Any] = {way: None for _, _, ways, _ in relations for way in ways}
    locations = osmium.NodeLocationsForWays(osmium.index.create_map("sparse_file_array"))
    locations.ignore_errors()
    factory = osmium.geom.WKBFactory()
    for node in objects(NODE, locations, keyed):
        if _is_wanted(node.tags, polygon_classes):
            point = factory.create_point(node) if node.location.valid() else None
            yield _Feature(f"node/{node.id}", {}, point, "a point")

    unsaved = _Unsaved(objects(NODE))
    for way in objects(WAY, locations):
        wanted = _is_wanted(way.tags, classes)
        if wanted or way.id in members:
            wkb, whole = _line(way, factory, unsaved)
            if whole and way.id in members:
                members[way.id] = wkb
            if wanted:
                yield _way(way, wkb, whole, _is_wanted(way.tags, line_classes))
    for number, tags, ways, created in relations:
        relation = _relation(f"relation/{number}", tags, [members[way] for way in ways])
        yield relation._replace(created=created)


def _created(item: Any) -> str:
    """Return the day on which an object was first mapped, or "" if its file cannot tell.

    A file holds the time of the last edit alone, so only a never edited object has a date.
    """
    is_first = item.version == 1 and item.timestamp.year > 1970  # osmium's time for none
    return item.timestamp.date().isoformat() if is_first else ""


def _is_wanted(tags: Any, classes: Sequence[FeatureClass]) -> bool:
    """Return whether osmium's tags mark an object as of one of some classes.

    A base class takes every object with its key: `building=no` is read, and is not visible.
    """
    for feature_class in classes:
        if feature_class.tag[0] not in tags:
            continue
        if feature_class.is_base or has_tag(lower(dict(tags)), feature_class):
            return True
    return False


def _member_ways(relation: Any) -> list[int]:
    """Return the ids of a relation's ways, each once, in their order."""
    return list(dict.fromkeys(member.ref for member in relation.members if member.type == "w"))


class _Unsaved:
    """Places of the nodes with negative ids, as JOSM gives to new ones. osmium keeps none."""

    def __init__(self, nodes: Iterator[Any]) -> None:
        self.nodes = nodes
        self.places: dict[int, tuple[float, float]] = {}

    def place(self, node: Any) -> tuple[float, float] | None:
        """Return the longitude and latitude of a way's node, or None if the file lacks it."""
        if node.location.valid():
            return node.lon, node.lat
        if node.ref < 0:  # the nodes are read at the first need, and are used up after that
            self.places |= {
                n.id: (n.lon, n.lat) for n in self.nodes if n.id < 0 and n.location.valid()
            }
        return self.places.get(node.ref)


def _line(way: Any, factory: Any, unsaved: _Unsaved) -> tuple[str | bytes | None, bool]:
    """Return as WKB the stretches of a way between its missing nodes, and if it is whole."""
    with suppress(osmium.InvalidLocationError, RuntimeError):
        return factory.create_linestring(way), True
    places = [unsaved.place(node) for node in way.nodes]
    runs = [list(run) for known, run in groupby(places, bool) if known]
    lines = [shapely.LineString(run) for run in runs if len(set(run)) > 1]
    whole = all(places)
    if len(lines) > 1:
        return shapely.MultiLineString(lines).wkb, whole
    if lines:
        return lines[0].wkb, whole
    if runs:
        return shapely.Point(runs[0][0]).wkb, whole
    return None, whole


def _way(way: Any, wkb: str | bytes | None, whole: bool, is_line: bool) -> _Feature:
    """Return a way as a feature. A line may have gaps; an outline must be whole and closed."""
    problem = ""
    if is_line:
        if not whole and shapely.get_dimensions(shapely.from_wkb(wkb)) < 1:
            problem = CUT
    elif not whole:
        problem = CUT
    elif not (wkb and (way.is_closed() or shapely.from_wkb(wkb).is_closed)):
        problem = NOT_CLOSED
    return _Feature(f"way/{way.id}", dict(way.tags), wkb, problem, _created(way))


def _relation(name: str, tags: dict[str, str], members: list[str | bytes | None]) -> _Feature:
    """Return a relation as a polygon, from the WKB of its ways (None for one that is cut)."""
    ways = shapely.from_wkb(np.array(members, object))
    lines = shapely.union_all(ways)
    if tags.pop("type", None) not in ("multipolygon", "boundary"):
        return _Feature(name, tags, lines.wkb, "a relation that is not a multipolygon")
    if not all(members):
        return _Feature(name, tags, lines.wkb, "some of its ways or nodes are not in the file")
    area = _enclosed(ways)
    if area.is_empty:
        return _Feature(name, tags, lines.wkb, NOT_CLOSED)
    return _Feature(name, tags, area.wkb)


def _enclosed(ways: np.ndarray) -> shapely.Geometry:
    """Return the area within some ways, which is empty unless every ring closes.

    An edge that two rings share bounds neither.
    """
    edges = Counter(frozenset(pair) for way in ways for pair in pairwise(way.coords))
    walls = [list(edge) for edge, count in edges.items() if count % 2 and len(edge) == 2]
    if any(count % 2 for count in Counter(chain.from_iterable(walls)).values()):
        return shapely.Polygon()
    return shapely.build_area(shapely.node(shapely.MultiLineString(walls)))
