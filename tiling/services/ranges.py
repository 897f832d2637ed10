"""Remote rasters, of which only the bytes that a window needs are fetched."""

import io
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import rasterio
from rasterio.errors import RasterioError

from ...core.errors import InputError
from ...core.files import key, write_bytes
from ...core.secrets import HIDDEN
from .web import Services, TransientError, request, require_whole, retrying

HEAD_BYTES = 2**16
"""The start of a file, which holds its header and is fetched in one request."""
CACHE_BYTES = 2_000_000_000
"""The most that the cached ranges may take on disk."""
GDAL_DEFAULTS = {
    "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
    "GDAL_HTTP_MAX_RETRY": "4",
    "GDAL_HTTP_RETRY_DELAY": "0.5",
    "GDAL_HTTP_MULTIRANGE": "SERIAL",  # parallel ranges are not retried
    "GDAL_HTTP_CONNECTTIMEOUT": "15",
    "GDAL_HTTP_TIMEOUT": "240",
    "CPL_VSIL_CURL_NON_CACHED": "/vsi",  # or a failure would be remembered
}
"""GDAL's settings for remote files, where the environment has none."""
_tokens: dict[str, tuple[str, float]] = {}
"""By signer, this process's token and when it expires, in seconds since the epoch."""


@contextmanager
def open_unsigned(url: str, **options: Any) -> Iterator[rasterio.DatasetReader]:
    """Open a remote raster through GDAL, which takes credentials from the user's environment.

    A failure that is worth another attempt is raised as `TransientError`. `options` are for
    `rasterio.open`.
    """
    require_whole(url)
    settings = {name: value for name, value in GDAL_DEFAULTS.items() if name not in os.environ}
    try:
        with rasterio.Env(**settings), rasterio.open(url, **options) as file:
            yield file
    except RasterioError as error:
        cause = str(error.__cause__ or error)
        if query := url.partition("?")[2]:  # GDAL names the file without its scheme
            cause = cause.replace(query, HIDDEN)
    else:
        return
    if re.search(r"code: 40[0-4]|not recognized as|does not exist|Access Denied|AWS_", cause):
        raise RasterioError(cause)
    raise TransientError(cause)


@contextmanager
def open_signed(url: str, services: Services, **options: Any) -> Iterator[rasterio.DatasetReader]:
    """Open a remote raster whose address needs a token, with its ranges retried and cached.

    GDAL reads through `_RangeFile`, so it never holds a token that may expire or show in a message.

    Args:
        url: The address, without a token.
        services: Gives the signer and the cache's folder.
        **options: For `rasterio.open`.
    """
    failures: list[Exception] = []
    name = f"{key(url)}.tif"

    def opener(path: str, mode: str = "rb") -> _RangeFile:
        if path != name:
            raise FileNotFoundError(path)
        return _RangeFile(url, services, head, failures)

    head = _fetch(url, services, 0, HEAD_BYTES)
    try:
        with rasterio.open(name, opener=opener, **options) as file:
            yield file
    finally:
        _trim(services.cache_folder / "ranges")
        if failures:  # GDAL may have carried on without those bytes
            raise failures[0] from None


class _RangeFile(io.RawIOBase):
    """A read-only file whose bytes come from range requests. Errors go into `failures`."""

    def __init__(
        self, url: str, services: Services, head: tuple[int, bytes], failures: list[Exception]
    ) -> None:
        self.fetch = partial(_fetch, url, services)
        self.failures = failures
        self.position = 0
        self.size, self.head = head

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self.position, os.SEEK_END: self.size}
        self.position = origins[whence] + offset
        return self.position

    def read(self, size: int = -1) -> bytes:
        start = self.position
        end = min(start + size, self.size) if size >= 0 else self.size
        data = self.head[start:end]
        if end > max(start, len(self.head)) and not self.failures:
            try:
                data = self.fetch(start, end)[1]
            except Exception as error:  # it cannot pass through GDAL
                self.failures.append(error)
        self.position += len(data)
        return data


def _fetch(url: str, services: Services, start: int, end: int) -> tuple[int, bytes]:
    """Return the file's size, and its bytes from `start` up to `end`, through the cache."""
    path = services.cache_folder / "ranges" / key(url, start, end)
    try:
        stored = path.read_bytes()
    except FileNotFoundError:
        stored = retrying(url, partial(_attempt, url, str(services.signer), start, end))
        write_bytes(path, stored)
    return int.from_bytes(stored[:8]), stored[8:]


def _attempt(url: str, signer: str, start: int, end: int) -> bytes:
    """Request a range once. Return it as it is cached: after the file's size in eight bytes."""
    headers = {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}
    try:
        reply = request("GET", url, refused=403, params=_token(signer), headers=headers)
    except TransientError as error:
        if error.status == 403:
            _tokens.pop(signer, None)
        raise
    with reply:
        if reply.status_code != 206:
            raise InputError(f"The server of {url} takes no range requests. Download the file.")
        size = int(reply.headers["Content-Range"].rpartition("/")[2])
        if len(reply.content) != min(end, size) - start:
            raise TransientError("the reply was cut short")
        return size.to_bytes(8) + reply.content


def _token(signer: str) -> str:
    """Return a signer's token, as a query string. One that expires within a minute is renewed."""
    if signer not in _tokens or _tokens[signer][1] < time.time() + 60:
        reply = retrying(signer, lambda: request("GET", signer).json())
        _tokens[signer] = reply["token"], datetime.fromisoformat(reply["msft:expiry"]).timestamp()
    return _tokens[signer][0]


def _trim(folder: Path) -> None:
    """Delete all but the newest `CACHE_BYTES` of ranges. Other workers trim too."""
    with suppress(FileNotFoundError):
        files = [(path.stat(), path) for path in folder.glob("[!.]*")]
        total = 0
        for status, path in sorted(files, key=lambda file: -file[0].st_mtime):
            total += status.st_size
            if total > CACHE_BYTES:
                path.unlink()
