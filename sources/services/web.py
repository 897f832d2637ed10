"""Requests that are retried, and downloads that are cached only when they are whole."""

import logging
import os
import shutil
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from itertools import count
from pathlib import Path
from time import sleep
from typing import Any, BinaryIO, NamedTuple, TypeVar
from urllib.parse import unquote, urlsplit

import requests
from platformdirs import user_cache_path
from pydantic import BaseModel, ConfigDict, Field
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from ...core.errors import InputError, MapmendError
from ...core.files import atomic, key, read_json
from ...core.secrets import HIDDEN, redact

PLANETARY_COMPUTER = "https://planetarycomputer.microsoft.com/api"
USER_AGENT = f"mapmend/{version('mapmend')} (mends maps from aerial imagery)"
ATTEMPTS = 8
"""How often a request is made before it counts as failed."""
TIMEOUT_S = 15, 240
"""The longest waits: to connect, and between two pieces of a reply."""
LONGEST_PAUSE_S = 600
"""A request fails at once if the server asks for a longer pause."""
READ_BYTES = 2_000_000_000
"""The most that the cached parts of remote imagery may take on disk."""
LARGEST_JSON_BYTES = 200_000_000
"""A larger reply to `Cache.json` is refused."""
DAY_S = 86_400
T = TypeVar("T")
log = logging.getLogger("mapmend")


def _url(name: str, default: str | None) -> Any:
    """Return the field for a service's address, whose default the environment may replace."""
    return Field(
        default_factory=lambda: os.environ.get(f"MAPMEND_{name.upper()}_URL") or default,
        pattern=r"^https?://\S+$",
        validate_default=True,
    )


class Services(BaseModel):
    """The settings of a job that say where downloads come from and go to.

    Attributes:
        stac_url: The STAC catalogue that is searched for NAIP.
        token_url: Gives the tokens for that catalogue's scenes; see `signer`.
        overpass_url: Serves OpenStreetMap's labels for a town.
        geofabrik_url: Serves them for a larger area.
        nominatim_url: Looks up place names.
        overpass_km2: The largest area that Overpass is asked for.
        cache: The folder for downloads; see `cache_folder`.
        connections: The most that all workers together have open to remote imagery.
    """

    model_config = ConfigDict(frozen=True)

    stac_url: str = _url("stac", f"{PLANETARY_COMPUTER}/stac/v1")
    token_url: str | None = _url("token", None)
    overpass_url: str = _url("overpass", "https://overpass-api.de/api/interpreter")
    geofabrik_url: str = _url("geofabrik", "https://download.geofabrik.de")
    nominatim_url: str = _url("nominatim", "https://nominatim.openstreetmap.org")
    overpass_km2: float = Field(500, ge=0)
    cache: Path | None = None
    connections: int = Field(64, ge=1, strict=True)

    @property
    def signer(self) -> str | None:
        """Where the catalogue's tokens come from, if its assets need any."""
        ours = self.stac_url.startswith(PLANETARY_COMPUTER)
        return self.token_url or (f"{PLANETARY_COMPUTER}/sas/v1/token/naip" if ours else None)

    @property
    def cache_folder(self) -> Path:
        """The folder for downloads: `cache`, else `MAPMEND_CACHE`, else the user's cache folder."""
        chosen = self.cache or os.environ.get("MAPMEND_CACHE") or user_cache_path("mapmend")
        return Path(chosen).expanduser().absolute()


class TransientError(Exception):
    """A failure that the next attempt may not meet.

    Attributes:
        status: The HTTP status, if there was one.
        wait_s: The pause that the server asked for.
    """

    def __init__(self, cause: str, status: int | None = None, wait_s: float = 0) -> None:
        super().__init__(cause)
        self.status, self.wait_s = status, wait_s


