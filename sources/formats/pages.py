"""Telling one page of a feature service's reply from a whole layer."""

import json
import os
import re
from typing import IO, Any

from ...core.errors import InputError

ENDS_BYTES = 65_536
"""A reply describes its paging before or after its features, within so many bytes of an end."""
PAGING_WORDS = re.compile(rb'exceededTransferLimit|numberMatched|totalFeatures|"next"')
TOTALS = "numberMatched", "totalFeatures"
"""What OGC API, WFS and GeoServer call the number of features on all pages together."""


def refuse_page(file: IO[bytes], name: str) -> None:
    """Raise `InputError`, under a file's name or address, if it says that it is cut short."""
    if cause := _missing_pages(file):
        raise InputError(
            f"{name} is only one page of a service's features: {cause}. Give the layer's own "
            "address, or save all of it as a GeoPackage, with QGIS or `ogr2ogr`."
        )


def _missing_pages(file: IO[bytes]) -> str:
    """Return how a reply of ArcGIS, WFS or OGC API says that it is cut short, or else ""."""
    head = file.read(ENDS_BYTES)
    file.seek(max(file.seek(0, os.SEEK_END) - ENDS_BYTES, 0))
    if not PAGING_WORDS.search(head + file.read()):
        return ""
    file.seek(0)
    root = re.search(rb"<(?:\w+:)?FeatureCollection\s[^>]*>", head)
    paging = _gml_paging(root[0].decode(errors="replace")) if root else _json_paging(file)
    numbers = {
        name: int(n[0]) for name, text in paging.items() if (n := re.match(r"\d+", str(text)))
    }
    totals = [numbers[name] for name in TOTALS if name in numbers]
    returned = numbers.get("numberReturned", 0)
    if paging.get("exceededTransferLimit"):
        return "it says `exceededTransferLimit`"
    if max(totals, default=0) > returned:
        return f"it holds {returned:,} of {max(totals):,} features"
    # Some servers link from a last page that is full to an empty one.
    return "it links to a `next` page" if paging.get("next") and not any(totals) else ""


def _gml_paging(root: str) -> dict[str, Any]:
    """Return the attributes of the start tag of a WFS collection."""
    return dict(re.findall(r"""\s(\w+)\s*=\s*["']([^"']*)""", root))


def _json_paging(file: IO[bytes]) -> dict[str, Any]:
    """Return what a JSON reply says of its paging, under the names of WFS and ArcGIS."""

    def without_features(member: dict[str, Any]) -> dict[str, Any] | None:
        return None if "geometry" in member else member

    try:
        reply = json.load(file, object_hook=without_features)  # ijson would stop at a NaN
    except ValueError:  # GDAL says what is wrong with it
        return {}
    if not isinstance(reply, dict):
        return {}
    links = [link for link in reply.get("links") or () if isinstance(link, dict)]
    return {name: reply.get(name) for name in TOTALS} | {
        "numberReturned": len(reply.get("features") or ()),
        "next": any(link.get("rel") == "next" for link in links),
        "exceededTransferLimit": '"exceededTransferLimit": true' in json.dumps(reply),
    }
