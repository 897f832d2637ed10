"""The run folder: its paths, its format version and its lock."""

import logging
import re
import socket
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from .errors import InputError
from .files import MARKER, PARTIAL, key, read_whole_json, sealed, write_json
from .lock import HeldError, holding, is_held
from .nfs import fresh_stat, refresh
from .secrets import redact

FORMAT = 2
DIGEST = "[0-9a-f]" * len(key())
"""Matches a digest in a glob."""
WATCHED = "[!.]*", "exports/*", "models/*/*", "models/*/*/*", "work/*", "work/*/summary.json"
"""What a status depends on. A stage's folder has a new time once a record comes or goes."""
CODE = "dags/**/*.py"
"""The part of mapmend that a status depends on."""
REMOTE = re.compile(r"[a-z][a-z0-9+.-]+:+(?=/|$|[a-z0-9]+:/)|/vsi[a-z0-9_]+(?=/)", re.IGNORECASE)
"""How a URL begins, also once `Path` has made one slash of its two, or one of GDAL's paths."""
log = logging.getLogger("mapmend")


class RunFolder:
    """The paths in a run folder, which need not exist yet. `docs/outputs.md` describes them."""

    def __init__(self, root: str | Path) -> None:
        if scheme := REMOTE.match(str(root)):
            raise InputError(
                f"A run folder cannot be an address (`{scheme[0]}`). Name a folder on a local or "
                "shared disk, and copy the results from there."
            )
        self.root = Path(root).expanduser().absolute()
        self.marker = self.root / MARKER
        self.lock = self.root / ".mapmend.lock"
        self.plan = self.root / "plan.json"
        self.log = self.root / "run.log"
        self.metrics = self.root / "metrics.json"
        self.model = self.root / "model"
        self.report = self.root / "report.html"
        self.review = self.root / "review.jsonl"
        self.review_lock = self.root / ".review.lock"
        self.review_backup = self.root / "review.backup.jsonl"
        self.earlier_review = self.root / "review.earlier.jsonl"
        self.outputs = self.root / "outputs.json"
        self.edited = self.root / "edited"
        self.applied = self.root / "applied.jsonl"
        self.exports = self.root / "exports"
        self.best_job = self.root / "search.toml"
        self.proxy = self.root / "proxy"
        self.models = self.root / "models"
        self.work = self.root / "work"
        self.status = self.root / ".status.json"

    def layer(self, name: str) -> Path:
        """Return the GeoJSON file of a layer, such as `buildings`."""
        return self.root / f"{name}.geojson"

    def has_layer(self, name: str) -> bool:
        """Return whether a layer is published: as a file, or as a folder of parts."""
        return self.layer(name).exists() or (self.root / name).is_dir()

    def sheet(self, round_number: int) -> Path:
        """Return the picture of what a round's CycleGAN draws."""
        return self.root / f"sheet-{round_number}.png"

    @property
    def jobs_models(self) -> list[Path]:
        """The folder in `models/` of each job that has one. Any other there is the user's."""
        return sorted(self.models.glob(f"{DIGEST}/"))

    @property
    def has_tiles(self) -> bool:
        """Whether a job has begun here, which shows even if its marker and plan are lost."""
        tiles = [self.work.glob(f"{name}-{DIGEST}*/") for name in ("imagery", "labels")]
        return any(map(any, [*tiles, *(job.glob("round-*/") for job in self.jobs_models)]))

    @property
    def is_claimed(self) -> bool:
        """Whether a job holds the lock."""
        return is_held(self.lock)

    def fingerprint(self) -> str:
        """Return a digest that changes with anything that could change the job's status."""
        self.refresh()
        paths = {path for pattern in WATCHED for path in self.root.glob(pattern)} - {self.log}
        states = {path.relative_to(self.root).as_posix(): fresh_stat(path) for path in paths}
        installed = max(path.stat().st_mtime_ns for path in Path(__file__).parents[1].glob(CODE))
        return key(
            installed, {name: (one.st_size, one.st_mtime_ns) for name, one in states.items()}
        )

    def store_status(self, status: dict[str, Any], fingerprint: str) -> None:
        """Store the status at a `fingerprint`, for those who would not load the job's graph."""
        write_json(self.status, sealed({"fingerprint": fingerprint, "status": status}), sync=False)

    def stored_status(self) -> dict[str, Any] | None:
        """Return that status, unless the folder has changed since, or a command is at work."""
        with suppress(OSError):
            stored = read_whole_json(self.status)
            if stored and stored["fingerprint"] == self.fingerprint() and not self.is_claimed:
                return stored["status"]
        return None

    def refresh(self) -> None:
        """Make this machine see all that others have finished writing here.

        Without it, NFS may go on saying that a block's file is absent, which reads as no imagery.
        """
        refresh(self.root.parent, self.root, self.work)
        with suppress(OSError):
            refresh(*self.work.iterdir())

    def check(self) -> None:
        """Refuse a folder that is neither empty nor a run folder of a known format."""
        self.refresh()
        if self.marker.is_file():
            if (read_whole_json(self.marker) or {}).get("format", FORMAT) > FORMAT:
                raise InputError(f"A newer mapmend wrote {self.root}. Upgrade mapmend to open it.")
        elif not self.has_tiles and (
            self.root.is_file()
            or any(
                not path.name.startswith(self.lock.name) and path.suffix != PARTIAL
                for path in self.root.glob("*")
            )
        ):
            raise InputError(
                f"{self.root} holds files that are not a mapmend run. Name a new or empty folder."
            )

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Hold the folder's lock, and log to its `run.log`."""
        self.check()
        with ExitStack() as stack:
            try:
                self.root.mkdir(parents=True, exist_ok=True)
                stack.enter_context(holding(self.lock))
            except HeldError as error:
                where = f"{self.root}, on {error}" if str(error) else self.root
                raise InputError(
                    f"Another job is running in {where}. Wait for it, or name another folder."
                ) from None
            except (PermissionError, NotADirectoryError) as error:
                raise InputError(
                    f"Cannot write to {self.root}: {error.strerror}. Name another folder."
                ) from error
            self.refresh()
            if not read_whole_json(self.marker):
                write_json(self.marker, {"format": FORMAT})
            self.work.mkdir(exist_ok=True)
            stack.enter_context(logging_to(self.log))
            yield


class _LogFile(logging.FileHandler):
    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))

    def handleError(self, record: logging.LogRecord) -> None:
        """Do nothing: a full disk is reported once, by the write that the job needed."""


@contextmanager
def logging_to(path: Path, rank: int | None = None) -> Iterator[None]:
    """Append all messages, and any traceback, to a file, with this host and MPI rank on each."""
    with closing(_LogFile(path, encoding="utf-8")) as handler:
        who = socket.gethostname() + ("" if rank is None else f" rank {rank}")
        line = f"%(asctime)s {who} %(process)d %(levelname)s %(message)s"
        handler.setFormatter(logging.Formatter(line))
        log.setLevel(logging.DEBUG)
        log.addHandler(handler)
        try:
            yield
        except BaseException:
            log.debug("Stopped", exc_info=True)
            raise
        finally:
            log.removeHandler(handler)