def retrying(
    url: str,
    attempt: Callable[[], T],
    pause_s: float = 0.5,
    attempts: int = ATTEMPTS,
    remedy: str = "Check the network and the address; the same command then resumes.",
) -> T:
    """Return the first result of `attempt`, with pauses that double between failures.

    Args:
        url: Named, without its secrets, in the log and in the error.
        attempt: Raises `TransientError`, or an error of `requests`, to be called again.
        pause_s: The first pause.
        attempts: After this many failures, `MapmendError` is raised.
        remedy: The last sentence of that error.
    """
    for number in count(1):
        try:
            return attempt()
        except (TransientError, requests.RequestException) as error:
            ours = isinstance(error, TransientError)
            cause = redact(str(error)) if ours else type(error).__name__  # theirs quotes the token
            asked = getattr(error, "wait_s", 0)
        if number == attempts:
            break
        if asked > LONGEST_PAUSE_S:
            raise MapmendError(
                f"{redact(url)} answered {cause}, and asks for a pause of {asked / 60:,.0f} "
                "minutes. After that, the same command resumes."
            )
        wait = max(min(pause_s * 2 ** (number - 1), 120), asked)
        level = logging.INFO if wait >= 4 else logging.DEBUG
        log.log(level, "%s: %s. Trying again in %g s.", redact(url), cause, wait)
        sleep(wait)
    raise MapmendError(f"{redact(url)} failed {attempts} times: {cause.rstrip('.')}. {remedy}")


def is_url(source: str) -> bool:
    """Return whether a source is an address of any scheme, or one of GDAL's virtual files."""
    return "://" in source or source.startswith("/vsi")


def is_web(source: str) -> bool:
    """Return whether a source is an HTTP or HTTPS address."""
    return source.lower().startswith(("http://", "https://"))


def require_whole(url: str) -> None:
    """Raise `InputError` if an address has lost its secrets, as those in a run folder have."""
    if HIDDEN in url:
        raise InputError(
            f"A run folder does not keep the token or the password of {url}. "
            "Use `mapmend run`, with the whole address."
        )


def request(
    method: str,
    url: str,
    refused: int = 0,
    taken: Collection[int] = (),
    session: requests.Session | None = None,
    **options: Any,
) -> requests.Response:
    """Make one request, and return the reply with its body still to be read.

    Args:
        method: The HTTP method.
        url: The address.
        refused: A status that is worth another attempt, beside 408, 429 and those from 500.
        taken: Statuses of failure whose replies are returned too.
        session: Keeps the connection open for further requests.
        **options: For `requests.request`.

    Raises:
        TransientError: For a status that is worth another attempt.
        InputError: For any other status of failure.
    """
    require_whole(url)
    headers = {"User-Agent": USER_AGENT} | options.pop("headers", {})
    reply = (session or requests).request(
        method, url, headers=headers, timeout=TIMEOUT_S, stream=True, **options
    )
    if reply.ok or reply.status_code in taken:
        return reply
    reply.close()
    status = reply.status_code
    if status in (408, 429, refused) or status >= 500:
        raise TransientError(f"HTTP {status}", status, _asked_pause_s(reply))
    if status == 406:
        raise InputError(
            f"{redact(url)} answered HTTP 406, with which Overpass refuses a User-Agent: ours is "
            f"{USER_AGENT!r}. Check that no proxy replaces it, set another `overpass_url`, or take "
            "Geofabrik's extract with `overpass_km2 = 0`."
        )
    suspects = "the address and its token or password" if status in (401, 403) else "the address"
    raise InputError(f"{redact(url)} answered HTTP {status} {reply.reason}. Check {suspects}.")


def _asked_pause_s(reply: requests.Response) -> float:
    """Return the seconds that a reply's `Retry-After` asks for, as a number or as a date, or 0."""
    try:
        return Retry().parse_retry_after(reply.headers.get("Retry-After", "0"))
    except InvalidHeader:
        return 0


def save(reply: requests.Response, file: BinaryIO, limit: int) -> None:
    """Append a reply's body to a file, which may grow to `limit` bytes.

    `requests` raises if the body ends before its stated length.
    """
    with reply:
        stated = file.tell() + int(reply.headers.get("Content-Length", 0))
        for chunk in reply.iter_content(2**16):
            if max(stated, file.tell() + len(chunk)) > limit:
                raise InputError(
                    f"The reply of {redact(reply.url)} is over the {limit / 1e6:,.0f} MB that can "
                    "be taken. Ask for a smaller area, or free space for the cache."
                )
            file.write(chunk)
    file.flush()


