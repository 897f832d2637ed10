"""What each command does.

A command that goes on with a planned folder takes `settings`: those of the job's that say where
the work runs, such as `workers`, `scheduler` and `device`. They replace the recorded ones.
"""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from ..core.errors import DamagedFileError, InputError
from ..core.files import key
from ..core.folder import RunFolder, logging_to
from ..models.gpus import may_have_gpu
from ..pipeline.metrics import Metrics
from ..results.apply.applying import ApplyOptions, apply_edits
from ..results.apply.geopackage import GeoPackage
from ..results.apply.ledger import Ledger
from ..results.apply.postgis import PostGIS
from ..results.writers.formats import ExportOptions
from ..sources.services.postgis import is_postgis
from ..sources.services.web import Services
from . import driver
from .audit import audit
from .carrying import keep_earlier_review, require_earlier_review, with_earlier_decisions
from .executor.base import Executor
from .executor.cluster import Cluster
from .executor.code import code_digest, require_code
from .executor.cores import cpu_count
from .executor.graph import unfinished
from .executor.local import InProcess
from .executor.mpi import launched_ranks, world
from .executor.stage import Progress
from .guards.outputs import Edition, Outputs, require_whole_bundle
from .guards.replacing import refuse_overwriting, refuse_replacing
from .guards.review import back_up_review, require_whole_review
from .guards.scrub import scrub
from .jobs.job import Job
from .migration.folders import claiming, readable, trial_migration
from .migration.plans import stored_plan
from .planning.planner import make_plan
from .publish import publish, write_exports
from .rank import train_as_rank
from .recovery import earlier_plan, recover
from .reporting.estimate import describe_plan, require_room, room_in
from .reporting.status import store_finished
from .scoring.maps import evaluate as evaluate
from .search import Search, write_job
from .stages.detection.network import Network
from .stages.train import Train
from .tidy import drop_outdated_work
from .view import finished_map
from .workflow import Result, Run

PREDICT_SETTINGS = {
    *("imagery", "area", "year", "block_size", "device", "precision", "workers", "scheduler"),
    *("bands", "nodata", *Services.model_fields),
}
SMALL_PIXELS = 4e6
"""A job of at most so many pixels runs in the driver, unless it names its workers."""
DETAILS = "Scenes:", "Gaps:    none", "Disk:"
"""How the lines of a plan begin that a job which runs at once leaves to its log."""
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
    checked = _checked(job, out, has_labels=True, replace=replace, only_plans=True)
    with claiming(checked.folder):
        _record(_with_published_map(checked), is_brief=False)


def resume(out: str | Path, progress: Progress = silent, **settings: Any) -> None:
    """Do what is left of the job in `out`."""
    _complete(Run(RunFolder(out), Run.open(readable(out), **settings).plan), progress)


def tile(out: str | Path, progress: Progress = silent, **settings: Any) -> None:
    """Put the imagery and labels of the job in `out` onto the grid."""
    with planned(out, **settings) as run, _executor(run, progress) as executor:
        if (ready := _ready(run)) is not run:
            ready.plan.amend(ready.folder)
            _describe(ready, is_brief=False)
        is_over = driver.tile(ready, executor).current_round().stop_reason
        log.info("The tiles are ready. Next: `mapmend %s`.", "export" if is_over else "train")


def train(out: str | Path, progress: Progress = silent, **settings: Any) -> None:
    """Train the next round of the job in `out`.

    Under `mpiexec` or `srun`, the first rank holds the lock and speaks for all.
    """
    if launched_ranks() == 1:
        with planned(out, **settings) as run:
            for network in _due_networks(run):
                network.finish(progress)
        return
    folder, settings = RunFolder(out), settings | {"ranks": 1}
    with world() as group, ExitStack() as stack:
        require_code(group.gather(code_digest())[0], "This rank")
        stems = []
        if group.rank == 0:
            for network in _due_networks(stack.enter_context(planned(out, **settings))):
                if isinstance(network, Train):
                    stems.append(network.stem)
                else:
                    network.finish(progress)
        if (stems := group.gather(stems)[0]) and group.rank:
            stack.enter_context(logging_to(folder.log, group.rank))
        for stem in stems:
            train_as_rank(folder, settings, stem, progress)


def mend(out: str | Path, progress: Progress = silent, **settings: Any) -> None:
    """Predict with the newest model of the job in `out`, and mend the map."""
    with planned(out, **settings) as run, _executor(run, progress) as executor:
        current = run.current_round()
        recipe = run.plan.recipe
        only_copies = recipe.is_surveyed and not recipe.steps and run.folder.has_tiles
        if not (trained := current if current.is_trained or only_copies else current.previous):
            _require_tiles(run)
            raise InputError(f"There is no model yet. Run `mapmend train {out}` first.")
        if reason := driver.finish_round(run, trained.number, executor).stop_reason:
            log.info("Mending has stopped: %s. Next: `mapmend export`.", reason)
        else:
            log.info("Round %d is mended. Next: `mapmend train`.", trained.number)


