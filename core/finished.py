"""A finished job's status, stored so that `mapmend status` need not load the geodata libraries."""

from contextlib import suppress
from typing import Any

from .files import key, read_whole_json, sealed, write_json
from .folder import FORMAT, RunFolder
from .nfs import fresh_stat

WATCHED = "[!.]*", "exports/*", "models/*/*", "models/*/*/*", "work/*/", "work/*/summary.json"
"""What a status depends on. A stage's folder has a new time once a record comes or goes."""


def fingerprint(folder: RunFolder) -> str:
    """Return a digest that changes with anything in a run folder that could change its status."""
    folder.refresh()
    paths = {path for pattern in WATCHED for path in folder.root.glob(pattern)}
    states = {
        path.relative_to(folder.root).as_posix(): (one.st_size, one.st_mtime_ns)
        for path in paths - {folder.log, folder.work}
        for one in [fresh_stat(path)]
    }
    return key(FORMAT, states)


def store_status(folder: RunFolder, status: dict[str, Any], as_of: str) -> None:
    """Store the status that a folder had at the `fingerprint` `as_of`."""
    write_json(folder.status, sealed({"fingerprint": as_of, "status": status}), sync=False)


def stored_status(folder: RunFolder) -> dict[str, Any] | None:
    """Return the stored status, unless the folder has changed since, or a command is at work."""
    with suppress(OSError):
        stored = read_whole_json(folder.status)
        if stored and stored["fingerprint"] == fingerprint(folder) and not folder.is_claimed:
            return stored["status"]
    return None
