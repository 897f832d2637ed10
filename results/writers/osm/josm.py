"""The additions as OSM XML, fitted to the map as it was given, since that does not move."""

import logging
import re
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import shapely

from ....sources.labels.osm import Way, is_osm, read_ways
from ....tiling.grid import WGS84, project
from ...finished import FinishedMap
from ..fitting import SAME_M
from .additions import Joined, fitted_additions
from .document import Document
from .extracts import has_whole_ways

COPY = "mapmend:copy_of"
"""The key that marks the stand-in for a label. Its value is the label's id."""
log = logging.getLogger("mapmend")


def osm_xml(finished: FinishedMap, folder: Path) -> list[Path]:
    """Write `additions.osm`: the additions, and the ways that they join.

    Those are OpenStreetMap's own where the labels' files have them whole, with versions. Any other
    is a copy that an upload would duplicate, so JOSM is then told to refuse one.
    """
    view, (new, met) = finished.view, fitted_additions(finished)
    document, ways = Document(), _own_ways(view.labels.files, [label.id for label in met])
    copies = [one for one in met if not _add_way(document, ways.get(one.id), one, view.crs)]
    for label in copies:
        line = shapely.snap(label.line, shapely.multipoints(label.junctions), SAME_M)
        marked = dict([label.feature_class.tag, (COPY, label.id)])
        document.geometry(project(line, view.crs, WGS84), marked)
    for shape, tagged in new:
        document.geometry(shape, tagged)
    path = folder / "additions.osm"
    document.write(path, "never" if copies else "false", view.labels.notes)
    if copies:
        log.warning(
            "Warning: the labels' files do not show that %d way(s) that additions join are whole, "
            "or lack their nodes and versions. %s has copies of those, tagged %s, and JOSM will "
            "not upload it. Merge the additions alone into freshly downloaded data.",
            *(len(copies), path.name, COPY),
        )
    return [path]


def _own_ways(paths: Sequence[Path], names: Collection[str]) -> dict[str, Way]:
    """Return by a label's id the way that it was read from, if that is known to be whole."""
    ids = {int(match[1]) for name in names if (match := re.fullmatch(r"way/(\d+)", name))}
    files = [path for path in paths if ids and path.is_file() and is_osm(path)]
    own: dict[str, Way] = {}
    for path in reversed(files):
        if (ways := read_ways(path, ids)) and has_whole_ways(path):
            own |= {f"way/{way.id}": way for way in ways}
    return own


def _add_way(document: Document, way: Way | None, label: Joined, crs: str) -> bool:
    """Add a label's own way with a node at each junction, if that is safe. Return whether it is.

    The way keeps all of its tags and nodes. Its version makes the server refuse the upload if
    somebody has edited it since.
    """
    if not (way and way.version and all(node.version for node in way.nodes)):
        return False
    line = project(shapely.LineString([(node.lon, node.lat) for node in way.nodes]), WGS84, crs)
    if line.hausdorff_distance(label.line) > SAME_M:
        return False
    nodes = [document.existing_node(node) for node in way.nodes]
    xy = shapely.get_coordinates(line)
    for junction in map(shapely.Point, label.junctions):
        if junction.distance(shapely.multipoints(xy)) > SAME_M:
            after = junction.distance(shapely.linestrings(np.stack([xy[:-1], xy[1:]], 1))).argmin()
            nodes.insert(after + 1, document.node(*project(junction, crs, WGS84).coords[0]))
            xy = np.insert(xy, after + 1, junction.coords[0], 0)
    element = document.way(nodes, way.tags, way.id, way.version)
    if len(nodes) > len(way.nodes):
        element.set("action", "modify")
    return True