def export(
    out: str | Path,
    progress: Progress = silent,
    options: ExportOptions | None = None,
    **settings: Any,
) -> list[Path]:
    """Publish the last finished round's map as reviewed, and return the files of `options`."""
    options = options or ExportOptions()
    with planned(out, **settings) as run, _executor(run, progress) as executor:
        options.check(mends=bool(run.plan.job.rounds))
        return _export(run, _last_finished(run), executor, options)[1]


def apply(
    out: str | Path,
    target: str | Path,
    progress: Progress = silent,
    options: ApplyOptions | None = None,
    **settings: Any,
) -> None:
    """Make the accepted edits of the run in `out` in a GeoPackage or a PostGIS database."""
    database = PostGIS(str(target)) if is_postgis(target) else GeoPackage(Path(target).expanduser())
    with planned(out, **settings) as run, _executor(run, progress) as executor:
        if not run.plan.job.rounds:
            raise InputError(
                "This job mended no labels, so it has no edits. Use `mapmend run` with `--labels` "
                "and at least one round."
            )
        require_whole_review(run.folder)
        audit(result := with_earlier_decisions(driver.export(run, _last_finished(run), executor)))
        back_up_review(run.folder, result.review.size)
        ledger = Ledger(run.folder.applied, key(run.plan.site.key, run.plan.labels.identity))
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
        proxy: A small area to try them on, in place of the ground that the job trains on.
        settings: Where the work runs.
    """
    with planned(out, **settings) as run, ExitStack() as stack:
        job, testbed = run.plan.job, run
        if job.init:
            raise InputError("The bundle of `--init` fixes the network. Plan the job without it.")
        if proxy:
            testbed = _checked(
                job.replace(area=proxy), run.folder.proxy, has_labels=True, replace=True
            )
            stack.enter_context(claiming(testbed.folder))
            testbed.plan.write(testbed.folder)
        testbed = _ready(testbed)
        log.info("Device:  %s", testbed.round(1).networks[0].device())
        executor = stack.enter_context(Cluster(progress, job))
        testbed = driver.tile(testbed, executor)
        executor.make(lambda: testbed.round(1).training_data)
        best = Search.before(testbed.round(1), steps).best(trials, max_cost, executor)
        write_job(run.folder, job, best)


@contextmanager
def planned(out: str | Path, **settings: Any) -> Iterator[Run]:
    """Lock a folder, and yield the run that it records, with its models restored if need be."""
    stored_plan(folder := RunFolder(out))  # refuses one without a job, before the lock makes it one
    with claiming(folder):
        scrub(folder)
        recover(run := Run.open(folder, **settings))
        yield run


def _checked(
    job: Job, out: str | Path, has_labels: bool, replace: bool, only_plans: bool = False
) -> Run:
    """Plan a job. All that can be refused is refused here, before the folder is touched."""
    folder = RunFolder(out)
    if launched_ranks() > 1:
        raise InputError("Only `mapmend train` runs under mpiexec or srun. Or give `--ranks`.")
    if not (job.has_labels or job.paired or job.later):
        job, has_labels = job.replace(rounds=0), False  # there is no map to mend
    if has_labels and not job.has_labels:
        raise InputError(
            "The job has no `labels`. Give `--labels` or `--class`, draw some examples with "
            "`mapmend draw`, or use `mapmend predict`."
        )
    folder.check()
    present = trial_migration(folder)
    earlier = earlier_plan(present)
    if earlier and earlier.job.has_labels != has_labels:
        other = "predict" if has_labels else "run"
        raise InputError(f"{folder.root} holds the results of `{other}`. Name another folder.")
    if job.init:
        require_whole_bundle(Path(job.init))
    require_earlier_review(job, folder)
    plan = make_plan(job, earlier, room=room_in(folder), renews=replace)
    refuse_overwriting(plan, folder)
    if not replace:
        refuse_replacing(plan, present, earlier, only_plans)
    return Run(folder, plan)


def _with_published_map(run: Run) -> Run:
    """Return a run under the code that its folder records, if its map is published under that."""
    if earlier := earlier_plan(run.folder):
        kept = Run(run.folder, run.plan.replace(code=earlier.code))
        if Result(kept, kept.current_round()).is_published:
            return kept
    return run


def _ready(run: Run) -> Run:
    """Return the run with its scenes found. Refuse it if it does not fit on the disk."""
    require_room(run)
    if run.plan.site.scenes:
        return run
    log.info("Searching for the scenes.")
    room = room_in(run.folder)
    plan = make_plan(run.plan.job, run.plan, find_all_scenes=True, room=room)
    return _ready(Run(run.folder, plan))


def _record(run: Run, is_brief: bool) -> None:
    """Write a run's plan, and log what it will take."""
    drop_outdated_work(run.folder, run.plan)
    run.plan.write(run.folder)
    keep_earlier_review(run)
    _describe(run, is_brief)


