"""Asking Overpass for a box, and telling a whole reply from one that is not."""

import codecs
import json
import logging
import re
from collections.abc import Iterator, Sequence
from itertools import count, pairwise, product
from pathlib import Path
from typing import Any

import ijson

from ...core.files import atomic
from .web import Cache, TransientError, request, retrying, save

LARGEST_REPLY_BYTES = 1_000_000_000
"""A larger reply is refused."""
ATTEMPTS, EMPTY_REPLIES, GATEWAY_TIMEOUTS = 6, 3, 3
"""For one box: the most attempts, the empty replies after which it is taken to be empty, and the
504s after which it is taken to be too heavy."""
MOST_SPLITS = 4
"""How often a box is quartered in turn: 10 km a side becomes 600 m."""
TOO_HEAVY = re.compile(r"out of memory|timed out", re.IGNORECASE)
"""In the remark of a query that a smaller box may get through."""
BOX = re.compile(r"\((-?[\d.]+),(-?[\d.]+),(-?[\d.]+),(-?[\d.]+)\)")
"""South, west, north and east, in a query."""
EMPTY_QUARTER = "has_empty_quarter"
"""The member that marks a reply joined from quarters, if one of them was empty."""
REMEDY = "Try again later, or take Geofabrik's extract with `overpass_km2 = 0`."
log = logging.getLogger("mapmend")


class _TooHeavyError(Exception):
    """The server has not the memory or the time for a box."""


def reply_path(url: str, query: str, cache: Cache) -> Path:
    """Return where the reply to a query lies in the cache, once it is fetched."""
    return cache.path(url, query).with_name("overpass.json")


def is_cached(path: Path, cache: Cache) -> bool:
    """Return whether the cache holds a download that is at most a day old, and may be used again.

    A server in trouble also answers that a box is empty, so no such reply may.
    """
    return cache.holds(path, days=1) and not has_empty_box(path)


def fetch(url: str, query: str, cache: Cache, splits: int = MOST_SPLITS) -> Path:
    """Return the file of the whole reply to a query, which is asked unless it is cached.

    Args:
        url: The server's address.
        query: Selects objects in one box.
        cache: Keeps the reply.
        splits: How often a box that is too heavy may still be quartered.
    """
    path = reply_path(url, query, cache)
    if not is_cached(path, cache):
        try:
            _ask(url, query, path, may_split=splits > 0)
        except _TooHeavyError as error:
            log.info("%s. Asking for each quarter of the box.", str(error).rstrip("."))
            _join([fetch(url, quarter, cache, splits - 1) for quarter in _quarters(query)], path)
    return path


def _ask(url: str, query: str, path: Path, may_split: bool) -> None:
    """Save the first whole reply to a query. An empty one counts once it has been repeated."""
    empties, timeouts = count(1), count(1)
    # The query is in a download's stamp, so the versions that edits need are asked for only here.
    form = {"data": query.replace(";out;", ";out meta;")}

    def attempt() -> None:
        with atomic(path) as file:
            try:
                save(request("POST", url, data=form), file, LARGEST_REPLY_BYTES)
            except TransientError as error:
                if error.status == 504 and next(timeouts) == GATEWAY_TIMEOUTS and may_split:
                    raise _TooHeavyError("Overpass answers HTTP 504") from None
                error.wait_s = max(error.wait_s, 30 if error.status == 429 else 0)
                raise
            try:
                check_reply(Path(file.name))
            except ValueError as error:
                is_heavy = may_split and TOO_HEAVY.search(str(error))
                raise (_TooHeavyError if is_heavy else TransientError)(str(error)) from None
            if is_empty(Path(file.name)) and next(empties) < EMPTY_REPLIES:
                raise TransientError("the reply is empty")

    retrying(url, attempt, pause_s=4, attempts=ATTEMPTS, remedy=REMEDY)


def _quarters(query: str) -> Iterator[str]:
    """Yield a query for each quarter of its box."""
    south, west, north, east = map(float, BOX.findall(query)[0])
    rows = pairwise([south, (south + north) / 2, north])
    columns = pairwise([west, (west + east) / 2, east])
    for (low, high), (left, right) in product(rows, columns):
        yield BOX.sub(f"({low:.6f},{left:.6f},{high:.6f},{right:.6f})", query)


def _join(replies: Sequence[Path], target: Path) -> None:
    """Write one reply that has each object of several once, and the date of the first."""
    header: dict[str, Any] = {"osm3s": next(items(replies[0], "osm3s"), {})}
    header |= {EMPTY_QUARTER: True} if any(map(has_empty_box, replies)) else {}
    written: set[tuple[str, int]] = set()
    with atomic(target) as file:
        file.write(json.dumps(header).removesuffix("}").encode() + b', "elements": [')
        for element in (one for reply in replies for one in items(reply, "elements.item")):
            if (name := (element["type"], element["id"])) not in written:
                file.write((b",\n" if written else b"") + json.dumps(element).encode())
                written.add(name)
        file.write(b"]}")


def is_reply(path: Path) -> bool:
    """Return whether a file begins as a JSON reply of Overpass does."""
    return _begins(path, r'"elements"\s*:')


def is_empty(path: Path) -> bool:
    """Return whether a file is a reply that lists no objects."""
    return _begins(path, r'"elements"\s*:\s*\[\s*\]')


def has_empty_box(path: Path) -> bool:
    """Return whether a file is a reply that lists no objects in its box, or in a quarter of it."""
    return is_empty(path) or _begins(path, f'"{EMPTY_QUARTER}"')


def _begins(path: Path, member: str) -> bool:
    """Return whether a JSON file has a pattern before its first list."""
    with path.open("rb") as file:
        return bool(re.match(rb"[^\[]*" + member.encode(), file.read(4096)))


def check_reply(path: Path) -> None:
    """Raise `ValueError` unless a reply is whole.

    A query that timed out says so only in a remark.
    """
    for remark in items(path, "remark"):
        raise ValueError(f'Overpass remarks "{remark}"')
    if not is_reply(path):
        raise ValueError("it lists no elements")


def items(path: Path, prefix: str) -> Iterator[Any]:
    """Yield the values at an ijson prefix of a reply."""
    with path.open("rb") as file:
        if file.read(3) != codecs.BOM_UTF8:
            file.seek(0)
        try:
            yield from ijson.items(file, prefix, use_float=True)
        except ijson.JSONError:
            raise ValueError("its JSON is damaged or cut short") from None
