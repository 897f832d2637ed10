"""Labels that must be downloaded: from Overpass, from Geofabrik, or from the user's address."""

import hashlib
import json
import logging
import re
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

import shapely

from ...core.classes import FeatureClass
from ...core.errors import InputError, MapmendError
from ...core.files import key
from ...core.secrets import redact
from ..areas import square_km, squares
from ..formats.pages import refuse_page
from ..services import overpass
from ..services.web import Cache, Services, TransientError, download, request, retrying, size_of
from .osm import check_whole

QUERY_DEGREES = 0.1
"""A side of the largest box in one Overpass query: some 100 km²."""
REPLY_BYTES_PER_KM2 = 1_500_000
"""An estimate of a reply's size, for a built-up area."""
QUERY = "[out:json][timeout:180];({statements});(._;>;);out;"
"""Asks for the objects that some statements select, with their ways and nodes."""
SLIVER = 1e-10
"""Less ground than this, in square degrees, is an artefact of two outlines: about 1 m²."""
Provider = Literal["overpass", "geofabrik", "url"]
log = logging.getLogger("mapmend")


@dataclass(frozen=True)
class Download:
    """A label file to fetch into the cache. The fields are stored in `plan.json`.

    Attributes:
        source: Who serves it, which decides how it is fetched and checked.
        url: Its address.
        stamp: A digest of the request and of the cache's `as_of`, for the work keys.
        size: Bytes still to be fetched when it was planned; for Overpass, an estimate.
        query: The Overpass query, if it is one.
    """

    source: Provider
    url: str
    stamp: str
    size: int
    query: str = ""

    def path(self, cache: Cache) -> Path:
        """Return where the file lies in the cache, once it is fetched."""
        if self.query:
            return overpass.reply_path(self.url, self.query, cache)
        return cache.path(self.url, self.query)

    def cached(self, cache: Cache) -> bool:
        """Return whether the cache holds the file, at most a day old and with no empty box."""
        return overpass.is_cached(self.path(cache), cache)

    def fetch(self, cache: Cache) -> None:
        """Download the file unless it is cached. Only a whole one is kept."""
        if self.cached(cache):
            return
        if self.source == "overpass":
            overpass.fetch(self.url, self.query, cache)
        elif self.source == "geofabrik":
            download(self.url, self.path(cache), partial(_verify, self.url))
        else:
            download(
                self.url,
                self.path(cache),
                partial(_check, self.url, self.path(cache).suffix.lower()),
            )


def stamp_of(url: str, query: str, cache: Cache) -> str:
    """Return the `Download.stamp` of a request."""
    return key(url, query, cache.as_of)


def planned(
    provider: Provider,
    url: str,
    cache: Cache,
    size: Callable[[], int] | None = None,
    query: str = "",
) -> Download:
    """Return a download with its size, which is 0 if it is cached. Nothing is saved yet.

    Args:
        provider: Who serves it.
        url: Its address.
        cache: Where it will go.
        size: Estimates its bytes. Without it, the server is asked.
        query: The Overpass query, if it is one.
    """
    wanted = Download(provider, url, stamp_of(url, query, cache), 0, query)
    if wanted.cached(cache):
        return wanted
    return replace(wanted, size=size() if size else size_of(url))


def plan_osm(
    area: shapely.Geometry,
    services: Services,
    cache: Cache,
    classes: Sequence[FeatureClass],
    imaged: shapely.Geometry | None = None,
    extracts_alone: bool = False,
) -> list[Download]:
    """Return the downloads that hold an area's OpenStreetMap labels.

    They are Overpass queries for a town, and Geofabrik's extracts of US states for a larger area.
    Ground that lies in no state is asked of Overpass too, or refused if there is too much of it.

    Args:
        area: In degrees.
        services: The addresses, and the largest area that Overpass is asked for.
        cache: Where the downloads will go.
        classes: The job's classes, whose tags Overpass is asked for.
        imaged: The part of the area that has imagery, and so needs labels. By default, all of it.
        extracts_alone: Whether ground that lies in no state only gets a warning.
    """
    if queries := _plan_queries(area, services, cache, classes):
        return queries
    root = services.geofabrik_url.rstrip("/")
    states = _states(area, root, cache)
    covered = shapely.union_all([shapely.Polygon(), *states.values()])
    beyond = (imaged if states and imaged is not None else area) - covered
    if beyond.area > SLIVER:
        bounds = ",".join(f"{edge:.2f}" for edge in beyond.bounds)
        fact = f"{square_km(beyond):,.1f} km² of the area (within {bounds}) lies in no US state"
        remedy = "Give an .osm.pbf extract of it as `--labels`"
        if states and extracts_alone:
            log.warning("Warning: %s, and gets no download. %s, if you have not.", fact, remedy)
        elif not (queries := _plan_queries(beyond, services, cache, classes)):
            raise InputError(
                f"{fact}, and is too much for Overpass. {remedy}, leave it out of `--area`, "
                "or raise `overpass_km2`."
            )
    urls = (f"{root}/north-america/{state}-latest.osm.pbf" for state in states)
    return [*(planned("geofabrik", url, cache) for url in urls), *queries]


