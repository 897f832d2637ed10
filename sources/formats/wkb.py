"""WKB of any type as geometry that GEOS can hold."""

import io
import re
import warnings

import numpy as np
import pyarrow as pa
import pyogrio
import shapely

SURFACES = {"TIN": "MULTIPOLYGON", "POLYHEDRALSURFACE": "MULTIPOLYGON", "TRIANGLE": "POLYGON"}
"""Each type that GEOS lacks, and the one that WKT writes in the same way."""


@np.errstate(invalid="ignore")  # a coordinate of NaN is reported with its feature
def from_wkb(column: pa.ChunkedArray) -> np.ndarray:
    """Return points, lines, polygons and collections, and None for what is no geometry.

    Curves become lines, and a multipatch becomes its faces. Heights stay and measures go.
    """
    wkb = column.to_numpy(zero_copy_only=False)
    try:
        geometries = shapely.from_wkb(wkb, on_invalid="fix")
        odd = shapely.is_missing(geometries) & np.not_equal(wkb, np.array(None))
        odd |= shapely.get_type_id(geometries) >= shapely.GeometryType.GEOMETRYCOLLECTION
    except NotImplementedError:  # there is a curve among them
        geometries, odd = np.full(len(wkb), None), np.ones(len(wkb), bool)
    if odd.any():
        geometries[odd] = _through_gdal(wkb[odd])
    measured = shapely.has_m(geometries)
    for dimension, members in (3, shapely.has_z(geometries)), (2, ~shapely.has_z(geometries)):
        plain = shapely.to_wkb(geometries[measured & members], output_dimension=dimension)
        geometries[measured & members] = shapely.from_wkb(plain)
    return geometries


def _through_gdal(wkb: np.ndarray) -> np.ndarray:
    """Return geometries by way of a file in memory, from which GDAL gives straight lines and WKT.

    Its Arrow interface, which reads the user's file, converts nothing.
    """
    table, file = pa.table({"shape": pa.array(wkb, pa.binary())}), io.BytesIO()
    options = {"geometry_name": "shape", "geometry_type": "Unknown", "spatial_index": False}
    with warnings.catch_warnings(action="ignore"):
        pyogrio.write_arrow(table, file, "odd", "GPKG", **options)
        _, _, linear, [texts] = pyogrio.raw.read(
            file.getvalue(), sql="SELECT OGR_GEOM_WKT FROM odd", sql_dialect="OGRSQL"
        )
    geometries = shapely.from_wkb(linear, on_invalid="fix")
    for index in np.flatnonzero(shapely.is_missing(geometries)):
        text = re.sub("|".join(SURFACES), lambda match: SURFACES[match[0]], texts[index] or "")
        geometries[index] = _without_fans(shapely.from_wkt(text, on_invalid="fix"))
    return geometries


def _without_fans(surface: shapely.Geometry | None) -> shapely.Geometry | None:
    """Return a multipatch with each fan of triangles as the ring of its vertices.

    The triangles of a fan over a concave roof reach outside that roof.
    """
    if isinstance(surface, shapely.GeometryCollection):
        return shapely.GeometryCollection([_without_fans(part) for part in surface.geoms])
    faces = shapely.get_parts(surface)
    if len(faces) < 2 or (shapely.get_num_coordinates(faces) != 4).any():
        return surface
    corners = shapely.get_coordinates(faces, include_z=True).reshape(-1, 4, 3)
    if (corners[:, 0] == corners[0, 0]).all() and (corners[1:, 1] == corners[:-1, 2]).all():
        return shapely.Polygon([*corners[0, :2], *corners[:, 2]])
    return surface
