"""A change as the geometry of a row, in its layer's own CRS and type."""

import numpy as np
import pyarrow as pa
import scipy
import shapely
from pyproj import CRS

from ....sources.formats.wkb import from_wkb
from ....tiling.antimeridian import cut_crossings
from ....tiling.grid import WGS84, transformer
from ....tiling.heights import split_heights, with_heights
from ...table import Row
from ..fitting import SAME_M
from .changes import Change
from .geometry import MANY_PARTS, Type, as_multi, with_dimensions, with_vertices
from .sources import Source


class Redrawer:
    """Draws the changes to one layer. Labels come first, as additions end on their vertices.

    Args:
        source: The layer.
        crs: The grid's, which the changes are in.
    """

    def __init__(self, source: Source, crs: str) -> None:
        self.source, self.crs = source, crs
        self.is_in_degrees = CRS(source.crs).is_geographic
        self.junctions: dict[tuple[float, ...], np.ndarray] = {}

    def label(self, wkb: bytes, change: Change) -> list[bytes]:
        """Return a label's geometry as changed. A split one may take several rows."""
        if change.outline:
            return self._drawn(change.outline, wkb)
        if change.steps is None and not change.junctions:
            return [wkb]
        has_z = Type.of(wkb).has_z

        def redraw(vertices: np.ndarray, is_straight: bool) -> np.ndarray:
            xy = self._on_grid(vertices)
            if change.steps is not None:
                steps = change.steps[scipy.spatial.KDTree(change.vertices).query(xy)[1]]
                xy, goes = xy + steps, steps.any(1)
                vertices[goes, :2] = self._in_layer(xy[goes])
            for junction in change.junctions if is_straight and len(xy) > 1 else ():
                vertices, xy = self._with_junction(vertices, xy, junction, has_z)
            return vertices

        return [with_vertices(wkb, redraw)]

    def addition(self, change: Change) -> list[bytes]:
        """Return an addition's geometry."""
        return self._drawn(change.outline, None)

    def on_grid(self, wkb: bytes) -> shapely.Geometry:
        """Return a row's geometry in the grid's CRS."""
        [geometry] = from_wkb(pa.chunked_array([[wkb]]))
        return shapely.transform(geometry, self._on_grid)

    def is_drawn(self, wkb: bytes, row: bytes) -> bool:
        """Return whether a row has a geometry already, perhaps with further vertices along it."""
        wanted, drawn = self.on_grid(wkb), self.on_grid(row)
        gaps, _ = scipy.spatial.KDTree(shapely.get_coordinates(drawn)).query(
            shapely.get_coordinates(wanted)
        )
        return bool(gaps.max() < SAME_M and wanted.hausdorff_distance(drawn) < SAME_M)

    def with_junctions_of(self, wkb: bytes, row: bytes) -> bytes:
        """Return a line with those vertices of a row that lie on it, where others may end."""
        drawn = self.on_grid(row)
        junctions = [] if drawn.area else [*shapely.get_coordinates(drawn)]
        return self.label(wkb, Change(Row(), junctions=junctions))[0]

    def _with_junction(
        self, vertices: np.ndarray, xy: np.ndarray, junction: np.ndarray, has_z: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a line's vertices, in the layer and on the grid, with one at a point on it."""
        gaps = np.hypot(*(xy - junction).T)
        at = gaps.argmin()
        if gaps[at] > SAME_M:
            segments = shapely.linestrings(np.stack([xy[:-1], xy[1:]], 1))
            distances = shapely.distance(segments, shapely.Point(junction))
            if distances.min() > SAME_M:
                return vertices, xy
            at = distances.argmin() + 1
            vertex = np.average(vertices[at - 1 : at + 1], 0, gaps[[at, at - 1]])
            [vertex[:2]] = self._in_layer(junction[None])
            vertices, xy = np.insert(vertices, at, vertex, 0), np.insert(xy, at, junction, 0)
        self.junctions[tuple(junction)] = vertices[at, : 2 + has_z]
        return vertices, xy

    def _drawn(self, outline: shapely.Geometry, old: bytes | None) -> list[bytes]:
        """Return a new geometry as the layer takes it, in one row unless it has no multi-part type.

        Its heights are the nearest of the `old` geometry's, or those of its junctions. Any others
        that the layer has room for are NaN, and so are its measures.
        """
        if outline.area and {one.family for one in self.source.types} == {"lines"}:
            rings = [shapely.LineString(part.exterior) for part in shapely.get_parts(outline)]
            outline = shapely.MultiLineString(rings) if rings[1:] else rings[0]  # as CAD draws it
        xy = shapely.get_coordinates(outline)
        xyz = np.c_[self._in_layer(xy), np.full(len(xy), np.nan)]
        for vertex, place in zip(xyz, xy):
            if (junction := self.junctions.get(tuple(place))) is not None:
                vertex[: len(junction)] = junction
        if old and Type.of(old).has_z:
            known = _vertices(old)
            xyz[:, 2] = known[scipy.spatial.KDTree(known[:, :2]).query(xyz[:, :2])[1], 2]
        drawn = shapely.set_coordinates(shapely.force_3d(np.array([outline])), xyz)
        if self.is_in_degrees:
            drawn = cut_crossings(drawn)
        drawn, types = with_heights(*split_heights(drawn)), self.source.types
        codes = {one.code for one in types}
        if codes.isdisjoint(MANY_PARTS) and not self.source.takes_any_type:
            drawn = sorted(shapely.get_parts(drawn), key=shapely.area, reverse=True)
        has_z, has_m = any(one.has_z for one in types), any(one.has_m for one in types)
        rows = [with_dimensions(wkb, has_z, has_m) for wkb in shapely.to_wkb(drawn, flavor="iso")]
        return [as_multi(wkb) or wkb for wkb in rows] if codes <= MANY_PARTS else rows

    def _on_grid(self, vertices: np.ndarray) -> np.ndarray:
        return _carried(vertices, self.source.crs, self.crs)

    def _in_layer(self, xy: np.ndarray) -> np.ndarray:
        return _carried(xy, self.crs, self.source.crs)


def _carried(points: np.ndarray, from_crs: str, to_crs: str) -> np.ndarray:
    """Return (points, 2) in another CRS, by way of degrees: the labels came that way."""
    degrees = transformer(from_crs, WGS84).transform(points[:, 0], points[:, 1])
    return np.column_stack(transformer(WGS84, to_crs).transform(*degrees))


def _vertices(wkb: bytes) -> np.ndarray:
    """Return (vertices, dimensions) of a geometry."""
    runs = []

    def note(vertices: np.ndarray, is_straight: bool) -> np.ndarray:
        runs.append(vertices)
        return vertices

    with_vertices(wkb, note)
    return np.concatenate(runs)
