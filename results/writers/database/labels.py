"""Telling whether a row of the user's is still the label that a job read."""

import json
from typing import NamedTuple

import numpy as np
import shapely

from ....tiling.heights import with_heights
from ....tiling.schema import LabelFrame
from ....tiling.stores import shapes
from ...view import View

UNMOVED_M = 1e-5
"""A vertex this near its old place has only been through a change of CRS."""
Name = tuple[str, str]
"""A feature's class and id."""


class Label(NamedTuple):
    """A row as a job reads it, with the columns of `LABELS` and its geometry on the grid.

    Attributes:
        vertices: (n, 3): x, y and height, or NaN. A polygon's are in one order, however its file
            winds its rings.
    """

    kind: str
    id: str
    tags: str
    geometry: shapely.Geometry
    vertices: np.ndarray

    @property
    def name(self) -> Name:
        """Its class and id."""
        return self.kind, self.id

    def has_shape_of(self, other: "Label") -> bool:
        """Return whether two labels have the same vertices."""
        ours, theirs = self.vertices, other.vertices
        return ours.shape == theirs.shape and np.allclose(ours, theirs, 0, UNMOVED_M, True)

    def has_values_of(self, other: "Label", key_name: str = "") -> bool:
        """Return whether two labels agree in the columns that both have, but for a layer's key."""
        ours, theirs = json.loads(self.tags), json.loads(other.tags)
        return all(
            ours[name] == theirs[name] for name in (ours.keys() & theirs.keys()) - {key_name}
        )


def to_labels(frame: LabelFrame) -> list[Label]:
    """Return the rows of a frame."""
    drawn = with_heights(shapes(frame), frame.heights)
    is_polygon = shapely.get_dimensions(drawn) == 2
    drawn[is_polygon] = shapely.normalize(drawn[is_polygon])
    xyz = shapely.get_coordinates(drawn, include_z=True)
    vertices = np.split(xyz, shapely.get_num_coordinates(drawn).cumsum()[:-1])
    columns = frame.kind, frame.id, frame.tags, shapes(frame), vertices
    return [*map(Label._make, zip(*columns))]


def given_labels(view: View) -> dict[Name, Label]:
    """Return every label that a job read in and near its area."""
    frames = map(view.labels.of_class, view.classes)
    return {label.name: label for frame in frames for label in to_labels(frame)}
