"""The polygons by which changes are totalled, such as parcels or wards."""

import logging
from typing import NamedTuple

import numpy as np
import shapely

from ....core.errors import InputError
from ....sources import vectors
from ....sources.labels.reader import own_id, search_bounds
from ....sources.layers.choice import LISTED
from ....tiling.grid import WGS84, project
from ...view import View

log = logging.getLogger("mapmend")


class Polygons(NamedTuple):
    """The polygons in and near a job's area, in the grid's CRS, and the name of each."""

    shapes: np.ndarray
    names: np.ndarray

    @classmethod
    def read(cls, source: str, column: str, view: View) -> "Polygons":
        """Return those of the layers of a file, folder or glob that have a column, in any case."""
        layers = [
            one
            for path in vectors.find_files(source, "polygons")
            for one in vectors.find_layers(path)
        ]
        bounds, shapes, names, columns = (
            search_bounds(view.area, view.crs),
            [],
            [],
            dict[str, None](),
        )
        having, lost = set(), 0
        for layer in layers:
            for batch in vectors.read_layer(layer):
                columns |= dict.fromkeys(own := [*batch.rows[0]] if batch.rows else [])
                if not (matching := [name for name in own if name.lower() == column.lower()]):
                    break
                lost += shapely.is_missing(batch.geometries).sum()
                near = batch.where(batch.is_near(bounds))
                geometries = vectors.repair(project(near.geometries, WGS84, view.crs))
                for index in np.flatnonzero(shapely.get_dimensions(geometries) == 2):
                    shapes.append(geometries[index])
                    names.append(own_id(near.rows[index], matching) or "")
                    having.add(layer)
        if column.lower() not in map(str.lower, columns):
            raise InputError(
                f"{source} has no column {column}. "
                f"It has {', '.join([*columns][:LISTED]) or 'none'}. Correct `--by-id`."
            )
        if not shapes:
            raise InputError(
                f"{source} has no polygon in the job's area. Check `--by` and its CRS."
            )
        if len({(one.path, one.member) for one in having}) < len(having):
            raise InputError(
                f"Several layers of {source} have polygons with a column {column}: "
                f"{', '.join(sorted(one.name for one in having))}. Save one as a file of its own."
            )
        if lost:
            log.warning("Warning: %d row(s) of %s have no usable geometry.", lost, source)
        return cls(np.array(shapes, object), np.array(names, object))

    def holding(self, changes: np.ndarray) -> np.ndarray:
        """Return the name of the polygon that holds most of each geometry, or "" if none does."""
        inner, outer = shapely.STRtree(self.shapes).query(changes, "intersects")
        shared = shapely.intersection(shapely.make_valid(changes[inner]), self.shapes[outer])
        sizes = np.where(
            shapely.area(changes[inner]) > 0, shapely.area(shared), shapely.length(shared)
        )
        order = np.lexsort((-outer, sizes))
        order = order[sizes[order] > 0]
        names = np.full(len(changes), "", object)
        names[inner[order]] = self.names[outer[order]]  # the largest share is written last
        return names

    def within(self, area: shapely.Geometry) -> list[str]:
        """Return the names of those that meet an area."""
        shapely.prepare(area)
        return self.names[shapely.intersects(area, self.shapes)].tolist()
