"""OSM XML as JOSM saves it."""

import re
from collections.abc import Iterable, Mapping
from itertools import count, groupby
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import shapely

from ....core.files import atomic
from ....sources.labels.osm import Node

DECIMALS = 7
"""Of a degree, as OpenStreetMap stores them."""
LONGEST_VALUE = 255
NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
Tags = Mapping[str, str]


class Document:
    """Nodes, ways and relations. New ones get negative ids, and share a node at each place."""

    def __init__(self) -> None:
        self.objects: dict[str, dict[int, Element]] = {"node": {}, "way": {}, "relation": {}}
        self.places: dict[tuple[float, float], int] = {}
        self.new_ids = count(-1, -1)

    def node(self, lon: float, lat: float) -> int:
        """Return the id of the node at a place, which is new if there is none yet."""
        if (place := _place(lon, lat)) not in self.places:
            self.existing_node(Node(next(self.new_ids), 0, {}, lon, lat))
        return self.places[place]

    def existing_node(self, node: Node) -> int:
        """Add a node as it is, and return its id."""
        lon, lat = place = _place(node.lon, node.lat)
        element = self._add("node", node.id, node.version, node.tags)
        element.attrib |= {"lat": f"{lat:.{DECIMALS}f}", "lon": f"{lon:.{DECIMALS}f}"}
        self.places.setdefault(place, node.id)
        return node.id

    def way(self, nodes: Iterable[int], tags: Tags, number: int = 0, version: int = 0) -> Element:
        """Add a way through some nodes, and return it. Without a number it is new."""
        element = self._add("way", number or next(self.new_ids), version, tags)
        element[:0] = [Element("nd", ref=str(node)) for node in nodes]
        return element

    def line(self, line: shapely.Geometry, tags: Tags) -> Element:
        """Add a line or a ring in degrees as a new way, and return that."""
        nodes = (self.node(lon, lat) for lon, lat in shapely.get_coordinates(line).tolist())
        return self.way((node for node, _ in groupby(nodes)), tags)

    def geometry(self, geometry: shapely.Geometry, tags: Tags) -> None:
        """Add each part of a geometry in degrees as a new way, or as a multipolygon with holes."""
        for part in shapely.get_parts(geometry):
            if not shapely.get_num_interior_rings(part):
                self.line(part, tags)
                continue
            rings = [self.line(ring, {}) for ring in shapely.get_rings(part)]
            relation = self._add(
                "relation", next(self.new_ids), 0, {"type": "multipolygon", **tags}
            )
            relation[:0] = [
                Element("member", type="way", ref=ring.attrib["id"], role="inner" if n else "outer")
                for n, ring in enumerate(rings)
            ]

    def write(self, path: Path, upload: str, notes: Mapping[str, str]) -> None:
        """Write the file.

        Args:
            path: Where.
            upload: `false` makes JOSM ask before an upload, and `never` makes it refuse.
            notes: What the file says of itself.
        """
        root = Element("osm", version="0.6", generator="mapmend", upload=upload)
        SubElement(root, "note").text = "; ".join(f"{name}: {text}" for name, text in notes.items())
        for elements in self.objects.values():
            root.extend(elements.values())
        indent(root)
        with atomic(path) as file:
            ElementTree(root).write(file, "utf-8", xml_declaration=True)

    def _add(self, kind: str, number: int, version: int, tags: Tags) -> Element:
        element = self.objects[kind][number] = Element(kind, id=str(number))
        if version:
            element.set("version", str(version))
        for name, value in tags.items():
            SubElement(element, "tag", k=name, v=NOT_IN_XML.sub("", value)[:LONGEST_VALUE])
        return element


def _place(lon: float, lat: float) -> tuple[float, float]:
    return round(lon, DECIMALS), round(lat, DECIMALS)
