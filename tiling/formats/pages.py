"""Telling one page of a feature service's reply from a whole layer."""

import codecs
import os
import re
from contextlib import suppress
from typing import IO, Any

import ijson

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
            f"{name} is only one page of a service's features: {cause}. Save the whole layer as a "
            "GeoPackage, with QGIS or `ogr2ogr`, and give that."
        )


def _missing_pages(file: IO[bytes]) -> str:
    """Return how a reply of ArcGIS, WFS or OGC API says that it is cut short, or else ""."""
    head = file.read(ENDS_BYTES)
    file.seek(max(file.seek(0, os.SEEK_END) - ENDS_BYTES, 0))
    if not PAGING_WORDS.search(head + file.read()):
        return ""
    file.seek(len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0)
    root = re.search(rb"<(?:\w+:)?FeatureCollection\s[^>]*>", head)
    paging = _gml_paging(root[0].decode(errors="replace")) if root else _json_paging(file)
    totals = [int(paging[name]) for name in TOTALS if str(paging.get(name)).isdigit()]
    returned = int(paging.get("numberReturned", 0))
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
    """Return what a JSON reply says of its paging, under the names of WFS and ArcGIS.

    `numberReturned` is counted. The features' own columns and links are not looked at.
    """
    paging: dict[str, Any] = {"numberReturned": 0}
    with suppress(ijson.JSONError):  # GDAL says what is wrong with a file that is not JSON
        for prefix, event, value in ijson.parse(file):
            if prefix == "features.item" and event == "start_map":
                paging["numberReturned"] += 1
            elif prefix in TOTALS:
                paging[prefix] = value
            elif prefix == "links.item.rel" and value == "next":
                paging["next"] = True
            elif prefix.endswith("exceededTransferLimit") and "features.item" not in prefix:
                paging["exceededTransferLimit"] = paging.get("exceededTransferLimit") or value
    return paging
