"""The command `evaluate`: finding the files of two maps, and the classes to score."""

import time
from functools import partial
from pathlib import Path

from ...core.classes import CLASSES, own_class
from ...core.errors import DamagedFileError, InputError
from ...core.files import read_whole_json
from ...core.folder import RunFolder
from ...core.secrets import refuse_connection
from ...pipeline.evaluate.maps import read_class, read_map
from ...pipeline.evaluate.scores import compare_files
from ...sources.areas import read_area
from ...sources.layers.own import geometry_of, own_layers
from ...sources.services.places import find_place
from ...sources.services.web import Cache, Services
from ...tiling.grid import WGS84, project
from ..migration.plans import stored_plan
from .pixels import pixel_iou, scored_run


def evaluate(
    predicted: str | Path,
    truth: str | Path,
    *,
    area: str | Path | None = None,
    own: str | None = None,
    pixels: bool = False,
) -> dict[str, dict[str, float]]:
    """Score one map against another, and return the scores by layer.

    Args:
        predicted: A vector file or a run folder.
        truth: The same. Each class that it holds is scored.
        area: A place name, a vector file or `W,S,E,N`, to score only inside it.
        own: The name of a class of the user's own, to score alone. A file then holds nothing else.
        pixels: Whether to add `pixel_iou`, the score of a run's model before it is vectorised.
            Without `area`, all scores are then of the ground that the run mapped.
    """
    refuse_connection(predicted, "predicted")
    refuse_connection(truth, "truth")
    services = Services()
    cache = Cache(services.cache_folder, time.time())
    find = partial(find_place, url=services.nominatim_url, cache=cache, in_the_us=False)
    within = read_area(str(area), find) if area else None
    if run := pixels and scored_run(predicted):
        within = within or project(run.plan.site.ground, run.plan.site.grid.crs, WGS84)
    name = own or _own_name(predicted)
    layers = [name] if name else [feature_class.layer for feature_class in CLASSES.values()]
    ours, theirs = _map_files(predicted, layers), _map_files(truth, layers)
    only = own_class(name, geometry_of(name, own_layers(name, theirs)), 0) if name else None
    scores = compare_files(ours, theirs, within, only)
    if run:
        labels = read_class(theirs, only) if only else read_map(theirs)
        for layer, iou in pixel_iou(run, labels, within).items():
            scores[layer]["pixel_iou"] = iou
    return scores


def _map_files(source: str | Path, names: list[str]) -> list[Path]:
    """Return the file itself, or the files of some layers of a run folder's map."""
    folder = RunFolder(source)
    if folder.root.is_file() or folder.root.suffix.lower() == ".gdb":
        return [folder.root]
    for layer in (read_whole_json(folder.metrics) or {}).get("map", ()):
        if not folder.has_layer(layer):
            raise DamagedFileError(
                f"{folder.layer(layer)} is missing. Run `mapmend export {source}` to renew it."
            )
    layers = [folder.layer(name) for name in names]
    files = [path for path in layers if path.is_file()]
    for path in layers:
        files += sorted(path.with_suffix("").glob("*.geojsonl"))
    if not files:
        raise InputError(
            f"No map found at {source}. Name a vector file or a finished run's folder."
        )
    return files


def _own_name(predicted: str | Path) -> str | None:
    """Return the name of a class of the user's own, if a run's folder or file holds only that."""
    path = Path(predicted)
    folder = RunFolder(path if path.is_dir() else path.parent)
    if not (folder.marker.exists() and folder.plan.exists()):
        return None
    classes = stored_plan(folder).classes
    own = [one.name for one in classes if one.is_own and (path.is_dir() or one.layer == path.stem)]
    if path.is_dir() and len(own) < len(classes):
        return None
    if len(own) > 1:
        raise InputError(f"{path} maps {' and '.join(own)}. Name one with `--class`.")
    return next(iter(own), None)
