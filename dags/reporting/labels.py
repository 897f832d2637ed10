"""What a plan says of its labels."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from ...core.classes import CLASSES
from ...results.report.findings import describe_extent
from ...sources.labels.downloads import describe_empty_boxes
from ...sources.labels.osm import is_osm
from ...sources.layers.choice import LISTED, LayerChoice
from ...sources.services.web import DAY_S
from ..jobs.plan import Plan
from .metrics import mapped_ground

MOST_LINES = 12
"""Layers that are read get a line each up to this many, and else a line for each class."""


def describe_labels(plan: Plan) -> list[tuple[str, str]]:
    """Return a short heading and a fact for each line. The fact may be empty."""
    read = [choice for choice in plan.labels.layers if not choice.passed_over]
    groups = defaultdict(list)
    for number, choice in enumerate(read):
        groups[number if len(read) <= MOST_LINES else frozenset(choice.counts)].append(choice)
    lines = [("Labels", f"{_names(group, 3)}: {_counts(group)}") for group in groups.values()]
    if osm := [path.name for path in map(Path, plan.labels.files) if is_osm(path)]:
        lines.append(("Labels", f"{', '.join(osm[:LISTED])}: OpenStreetMap, sorted by its tags"))
    lines.append(("Labels", _download_age(plan)))
    by_reason = defaultdict(list)
    for choice in plan.labels.layers:
        if choice.passed_over:
            by_reason[choice.passed_over].append(choice)
    for reason, group in by_reason.items():
        lines.append(("Unused", f"{_names(group, LISTED)}: passed over ({reason})"))
    lines.append(("Warning", describe_empty_boxes(plan.labels.downloads, plan.cache)))
    return [*lines, ("Classes", _classes(plan)), ("Mapped", _mapped(plan))]


def _download_age(plan: Plan) -> str:
    """Return in words how old a run folder's downloads are, and how to get new ones, or else ""."""
    paths = [one.path(plan.cache) for one in plan.labels.downloads]
    # Another job may have renewed the cache since this one tiled its labels.
    times = [path.stat().st_mtime for path in paths if path.exists()]
    fetched = min([plan.as_of, *times])
    days = int((time.time() - fetched) / DAY_S)
    if not (paths and (times or days)):
        return ""
    is_osm_job = any(one.source != "url" for one in plan.labels.downloads)
    age = f"{days:,} day(s) old" if days else "under a day old"
    fact = f"the {'OpenStreetMap ' * is_osm_job}download is of {date.fromtimestamp(fetched)}, {age}"
    first = "" if days else f"delete {plan.cache.folder / 'downloads'} and "
    return f"{fact}. For fresh labels, {first}run the job into a new `--out`."


def _names(choices: Sequence[LayerChoice], most: int) -> str:
    """Return the names of some layers, each file's together, such as `A, B in county.gpkg`."""
    by_file: dict[str, list[str]] = defaultdict(list)
    for choice in choices[:most]:
        is_inside = choice.in_database or choice.member
        by_file[Path(choice.path).name] += [choice.name] if is_inside else []
    names = [f"{', '.join(names)} in {file}" if names else file for file, names in by_file.items()]
    return "; ".join(names) + (f" and {len(choices) - most} more" if len(choices) > most else "")


def _counts(choices: Sequence[LayerChoice]) -> str:
    """Return in words what some layers hold, in the area or not."""
    counts = sum((Counter(choice.counts) for choice in choices), Counter[str]())
    if any(choice.total is not None for choice in choices):
        total = sum(choice.total or sum(choice.counts.values()) for choice in choices)
        return f"{total:,} {' and '.join(map(_layer, counts)) or 'features'}"
    words = " and ".join(f"{count:,} {_layer(name)}" for name, count in counts.items())
    not_taught = sum(choice.not_taught for choice in choices)
    return f"{words}, of which {not_taught:,} are kept but not taught" if not_taught else words


def _layer(name: str) -> str:
    return CLASSES[name].layer if name in CLASSES else name


def _mapped(plan: Plan) -> str:
    """Return in words which classes are labelled on only a part of the imagery."""
    parts = [f"{layer} on {describe_extent(one)}" for layer, one in mapped_ground(plan).items()]
    return f"{'; '.join(parts)}. The model learns there, and maps the rest." if parts else ""


def _classes(plan: Plan) -> str:
    layers = " and ".join(
        feature_class.layer for feature_class in plan.recipe.bundle.trained_classes
    )
    return (
        layers
        if plan.recipe.is_surveyed
        else f"{layers}, if the labels turn out to have enough of each"
    )
