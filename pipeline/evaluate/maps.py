"""Reading a map to score, be it a user's labels or mapmend's own output."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np
import shapely

from ...core.classes import CLASSES, FeatureClass
from ...core.errors import InputError
from ...sources import vectors
from ...sources.formats.layer import Layer
from ...sources.labels.osm import is_osm
from ...sources.labels.reader import OUR_PROPERTIES, read_labels
from ...sources.layers.choice import Chooser, layers_to_read
from ...sources.layers.own import own_layers
from ...tiling.grid import WGS84
from ...tiling.schema import LabelFrame
from ...tiling.stores import join, shapes

EQUAL_AREA = "EPSG:6933"
"""Metres over all the world, which are near enough to tell a layer of parcels from buildings."""


def read_map(paths: Sequence[Path]) -> LabelFrame:
    """Return the usable features of some files, in degrees, sorted into all of `CLASSES`.

    An addition has no tags, so by them it would be a building or a road. A feature is therefore
    also of a further class if its file or layer has that class's layer name, or if mapmend gave it
    that `class` property.
    """
    classes = list(CLASSES.values())
    frames: list[LabelFrame] = []
    for path in paths:
        if is_osm(path):
            frames += read_labels(path, WGS84, classes)
            continue
        for layer in _layers(path):
            frame = join(list(read_labels(path, WGS84, classes, layers=[layer])))
            if len(frame):
                frames.append(_with_declared_classes(frame, layer))
    return join([frame[frame.problem == ""] for frame in frames])


def read_class(paths: Sequence[Path], feature_class: FeatureClass) -> LabelFrame:
    """Return the usable features of some files, in degrees, as a class of the user's own."""
    layers = own_layers(feature_class.name, paths)
    frames = (read_labels(one.path, WGS84, [feature_class], layers=[one]) for one in layers)
    return join([frame[frame.problem == ""] for frame in chain.from_iterable(frames)])


def _layers(path: Path) -> list[Layer]:
    """Return a file's only layer, or those of several that a job would take as labels."""
    layers = vectors.find_layers(path)
    ours = {feature_class.layer for feature_class in CLASSES.values()}
    if len(layers) < 2 or all(layer.name in ours for layer in layers):
        return layers
    try:
        choices = Chooser(EQUAL_AREA, list(CLASSES.values())).choose(
            {str(path): [path]}, None, True
        )
    except InputError as error:
        raise InputError(f"{error} To score it, save the layer as a file of its own.") from None
    return layers_to_read(choices)[path]


def _with_declared_classes(frame: LabelFrame, layer: Layer) -> LabelFrame:
    """Return all of a layer's rows, with `kind` set where it declares a further class."""
    further = [other for other in CLASSES.values() if not other.is_base]
    if not further:
        return frame
    is_part = layer.path.suffix == ".geojsonl"  # a large layer is a folder of these
    names = layer.name, layer.path.parent.name if is_part else layer.path.stem
    properties, dimensions = _class_properties(layer), shapely.get_dimensions(shapes(frame))
    for feature_class in further:
        declared = (properties == feature_class.name) | (feature_class.layer in names)
        members = declared & (dimensions == feature_class.geometry)
        frame.loc[members, ["kind", "visible"]] = feature_class.name, True
    return frame


def _class_properties(layer: Layer) -> np.ndarray:
    """Return each row's `class` if mapmend wrote it, and otherwise None."""
    names = [
        row.get("class") if row.keys() >= OUR_PROPERTIES else None
        for batch in vectors.read_layer(layer)
        for row in batch.rows
    ]
    return np.array(names, object)
