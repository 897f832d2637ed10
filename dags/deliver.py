"""The finished map in other formats, in the run folder's `exports/`."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyproj import CRS
from pyproj.exceptions import CRSError

from ..core.errors import InputError
from ..pipeline.exports import geojson, openstreetmap, tables
from ..pipeline.exports.finished import CLASSES, LAYERS, FinishedMap
from ..tiling.grid import WGS84
from .workflow import Run

IN_ANY_CRS = {"gpkg": tables.geopackage, "parquet": tables.geoparquet}
OF_CHANGES = {
    "editor": openstreetmap.editor,
    "maproulette": openstreetmap.maproulette,
    "grid": openstreetmap.grid,
}
log = logging.getLogger("mapmend")


@dataclass(frozen=True)
class ExportOptions:
    formats: Sequence[str] = ()
    crs: str | None = None
    statuses: Sequence[str] = ()
    min_confidence: float | None = None

    @property
    def wanted(self) -> Sequence[str]:
        """A filter never touches the run's own map, so alone it asks for a copy in GeoJSON."""
        filtered = self.crs or self.statuses or self.min_confidence is not None
        return [*dict.fromkeys(self.formats)] or ["geojson"] * bool(filtered)

    def check(self, run: Run) -> None:
        for name in self.wanted:
            if self.crs and name not in IN_ANY_CRS:
                raise InputError(
                    f"The format {name} has a fixed CRS. Use `--crs` with gpkg or parquet."
                )
            if name in OF_CHANGES and not run.plan.job.rounds:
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

    def deliver(self, map: FinishedMap, run: Run) -> None:
        map = replace(map, statuses=self.statuses, min_confidence=self.min_confidence)
        folder = run.folder.exports
        for name in self.wanted:
            if name in IN_ANY_CRS:
                paths = IN_ANY_CRS[name](map, folder, self.crs or WGS84)
            elif name == "geojson":
                layers = LAYERS if run.plan.job.rounds else CLASSES
                paths = [geojson.write_layer(map, layer, folder) for layer in layers]
            else:
                paths = (OF_CHANGES | {"pmtiles": tables.pmtiles})[name](map, folder)
            for path in paths:
                log.info("Wrote %s", path)
        if run.folder.review.exists():
            decided = run.folder.review.stat().st_mtime_ns
            if old := [
                p.name for p in sorted(folder.glob("[!.]*")) if p.stat().st_mtime_ns < decided
            ]:
                log.info("Older than the review, until `--format` renews them: %s.", ", ".join(old))
