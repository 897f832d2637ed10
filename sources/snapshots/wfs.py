"""The feature types of a Web Feature Service of version 2.0, which is the first to have pages."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree import ElementTree

import shapely
from pyproj import CRS

from ...core.errors import InputError
from ...tiling.grid import WGS84, project
from ..services import ogc
from ..services.addresses import Address, chosen_layer
from .features import Bounds, Features, Reader, decoded

ENDPOINT = re.compile(r".*/(wfs|wfsserver|ows|mapserv(\.\w+)?)", re.IGNORECASE)
OWN_PARAMETERS = (
    *("request", "version", "acceptversions", "typename", "typenames", "outputformat", "srsname"),
    *("bbox", "count", "maxfeatures", "startindex", "resulttype", "propertyname"),
)
"""Those of a copied address that are chosen anew. Any other is passed on."""
FILTERS = "filter", "cql_filter", "featureid", "resourceid", "storedquery_id"
"""No box can be asked for beside one of these, so an address with one is a plain download."""
PAGE = 1000
"""The features that a page is asked to have. A server may give fewer."""


def is_wfs(address: Address) -> bool:
    """Return whether an address is that of a WFS, and has no filter."""
    named = address["service"].upper() or ("WFS" if ENDPOINT.fullmatch(address.path) else "")
    return named == "WFS" and not any(address[name] for name in FILTERS)


def readers(address: Address) -> dict[str, Reader]:
    """Return by name the feature types that an address names, or else all of its service's."""
    root = address.without(*OWN_PARAMETERS).asking(service="WFS", version="2.0.0")
    version, offered = ogc.capabilities(root, _parsed)
    if not version.startswith("2."):
        raise InputError(
            f"{address.shown} is a WFS of version {version}, which cannot give its features in "
            "pages. Give its OGC API's address, or save the layer as a GeoPackage."
        )
    whole = {name.rpartition(":")[2]: name for name in offered}
    named = filter(None, (address["typenames"] or address["typename"]).split(","))
    names = [chosen_layer(address, whole.get(one, one), offered, "typenames") for one in named]
    return {
        name.rpartition(":")[2]: partial(_read, root.asking(typeNames=name), offered[name])
        for name in names or offered
    }


def _parsed(xml: bytes, version: str) -> tuple[str, dict[str, str]]:
    """Return the version of some capabilities, and by name each feature type's own CRS."""
    types = ElementTree.fromstring(xml).iterfind("{*}FeatureTypeList/{*}FeatureType")
    pairs = ((one.findtext("{*}Name", ""), one.findtext("{*}DefaultCRS", "")) for one in types)
    return version, {name.strip(): crs.strip() for name, crs in pairs}


def _read(layer: Address, crs: str, bounds: Bounds) -> Features:
    """Return a feature type's features in a box, in its own CRS."""
    box = shapely.box(*bounds)
    west, south, east, north = project(box.segmentize(box.length / 64), WGS84, crs).bounds
    edges = (south, west, north, east) if ogc.is_northing_first(crs) else (west, south, east, north)
    query = layer.asking(request="GetFeature", bbox=",".join([*map(repr, edges), crs]))
    hits = ElementTree.fromstring(ogc.document(query.asking(resultType="hits")))
    # The schema gives the columns their types, so that `007` stays text.
    schema = ogc.document(layer.asking(request="DescribeFeatureType", typeName=layer["typenames"]))
    features = Features.joined(_pages(query, schema))._replace(crs=CRS(crs).to_string())
    stated = hits.get("numberMatched", "")
    return features._replace(stated=int(stated) if stated.isdecimal() else None)


def _pages(query: Address, schema: bytes) -> Iterator[Features]:
    """Yield pages until one is empty, as some servers count no further than their largest page."""
    done, last = 0, None
    while True:
        gml = ogc.document(query.asking(count=PAGE, startIndex=done))
        if not ElementTree.fromstring(gml).findall("{*}member"):
            return
        with TemporaryDirectory() as folder:
            (path := Path(folder) / "page.gml").write_bytes(gml)
            path.with_suffix(".xsd").write_bytes(schema)
            page = decoded(path, DOWNLOAD_SCHEMA="NO", WRITE_GFS="NO", EXPOSE_GML_ID="YES")
        if last is not None and page.rows.equals(last):  # the server ignores `startIndex`
            return
        done, last = done + len(page.rows), page.rows
        ids = page.rows["gml_id"].to_pylist()
        yield page._replace(rows=page.rows.drop_columns("gml_id")).keyed("id", ids)