def describe_empty_boxes(downloads: Sequence[Download], cache: Cache) -> str:
    """Return in words how many of the fetched Overpass queries found nothing, or else ""."""
    paths = [one.path(cache) for one in downloads if one.query]
    if empty := sum(path.exists() and overpass.has_empty_box(path) for path in paths):
        return (
            f"Overpass found nothing in all or a part of {empty} of {len(paths)} box(es), as over "
            "sea or desert. If they are mapped, run the job into a new `--out`, which asks again."
        )
    return ""


def _plan_queries(
    area: shapely.Geometry, services: Services, cache: Cache, classes: Sequence[FeatureClass]
) -> list[Download]:
    """Return the Overpass queries that cover an area in degrees, or none if it is too large."""
    boxes = squares(area, QUERY_DEGREES) if square_km(area) <= services.overpass_km2 else []
    if sum(map(square_km, boxes)) > services.overpass_km2:
        return []
    return [_plan_query(box, services.overpass_url, cache, classes) for box in boxes]


def _plan_query(
    box: shapely.Polygon, url: str, cache: Cache, classes: Sequence[FeatureClass]
) -> Download:
    """Return the Overpass query for a box in degrees. Its text is part of the cache's key."""
    west, south, east, north = box.bounds
    bounds = f"({south:.6f},{west:.6f},{north:.6f},{east:.6f})"
    ways, relations = "", ""
    for feature_class in classes:
        selection = f"{_tag_filter(feature_class)}{bounds};"
        ways += f"way{selection}"
        if feature_class.is_polygon:
            relations += f"relation{selection}"
    query = QUERY.format(statements=ways + relations)
    return planned("overpass", url, cache, lambda: int(square_km(box) * REPLY_BYTES_PER_KM2), query)


def _tag_filter(feature_class: FeatureClass) -> str:
    """Return a class's tag in Overpass QL, such as `[highway]` or `[amenity=parking]`."""
    words = feature_class.tag[:1] if feature_class.any_value else feature_class.tag
    quoted = [word if re.fullmatch(r"[a-z_]+", word) else json.dumps(word) for word in words]
    return f"[{'='.join(quoted)}]"


def _states(area: shapely.Geometry, root: str, cache: Cache) -> dict[str, shapely.Geometry]:
    """Return by Geofabrik's name, in order, the part of an area in degrees that each state covers.

    Extracts reach a little into their neighbours, so one that adds nothing is left out. No other
    region of the index is taken: not Canada or Mexico, and not one that holds several states.
    """
    shares = {}
    for feature in cache.json(f"{root}/index-v1.json")["features"]:
        name = feature["properties"]["id"]
        if name.startswith("us/") and name.count("/") == 1:
            state = shapely.make_valid(shapely.geometry.shape(feature["geometry"]))
            if (share := area & state).area:
                shares[name] = share
    for name in sorted(shares, key=lambda name: shares[name].area):
        others = shapely.union_all([share for other, share in shares.items() if other != name])
        if (shares[name] - others).area < SLIVER:
            del shares[name]
    return dict(sorted(shares.items()))


def _check(url: str, suffix: str, path: Path) -> None:
    """Raise `TransientError` if a downloaded file is cut short, and `InputError` for one page.

    A reply need not state its length, and these kinds of file read without error when cut.
    """
    with path.open("rb") as file:
        refuse_page(file, redact(url))
    try:
        if overpass.is_reply(path):
            overpass.check_reply(path)
        elif suffix == ".pbf":
            check_whole(path)
        elif suffix in (".geojsonl", ".geojsons"):
            with path.open("rb") as file:
                last_line = deque(filter(bytes.strip, file), maxlen=1)
            json.loads(b"".join(last_line).lstrip(b"\x1e"))
    except (RuntimeError, ValueError) as error:
        raise TransientError(f"the file is not whole ({error})") from None


def _verify(url: str, path: Path) -> None:
    """Raise `TransientError` if a Geofabrik extract is damaged.

    The published digest may lag the file or be missing. The extract is then read to its end.
    """
    published = ""
    with suppress(MapmendError):
        reply = retrying(url, lambda: request("GET", f"{url}.md5").text, attempts=3)
        published = reply.partition(" ")[0]
    with path.open("rb") as file:
        if hashlib.file_digest(file, "md5").hexdigest() == published:
            return
    try:
        check_whole(path)
    except RuntimeError as error:
        raise TransientError(f"the file is damaged ({error})") from None
    log.info("%s has no published MD5 that matches it, but it reads whole.", redact(url))
