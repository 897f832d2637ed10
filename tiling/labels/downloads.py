"""Labels that must be downloaded: from Overpass, from Geofabrik, or from the user's address."""

import hashlib
import json
import logging
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import shapely

from ...core.errors import InputError
from ...core.files import atomic, key
from ..areas import square_km, squares
from ..services.web import (
    Cache,
    Services,
    TransientError,
    download,
    request,
    retrying,
    save,
    size_of,
)
from .osm import check_whole
from .overpass import check_reply, is_reply

QUERY_DEGREES = 0.1
"""A side of the largest box in one Overpass query: some 100 km²."""
LARGEST_REPLY_BYTES = 1_000_000_000
REPLY_BYTES_PER_KM2 = 1_500_000
"""An estimate, for a built-up area."""
QUERY = (
    "[out:json][timeout:180];"
    "(way[building]({box});way[highway]({box});relation[building]({box}););(._;>;);out;"
)
log = logging.getLogger("mapmend")


@dataclass(frozen=True)
class Download:
    source: Literal["overpass", "geofabrik", "url"]
    url: str
    stamp: str
    size: int
    """Bytes still to be fetched when it was planned; for Overpass, an estimate."""
    query: str = ""

    def path(self, cache: Cache) -> Path:
        path = cache.path(self.url, self.query)
        return path.with_name("overpass.json") if self.query else path

    def cached(self, cache: Cache) -> bool:
        return cache.holds(self.path(cache), days=1)

    def fetch(self, cache: Cache) -> None:
        if self.cached(cache):
            return
        if self.source == "overpass":
            remedy = "Try again later, or take Geofabrik's extract with `overpass_km2 = 0`."
            retrying(self.url, partial(_ask, self, self.path(cache)), 4, 6, remedy)
        elif self.source == "geofabrik":
            download(self.url, self.path(cache), partial(_verify, self.url))
        else:
            download(self.url, self.path(cache), partial(_check, self.path(cache).suffix.lower()))


def planned(
    source: Literal["overpass", "geofabrik", "url"],
    url: str,
    cache: Cache,
    size: Callable[[], int] | None = None,
    query: str = "",
) -> Download:
    free = Download(source, url, key(url, query, cache.as_of), 0, query)
    if free.cached(cache):
        return free
    return Download(source, url, free.stamp, size() if size else size_of(url), query)


def plan_osm(area: shapely.Geometry, services: Services, cache: Cache) -> list[Download]:
    """Overpass queries for a town; for an area in degrees that is larger, states' extracts."""
    if square_km(area) <= services.overpass_km2:
        boxes = squares(area, QUERY_DEGREES)
        if sum(map(square_km, boxes)) <= services.overpass_km2:
            return [_query(box, services.overpass_url, cache) for box in boxes]
    root = services.geofabrik_url.rstrip("/")
    urls = (f"{root}/north-america/{state}-latest.osm.pbf" for state in _states(area, root, cache))
    return [planned("geofabrik", url, cache) for url in urls]


def _query(box: shapely.Polygon, url: str, cache: Cache) -> Download:
    west, south, east, north = box.bounds
    query = QUERY.format(box=f"{south:.6f},{west:.6f},{north:.6f},{east:.6f}")
    return planned("overpass", url, cache, lambda: int(square_km(box) * REPLY_BYTES_PER_KM2), query)


def _ask(wanted: Download, path: Path) -> None:
    with atomic(path) as file:
        try:
            reply = request("POST", wanted.url, data={"data": wanted.query})
        except TransientError as error:
            if error.status == 429:
                error.wait_s = max(error.wait_s, 30)
            raise
        save(reply, file, LARGEST_REPLY_BYTES)
        try:
            check_reply(Path(file.name))
        except ValueError as error:
            raise TransientError(str(error)) from None


def _states(area: shapely.Geometry, root: str, cache: Cache) -> list[str]:
    """Extracts reach a little into their neighbours, so one that adds nothing is left out."""
    shares = {
        name: area & shapely.make_valid(shapely.geometry.shape(feature["geometry"]))
        for feature in cache.json(f"{root}/index-v1.json")["features"]
        if (name := feature["properties"]["id"]).startswith("us/") and name.count("/") == 1
    }
    for name in sorted(shares, key=lambda name: shares[name].area):
        others = shapely.union_all([share for other, share in shares.items() if other != name])
        if (shares[name] - others).area < 1e-10:
            del shares[name]
    if not shares:
        raise InputError(
            f"The area is too large for Overpass ({square_km(area):,.0f} km²) and lies in no US "
            "state. Download an .osm.pbf extract of it, and give that as `--labels`."
        )
    return sorted(shares)


def _check(suffix: str, path: Path) -> None:
    """A reply need not state its length, and these kinds of file read without error when cut."""
    try:
        if is_reply(path):
            check_reply(path)
        elif suffix == ".pbf":
            check_whole(path)
        elif suffix in (".geojsonl", ".geojsons"):
            with path.open("rb") as file:
                json.loads(
                    b"".join(deque((line for line in file if line.strip()), 1)).lstrip(b"\x1e")
                )
    except (RuntimeError, ValueError) as error:
        raise TransientError(f"the file is not whole ({error})") from None


def _verify(url: str, path: Path) -> None:
    """The published digest may lag the file, so one that differs is read to its end instead."""
    published = retrying(url, lambda: request("GET", f"{url}.md5").text).partition(" ")[0]
    with path.open("rb") as file:
        if hashlib.file_digest(file, "md5").hexdigest() == published:
            return
    try:
        check_whole(path)
    except RuntimeError as error:
        raise TransientError(f"the file is damaged ({error})") from None
    log.info("%s does not match its published MD5, which may lag; it reads whole.", url)
