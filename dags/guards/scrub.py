"""Finding the work files whose bytes have changed since they were written."""

import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

from ...core.files import checksum, read_whole_json
from ...core.folder import RunFolder
from ..executor.stage import CHECKSUMS

DAMAGED = ".damaged"
"""The suffix that a damaged file gains. It is deleted once a map has been published without it."""
BATCH = 1000
"""So many records are checked at a time, which bounds the memory for a country's millions."""

log = logging.getLogger("mapmend")


def scrub(folder: RunFolder) -> None:
    """Set aside each stored file that fails its checksum, so that it is healed as a lost one is.

    This reads all of `work/` and `models/`, so a command does it once, when it takes the lock.
    """
    with ThreadPoolExecutor() as threads:
        bundles = (bundle for job in folder.jobs_models for bundle in job.glob("*/"))
        for stage in sorted([*folder.work.glob("*/"), *bundles]):
            records = stage.rglob("*.json")
            while batch := [*islice(records, BATCH)]:
                for damaged in threads.map(partial(_damaged_files, stage), batch):
                    for path in damaged:
                        log.info("%s is damaged: it does not match its checksum.", path)
                        path.replace(path.with_name(path.name + DAMAGED))


def _damaged_files(stage: Path, record_path: Path) -> list[Path]:
    """Return the files of a record in a stage's folder that exist and fail their checksums."""
    record, damaged = read_whole_json(record_path), []
    for name, expected in (record.get(CHECKSUMS, {}) if isinstance(record, dict) else {}).items():
        with suppress(FileNotFoundError):
            if checksum(stage / name) != expected:
                damaged.append(stage / name)
    return damaged
