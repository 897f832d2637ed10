"""A finished run's map, as GeoDataFrames, as a plot and as files."""

from collections import Counter
from dataclasses import fields
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import geopandas as gpd
import pandas as pd

from ..core.errors import InputError
from ..core.files import read_json
from ..core.folder import RunFolder
from ..dags import commands
from ..dags.migration.folders import readable
from ..dags.view import finished_map
from ..dags.workflow import Result, Run
from ..results.features import properties, to_geojson
from ..results.finished import FinishedMap
from ..results.layers import CHANGES, select
from ..results.review import CANDIDATE, CLAIMED
from ..results.table import Row
from ..results.writers.formats import ExportOptions
from ..results.writers.tables import class_reader
from ..tiling.grid import WGS84
from .inputs import as_settings

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class MendedMap:
    """The map in a run folder. Each use reads it anew, with the review as it is then.

    Attributes:
        folder: The run folder.
    """

    def __init__(self, out: str | Path) -> None:
        self.folder = RunFolder(out).root
        self._finished()

    @property
    def changes(self) -> gpd.GeoDataFrame:
        """What a reviewer is shown, in degrees: the rows of `changes.geojson`."""
        return self.layer(CHANGES)

    @property
    def metrics(self) -> dict[str, Any]:
        """What `metrics.json` holds, as of the last export."""
        return read_json(RunFolder(self.folder).metrics)

    def layer(self, name: str) -> gpd.GeoDataFrame:
        """Return a layer in degrees.

        Args:
            name: `buildings`, `roads` or a class of your own, each with your own columns; or
                `candidates`, `reshapes` or `differences`.
        """
        finished = self._finished()
        if name not in (layers := finished.view.layers):
            raise InputError(f"This map has no layer {name}. It has {', '.join(layers)}.")
        for feature_class in (one for one in finished.view.classes if one.layer == name):
            rows = class_reader(finished, feature_class, WGS84, is_gdal=False).read_pandas()
            return gpd.GeoDataFrame(rows, geometry=gpd.GeoSeries.from_wkb(rows.geometry, crs=WGS84))
        tables = (select(table, name) for table in finished.reviewed())
        features = [one for table in tables for one in to_geojson(table, finished.view.crs, name)]
        columns = None if features else [*properties(Row(area_m2=0), name), "geometry"]
        frame = gpd.GeoDataFrame.from_features(features, columns=columns).set_crs(WGS84)
        return frame[[*frame.columns.drop("geometry"), "geometry"]]

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the changes over the photo and the map, on new axes or on `ax`, and return those."""
        from .plotting import plot

        return plot(self._finished(), ax)

    def export(self, format: str, **options: Any) -> list[Path]:  # noqa: A002
        """Write the reviewed map into the folder's `exports/`, and return the paths.

        Args:
            format: As for `mapmend export --format`, such as `gpkg` or `csv`.
            options: That command's others: `crs`, `statuses`, `min_confidence`, `unreviewed`,
                `routine`, `annotate`, `columns`, `credit`, `by`, `by_id` and `units`. `by` may be
                a GeoDataFrame.
        """
        known = [one.name for one in fields(ExportOptions)[1:]]
        for name in options.keys() - {*known}:
            raise InputError(f"`{name}` is no option of an export. Use: {', '.join(known)}.")
        for name in options.keys() & {"statuses", "columns"}:
            options[name] = [options[name]] if isinstance(options[name], str) else options[name]
        return commands.export(self.folder, options=ExportOptions([format], **as_settings(options)))

    def __repr__(self) -> str:
        lines = [f"The map in {self.folder}", self._counts().to_string(), *self._warnings()]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        warnings = "".join(f"<p>{escape(warning)}</p>" for warning in self._warnings())
        heading = f"<p>The map in <code>{escape(str(self.folder))}</code></p>"
        return heading + self._counts().to_html() + warnings

    def _warnings(self) -> list[str]:
        return [f"Warning: {warning}" for warning in self.metrics.get("warnings", ())]

    def _counts(self) -> pd.DataFrame:
        """Return by layer how many changes there are of each kind, and how many are undecided."""
        finished = self._finished()
        counts = {one.name: Counter[str]() for one in finished.view.classes}
        for (kind, question, _), decision in finished.decisions():
            if question != CANDIDATE:
                counts[kind].update({question: 1, "undecided": not decision})
        layers = {one.layer: counts[one.name] for one in finished.view.classes}
        table = pd.DataFrame([*layers.values()], [*layers], [*map(str, CLAIMED), "undecided"])
        return table.fillna(0).astype(int)

    def _finished(self) -> FinishedMap:
        """Return the published map with the review as it is now."""
        run = Run.open(readable(self.folder))
        current = run.current_round()
        for last in filter(None, (current, current.previous)):
            for moves in None, True, False:  # a reviewer may have chosen otherwise since
                result = Result(run, last, moves)
                if result.is_published and result.export.is_finished:
                    return finished_map(result)
        raise InputError(
            f"{self.folder} has no finished map. Run `mapmend resume` in it, or the job again."
        )
