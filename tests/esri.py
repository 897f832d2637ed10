"""ArcGIS's REST services, imitated from Esri's documentation, as there is no open server."""

import io
import json
import re

import geopandas as gpd
import numpy as np
import pyogrio
import rasterio
import shapely
from PIL import Image
from rasterio.transform import from_bounds
from rasterio.warp import Resampling, reproject

from mapmend.tiling.grid import WORLD_M, project

MERCATOR = {"wkid": 102100, "latestWkid": 3857}
TYPES = {"i": "Integer", "f": "Double", "M": "Date"}
ROUTE = re.compile(r"/arcgis/rest/services/(\w+)/(\w+)Server(.*)")


class Esri:
    """`layers` has a frame for each name, with the object ids as its index."""

    def __init__(self, photo, features, largest):
        self.largest = largest
        self.photo, self.page, self.has_pages, self.band_names = photo, 20, True, None
        names = [name for name, _ in pyogrio.list_layers(features)] if features else ()
        self.layers = {
            name: gpd.read_file(features, layer=name).set_index("number") for name in names
        }

    def answer(self, path, query, is_allowed):
        name, kind, rest = ROUTE.fullmatch(path).groups()
        if not is_allowed:
            reply = _error(498, f"Invalid token {query.get('token')}.")
        elif kind == "Feature" or re.match(r"/\d", rest):
            reply = self._features(rest.split("/")[1:], query)
        else:
            reply = self._imagery(name.startswith("Cached"), kind, rest, query)
        if isinstance(reply, dict):
            return 200, {"Content-Type": "application/json"}, json.dumps(reply).encode()
        return (200, {}, reply) if reply else (404, {}, b"")

    def _imagery(self, is_cached, kind, rest, query):
        if tile := re.fullmatch(r"/tile/(\d+)/(\d+)/(\d+)", rest):
            z, y, x = map(int, tile.groups())
            west, north, side = (
                (x / 2**z - 0.5) * WORLD_M,
                (0.5 - y / 2**z) * WORLD_M,
                WORLD_M / 2**z,
            )
            pixels = self._drawn(3857, (west, north - side, west + side, north), 256, 256)
            return pixels.any() and _png(pixels)
        if rest:
            width, height = map(int, query["size"].split(","))
            if max(width, height) > self.largest or query["f"] != "image":
                return _error(400, "The requested image exceeds the size limit.")
            bounds = map(float, query["bbox"].split(","))
            pixels = self._drawn(int(query["imageSR"]), bounds, width, height)
            return (
                _tiff(pixels)
                if (rest, query["format"]) == ("/exportImage", "tiff")
                else _png(pixels)
            )
        with rasterio.open(self.photo) as file:
            reference = {"wkid": file.crs.to_epsg()}
            extent = dict(
                zip(("xmin", "ymin", "xmax", "ymax"), file.bounds), spatialReference=reference
            )
            about = {
                "maxImageWidth": self.largest,
                "maxImageHeight": self.largest,
                "singleFusedMapCache": is_cached,
            }
            if kind == "Image":
                names = self.band_names or [f"Band_{band}" for band in file.indexes]
                return about | {"extent": extent, "pixelSizeX": file.res[0], "bandNames": names}
        scheme = {"rows": 256, "cols": 256, "origin": {"x": -WORLD_M / 2, "y": WORLD_M / 2}}
        scheme["lods"] = [{"level": z, "resolution": WORLD_M / 256 / 2**z} for z in range(20)]
        return about | {"fullExtent": extent, "tileInfo": scheme | {"spatialReference": MERCATOR}}

    def _drawn(self, code, bounds, width, height):
        with rasterio.open(self.photo) as file:
            pixels = np.zeros((file.count, height, width), file.dtypes[0])
            place = {
                "dst_crs": f"EPSG:{code}",
                "dst_transform": from_bounds(*bounds, width, height),
            }
            reproject(
                rasterio.band(file, [*file.indexes]),
                pixels,
                **place,
                resampling=Resampling.bilinear,
            )
        return pixels

    def _features(self, parts, query):
        if not parts:
            return {"layers": [{"id": n, "name": name} for n, name in enumerate(self.layers)]}
        name, rows = [*self.layers.items()][int(parts[0])]
        fields = [{"name": "OBJECTID", "type": "esriFieldTypeOID"}] + [
            {"name": column, "type": f"esriFieldType{TYPES.get(rows[column].dtype.kind, 'String')}"}
            for column in rows.columns.drop("geometry")
        ]
        shape = "Polygon" if rows.geometry.iloc[0].area else "Polyline"
        about = {"geometryType": f"esriGeometry{shape}", "fields": fields}
        reference = {"spatialReference": {"wkid": rows.crs.to_epsg()}}
        if not parts[1:]:
            abilities = {"advancedQueryCapabilities": {"supportsPagination": self.has_pages}}
            return (
                about | abilities | {"name": name, "maxRecordCount": self.page, "extent": reference}
            )
        if "objectIds" in query:
            rows = rows.loc[[*map(int, query["objectIds"].split(","))]]
        else:
            box = shapely.box(*map(float, query["geometry"].split(",")))
            box = project(box.segmentize(0.01), f"EPSG:{query['inSR']}", rows.crs.to_string())
            rows = rows.iloc[np.sort(rows.sindex.query(box))]
        if query.get("returnCountOnly") == "true":
            return {"count": len(rows)}
        if query.get("returnIdsOnly") == "true":
            return {"objectIdFieldName": "OBJECTID", "objectIds": rows.index.tolist()}
        if "resultOffset" in query and not self.has_pages:
            return _error(400, "Pagination is not supported.")
        left = rows.iloc[int(query.get("resultOffset", 0)) :]
        page = left.iloc[: min(int(query.get("resultRecordCount", self.page)), self.page)]
        values = json.loads(
            page.drop(columns="geometry")
            .rename_axis("OBJECTID")
            .reset_index()
            .to_json(orient="records", date_unit="ms")
        )
        features = [
            {"attributes": row, "geometry": _esri(one)} for row, one in zip(values, page.geometry)
        ]
        return (
            about
            | reference
            | {"features": features, "exceededTransferLimit": len(left) > len(page)}
        )


def _esri(geometry):
    parts = shapely.get_parts(shapely.orient_polygons(geometry, exterior_cw=True))
    lines = shapely.get_rings(parts) if geometry.area else parts
    return {
        "rings" if geometry.area else "paths": [
            shapely.get_coordinates(one).tolist() for one in lines
        ]
    }


def _error(code, message):
    return {"error": {"code": code, "message": message, "details": []}}


def _png(pixels):
    rgba = np.dstack([*pixels[:3], np.uint8(255) * pixels.any(0)])
    Image.fromarray(rgba).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def _tiff(pixels):
    profile = dict(zip(("count", "height", "width"), pixels.shape), dtype=pixels.dtype)
    with rasterio.MemoryFile() as memory:
        with memory.open(
            "GTiff", **profile, compress="deflate", transform=from_bounds(0, 0, 9, 9, 1, 1)
        ) as file:
            file.write(pixels)
        return memory.read()
