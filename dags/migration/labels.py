"""What a present plan records of its label files, and version 1 did not."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import geopandas as gpd

from ...core.errors import InputError
from ...sources.labels.files import find_labels, is_map_file, label_stamp
from ...sources.layers.choice import Chooser, layers_to_read
from ...sources.services.web import is_url
from ...tiling.grid import Block
from ...tiling.stores import VectorStore, join
from ..jobs.labels import LabelSources
from ..jobs.plan import Plan
from ..stages.inputs.labels import TileLabels


def with_overlooked_files(plan: Plan) -> LabelSources:
    """Return the sources of a plan of 25aeef1, with the files that it overlooked in their folders.

    They are read now, and would else make its job another one.
    """
    job, sources = plan.job, plan.labels
    with suppress(InputError):  # the files have moved, or the job would be refused now
        found = {source: find_labels(source) for source in job.local_labels}
        paths = [path for some in found.values() for path in some]
        if {*sources.files} < {*map(str, paths)}:
            chooser = Chooser(plan.site.grid.crs, sources.classes, job.layer)
            read = layers_to_read(chooser.choose(found, None, not any(map(is_url, job.labels))))
            overlooked = [path for path in paths if read.get(path) and not is_map_file(path)]
            stamps = sources.files | {str(path): label_stamp(path) for path in overlooked}
            in_order = {name: stamps[name] for name in map(str, paths) if name in stamps}
            return sources.replace(files=in_order)
    return sources


def with_features(labels: TileLabels, tiles: Path | None) -> LabelSources:
    """Return a stage's sources with digests of their features, if those are still the planned ones.

    A file keeps its stamp by these when a GIS has written to it and changed no feature.

    Args:
        labels: The stage.
        tiles: Its folder of version 1, if that is there.
    """
    sources = labels.sources
    with suppress(InputError, OSError, ValueError):
        if not any(labels.changed_files()) or (tiles and _gives_the_same(labels, tiles)):
            return sources.replace(
                history=sources.history.with_features(sources.files, sources.layers)
            )
    return sources


def _gives_the_same(labels: TileLabels, tiles: Path) -> bool:
    """Return whether the files, read again, give the labels in a folder of tiles."""
    with TemporaryDirectory() as folder:
        ours, theirs = (replace(labels.store, folder=one) for one in (Path(folder), tiles))
        labels.partition(ours).do_all()
        blocks = {path.name for one in (ours, theirs) for path in one.folder.glob("*_*/")}
        addresses = (Block(*map(int, name.split("_"))) for name in blocks)
        return all(_given(ours, block) == _given(theirs, block) for block in addresses)


def _given(store: VectorStore, block: Block) -> list[tuple[object, ...]]:
    """Return all that each of a block's labels has from the user's file."""
    labels = join([*map(gpd.read_parquet, store.paths(block))])
    return [*zip(labels.kind, labels.id, labels.tags, labels.heights, labels.geometry.to_wkb())]
