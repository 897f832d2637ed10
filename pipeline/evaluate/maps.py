"""Reading a map to score, be it a user's labels or mapmend's own output."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyogrio
import shapely

from ...core.classes import BASE_CLASSES, CLASSES
from ...tiling import vectors
from ...tiling.grid import WGS84
from ...tiling.labels.osm import is_osm
from ...tiling.labels.reader import OUR_PROPERTIES, read_labels
from ...tiling.schema import LabelFrame
from ...tiling.stores import join, shapes


def read_map(paths: Sequence[Path]) -> LabelFrame:
    """Return the usable features of some files, in degrees, sorted into all of `CLASSES`.

    An addition has no tags, so by them it would be a building or a road. A feature is therefore
    also of a further class if its file or layer has that class's layer name, or if mapmend gave it
    that `class` property.
    """
    frames = []
    for path in paths:
        frame = join(list(read_labels(path, WGS84, list(CLASSES.values()))))
        if len(frame):
            frame = _with_declared_classes(frame, path)
            frames.append(frame[frame.problem == ""])
    return join(frames)


def _with_declared_classes(frame: LabelFrame, path: Path) -> LabelFrame:
    """Return all of a file's rows, with `kind` set where the file declares a further class."""
    further = [other for other in CLASSES.values() if other not in BASE_CLASSES]
    if not further or is_osm(path):
        return frame
    layers, properties = _layer_names(path, len(frame)), _class_properties(path)
    dimensions = shapely.get_dimensions(shapes(frame))
    for feature_class in further:
        declared = (layers == feature_class.layer) | (properties == feature_class.name)
        members = declared & (dimensions == feature_class.geometry)
        frame.loc[members, ["kind", "visible"]] = feature_class.name, True
    return frame


def _layer_names(path: Path, rows: int) -> np.ndarray:
    """Return the name of each row's layer: the file's own, unless a GeoPackage has several."""
    if path.suffix.lower() == ".gpkg":
        names = [name for name, geometry_type in pyogrio.list_layers(path) if geometry_type]
        if len(names) > 1 or names[0] in (other.layer for other in CLASSES.values()):
            infos = [pyogrio.read_info(path, name, force_feature_count=True) for name in names]
            return np.repeat(names, [info["features"] for info in infos])
    is_part = path.suffix == ".geojsonl"  # a large layer is a folder of these
    return np.repeat(path.parent.name if is_part else path.stem, rows)


def _class_properties(path: Path) -> np.ndarray:
    """Return each row's `class` if mapmend wrote it, and otherwise None."""
    names = [
        row.get("class") if row.keys() >= OUR_PROPERTIES else None
        for batch in vectors.read_batches(path)
        for row in batch.rows
    ]
    return np.array(names, object)
