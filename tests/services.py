"""The outside services on loopback, with the faults that the real ones have."""

import hashlib
import json
import re
import socket
import threading
import time
from collections import defaultdict
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path
from random import Random
from urllib.parse import parse_qs, urlsplit

import numpy as np
import shapely
from shapely.geometry import mapping, shape

from mapmend.sources.imagery.scenes import describe

SECRET = "s3cr3t"
FAULTS = 500, 503, 504, 429, "drop", "cut"


class Services(ThreadingHTTPServer):
    """Fill `files`, `items`, `places` and `elements`; `requests` lists what was asked."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.items, self.places, self.elements = {}, [], {}, []
        self.requests, self.sent = [], defaultdict(int)
        self.script = defaultdict(list)
        """By path: the statuses, faults or bodies of the next replies."""
        self.failing, self.faults, self.random = 0, FAULTS, Random(4)
        self.tokens, self.token_uses = {}, 10**9
        self.latency_s = 0
        self.pages = 10**9
        """After this many pages, the link to the next is lost."""
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, request, address):
        """Clients hang up on replies that they do not want."""

    def keep_alive(self):
        """Leave connections open from now on. Return how many were, each time that one came."""
        counts, connections = [], []

        def is_open(connection):
            try:
                return bool(connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT))
            except OSError as error:
                return isinstance(error, BlockingIOError)

        class KeepingHandler(Handler):
            protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

            def setup(self):
                counts.append(1 + sum(map(is_open, connections)))
                connections.append(self.request)
                super().setup()

        self.RequestHandlerClass = KeepingHandler
        return counts

    def settings(self):
        paths = {"stac": "stac", "token": "token", "overpass": "overpass", "geofabrik": "geofabrik"}
        return {f"{name}_url": f"{self.url}/{path}" for name, path in paths.items()} | {
            "nominatim_url": self.url
        }

    def environment(self):
        return {f"MAPMEND_{name.upper()}": url for name, url in self.settings().items()}

    def asked(self, prefix):
        return [request for request in self.requests if request[0].startswith(prefix)]

    def add_scene(self, path, year=2022, folder="signed"):
        scene, name = describe(path), f"/{folder}/{Path(path).name}"
        self.files[name] = Path(path).read_bytes()
        self.items.append(
            item(
                scene.name, scene.footprint, year, self.url + name, scene.pixel_m, len(scene.bands)
            )
        )

    def add_place(self, name, area):
        place = {"display_name": f"{name}, United States", "osm_type": "relation", "osm_id": 1}
        self.places[name] = [place | {"geojson": mapping(area)}]

    def add_extract(self, state, data, area):
        name = f"/geofabrik/north-america/us/{state}"
        self.files[f"{name}-260101.osm.pbf"] = data
        self.files[f"{name}-latest.osm.pbf.md5"] = f"{hashlib.md5(data).hexdigest()}  x".encode()
        self.add_region(f"us/{state}", area)

    def add_region(self, name, area):
        index = json.loads(self.files.get("/geofabrik/index-v1.json", '{"features": []}'))
        index["features"].append({"properties": {"id": name}, "geometry": mapping(area)})
        self.files["/geofabrik/index-v1.json"] = json.dumps(index).encode()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        self.route, self.query = url.path, {k: v[0] for k, v in parse_qs(url.query).items()}
        server.requests.append((url.path, body or self.query, dict(self.headers)))
        time.sleep(server.latency_s)
        self.fault = server.script[url.path].pop(0) if server.script[url.path] else None
        if server.random.random() < server.failing:
            self.fault = server.random.choice(server.faults)
        if isinstance(self.fault, int):
            self.reply(b"", self.fault)
        elif isinstance(self.fault, bytes | dict):
            self.reply(self.fault)
        elif self.fault != "drop":
            routes = {"/stac/search": self.search, "/token": self.token}
            routes |= {"/overpass": self.overpass, "/search": self.place}
            routes.get(url.path, self.file)(body)

    do_POST = do_HEAD = do_GET

    def reply(self, body, status=200, headers=()):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            body = body[: len(body) // 2] if self.fault == "cut" else body
            self.server.sent[self.route] += len(body)
            self.wfile.write(body)

    def search(self, body):
        wanted = json.loads(body)
        box, size, page = shapely.box(*wanted["bbox"]), wanted["limit"], wanted.get("token", 0)
        if size > 1000 or wanted["collections"] != ["naip"]:
            return self.reply(b"", 400)
        found = [item for item in self.server.items if box.intersects(shape(item["geometry"]))]
        start = page * (size - 1)  # pages repeat an item
        link = {"rel": "next", "method": "POST", "href": f"{self.server.url}/stac/search"}
        more = start + size < len(found) and page + 1 < self.server.pages
        links = [link | {"body": wanted | {"token": page + 1}}] if more else []
        self.reply({"features": found[start : start + size], "links": links})

    def token(self, body):
        signature = f"{SECRET}{len(self.server.requests)}"
        self.server.tokens[signature] = self.server.token_uses
        expiry = datetime.fromtimestamp(time.time() + 2700, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        self.reply({"token": f"st=2026-01-01T00%3A00Z&sig={signature}", "msft:expiry": expiry})

    def place(self, body):
        self.reply(self.server.places.get(self.query["q"], []))

    def overpass(self, body):
        if "python" in self.headers["User-Agent"].lower():
            return self.reply(b"", 406)
        numbers = re.search(r"\(([-\d.,]+)\)", parse_qs(body)["data"][0])[1]
        south, west, north, east = map(float, numbers.split(","))
        every = {(e["type"], e["id"]): e for e in self.server.elements}

        def family(element):
            members = [(m["type"], m["ref"]) for m in element.get("members", [])]
            members += [("node", node) for node in element.get("nodes", [])]
            return [element, *(e for member in members for e in family(every[member]))]

        def in_box(members):
            places = [(e["lon"], e["lat"]) for e in members if e["type"] == "node"]
            return shapely.LineString(places).intersects(shapely.box(west, south, east, north))

        families = filter(in_box, (family(e) for e in every.values() if "tags" in e))
        found = {(e["type"], e["id"]): e for members in families for e in members}
        self.reply({"version": 0.6, "elements": list(found.values())})

    def file(self, body):
        server = self.server
        if self.route.endswith("-latest.osm.pbf"):
            return self.reply(b"", 302, {"Location": self.route.replace("latest", "260101")})
        if self.route.startswith("/signed/"):
            if server.tokens.get(self.query.get("sig"), 0) <= 0:
                return self.reply(b"", 403)
            server.tokens[self.query["sig"]] -= 1
        if (data := server.files.get(self.route)) is None:
            return self.reply(b"", 404)
        headers = {"ETag": f'"{len(data)}"', "Accept-Ranges": "bytes"}
        if not (span := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))):
            return self.reply(data, 200, headers)
        first, last = int(span[1]), min(int(span[2] or len(data)), len(data) - 1)
        headers["Content-Range"] = f"bytes {first}-{last}/{len(data)}"
        self.reply(data[first : last + 1], 206, headers)


def item(name, outline, year=2022, href="http://127.0.0.1:9/a.tif", gsd=0.6, bands=4):
    return {
        "id": name,
        "geometry": mapping(outline),
        "properties": {"datetime": f"{year}-06-01T16:00:00Z", "naip:year": str(year), "gsd": gsd},
        "assets": {"image": {"href": href, "eo:bands": [{}] * bands}},
    }


def elements(frame):
    """Features in degrees as OpenStreetMap objects, ways before nodes."""
    nodes, ways, relations, numbers = {}, [], [], count(1)

    def way(line, **more):
        places = map(tuple, np.round(line.coords, 7).tolist())
        refs = [nodes.setdefault(place, len(nodes) + 1) for place in places]
        ways.append({"type": "way", "id": next(numbers), "nodes": refs, **more})
        return {"type": "way", "ref": ways[-1]["id"], "role": ""}

    for row in frame.explode().itertuples():
        if row.geometry.geom_type == "LineString":
            way(row.geometry, tags={"highway": row.highway})
        elif not row.geometry.interiors:
            way(row.geometry.exterior, tags={"building": "yes"})
        else:
            members = [way(ring) for ring in shapely.get_rings(row.geometry)]
            tags = {"building": "yes", "type": "multipolygon"}
            relations.append(
                {"type": "relation", "id": next(numbers), "members": members, "tags": tags}
            )
    points = [{"type": "node", "id": n, "lon": lon, "lat": lat} for (lon, lat), n in nodes.items()]
    return ways + relations + points
