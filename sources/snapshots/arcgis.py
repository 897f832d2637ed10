"""The layers of an ArcGIS FeatureServer or MapServer."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

from ...core.errors import InputError
from ..services.arcgis import Service, crs_of
from .features import Bounds, Features, Reader, decoded

LARGEST_PAGE = 2000
IDS_IN_A_QUERY = 150
"""So many fit into an address of the length that every server takes."""


def readers(service: Service) -> dict[str, Reader]:
    """Return by name the layer that an address names, or else all of its service's."""
    if service.kind == "image":
        raise InputError(f"{service.root.shown} serves imagery. Give it as `--imagery`.")
    if service.layer:
        about = service.ask(f"/{service.layer}")
        return {about.get("name") or service.name: partial(_read, service, service.layer, about)}
    layers = (one for one in service.ask().get("layers", ()) if not one.get("subLayerIds"))
    return {one["name"]: partial(_read, service, one["id"], None) for one in layers}


def _read(service: Service, layer: str, about: dict[str, Any] | None, bounds: Bounds) -> Features:
    """Return a layer's features in a box, in the layer's own CRS."""
    about = about or service.ask(f"/{layer}")
    keys = (field["name"] for field in about.get("fields") or () if field["type"].endswith("OID"))
    if not (key := about.get("objectIdField") or next(keys, "")):
        raise InputError(
            f"{service.below(f'/{layer}').shown} is no layer of features with object ids. "
            "Name one that is, by its number at the end of the address."
        )
    query = partial(service.ask, f"/{layer}/query", where=service.root["where"] or "1=1")
    within = {
        "geometry": ",".join(map(repr, bounds)),
        "geometryType": "esriGeometryEnvelope",
        "inSR": 4326,
        "spatialRel": "esriSpatialRelIntersects",
    }
    whole = {
        "outFields": "*",
        "returnGeometry": "true",
        "returnZ": str(about.get("hasZ", False)).lower(),
    }
    size = min(about.get("maxRecordCount") or LARGEST_PAGE, LARGEST_PAGE)

    def by_offsets() -> Iterator[dict[str, Any]]:
        done, order = 0, {"orderByFields": key, "resultRecordCount": size}
        while (
            done < stated
            and (page := query(**within, **whole, **order, resultOffset=done))["features"]
        ):
            done += len(page["features"])
            yield page

    def by_ids() -> Iterator[dict[str, Any]]:
        ids = sorted(query(**within, returnIdsOnly="true").get("objectIds") or ())
        for start in range(0, len(ids), step := min(size, IDS_IN_A_QUERY)):
            yield query(objectIds=",".join(map(str, ids[start : start + step])), **whole)

    stated = query(**within, returnCountOnly="true")["count"]
    has_pages = about.get("advancedQueryCapabilities", about).get("supportsPagination")
    pages = (_features(page, about, key) for page in (by_offsets() if has_pages else by_ids()))
    return Features.joined(pages)._replace(stated=stated)


def _features(page: dict[str, Any], about: dict[str, Any], key: str) -> Features:
    """Return a page of Esri's JSON as features."""
    page = {name: about[name] for name in ("geometryType", "fields") if name in about} | page
    page["fields"] = [one for one in page["fields"] if not one["type"].endswith("Geometry")]
    crs = crs_of(page.get("spatialReference") or about["extent"]["spatialReference"])
    if not crs:
        raise InputError(f"The layer {about.get('name')} is in no known CRS. Save it as a file.")
    page["features"] = page.pop("features")  # GDAL tells the format by what comes before them
    return decoded(json.dumps(page).encode())._replace(crs=crs, key=key)
