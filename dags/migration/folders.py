"""Migrating a run folder: its job, its models, its review and its map. The rest was cache.

The present folders are built beside the old ones, and then `plan.json` is replaced. That one step
makes it a folder of the present format, so an interrupted migration just begins again.
"""

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ...core.errors import MapmendError
from ...core.files import key, read_whole_json, write_json
from ...core.folder import FORMAT, RunFolder
from ...models.bundle import WEIGHTS
from ..guards.outputs import Edition, Outputs
from ..workflow import Run
from .carrying import Carrier
from .labels import with_features, with_overlooked_files
from .lineages import Lineages
from .plans import Stored, upgraded, version_1_plan
from .stores import Link

log = logging.getLogger("mapmend")


class _Shadow(RunFolder):
    """A run folder whose plan, metrics, models and work lie in a temporary one while this lives."""

    def __init__(self, folder: RunFolder) -> None:
        super().__init__(folder.root)
        self._scratch = TemporaryDirectory(prefix="mapmend-")
        for name in "plan", "metrics", "models", "work":
            setattr(self, name, Path(self._scratch.name, getattr(folder, name).name))


@contextmanager
def claiming(folder: RunFolder) -> Iterator[None]:
    """Hold a folder's lock, with the folder in the present format."""
    with folder.claim():
        _migrate(folder)
        yield


def _migrate(folder: RunFolder) -> None:
    """Bring a folder to the present format, if it is not. The caller holds its lock."""
    if stored := version_1_plan(folder):
        log.info("Bringing %s to the present format. Nothing is trained.", folder.root)
        carrier = _carrier(stored, folder, folder, _hard_link)
        carrier.require_one_model()
        carrier.carry_models()
        carrier.carry_map()
        write_json(folder.marker, {"format": FORMAT})  # earlier releases now refuse the folder
        if carrier.is_bundle_unedited:
            Outputs(folder).record([folder.model], Edition(result="", review_bytes=0))
        for model in sorted({*folder.work.glob("*-model-*")} - carrier.carried_models):
            _set_aside(model, folder)
        _commit(carrier)
        for path in {*folder.work.glob("*-*/")} - carrier.carried:
            shutil.rmtree(path)
    elif (read_whole_json(folder.marker) or {}).get("format") != FORMAT:
        write_json(folder.marker, {"format": FORMAT})


def readable(out: str | Path) -> RunFolder:
    """Return a run folder in the present format, for a command that only reads it.

    One that is read-only, or that a job is at work in, is shown through a temporary migration.
    """
    if not version_1_plan(folder := RunFolder(out)):
        return folder
    try:
        with claiming(folder):
            return folder
    except (MapmendError, OSError):
        return trial_migration(folder, with_map=True)


def trial_migration(folder: RunFolder, with_map: bool = False) -> RunFolder:
    """Return a folder as it would be once migrated, and change nothing in it.

    Args:
        folder: A run folder of any format, or a new one.
        with_map: Whether to carry the map too, and not only the job and its models.
    """
    if stored := version_1_plan(folder):
        folder.check()
        carrier = _carrier(stored, folder, _Shadow(folder), os.symlink)
        carrier.carry_models()
        if with_map:
            carrier.carry_map()
        _commit(carrier)
        return carrier.run.folder
    if (models := [*folder.work.glob("*-model-*")]) and not read_whole_json(folder.plan):
        shadow = _Shadow(folder)  # without their plan, they are the models of an unknown job
        (unknown := shadow.models / key()).mkdir(parents=True)
        for model in models:
            (unknown / model.name).symlink_to(model)
        return shadow
    return folder


def _carrier(stored: Stored, old: RunFolder, new: RunFolder, link: Link) -> Carrier:
    """Return what carries a job of version 1 from one folder into another, or into itself."""
    plan, lineages = upgraded(stored), Lineages(stored, old.work)
    if not stored["label_history"]:
        plan = plan.replace(labels=with_overlooked_files(plan))
    labels = with_features(Run(new, plan).labels, lineages.find(lineages.labels))
    run = Run(new, plan.replace(labels=labels))
    return Carrier(run, lineages, read_whole_json(old.metrics) or {}, link)


def _commit(carrier: Carrier) -> None:
    """Write the metrics and then the plan."""
    if carrier.metrics:
        write_json(carrier.run.folder.metrics, carrier.present_metrics())
    carrier.run.plan.write(carrier.run.folder)


def _set_aside(model: Path, folder: RunFolder) -> None:
    """Keep a model that is not known to be the recorded job's, where nothing deletes it."""
    if (model / WEIGHTS).exists():
        copy = shutil.copytree(model, folder.models / "other-jobs" / model.name, dirs_exist_ok=True)
        log.warning(
            "%s is not known to be a model of this job. It is kept as %s.", model.name, copy
        )


def _hard_link(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # the file system has no links
        shutil.copyfile(source, target)
