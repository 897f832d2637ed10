"""Whether an OpenStreetMap file has its ways whole.

Some tools cut a way at an extract's edge by dropping its references to the nodes outside. It keeps
its id and version, so nothing in the way shows the loss, and an upload would cut the real one.
"""

from pathlib import Path

import numpy as np
import osmium
from osmium.osm import NODE, NOTHING, WAY

from ....sources.labels.osm import FORMATS
from ....sources.services.overpass import is_reply

BEYOND_DEGREES = 1e-4
"""A node counts as outside a file's bounds from about 10 m on."""


def has_whole_ways(path: Path) -> bool:
    """Return whether a file is known to list every node of each of its ways.

    Overpass and Geofabrik always do. Any other file must show that it was not cut so: by a
    reference to a node that it lacks, or by ways that leave its stated bounds on all four sides.
    """
    if is_reply(path):
        return True
    kind = next(kind for end, kind in FORMATS.items() if path.name.lower().endswith(end))
    file = osmium.io.File(path, kind)
    with osmium.io.Reader(file, NOTHING) as reader:
        header = reader.header()
    generator, origin = header.get("generator"), header.get("osmosis_replication_base_url")
    is_geofabriks = generator.startswith("osmium/") and "download.geofabrik.de/" in origin
    return generator.startswith("Overpass API") or is_geofabriks or _shows_it(file, header.box())


def _shows_it(file: osmium.io.File, box: osmium.osm.Box) -> bool:
    """Return whether a file's ways name a missing node, or leave a box on all sides."""
    edges = np.full(4, np.inf)  # each is passed by a larger one of lon, lat, -lon and -lat
    if box.valid():
        low, high = box.bottom_left, box.top_right
        edges = np.array([high.lon, high.lat, -low.lon, -low.lat]) + BEYOND_DEGREES
    is_passed = np.zeros(4, bool)
    ways = osmium.FileProcessor(file, NODE | WAY).with_locations("sparse_file_array")
    for way in ways.with_filter(osmium.filter.EntityFilter(WAY)):
        assert isinstance(way, osmium.osm.Way)
        for end in (way.nodes[0], way.nodes[-1]) if len(way.nodes) else ():
            if end.location.valid():
                is_passed |= [end.lon, end.lat, -end.lon, -end.lat] > edges
            elif end.ref > 0:  # osmium keeps no place of a node that an editor has not uploaded
                return True
        if is_passed.all():
            return True
    return False
