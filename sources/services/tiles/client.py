"""Fetching tiles: each once for a job, a few at a time, and no faster than the server allows."""

import io
import json
import os
import time
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from typing import NamedTuple

import numpy as np
import rasterio
import requests
from filelock import FileLock
from PIL import Image
from rasterio.enums import MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from ....core.files import atomic, key
from ....core.secrets import redact
from .. import arcgis, ogc, web
from ..addresses import Address
from ..web import Access, TransientError, request, retrying
from .pyramid import Level, Place

CONNECTIONS = 6
"""The most that one task has open to a service, as a browser does."""
MISSING = 204, 404
"""The statuses with which a service says that it has no such tile."""
TIFF = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"
"""How such a file begins."""


class Tile(NamedTuple):
    """A decoded tile.

    Attributes:
        values: (bands, rows, columns). A picture has red, green and blue, and a TIFF its own bands.
        valid: Boolean (rows, columns): the pixels that are neither transparent nor masked.
        data: The file.
    """

    values: np.ndarray
    valid: np.ndarray
    data: bytes


class TileClient(ExitStack):
    """Reads one service's tiles through the job's cache. Leaving it closes its connections."""

    def __init__(self, template: str, access: Access) -> None:
        super().__init__()
        self.template, self.cache = template, access.cache
        self.callback(self.cache.trim)
        self.session = self.enter_context(requests.Session())
        self.pool = ThreadPoolExecutor(min(CONNECTIONS, access.services.connections))
        self.callback(self.pool.shutdown, cancel_futures=True)
        self.locks = self.cache.folder / "locks"
        self.locks.mkdir(parents=True, exist_ok=True)
        self.pause = self.locks / key(redact(template))
        """A file whose time is the end of the pause that the server last asked of any worker."""

    def tiles(self, level: Level, places: Sequence[Place]) -> list[Tile | None]:
        """Return some tiles at the level's size, with None for each that the service lacks."""
        return [*self.pool.map(lambda place: _sized(self.tile(level, place), level.size), places)]

    def tile(self, level: Level, place: Place) -> Tile | None:
        """Return a tile as it is served, or None if the service lacks it."""
        url = level.address(self.template, place)
        path = self.cache.part(Address.of(url).identity, self.cache.as_of)
        with FileLock(self.locks / path.name[:3]):  # a neighbouring block may be fetching it
            if (data := self.cache.recall(path)) is not None:
                with suppress(TransientError):  # a power cut may have damaged it
                    return None if data == b"missing" else _decoded(data)
            tile = retrying(url, partial(self._attempt, url))
            with atomic(path, sync=False) as file:
                file.write(tile.data if tile else b"missing")
            return tile

    def _attempt(self, url: str) -> Tile | None:
        """Request a tile once."""
        with suppress(FileNotFoundError):
            if (left_s := self.pause.stat().st_mtime - time.time()) > 0:
                web.sleep(left_s)
        try:
            reply = request("GET", url, taken=[400, 404], session=self.session)
        except TransientError as error:
            if 0 < error.wait_s <= web.LONGEST_PAUSE_S:
                self.pause.touch()
                os.utime(self.pause, (time.time(), time.time() + error.wait_s))
            raise
        data, address = reply.content, Address.of(url)
        if reply.status_code in MISSING or b"TileOutOfRange" in data[:2000]:
            return None
        if cause := ogc.exception_in(data):
            raise TransientError(address.quoting(cause))
        if data.startswith(b"{"):
            with suppress(json.JSONDecodeError):
                arcgis.raise_error(json.loads(data), address)
        if not reply.ok:
            raise TransientError(f"HTTP {reply.status_code}")
        return _decoded(data)


def _decoded(data: bytes) -> Tile:
    """Return a file as a tile. Raise `TransientError` if it is no whole image."""
    try:
        if not data.startswith(TIFF):
            *colours, alpha = map(np.asarray, Image.open(io.BytesIO(data)).convert("RGBA").split())
            return Tile(np.stack(colours), alpha > 127, data)
        warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)
        with rasterio.MemoryFile(data) as memory, memory.open() as file:
            values, flags = file.read(), file.mask_flag_enums[0]
            # The band that a TIFF calls alpha may be near-infrared.
            is_masked = MaskFlags.alpha not in flags or np.isin(values[-1], (0, 255)).all()
            shown = file.read_masks().any(0) if is_masked else True
            return Tile(values, np.isfinite(values).all(0) & shown, data)
    except (OSError, SyntaxError, RasterioError):
        raise TransientError("the reply is no whole image") from None


def _sized(tile: Tile | None, size: tuple[int, int]) -> Tile | None:
    """Return a tile at a width and height. A blank one may be served as a single pixel."""
    if not tile or tile.valid.shape == size[::-1]:
        return tile
    rows, columns = (np.arange(new) * old // new for new, old in zip(size[::-1], tile.valid.shape))
    return tile._replace(
        values=tile.values[:, rows[:, None], columns], valid=tile.valid[rows[:, None], columns]
    )
