"""An ArcGIS ImageServer or MapServer: its cached tiles, or pictures that it draws on request."""

import json
from typing import Any

import numpy as np
import shapely
from pyproj import CRS

from ....core.errors import InputError
from ....tiling.grid import MERCATOR, WGS84, project
from ..arcgis import Service, crs_of
from .pyramid import DRAWN_SIDE, Level, Offer, Pyramid

RAW = json.dumps({"rasterFunction": "None"}, separators=(",", ":"))
"""Asks an ImageServer for its own bands, and not for a picture of three of them."""


def offer(service: Service, area: shapely.Geometry, resolution: float) -> Offer:
    """Return what a service offers for an area in degrees, at a resolution in metres."""
    if service.kind == "feature":
        raise InputError(f"{service.root.shown} serves features. Give it as `--labels`.")
    about = service.ask()
    box = about.get("fullExtent") or about.get("extent") or {}
    crs = crs_of(box.get("spatialReference") or about.get("spatialReference") or {})
    bounds = [float(box.get(edge, "nan")) for edge in ("xmin", "ymin", "xmax", "ymax")]
    extent = None
    if crs and np.isfinite(bounds).all():
        frame = shapely.box(*bounds)
        extent = project(frame.segmentize(frame.length / 64), crs, WGS84)
    has_tiles = about.get("singleFusedMapCache") and not (service.layer or service.root["layers"])
    if has_tiles and (service.kind == "map" or "TilesOnly" in about.get("capabilities", "")):
        template = service.below("/tile/{z}/{y}/{x}").asking(blankTile="false")
        return Offer(service.name, str(template), _cached(about["tileInfo"], area), extent)

    code = crs and CRS(crs).is_projected and CRS(crs).to_epsg()
    own: dict[str, Any] = {"finest": about.get("pixelSizeX", 0)} if code else {}
    own |= {"anchor": (bounds[0], bounds[3])} if code and extent else {}
    sides = (about.get(name, DRAWN_SIDE) for name in ("maxImageWidth", "maxImageHeight"))
    tiles = Pyramid.drawn(
        area, crs if crs and code else MERCATOR, resolution, **own, most_pixels=min(sides)
    )
    frame = {"bbox": "{bbox}", "size": "{width},{height}", "f": "image"}
    frame |= dict.fromkeys(["bboxSR", "imageSR"], str(code or 3857))
    if service.kind == "map":
        shown = {"layers": f"show:{service.layer}"} if service.layer else {}
        template = service.below("/export").asking(format="png32", transparent="true", **shown)
        return Offer(service.name, str(template.asking(**frame)), tiles, extent)
    is_own = not (service.root["renderingrule"] or service.root["bandids"])
    template = service.below("/exportImage").asking(
        format="tiff",
        compression="LZ77",
        interpolation="RSP_BilinearInterpolation",
        **{"renderingRule": RAW} if is_own and about.get("allowRasterFunction") else {},
        **frame,
    )
    names = about.get("bandNames", ()) if is_own else ()
    return Offer(service.name, str(template), tiles, extent, names)


def _cached(scheme: dict[str, Any], area: shapely.Geometry) -> Pyramid:
    """Return the pyramid of a service's `tileInfo`, as far as an area in degrees."""
    if not (crs := crs_of(scheme["spatialReference"])):
        raise InputError("The service's tiles are in no known CRS. Give its WMS or WMTS instead.")
    corner, size = (scheme["origin"]["x"], scheme["origin"]["y"]), (scheme["cols"], scheme["rows"])
    _, south, east, _ = project(area, WGS84, crs).bounds
    reach = np.array([east - corner[0], corner[1] - south]) / size
    levels = []
    for level in scheme["lods"]:
        columns, rows = (reach / level["resolution"] + 1).clip(1).astype(int).tolist()
        levels.append(
            Level(str(level["level"]), level["resolution"], corner, size, (columns, rows))
        )
    return Pyramid.over(area, crs, levels)
