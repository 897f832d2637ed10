"""A Web Map Service, by WMS 1.3.0 or 1.1.1, which draws any box on request."""

import re
from contextlib import suppress
from typing import Any

import shapely
from pyproj import CRS
from pyproj.exceptions import CRSError

from ....core.errors import InputError
from ....tiling.grid import MERCATOR
from .. import ogc
from ..addresses import Address, chosen_layer
from .pyramid import DRAWN_SIDE, Offer, Pyramid

ENDPOINT = re.compile(r".*/(wms|wmsserver|ows|service|(qgis_)?mapserv(\.\w+)?)", re.IGNORECASE)
OWN_PARAMETERS = "request", "layers", "styles", "format", "crs", "srs", "bbox", "width", "height"
"""Those of a copied address that are chosen anew. Any other is passed on."""
FORMATS = "image/png", "image/tiff", "image/jpeg"
"""The best first: they lose nothing, and say where there is no imagery."""


def is_wms(address: Address) -> bool:
    """Return whether an address is that of a WMS."""
    if address["service"]:
        return address["service"].upper() == "WMS"
    return bool(ENDPOINT.fullmatch(address.path) or (address["map"] and address["layers"]))


def offer(address: Address, area: shapely.Geometry, resolution: float) -> Offer:
    """Return what a WMS offers for an area in degrees, at a resolution in metres."""
    # A server that lacks this version answers in its own, which may not state its largest size.
    root = address.without(*OWN_PARAMETERS).asking(service="WMS", version="1.3.0")
    service, version, most_pixels = ogc.capabilities(root, _parsed)
    leaves = [name for name, layer in service.contents.items() if not layer.children]
    names = [
        chosen_layer(address, name, service.contents if name else leaves, "layers")
        for name in address["layers"].split(",")
    ]
    layer, is_new = service.contents[names[0]], version >= "1.3"
    crs, offered = _crs(address, layer), service.getOperationByName("GetMap").formatOptions
    image = address["format"] or next((one for one in FORMATS if one in offered), FORMATS[0])
    template = root.asking(
        request="GetMap",
        version=version,
        layers=",".join(names),
        styles=address["styles"],
        format=image,
        transparent="FALSE" if image == "image/jpeg" else "TRUE",
        **{"crs" if is_new else "srs": crs},
        bbox="{bbox-yx}" if is_new and ogc.is_northing_first(crs) else "{bbox}",
        width="{width}",
        height="{height}",
    )
    west, _, _, north = box[:4] if (box := layer.boundingBox) and box[-1] == crs else (0, 0, 0, 0)
    tiles = Pyramid.drawn(area, crs, resolution, (west, north), most_pixels=most_pixels)
    bounds = len(names) == 1 and layer.boundingBoxWGS84
    return Offer(names[0], str(template), tiles, shapely.box(*bounds) if bounds else None)


def _parsed(xml: bytes, version: str) -> tuple[Any, str, int]:
    """Return some capabilities, their version, and the longest side of a picture in pixels."""
    from owslib.wms import WebMapService

    sides = map(int, re.findall(rb"<(?:\w+:)?Max(?:Width|Height)>\s*(\d+)", xml))
    service = WebMapService("", version="1.3.0" if version >= "1.3" else "1.1.1", xml=xml)
    return service, service.version, min(sides, default=DRAWN_SIDE)


def _crs(address: Address, layer: Any) -> str:
    """Return the CRS to ask for: the user's, the layer's own, Web Mercator, or any other.

    One in degrees comes last, as its pixels are not square on the ground.
    """
    own = (layer.boundingBox or [None])[-1]
    wanted = [address["crs"] or address["srs"], own, MERCATOR, *sorted(layer.crsOptions)]
    known: list[tuple[bool, int, str]] = []
    for name in (name for name in dict.fromkeys(wanted) if name in layer.crsOptions):
        with suppress(CRSError):
            known.append((CRS(name).is_geographic, len(known), name))
    if not known:
        raise InputError(
            f"{address.shown} offers {layer.name} in no known CRS. Name another layer."
        )
    return min(known)[2]
