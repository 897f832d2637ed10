"""Remote rasters, of which only the bytes that a window needs are fetched."""

import hashlib
import io
import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

import rasterio
import requests
from rasterio.errors import RasterioError

from ...core.errors import InputError
from ...core.files import key, write_bytes
from ...core.secrets import HIDDEN
from .web import Access, TransientError, is_web, request, require_whole, retrying

HEAD_BYTES = 2**16
"""The start of a file, which holds its header and is fetched in one request."""
UNCACHED = {"CPL_VSIL_CURL_NON_CACHED": "/vsi"}
"""Has GDAL forget a remote file on closing it, or it would remember failures and old bytes."""
GDAL_DEFAULTS = {
    "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
    "GDAL_HTTP_MAX_RETRY": "4",
    "GDAL_HTTP_RETRY_DELAY": "0.5",
    "GDAL_HTTP_MULTIRANGE": "SERIAL",  # parallel ranges are not retried
    "GDAL_HTTP_CONNECTTIMEOUT": "15",
    "GDAL_HTTP_TIMEOUT": "240",
}
"""GDAL's settings for remote files, where the environment has none."""
_tokens: dict[str, tuple[str, float]] = {}
"""By signer, this process's token and when it expires, in seconds since the epoch."""


class _Connection(threading.local):
    """Each thread's session, whose connection stays open until that thread ends."""

    def __init__(self) -> None:
        self.session = requests.Session()

    def get(self, url: str, first: int, last: int, **options: Any) -> requests.Response:
        """Request some bytes once. If the server sends just those, they are read."""
        headers = {"Range": f"bytes={first}-{last}", "Accept-Encoding": "identity"}
        with request("GET", url, session=self.session, headers=headers, **options) as reply:
            if reply.status_code == 206:
                reply.content  # noqa: B018  # an unread reply would close the connection
            return reply


_connection = _Connection()


class _Range(NamedTuple):
    """Some bytes of a remote file, with the file's size and a digest of its version."""

    size: int
    version: str
    data: bytes


def remote_version(address: str) -> str | None:
    """Return a digest of the version that a web server has of a file, if it answers us."""
    url = address.removeprefix("/vsicurl/")
    if not is_web(url):
        return None
    try:
        return _version(retrying(url, lambda: _connection.get(url, 0, 0)))
    except InputError:  # GDAL may have credentials that we lack
        return None


def _version(reply: requests.Response) -> str:
    headers = reply.headers
    size = headers.get("Content-Range", "").rpartition("/")[2]
    return key(size, headers.get("ETag") or headers.get("Last-Modified"))


@contextmanager
def open_unsigned(url: str, **options: Any) -> Iterator[rasterio.DatasetReader]:
    """Open a remote raster through GDAL, which takes credentials from the user's environment.

    A failure that is worth another attempt is raised as `TransientError`. `options` are for
    `rasterio.open`.
    """
    require_whole(url)
    settings = {name: value for name, value in GDAL_DEFAULTS.items() if name not in os.environ}
    try:
        with rasterio.Env(**settings, **UNCACHED), rasterio.open(url, **options) as file:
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
def open_signed(url: str, access: Access, **options: Any) -> Iterator[rasterio.DatasetReader]:
    """Open a remote raster whose address needs a token, with its ranges retried and cached.

    GDAL reads through `_RangeFile`, so it never holds a token that may expire or show in a message.

    Args:
        url: The address, without a token.
        access: Gives the signer and the cache.
        **options: For `rasterio.open`.
    """
    failures: list[Exception] = []
    name = f"{key(url)}.tif"

    def opener(path: str, mode: str = "rb") -> _RangeFile:
        if path != name:
            raise FileNotFoundError(path)
        return _RangeFile(url, access, head, failures)

    head = _fetch(url, access, access.as_of, None, 0, HEAD_BYTES)
    try:
        with rasterio.open(name, opener=opener, **options) as file:
            yield file
    finally:
        access.cache.trim()
        if failures:  # GDAL may have carried on without those bytes
            raise failures[0] from None


class _RangeFile(io.RawIOBase):
    """A read-only file whose bytes come from range requests. Errors go into `failures`."""

    def __init__(self, url: str, access: Access, head: _Range, failures: list[Exception]) -> None:
        contents = head.version, hashlib.sha256(head.data).hexdigest()
        self.fetch = partial(_fetch, url, access, contents, head.version)
        self.failures = failures
        self.position = 0
        self.size, self.head = head.size, head.data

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
                data = self.fetch(start, end).data
            except Exception as error:  # it cannot pass through GDAL
                self.failures.append(error)
        self.position += len(data)
        return data


def _fetch(
    url: str, access: Access, edition: Any, version: str | None, start: int, end: int
) -> _Range:
    """Return a file's bytes from `start` up to `end`, through the cache.

    Args:
        url: The address, without a token.
        access: Gives the signer and the cache.
        edition: A JSON-like value. Only bytes that were cached under the same one are taken.
        version: The one that the server must still have, if any is known.
        start: The first byte.
        end: The byte after the last.
    """
    path = access.cache.part(url, edition, start, end)
    if stored := access.cache.recall(path):
        return _Range(int.from_bytes(stored[:8]), stored[8:20].decode(), stored[20:])
    fetched = retrying(url, partial(_attempt, url, str(access.services.signer), start, end))
    if version not in (None, fetched.version):
        raise InputError(f"{url} has changed since this job first read it. Name another `--out`.")
    write_bytes(path, fetched.size.to_bytes(8) + fetched.version.encode() + fetched.data)
    return fetched


def _attempt(url: str, signer: str, start: int, end: int) -> _Range:
    """Request a range once."""
    try:
        reply = _connection.get(url, start, end - 1, refused=403, params=_token(signer))
    except TransientError as error:
        if error.status == 403:
            _tokens.pop(signer, None)
        raise
    if reply.status_code != 206:
        raise InputError(f"The server of {url} takes no range requests. Download the file.")
    size = int(reply.headers["Content-Range"].rpartition("/")[2])
    if len(reply.content) != min(end, size) - start:
        raise TransientError("the reply was cut short")
    return _Range(size, _version(reply), reply.content)


def _token(signer: str) -> str:
    """Return a signer's token, as a query string. One that expires within a minute is renewed."""
    if signer not in _tokens or _tokens[signer][1] < time.time() + 60:
        reply = retrying(signer, lambda: request("GET", signer).json())
        _tokens[signer] = reply["token"], datetime.fromisoformat(reply["msft:expiry"]).timestamp()
    return _tokens[signer][0]
