"""A county's map services on loopback: the real MapServer and MapProxy, and `esri.py`'s imitation.

All lie behind one port, which counts what is asked for and can fail on purpose.
"""

import os
import shutil
import subprocess
import threading
import time
from socketserver import ThreadingMixIn
from urllib.parse import parse_qsl
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer

import rasterio
from rasterio.warp import transform_bounds

from esri import Esri

HAS_MAPSERVER = bool(shutil.which("mapserv"))
MAP = """MAP NAME "county" EXTENT {extent} MAXSIZE {largest} PROJECTION "init=epsg:{code}" END
  WEB METADATA
    "ows_enable_request" "*" "ows_title" "County" "ows_onlineresource" "{url}/mapserv?"
    "ows_srs" "EPSG:{code} EPSG:3857 EPSG:4326" "wfs_maxfeatures" "20"
    "oga_onlineresource" "{url}/mapserv/county/ogcapi" "oga_max_limit" "20"
  END END
  LAYER NAME "ortho2024" TYPE RASTER STATUS ON DATA "{photo}" PROCESSING "RESAMPLE=BILINEAR"
    PROJECTION "init=epsg:{code}" END METADATA "ows_title" "Photo" END
  END
  {layers}
END"""
LAYER = """LAYER NAME "{name}" TYPE {shape} STATUS ON CONNECTIONTYPE OGR CONNECTION "{path}"
  TEMPLATE "none" PROJECTION "init=epsg:{code}" END
  METADATA "ows_title" "{name}" "gml_include_items" "all" "gml_types" "auto"
    "gml_featureid" "number" "wms_enable_request" "!*" END
END"""


class Quiet(WSGIRequestHandler):
    def log_message(self, *arguments):
        pass


