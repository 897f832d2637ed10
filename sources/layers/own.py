"""Which layers of the user's files hold a class of their own, and whether as polygons or lines."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import shapely

from ...core.classes import Geometry
from ...core.errors import InputError
from .. import vectors
from ..formats.layer import Layer
from ..labels.osm import is_osm
from .choice import LayerChoice, dataset, is_called, layer_names
from .names import meaning
from .samples import SAMPLE


def own_layers(name: str, paths: Sequence[Path], named: Collection[str] = ()) -> list[Layer]:
    """Return the layers that hold a class's labels: one dataset of each file.

    Args:
        name: The class's. Among a file's several layers, one of this name is taken.
        paths: The class's files.
        named: The layers that the user named. One is taken if none has the class's name.
    """
    if osm := next(filter(is_osm, paths), None):
        raise InputError(
            f"{osm} is raw OpenStreetMap data, which holds features of every kind. "
            f"Save the {name} as a GeoPackage or GeoJSON, and give that."
        )
    chosen = []
    for path in paths:
        layers = taken = vectors.find_layers(path, or_none=len(paths) > 1)
        if len({*map(dataset, layers)}) > 1:
            asked = [one for one in layers if any(is_called(one, other) for other in named)]
            asked = [one for one in asked if not meaning(one.name).feature_class]
            taken = [one for one in layers if is_called(one, name)] or asked
        if layers and len({*map(dataset, taken)}) != 1:
            raise InputError(
                f"Cannot tell which layer of {path} holds the {name}. It has "
                f"{layer_names(layers)}. Call the class as its layer is called."
            )
        chosen += [replace(layer, own_class=name) for layer in taken]
    return chosen


def geometry_of(name: str, layers: Sequence[Layer]) -> Geometry:
    """Return whether the first features of a class's layers are mostly polygons, or lines."""
    dimensions: Counter[int] = Counter()
    for layer in layers:
        for batch in islice(vectors.read_layer(layer, SAMPLE), 1):
            dimensions.update(shapely.get_dimensions(batch.geometries).tolist())
    geometry = max(Geometry, key=lambda one: dimensions[one])
    if not dimensions[geometry]:
        raise InputError(
            f"The labels of the {name} have no polygons or lines. Give their outlines."
        )
    return geometry


def own_choice(layer: Layer) -> LayerChoice:
    """Return the record of a layer of the user's own class."""
    place = {"member": layer.member, "in_database": layer.in_database, "own_class": layer.own_class}
    counts = {layer.own_class: vectors.count_features(layer)}
    return LayerChoice(path=str(layer.path), name=layer.name, counts=counts, **place)
