"""What each command does.

A command that goes on with a planned folder takes `settings`: those of the job's that say where
the work runs, such as `workers`, `scheduler` and `device`. They replace the recorded ones.
"""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from dask.system import cpu_count

from ..core.errors import DamagedFileError, InputError
from ..core.files import read_whole_json
from ..core.folder import RunFolder, logging_to
from ..pipeline.metrics import Metrics
from ..results.apply.applying import ApplyOptions, apply_edits
from ..results.apply.geopackage import GeoPackage
from ..results.apply.ledger import Ledger
from ..results.writers.formats import ExportOptions
from ..sources.services.web import Services
from . import driver, healing
from .audit import audit
from .executor.base import Executor
from .executor.cluster import Cluster
from .executor.local import InProcess
from .executor.mpi import launched_ranks, world
from .executor.stage import Progress
from .guards.outputs import Edition, Outputs, require_whole_bundle
from .guards.replacing import refuse_overwriting, refuse_replacing
from .guards.review import back_up_review, require_whole_review
from .guards.scrub import scrub
from .planning.job import Job
from .planning.plan import Plan
from .planning.planner import make_plan
from .publish import publish
from .rank import train_as_rank
from .reporting.estimate import describe_plan, require_room, room_in
from .scoring.maps import evaluate as evaluate
from .stages.search import Search, write_job
from .view import finished_map
from .workflow import Result, Round, Run, read_plan, stage_versions

PREDICT_SETTINGS = {
    *("imagery", "area", "year", "block_size", "device", "precision", "workers", "scheduler"),
    *("bands", "nodata", *Services.model_fields),
}
SMALL_PIXELS = 4e6
"""A job of at most so many pixels runs in the driver, unless it names its workers."""
log = logging.getLogger("mapmend")


def silent(title: str, done: int, total: int) -> None:
    """Show no progress."""


def run(
    job: Job, out: str | Path, *, progress: Progress = silent, replace: bool = False
) -> dict[str, Any]:
    """Do a job, or what is left of it, and return what `metrics.json` holds.

    Args:
        job: The settings.
        out: The run folder. It is new, empty, or holds an earlier run.
        progress: Told a stage's title, how much of it is done, and how much there is.
        replace: Whether it may take the place of another job's trained models or reviewed map.
    """
    return _complete(_checked(job, out, has_labels=True, replace=replace), progress)


