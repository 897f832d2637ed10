"""The collections of an OGC API Features."""

import json
import re
from functools import partial
from typing import Any
from urllib.parse import quote, unquote, urljoin

from ...core.errors import InputError
from ..services.addresses import Address
from ..services.web import request, retrying
from .features import NOTHING, Bounds, Features, Reader, decoded

ADDRESS = re.compile(
    r"(?P<root>.*/collections)(?:/(?P<name>[^/]+?)(?:/items(?:\.\w+)?|\.html)?)?/?$"
)
FILE = re.compile(
    r"/collections/[^/]+\.(?:(?:geo)?json[ls]?|gpkg|zip|fgb|(?:geo)?parquet|shp|km[lz]|gml|csv|osm"
    r"|pbf|gz|bz2)$",
    re.IGNORECASE,
)
"""A file in a folder of that name. A collection's name may have a dot too."""
OWN_PARAMETERS = "f", "limit", "offset", "startindex", "bbox", "bbox-crs", "crs", "lang"
"""Those of a copied address that are chosen anew. Any other, such as a filter, is passed on."""
PAGE = 1000
"""The features that a page is asked to have. A server may give fewer."""
ACCEPT = {"Accept": "application/geo+json, application/json;q=0.9"}


def is_collection(address: Address) -> bool:
    """Return whether an address is that of a collection, of its items, or of all collections."""
    return bool(ADDRESS.fullmatch(address.base)) and not FILE.search(address.base)


def readers(address: Address) -> dict[str, Reader]:
    """Return by name the collection that an address names, or else all of its service's."""
    parts = next(ADDRESS.finditer(address.base))
    root = address.without(*OWN_PARAMETERS).at(parts["root"])
    if parts["name"]:
        names = [unquote(parts["name"])]
    else:
        names = [one["id"] for one in _json(root.asking(f="json"), "collections")["collections"]]
    return {name: partial(_read, root.at(f"{root.base}/{quote(name)}/items")) for name in names}


def _read(items: Address, bounds: Bounds) -> Features:
    """Return a collection's features in a box, by following each page's link to the next."""
    first = items.asking(f="json", limit=PAGE, bbox=",".join(map(repr, bounds)))
    address: Address | None = first
    features: list[str] = []
    ids, stated, seen = [], None, set()
    while address and address not in seen:
        seen.add(address)
        page = _json(address, "features")
        stated = page.get("numberMatched") if stated is None else stated
        ids += [one.pop("id", None) for one in page["features"]]
        features += map(json.dumps, page["features"])
        links = (one["href"] for one in page.get("links", ()) if one.get("rel") == "next")
        link = page["features"] and next(links, None)
        address = first.following(urljoin(address.base, link)) if link else None
    # All pages are read as one, so that a column has one type.
    whole = f'{{"type": "FeatureCollection", "features": [{",".join(features)}]}}'.encode()
    read = decoded(whole, DATE_AS_STRING="YES").keyed("id", ids) if features else NOTHING
    return Features.joined([read])._replace(stated=stated if isinstance(stated, int) else None)


def _json(address: Address, member: str) -> dict[str, Any]:
    """Return a JSON reply, which must have some member."""
    reply = retrying(str(address), lambda: request("GET", str(address), headers=ACCEPT).json())
    if not (isinstance(reply, dict) and isinstance(reply.get(member), list)):
        raise InputError(f"{address.shown} lists no {member}. Check the address.")
    return reply
