"""The examples that a user draws, and the ground that they cover: two GeoJSON files."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from filelock import FileLock
from pydantic import Field

from ...core.classes import FeatureClass
from ...core.errors import InputError
from ...core.files import write_json
from ...core.records import JsonModel
from ...results.features import DECIMALS, Feature
from ...sources.labels.reader import geometry_id
from ...tiling.grid import WGS84, project
from ...tiling.stores import meets
from ..server.deciding import BadShapeError

LOCK = ".draw.lock"


class Shape(JsonModel, frozen=True, extra="forbid"):
    """An example or a piece of ground, as the page has it."""

    id: str
    is_ground: bool
    geometry: dict[str, Any]
    """GeoJSON."""
    columns: dict[str, Any] = Field(default_factory=dict)
    """Its properties in the file."""


class Count(NamedTuple):
    """How much of a class is drawn: a number of polygons, or metres of line."""

    layer: str
    is_polygon: bool
    on_ground: int
    """The polygons that meet the ground, or the length on it. Only this is trained on."""
    beyond: int
    needed: int


@dataclass(frozen=True)
class Examples:
    """The files are the state: each change reads them anew, so that no other writer's is lost.

    Attributes:
        labels: The file of the examples.
        ground: The file of the ground that they cover completely.
        classes: The class that a polygon gets, and that which a line gets. If it is the user's
            own, it is only one of the two, as the first example decides.
        imaged: The ground that has imagery, in degrees.
        crs: Of metres.
    """

    labels: Path
    ground: Path
    classes: Sequence[FeatureClass]
    imaged: shapely.Geometry
    crs: str

    def create(self) -> None:
        """Write those of the files that are absent, without shapes."""
        for path in self.labels, self.ground:
            if not path.exists():
                write_json(path, _read(path))

    def shapes(self) -> list[Shape]:
        """Return the ground and then the examples, each in the order of its file."""
        return [
            Shape(
                id=_id(feature),
                is_ground=path == self.ground,
                geometry=feature["geometry"],
                columns=feature["properties"] or {},
            )
            for path in (self.ground, self.labels)
            for feature in _read(path)["features"]
            if feature["geometry"]
        ]

    def counts(self, shapes: Sequence[Shape]) -> list[Count]:
        """Return how much some shapes hold of each class that may be drawn beside them."""
        in_degrees = np.array([shapely.geometry.shape(shape.geometry) for shape in shapes], object)
        in_metres = project(in_degrees, WGS84, self.crs)
        is_ground = np.array([shape.is_ground for shape in shapes], bool)
        ground, examples = (
            shapely.union_all(shapely.make_valid(in_metres[is_ground])),
            in_metres[~is_ground],
        )
        counts = []
        for one in self._open_classes(shapes):
            members = examples[shapely.get_dimensions(examples) == one.geometry]
            if one.is_polygon:
                on, whole = meets(members, ground).sum(), len(members)
            else:
                on, whole = (
                    shapely.length([shapely.intersection(members, ground), members]).sum(1).round()
                )
            counts.append(
                Count(one.layer, one.is_polygon, int(on), int(whole - on), one.fewest_labels)
            )
        return counts

    def edit(self, old: Shape | None, new: Shape | None) -> None:
        """Delete a shape and save one, either or both at once, and return once that is on disk.

        A shape is known by its id and its corners together, as other programs copy ids.
        """
        with FileLock(self.labels.with_name(LOCK)):
            added = [self._feature(new)] if new else []
            removed = [{"properties": {"id": old.id}, "geometry": old.geometry}] if old else []
            path = self.ground if any(one and one.is_ground for one in (old, new)) else self.labels
            collection, gone = _read(path), [*map(_identity, removed + added)]
            others = [one for one in collection["features"] if _identity(one) not in gone]
            write_json(path, collection | {"features": others + added})

    def _feature(self, shape: Shape) -> Feature:
        """Return a shape as its file has it. Raise `BadShapeError` if it cannot be a label."""
        geometry = self._checked(shape)
        properties = {"id": shape.id} | self._tag(shape, geometry) | shape.columns
        properties["id"] = shape.id if properties["id"] is None else properties["id"]
        mapping = shapely.geometry.mapping(geometry)
        return {"type": "Feature", "properties": properties, "geometry": mapping}

    def _open_classes(self, shapes: Sequence[Shape]) -> list[FeatureClass]:
        """Return the classes that may be drawn beside some shapes."""
        first = next((shapely.geometry.shape(s.geometry) for s in shapes if not s.is_ground), None)
        return [
            one
            for one in self.classes
            if not (one.is_own and first) or one.geometry == shapely.get_dimensions(first)
        ]

    def _tag(self, shape: Shape, geometry: shapely.Geometry) -> dict[str, str]:
        """Return the property that tells a shape's class, if it needs one."""
        if shape.is_ground:
            return {}
        classes = self._open_classes(self.shapes())
        for one in classes:
            if one.geometry == shapely.get_dimensions(geometry):
                return {} if one.is_own else dict([one.tag])
        raise BadShapeError(
            f"The other examples of {classes[0].name} are {classes[0].geometry.name.lower()}s, "
            "and a class has only one kind of shape."
        )

    def _checked(self, shape: Shape) -> shapely.Geometry:
        """Return a shape's geometry, rounded. Raise `BadShapeError` if it cannot be a label."""
        drawn = shapely.from_geojson(json.dumps(shape.geometry), on_invalid="ignore")
        geometry = shapely.transform(drawn, lambda xy: xy.round(DECIMALS))
        dimension = shapely.get_dimensions(geometry)
        if len(np.unique(shapely.get_coordinates(geometry), axis=0)) <= max(dimension, 1):
            raise BadShapeError("It has too few corners: an outline takes three, and a line two.")
        if shape.is_ground and dimension < 2:
            raise BadShapeError("The ground is an outline, and not a line.")
        if not geometry.is_valid:
            raise BadShapeError("Its outline crosses itself. Draw it again.")
        if not geometry.intersects(self.imaged):
            raise BadShapeError("It lies off the imagery.")
        if not np.isfinite(project(geometry, WGS84, self.crs).bounds).all():
            raise BadShapeError("It reaches too far beyond the imagery.")
        return shapely.orient_polygons(geometry)


def _id(feature: Feature) -> str:
    """Return a feature's id. One that another program has added may have none."""
    own = (feature["properties"] or {}).get("id")
    if own is None and feature["geometry"]:
        return geometry_id(shapely.geometry.shape(feature["geometry"]))
    return str(own)


def _read(path: Path) -> dict[str, Any]:
    """Return a file's FeatureCollection, which is empty if there is no file."""
    if not path.exists():
        return {"type": "FeatureCollection", "features": []}
    try:
        collection = json.loads(path.read_bytes())
        if all(f.keys() >= {"properties", "geometry"} for f in collection["features"]):
            return collection
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    raise InputError(f"{path} is not a whole GeoJSON file. Repair it, or draw in another folder.")


def _identity(feature: Feature) -> tuple[str, set[tuple[float, ...]]]:
    """Return a feature's id and its corners, which neither rounding nor winding changes."""
    geometry = shapely.from_geojson(json.dumps(feature["geometry"]), on_invalid="ignore")
    return _id(feature), {*map(tuple, shapely.get_coordinates(geometry).round(DECIMALS).tolist())}
