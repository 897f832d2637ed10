"""The export formats. A format is one writer and one row of `FORMATS`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pyproj import CRS
from pyproj.exceptions import CRSError

from ...core.errors import InputError
from ...core.status import Status
from ...tiling.grid import WGS84
from . import geojson, openstreetmap, tables
from .finished import FinishedMap


@dataclass(frozen=True)
class Format:
    """How one format is written.

    Attributes:
        writer: Called as `writer(finished, folder)`. Returns the paths that it wrote.
        any_crs: Whether the format takes any CRS. Its writer then gets that as a third argument.
        needs_changes: Whether it lists what mending changed, and so needs a job that mends.
    """

    writer: Callable[..., list[Path]]
    any_crs: bool = False
    needs_changes: bool = False


FORMATS = {
    "geojson": Format(geojson.write_layers),
    "gpkg": Format(tables.geopackage, any_crs=True),
    "parquet": Format(tables.geoparquet, any_crs=True),
    "pmtiles": Format(tables.pmtiles),
    "editor": Format(openstreetmap.editor, needs_changes=True),
    "maproulette": Format(openstreetmap.maproulette, needs_changes=True),
    "grid": Format(openstreetmap.grid, needs_changes=True),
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
        routine: Whether routine moves become tasks. So they do if `statuses` has `moved`.
    """

    formats: Sequence[str] = ()
    crs: str | None = None
    statuses: Sequence[str] = ()
    min_confidence: float | None = None
    routine: bool = False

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
        for name in self.wanted:
            if self.crs and not FORMATS[name].any_crs:
                others = " or ".join(other for other in FORMATS if FORMATS[other].any_crs)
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
            lists_routine=self.routine or Status.MOVED in self.statuses,
        )
        paths = []
        for name in self.wanted:
            if FORMATS[name].any_crs:
                paths += FORMATS[name].writer(finished, folder, self.crs or WGS84)
            else:
                paths += FORMATS[name].writer(finished, folder)
        return paths
