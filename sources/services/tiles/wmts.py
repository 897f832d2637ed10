"""A Web Map Tile Service, by parameters or by the template in its capabilities."""

import re
from typing import Any
from urllib.parse import quote

import shapely
from pyproj import CRS

from ....core.errors import InputError
from .. import ogc
from ..addresses import Address, chosen_layer
from .pyramid import Level, Offer, Pyramid

ENDPOINT = re.compile(r".*/wmts(/|$)|.*/WMTSCapabilities\.xml", re.IGNORECASE)
OWN_PARAMETERS = (
    *("service", "request", "version", "layer", "layers", "style", "styles", "format", "crs"),
    *("tilematrixset", "tilematrix", "tilerow", "tilecol"),
)
"""Those of a copied address that are chosen anew. Any other is passed on."""
SCREEN_PIXEL_M = 0.00028
"""The standard's scales are for pixels of this size."""
DEGREE_M = 111_319.49079327358
"""What the standard takes a degree to be."""
MERCATOR_ALIASES = re.compile(r".*\b(900913|102100|6\.18(\.|:)3:3857)$")


def is_wmts(address: Address) -> bool:
    """Return whether an address is that of a WMTS."""
    return address["service"].upper() == "WMTS" or bool(ENDPOINT.match(address.path))


def offer(address: Address, area: shapely.Geometry) -> Offer:
    """Return what a WMTS offers for an area in degrees."""
    root = address.without(*OWN_PARAMETERS)
    asked = root.asking(service="WMTS", version="1.0.0")
    service = ogc.capabilities(asked, _parsed)
    name = chosen_layer(address, address["layer"] or address["layers"], service.contents, "layer")
    layer, named = service.contents[name], address["tilematrixset"]
    sets = {one: service.tilematrixsets[one] for one in layer.tilematrixsetlinks}
    if named and named not in sets:
        raise InputError(f"{name} has no tile matrix set {named}. It has {', '.join(sets)}.")
    matrices = sets.get(named) or min(sets.values(), key=lambda one: CRS(_crs(one)).is_geographic)
    styles = sorted(layer.styles, key=lambda style: not layer.styles[style]["isDefault"])
    style = address["style"] or address["styles"] or next(iter(styles), "")
    image = address["format"] or layer.formats[0]
    dimensions = {
        key: address[key.lower()] or one["default"] for key, one in layer.dimensions.items()
    }
    chosen = {"layer": name, "style": style, "tilematrixset": matrices.identifier, **dimensions}
    places = {"tilematrix": "{z}", "tilerow": "{y}", "tilecol": "{x}"}
    resources = [one for one in layer.resourceURLs if one["resourceType"] == "tile"]
    if resources and address.path.lower().endswith(".xml"):
        values = {key.lower(): quote(value, ":") for key, value in chosen.items()} | places
        link = min(resources, key=lambda one: one["format"] != image)["template"]
        template = root.following(re.sub(r"\{(\w+)\}", lambda key: values[key[1].lower()], link))
    else:
        if address.path.lower().endswith(".xml"):
            link = service.getOperationByName("GetTile").methods[0]["url"]
            asked = root.following(link).asking(service="WMTS", version="1.0.0")
        template = asked.asking(request="GetTile", format=image, **chosen, **places)
    bounds = getattr(layer, "boundingBoxWGS84", None)
    tiles = Pyramid.over(area, _crs(matrices), _levels(matrices))
    return Offer(name, str(template), tiles, shapely.box(*bounds) if bounds else None)


def _parsed(xml: bytes, _: str) -> Any:
    from owslib.wmts import WebMapTileService

    return WebMapTileService("", xml=xml)


def _crs(matrices: Any) -> str:
    """Return the CRS of a tile matrix set. Older servers have names for Web Mercator."""
    return "EPSG:3857" if MERCATOR_ALIASES.match(matrices.crs) else CRS(matrices.crs).to_string()


def _levels(matrices: Any) -> list[Level]:
    """Return the levels of a tile matrix set."""
    crs = CRS(_crs(matrices))
    unit_m = DEGREE_M if crs.is_geographic else crs.axis_info[0].unit_conversion_factor
    order = -1 if ogc.is_northing_first(_crs(matrices)) else 1
    return [
        Level(
            quote(name, ":"),
            one.scaledenominator * SCREEN_PIXEL_M / unit_m,
            one.topleftcorner[::order],
            (one.tilewidth, one.tileheight),
            (one.matrixwidth, one.matrixheight),
        )
        for name, one in matrices.tilematrix.items()
    ]