def _describe(run: Run, is_brief: bool) -> None:
    for line in describe_plan(run):
        log.log(logging.DEBUG if is_brief and line.startswith(DETAILS) else logging.INFO, line)


def _complete(run: Run, progress: Progress) -> dict[str, Any]:
    """Take a planned run through all that is left of it, and return its metrics as JSON values."""
    require_whole_review(run.folder)
    run = _ready(run)
    with _executor(run, progress) as executor:
        executor.check()
        # A new folder is not made for a job that is refused. An old one may hold the network.
        device = None if run.folder.work.exists() else run.round(1).networks[0].device()
        with claiming(run.folder), executor:  # workers end before the lock is let go
            scrub(run.folder)
            recover(run)
            device = device or run.round(1).networks[0].device()
            _record(run, is_brief=True)
            log.info("Device:  %s", device)
            run = driver.tile(run, executor)
            while not (current := run.current_round()).stop_reason:
                driver.finish_round(run, current.number, executor)
            return _export(run, current.number, executor, ExportOptions())[0].to_json()


def _export(
    run: Run, number: int, executor: Executor, options: ExportOptions
) -> tuple[Metrics, list[Path]]:
    """Publish a round's map as reviewed, and once more if a decision is made meanwhile.

    Returns:
        The metrics, and the files of the formats that `options` asks for.
    """
    for _ in range(2):
        result = with_earlier_decisions(driver.export(run, number, executor))
        metrics, paths = publish(result), write_exports(result, options)
        if (edition := Edition.of(Result(run, result.last))) == Edition.of(result):
            break
        log.info("The review has gone on during the export.")
    else:
        log.warning("Warning: The map lacks the latest decisions. Run `mapmend export` again.")
    if stale := Outputs(run.folder).stale_exports(edition):
        log.warning("Stale until `export --format` renews them: %s.", ", ".join(stale))
    store_finished(run)
    return metrics, paths


def _last_finished(run: Run) -> int:
    """Return the number of a run's last round that has a map."""
    current = run.current_round()
    if finished := current if current.stop_reason else current.previous:
        return finished.number
    if not current.is_trained:
        _require_tiles(run)
    command = f"mapmend {'mend' if current.is_trained else 'train'} {run.folder.root}"
    raise InputError(f"There is no map yet. Run `{command}` first.")


def _due_networks(run: Run) -> list[Network]:
    """Return the networks that wait to be trained, and log the device or why none does."""
    current = run.current_round()
    if current.stop_reason:
        log.info("Nothing is left to train: %s.", current.stop_reason)
        return []
    if current.is_trained:
        log.info("Round %d is trained already. Next: `mapmend mend`.", current.number)
        return []
    _require_tiles(run)
    networks = [network for network in current.networks if not network.summary]
    for network in networks:
        network.check()
    log.info("Device:  %s", networks[0].device())
    return networks


def _require_tiles(run: Run) -> None:
    """Refuse to go on unless all that the next round's training needs is there."""
    command, current = f"mapmend tile {run.folder.root}", run.current_round()
    needed = unfinished([current.shift, *current.training_data], lambda stage: stage.is_finished)
    for path in filter(None, (stage.damaged_file for stage in needed)):
        raise DamagedFileError(f"{path} is missing or damaged. Run `{command}` first.")
    if needed or not run.plan.recipe.is_surveyed:
        raise InputError(f"The job is not tiled yet. Run `{command}` first.")


def _executor(run: Run, progress: Progress) -> Executor:
    """Return Dask's workers, unless the job has one worker or is too small to pay for more.

    Even then a GPU gets a worker, as this process could not close it again.
    """
    site, job = run.plan.site, run.plan.job
    is_small = site.ground.area / site.grid.resolution**2 <= SMALL_PIXELS
    if job.scheduler or (job.workers or (1 if is_small else cpu_count())) > 1:
        return Cluster(progress, job)
    if may_have_gpu(job.device):
        return Cluster(progress, job.replace(workers=1))
    return InProcess(progress, job)