def predict(
    bundle: str | Path,
    out: str | Path,
    *,
    progress: Progress = silent,
    replace: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Map what a trained model sees, and return what `metrics.json` holds.

    Args:
        bundle: The `model` folder of a finished run.
        out: The run folder.
        progress: As for `run`.
        replace: Whether it may take the place of another job's reviewed map.
        settings: Those of a job that bear on predicting, such as `imagery` and `area`.
    """
    if unused := sorted(settings.keys() & Job.model_fields.keys() - PREDICT_SETTINGS):
        raise InputError(f"`{unused[0]}` has no meaning for `predict`. Leave it out, or use `run`.")
    job = Job(**settings, init=bundle, labels=(), steps=0, rounds=0)
    return _complete(_checked(job, out, has_labels=False, replace=replace), progress)


def plan(job: Job, out: str | Path, replace: bool = False) -> None:
    """Check a job, record it in the folder `out`, and log what it will take."""
    planned = _checked(job, out, has_labels=True, replace=replace, only_plans=True)
    with planned.folder.claim():
        _record(planned)


def resume(out: str | Path, progress: Progress = silent, **settings: Any) -> None:
    """Do what is left of the job in `out`."""
    _complete(Run.open(RunFolder(out), **settings), progress)


def tile(out: str | Path, progress: Progress = silent, **settings: Any) -> None:
    """Put the imagery and labels of the job in `out` onto the grid."""
    with _planned(out, **settings) as run, _executor(run, progress) as executor:
        if (ready := _ready(run)) is not run:
            ready.plan.amend(ready.folder)
            _describe(ready)
        driver.tile(ready, executor)
        log.info("The tiles are ready. Next: `mapmend train`.")


def train(out: str | Path, progress: Progress = silent, **settings: Any) -> None:
    """Train the next round of the job in `out`.

    Under `mpiexec` or `srun`, the first rank holds the lock and speaks for all.
    """
    if launched_ranks() == 1:
        with _planned(out, **settings) as run:
            if _is_trainable(run):
                run.rounds()[-1].train.finish(progress)
        return
    folder, settings = RunFolder(out), settings | {"ranks": 1}
    with world() as group, ExitStack() as stack:
        is_due = group.rank == 0 and _is_trainable(stack.enter_context(_planned(out, **settings)))
        if group.gather(is_due)[0]:
            if group.rank:
                stack.enter_context(logging_to(folder.log, group.rank))
            train_as_rank(folder, settings, progress)


def mend(out: str | Path, progress: Progress = silent, **settings: Any) -> None:
    """Predict with the newest model of the job in `out`, and mend the map."""
    with _tiled(out, **settings) as run, _executor(run, progress) as executor:
        last = driver.heal(run, executor).rounds()[-1]
        trained = last if last.train.is_finished else last.previous
        if not trained:
            raise InputError(f"There is no model yet. Run `mapmend train {out}` first.")
        driver.mend(trained, executor)
        if trained.stop_reason:
            log.info("Mending has stopped: %s. Next: `mapmend export`.", trained.stop_reason)
        else:
            log.info("Round %d is mended. Next: `mapmend train`.", trained.number)


def export(
    out: str | Path,
    progress: Progress = silent,
    options: ExportOptions | None = None,
    **settings: Any,
) -> None:
    """Publish the last finished round's map as reviewed, and write the formats of `options`."""
    options = options or ExportOptions()
    with _tiled(out, **settings) as run, _executor(run, progress) as executor:
        options.check(mends=bool(run.plan.job.rounds))
        finished = _last_finished(run, executor)
        _export(finished, executor, options)


def apply(
    out: str | Path,
    target: str | Path,
    progress: Progress = silent,
    options: ApplyOptions | None = None,
    **settings: Any,
) -> None:
    """Make the accepted edits of the run in `out` in the GeoPackage `target`."""
    database = GeoPackage(Path(target).expanduser())
    with _tiled(out, **settings) as run, _executor(run, progress) as executor:
        if not run.plan.job.rounds:
            raise InputError(
                "This job mended no labels, so it has no edits. Use `mapmend run` with `--labels` "
                "and at least one round."
            )
        require_whole_review(run.folder)
        driver.export(result := Result(_last_finished(run, executor)), executor)
        audit(result)
        back_up_review(run.folder, result.review.size)
        ledger = Ledger(run.folder.applied, run.labels.key.lineage)
        apply_edits(finished_map(result), database, ledger, options or ApplyOptions())


def search(
    out: str | Path,
    progress: Progress = silent,
    trials: int = 14,
    steps: int = 200,
    max_cost: float = 1,
    proxy: str | None = None,
    **settings: Any,
) -> None:
    """Find the U-Net that suits the job in `out`, and write a job file that uses it.

    Args:
        out: The run folder of a planned job.
        progress: As for `run`.
        trials: The most networks to try.
        steps: The minibatches of each trial.
        max_cost: The most arithmetic of a network, as a multiple of that of the job's own.
        proxy: A small area to try them on, in place of the training area.
        settings: Where the work runs.
    """
    with _planned(out, **settings) as run, ExitStack() as stack:
        job, testbed = run.plan.job, run
        if job.init:
            raise InputError("The bundle of `--init` fixes the network. Plan the job without it.")
        if proxy:
            testbed = _checked(
                job.replace(area=proxy), run.folder.proxy, has_labels=True, replace=True
            )
            stack.enter_context(testbed.folder.claim())
            testbed.plan.write(testbed.folder)
        testbed = _ready(testbed)
        log.info("Device:  %s", Round(testbed).train.check())
        executor = stack.enter_context(Cluster(job.workers, job.scheduler, progress))
        executor.finish(targets := Round(driver.tile(testbed, executor)).prepare)
        write_job(run.folder, job, Search(targets, steps).best(trials, max_cost, executor))


def _checked(
    job: Job, out: str | Path, has_labels: bool, replace: bool, only_plans: bool = False
) -> Run:
    """Plan a job. All that can be refused is refused here, before the folder is touched."""
    folder = RunFolder(out)
    if launched_ranks() > 1:
        raise InputError("Only `mapmend train` runs under mpiexec or srun. Or give `--ranks`.")
    if has_labels and not job.has_labels:
        raise InputError(
            "The job has no `labels`. Give `--labels` or `--class`, draw some examples with "
            "`mapmend draw`, or use `mapmend predict`."
        )
    folder.check()
    earlier = Plan.read(folder) if folder.root.is_dir() and read_whole_json(folder.plan) else None
    earlier = earlier and earlier.replace(label_history=Run(folder, earlier).labels.history())
    if earlier and earlier.job.has_labels != has_labels:
        other = "predict" if has_labels else "run"
        raise InputError(f"{folder.root} holds the results of `{other}`. Name another folder.")
    if job.init:
        require_whole_bundle(Path(job.init))
    plan = make_plan(job, stage_versions(), earlier, room=room_in(folder))
    refuse_overwriting(plan, folder)
    run = driver.surveyed(Run(folder, plan))
    if not replace:
        refuse_replacing(run, earlier, only_plans)
    return run


def _ready(run: Run) -> Run:
    """Return the run with its scenes found. Refuse it if it does not fit on the disk."""
    require_room(run)
    if run.plan.scenes:
        return run
    log.info("Searching for the scenes.")
    room = room_in(run.folder)
    plan = make_plan(run.plan.job, stage_versions(), run.plan, find_all_scenes=True, room=room)
    return _ready(Run(run.folder, plan))


def _record(run: Run) -> None:
    """Write a run's plan, and log what it will take."""
    run.plan.write(run.folder)
    _describe(run)


def _describe(run: Run) -> None:
    for line in describe_plan(run):
        log.info(line)


def _complete(run: Run, progress: Progress) -> dict[str, Any]:
    """Take a planned run through all that is left of it, and return its metrics as JSON values."""
    require_whole_review(run.folder)
    if run.folder.work.exists():
        with run.folder.claim():
            scrub(run.folder)
    run = _ready(run)
    device = Round(run).train.check()
    with _executor(run, progress) as executor:
        executor.check()
        with run.folder.claim(), executor:  # workers end before the lock is let go
            _record(run)
            log.info("Device:  %s", device)
            run = driver.tile(run, executor)
            while not (current := run.rounds()[-1]).stop_reason:
                current.train.finish(progress)
                driver.mend(current, executor)
                driver.heal(run, executor)  # later rounds may be there already
            return _export(current, executor, ExportOptions()).to_json()


def _export(last: Round, executor: Executor, options: ExportOptions) -> Metrics:
    """Publish a round's map as reviewed, and once more if a decision is made meanwhile."""
    for _ in range(2):
        driver.export(result := Result(last), executor)
        metrics = publish(result, options)
        if (edition := Edition.of(Result(last))) == Edition.of(result):
            break
        log.info("The review has gone on during the export.")
    else:
        log.warning("Warning: The map lacks the latest decisions. Run `mapmend export` again.")
    if stale := Outputs(last.run.folder).stale_exports(edition):
        log.warning("Stale until `export --format` renews them: %s.", ", ".join(stale))
    return metrics


def _last_finished(run: Run, executor: Executor) -> Round:
    """Heal a run, and return the last of its rounds that has a map."""
    last = driver.heal(run, executor).rounds()[-1]
    if finished := last if last.stop_reason else last.previous:
        return finished
    command = f"mapmend {'mend' if last.train.is_finished else 'train'} {run.folder.root}"
    raise InputError(f"There is no map yet. Run `{command}` first.")


def _is_trainable(run: Run) -> bool:
    """Return whether a round is waiting to be trained, and log the device or why none is."""
    if path := healing.first_damage(run):
        command = f"mapmend tile {run.folder.root}"
        raise DamagedFileError(f"{path} is missing or damaged. Run `{command}` first.")
    _require_tiles(run)
    current = run.rounds()[-1]
    if current.stop_reason:
        log.info("Nothing is left to train: %s.", current.stop_reason)
        return False
    if current.train.is_finished:
        log.info("Round %d is trained already. Next: `mapmend mend`.", current.number)
        return False
    if current.prepare.pending():
        command = f"mapmend {'mend' if current.previous else 'tile'} {run.folder.root}"
        raise InputError(f"The training data is not ready. Run `{command}` first.")
    log.info("Device:  %s", Round(run).train.check())
    return True


@contextmanager
def _planned(out: str | Path, **settings: Any) -> Iterator[Run]:
    """Lock a folder, and yield the run that it records."""
    folder = RunFolder(out)
    read_plan(folder)  # refuses a folder without a job, before the lock would make it one
    with folder.claim():
        scrub(folder)
        yield Run.open(folder, **settings)


@contextmanager
def _tiled(out: str | Path, **settings: Any) -> Iterator[Run]:
    """As `_planned`, for a command that needs the tiles, and heals them once the rounds began."""
    with _planned(out, **settings) as run:
        if not any(run.folder.work.glob("1-*")) and not run.folder.metrics.exists():
            _require_tiles(run)
        yield run


def _require_tiles(run: Run) -> None:
    if not run.is_tiled:
        raise InputError(f"The job is not tiled yet. Run `mapmend tile {run.folder.root}` first.")


def _executor(run: Run, progress: Progress) -> Executor:
    """Return Dask's workers, unless the job has one worker or is too small to pay for more."""
    plan, job = run.plan, run.plan.job
    is_small = plan.ground.area / plan.grid.resolution**2 <= SMALL_PIXELS
    if not job.scheduler and (job.workers or (1 if is_small else cpu_count())) == 1:
        return InProcess(progress)
    return Cluster(job.workers, job.scheduler, progress)
