"""The export formats. A format is one writer and one row of `FORMATS`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from pyproj import CRS
from pyproj.exceptions import CRSError

from ...core.errors import InputError
from ...tiling.grid import WGS84
from ..finished import FinishedMap
from . import geojson, tables
from .accepted import log_undecided
from .changes.files import change_tables
from .changes.rows import UNITS
from .database.files import database
from .osm.additions import editor, grid
from .osm.josm import osm_xml
from .osm.tasks import maproulette
from .qgis.project import qgis_project


@dataclass(frozen=True)
class Format:
    """How one format is written.

    Attributes:
        writer: Called as `writer(finished, folder)`. Returns the paths that it wrote.
        takes: The writer's further arguments, by their names in `ExportOptions`.
        needs_changes: Whether it lists what mending changed, and so needs a job that mends.
        goes_home: Whether it is edits to the user's own map, and so takes accepted changes only.
        is_public: Whether it is made to be published, and so names no private scene.
    """

    writer: Callable[..., list[Path]]
    takes: tuple[str, ...] = ()
    needs_changes: bool = False
    goes_home: bool = False
    is_public: bool = False


def _qgis(finished: FinishedMap, folder: Path, crs: str) -> list[Path]:
    """Write a project with a GeoPackage of its own, which no export in another CRS replaces."""
    geopackage = tables.geopackage(finished, folder / "qgis", crs)
    return qgis_project(finished, folder / "qgis", crs) + geopackage


def _database(name: str) -> Format:
    return Format(partial(database, name), ("annotate",), needs_changes=True, goes_home=True)


def _for_editors(writer: Callable[..., list[Path]]) -> Format:
    return Format(writer, needs_changes=True, goes_home=True, is_public=True)


FORMATS = {
    "geojson": Format(geojson.write_layers),
    "gpkg": Format(tables.geopackage, ("crs",)),
    "parquet": Format(tables.geoparquet, ("crs",)),
    "pmtiles": Format(tables.pmtiles, ("columns",), is_public=True),
    "qgis": Format(_qgis, ("crs",)),
    "csv": Format(change_tables, ("by", "by_id", "units"), needs_changes=True),
    "mended-gpkg": _database("mended.gpkg"),
    "mended-gdb": _database("mended.gdb"),
    "edits-gpkg": _database("edits.gpkg"),
    "edits-gdb": _database("edits.gdb"),
    "osm": _for_editors(osm_xml),
    "editor": _for_editors(editor),
    "maproulette": Format(maproulette, needs_changes=True, is_public=True),
    "grid": Format(grid, needs_changes=True),
}
"""By the name that `--format` takes."""


@dataclass(frozen=True)
class ExportOptions:
    """The copies of a map that a user asks for.

    Attributes:
        formats: Names in `FORMATS`.
        crs: For the formats that take any. The default is WGS 84.
        statuses: If any are given, only features of these statuses are written.
        min_confidence: If given, only features with at least this confidence are written.
        routine: Whether routine moves become edits and tasks. They also become tasks if
            `statuses` has `moved`.
        annotate: Whether the formats in the user's own schema get mapmend's columns too.
        unreviewed: Whether undecided changes become edits.
        columns: The user's columns that PMTiles may have.
        credit: What the formats for the public call the user's own imagery.
        by: A file of polygons, such as parcels, by which the table of changes is totalled.
        by_id: The column of that file which names each.
        units: Of that table: `m`, the default, or `ft`.
    """

    formats: Sequence[str] = ()
    crs: str | None = None
    statuses: Sequence[str] = ()
    min_confidence: float | None = None
    routine: bool = False
    annotate: bool = False
    unreviewed: bool = False
    columns: Sequence[str] = ()
    credit: str | None = None
    by: str | Path | None = None
    by_id: str | None = None
    units: str | None = None

    @property
    def wanted(self) -> list[str]:
        """The names of the formats to write, each once.

        A filter never touches the run's own map, so alone it asks for a copy in GeoJSON.
        """
        if self.formats:
            return list(dict.fromkeys(self.formats))
        if self.crs or self.statuses or self.min_confidence is not None:
            return ["geojson"]
        return []

    def check(self, mends: bool) -> None:
        """Raise `InputError` unless the options suit each other and the job.

        Args:
            mends: Whether the job has rounds of mending.
        """
        for name in {*self.formats} - FORMATS.keys():
            raise InputError(f"There is no format {name}. Use {_such(lambda _: True)}.")
        if bool(self.by) != bool(self.by_id):
            raise InputError("Give `--by` and `--by-id` together: a file of polygons and its key.")
        if self.units not in (None, *UNITS):
            raise InputError(f"There are no units {self.units}. Use {' or '.join(UNITS)}.")
        purposes: list[tuple[str, Any, Callable[[Format], bool]]] = [
            ("--annotate", self.annotate, lambda one: "annotate" in one.takes),
            ("--column", self.columns, lambda one: "columns" in one.takes),
            ("--credit", self.credit, lambda one: one.is_public),
            ("--by", self.by, lambda one: "by" in one.takes),
            ("--units", self.units, lambda one: "units" in one.takes),
        ]
        for flag, value, suits in purposes:
            if value and not any(suits(FORMATS[name]) for name in self.wanted):
                raise InputError(f"`{flag}` is for `--format` {_such(suits)}.")
        for name in self.wanted:
            if self.crs and "crs" not in FORMATS[name].takes:
                others = _such(lambda one: "crs" in one.takes)
                raise InputError(f"The format {name} has a fixed CRS. Use `--crs` with {others}.")
            if FORMATS[name].needs_changes and not mends:
                raise InputError(
                    f"The format {name} lists what labels lack, and this job mended none. "
                    "Use `mapmend run` with `--labels` and at least one round."
                )
        try:
            crs = CRS(self.crs or WGS84)
        except CRSError:
            crs = None
        if not (crs and (crs.is_projected or crs.is_geographic)):
            raise InputError(f"{self.crs} is not the CRS of a map. Give one like EPSG:26911.")

    def write(self, finished: FinishedMap, folder: Path) -> list[Path]:
        """Write the filtered map into a folder in each wanted format, and return the paths."""
        finished = replace(
            finished,
            statuses=self.statuses,
            min_confidence=self.min_confidence,
            takes_unreviewed=self.unreviewed,
            takes_routine=self.routine,
            credit=self.credit,
        )
        if any(FORMATS[name].goes_home for name in self.wanted):
            log_undecided(finished)
        arguments = vars(self) | {"crs": self.crs or WGS84, "units": self.units or "m"}
        paths = []
        for wanted in (FORMATS[name] for name in self.wanted):
            paths += wanted.writer(
                finished, folder, **{one: arguments[one] for one in wanted.takes}
            )
        return paths


def _such(suits: Callable[[Format], bool]) -> str:
    """Return in words the formats that pass a test."""
    *others, last = (name for name in FORMATS if suits(FORMATS[name]))
    return f"{', '.join(others)} or {last}" if others else last