def size_of(url: str) -> int:
    """Return the bytes of the file at an address, or 0 if the server does not say."""
    with retrying(url, lambda: request("GET", url)) as reply:
        return int(reply.headers.get("Content-Length", 0))


def download(url: str, path: Path, check: Callable[[Path], None]) -> None:
    """Download a file of any size. After a break it resumes, if it is still the same file.

    Args:
        url: The address.
        path: Where the file appears, once it is whole.
        check: Gets the downloaded file, and raises `TransientError` to have it fetched again.
    """
    if_range: dict[str, str] = {}

    def attempt() -> None:
        headers = {}
        if if_range and file.tell():
            headers = {"Range": f"bytes={file.tell()}-", **if_range}
        reply = request("GET", url, headers=headers | {"Accept-Encoding": "identity"})
        if reply.status_code != 206:
            file.truncate(file.seek(0))
        if tag := reply.headers.get("ETag") or reply.headers.get("Last-Modified"):
            if_range["If-Range"] = tag
        save(reply, file, file.tell() + shutil.disk_usage(path.parent).free)
        if_range.clear()
        check(Path(file.name))

    with atomic(path) as file:
        retrying(url, attempt)


class Access(NamedTuple):
    """How a job reads remote imagery.

    Attributes:
        services: Gives the signer, the cache's folder and the limit on connections.
        as_of: When the job was first planned. Each job asks afresh what the server has, and then
            reads no other version.
    """

    services: Services
    as_of: float

    @property
    def cache(self) -> "Cache":
        """The job's."""
        return Cache(self.services.cache_folder, self.as_of)


@dataclass(frozen=True)
class Cache:
    """Replies on disk, by request.

    Attributes:
        folder: The cache's root.
        as_of: Seconds since the epoch. Replies age up to then only, so a run keeps those that it
            began with.
    """

    folder: Path
    as_of: float

    def path(self, url: str, *request: Any) -> Path:
        """Return the file for the reply to an address and any further JSON-like values."""
        name = Path(unquote(urlsplit(url).path)).name.lstrip(".")[-100:] or "reply"
        return self.folder / "downloads" / key(url, *request) / name

    def holds(self, path: Path, days: int) -> bool:
        """Return whether a file exists and was less than `days` old at `as_of`."""
        return path.exists() and path.stat().st_mtime > self.as_of - days * DAY_S

    def part(self, *name: Any) -> Path:
        """Return the file for a byte range or a tile of remote imagery, by JSON-like values."""
        return self.folder / "ranges" / key(*name)

    def recall(self, part: Path) -> bytes | None:
        """Return the bytes of a `part`, unless it is absent or has been trimmed."""
        try:
            data = part.read_bytes()
        except OSError:
            return None
        with suppress(OSError):
            os.utime(part)  # what is in use is trimmed last
        return data

    def trim(self) -> None:
        """Delete all but the newest `READ_BYTES` of the parts. Other workers trim too."""
        with suppress(OSError):
            files = [(path.stat(), path) for path in self.part().parent.glob("[!.]*")]
            total = 0
            for status, path in sorted(files, key=lambda file: -file[0].st_mtime):
                total += status.st_size
                if total > READ_BYTES:
                    path.unlink()

    def json(self, url: str, pause_s: float = 0.5, **parameters: Any) -> Any:
        """Return the JSON reply to a GET request, which is cached for 30 days.

        Args:
            url: The address.
            pause_s: The first pause after a failure.
            **parameters: The query.
        """

        def attempt() -> None:
            with atomic(path) as file:
                save(request("GET", url, params=parameters), file, LARGEST_JSON_BYTES)
                try:
                    read_json(Path(file.name))
                except ValueError:
                    raise TransientError("the reply is not whole JSON") from None

        path = self.path(url, parameters)
        if not self.holds(path, days=30):
            retrying(url, attempt, pause_s)
        return read_json(path)