class Office(ThreadingMixIn, WSGIServer):
    """Serves a photo, and the layers of a GeoPackage whose key is the column `number`.

    Attributes:
        largest: The most pixels a side that it draws.
        requests: Each one's path and query.
        sent: The bytes of each reply that succeeded.
        most_at_once: The most requests that were under way together.
        fault: Gets a request's number and address. It returns None, or a status, headers and body.
        token: If set, every request needs it.
    """

    daemon_threads, request_queue_size = True, 64

    def __init__(self, folder, photo, features=None, largest=300):
        super().__init__(("127.0.0.1", 0), Quiet)
        self.set_app(self._answer)
        self.url, self.folder = f"http://127.0.0.1:{self.server_port}", folder
        self.esri, self.photo, self._proxy = Esri(photo, features, largest), photo, None
        self._lock, self._busy = threading.Lock(), 0
        self.largest = largest
        self.reset()
        with rasterio.open(photo) as file:
            self.bounds = transform_bounds(file.crs, 4326, *file.bounds)
            code, extent = file.crs.to_epsg(), " ".join(map(str, file.bounds))
        layers = []
        for name, rows in self.esri.layers.items():  # MapServer 8.0 cannot page a GeoPackage
            rows.reset_index().to_file(path := folder / f"{name}.geojson")
            shape = "POLYGON" if rows.area.any() else "LINE"
            layers.append(LAYER.format(name=name, shape=shape, path=path, code=rows.crs.to_epsg()))
        text = MAP.format(
            extent=extent,
            largest=largest,
            code=code,
            url=self.url,
            photo=photo,
            layers="\n".join(layers),
        )
        (folder / "county.map").write_text(text)
        settings = f'ENV MS_MAPFILE "{folder}/county.map" MS_MAP_PATTERN "^{folder}" END'
        (folder / "mapserver.conf").write_text(
            f'CONFIG {settings} MAPS county "{folder}/county.map" END END'
        )
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def reset(self):
        self.requests, self.sent, self.most_at_once = [], [], 0
        self.fault, self.token, self.delay_s = lambda number, address: None, None, 0

    @property
    def area(self):
        return ",".join(map(str, self.bounds))

    def imagery(self):
        """By protocol, the photo's address as a user would copy it."""
        rest = f"{self.url}/arcgis/rest/services"
        return {
            "xyz": f"{self.url}/proxy/tiles/ortho2024/webmercator/{{z}}/{{x}}/{{y}}.png",
            "tms": f"{self.url}/proxy/tiles/ortho2024/southern/{{z}}/{{x}}/{{-y}}.png",
            "wmts": f"{self.url}/proxy/wmts/1.0.0/WMTSCapabilities.xml",
            "wmts_parameters": f"{self.url}/proxy/service?SERVICE=WMTS&REQUEST=GetCapabilities",
            "wms": f"{self.url}/mapserv?map=county&SERVICE=WMS&REQUEST=GetCapabilities",
            "image_server": f"{rest}/Ortho2024/ImageServer",
            "map_server": f"{rest}/Ortho2024/MapServer",
            "cached_map_server": f"{rest}/Cached2024/MapServer",
        }

    def labels(self):
        """By protocol, the address of all layers."""
        return {
            "wfs": f"{self.url}/mapserv?map=county&SERVICE=WFS&REQUEST=GetCapabilities",
            "ogc_api": f"{self.url}/mapserv/county/ogcapi/collections",
            "feature_server": f"{self.url}/arcgis/rest/services/County/FeatureServer",
        }

    def handle_error(self, request, address):
        """Clients hang up on replies that they do not want."""

    def _answer(self, environ, start_response):
        path, query = environ["PATH_INFO"], environ["QUERY_STRING"]
        if environ.get("HTTP_X_INNER"):
            status, headers, body = self._mapserver(path, query)
        else:
            with self._lock:
                self.requests.append(f"{path}?{query}")
                number, self._busy = len(self.requests), self._busy + 1
                self.most_at_once = max(self.most_at_once, self._busy)
            time.sleep(self.delay_s)
            try:
                status, headers, body = self.fault(number, f"{path}?{query}") or self._route(
                    environ
                )
            finally:
                with self._lock:
                    self._busy -= 1
            self.sent += [len(body)] * (status == 200)
        start_response(
            f"{status} Status", [*({"Content-Length": str(len(body))} | headers).items()]
        )
        return [body]

    def _route(self, environ):
        path, query = environ["PATH_INFO"], environ["QUERY_STRING"]
        parameters = dict(parse_qsl(query))
        is_allowed = parameters.get("token") == self.token or not self.token
        if path.startswith("/arcgis/"):
            return self.esri.answer(path, parameters, is_allowed)
        if not is_allowed:
            return 401, {}, b""
        return (
            self._mapproxy(environ) if path.startswith("/proxy") else self._mapserver(path, query)
        )

    def _mapserver(self, path, query):
        query = "&".join(one for one in query.split("&") if not one.startswith("token="))
        cgi = {
            "REQUEST_METHOD": "GET",
            "QUERY_STRING": query,
            "PATH_INFO": path.removeprefix("/mapserv"),
        }
        cgi |= {
            "MAPSERVER_CONFIG_FILE": str(self.folder / "mapserver.conf"),
            "PATH": os.environ["PATH"],
        }
        head, _, body = subprocess.run(["mapserv"], env=cgi, capture_output=True).stdout.partition(
            b"\r\n\r\n"
        )
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines() if ": " in line)
        return int(headers.pop("Status", "200")[:3]), headers, body

    def _mapproxy(self, environ):
        with self._lock:
            self._proxy = self._proxy or self._make_proxy()
        started = []
        inner = environ | {"SCRIPT_NAME": "/proxy", "PATH_INFO": environ["PATH_INFO"][6:]}
        body = b"".join(self._proxy(inner, lambda *reply: started.extend(reply)))
        return int(started[0][:3]), dict(started[1]), body

    def _make_proxy(self):
        import yaml
        from mapproxy.wsgiapp import make_wsgi_app

        request = {
            "url": f"{self.url}/mapserv?map=county",
            "layers": "ortho2024",
            "transparent": True,
        }
        source = {"type": "wms", "req": request, "http": {"headers": {"X-Inner": "1"}}}
        source |= {"coverage": {"bbox": [*self.bounds], "srs": "EPSG:4326"}}
        cache = {"sources": ["photo"], "meta_size": [1, 1], "meta_buffer": 0}
        cache["cache"] = {"type": "file", "use_grid_names": True}  # or both grids share their files
        settings = {
            "services": {"tms": {"use_grid_names": True}, "wmts": {}},
            "layers": [{"name": "ortho2024", "title": "Photo", "sources": ["cache"]}],
            "caches": {"cache": cache | {"grids": ["webmercator", "southern"]}},
            "sources": {"photo": source},
            "grids": {
                "webmercator": {"base": "GLOBAL_WEBMERCATOR"},
                "southern": {"base": "GLOBAL_WEBMERCATOR", "origin": "sw"},
            },
            "globals": {"image": {"paletted": False}},
        }
        (path := self.folder / "mapproxy.yaml").write_text(yaml.safe_dump(settings))
        return make_wsgi_app(str(path))
