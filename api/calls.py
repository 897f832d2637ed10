"""`mend` and `open_run`."""

from pathlib import Path
from typing import Any

from ..cli.progress import reporting
from ..dags import Job, run
from ..dags.executor.stage import Progress
from .inputs import as_settings
from .mended import MendedMap


def mend(
    imagery: Any,
    labels: Any,
    out: str | Path,
    *,
    progress: Progress | None = None,
    replace: bool = False,
    **settings: Any,
) -> MendedMap:
    """Mend a map of buildings and roads from a photo, as `mapmend run` does, and return it.

    Calling it again goes on with an interrupted job, and trains nothing for a finished one.

    Args:
        imagery: A path, an address, `"naip"` or an open rasterio dataset, or a list of them.
        labels: A path, an address, `"osm"` or a GeoDataFrame, or a list of them. A frame's index
            gives the ids, unless it has a column `id` or `osm_id`.
        out: The run folder.
        progress: Told a stage's title, how much of it is done, and how much there is. By default,
            the progress and the job's messages are printed.
        replace: Whether the job may take the place of another's trained models or reviewed map.
        settings: Any key of a job file, such as `rounds=2`. `area` and `train_area` may also be
            GeoDataFrames, or shapely's polygons in degrees.

    Raises:
        InputError: If an input or a setting is refused.
        MapmendError: If the job fails.
    """
    job = Job(**as_settings({"imagery": imagery, "labels": labels, **settings}))
    if progress:
        run(job, out, progress=progress, replace=replace)
    else:
        with reporting(out) as shown:
            run(job, out, progress=shown, replace=replace)
    return open_run(out)


def open_run(out: str | Path) -> MendedMap:
    """Return the map in a finished run's folder. Raise `InputError` if it has none yet."""
    return MendedMap(out)
