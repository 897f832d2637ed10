"""What each command does."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.folder import RunFolder, logging_to
from ..pipeline.evaluate.scores import compare_files
from ..pipeline.exports.finished import LAYERS
from ..tiling.areas import read_area
from ..tiling.services.places import find_place
from ..tiling.services.web import Cache, Services
from . import order as stages
from . import search as searching
from .deliver import ExportOptions
from .executor.cluster import Cluster, Progress, Record
from .executor.mpi import launched_ranks
from .learn import check_model, learn
from .planning.job import Job
from .planning.plan import Plan, make_plan
from .publish import finished_map, publish
from .rank import learn_together, world
from .reporting.estimate import describe_plan, require_room
from .workflow import Round, Run

PREDICTING = {"imagery", "area", "year", "block_size", "device", "precision", "workers"}
PREDICTING |= {"scheduler", *Services.model_fields}
log = logging.getLogger("mapmend")


def silent(title: str, done: int, total: int) -> None:
    """Show no progress."""


def run(job: Job, out: str | Path, *, progress: Progress = silent) -> Record:
    """Do a job, or what is left of it, in the folder `out`. Returns what `metrics.json` holds."""
    return _complete(_checked(job, out, labelled=True), progress)


def predict(
    bundle: str | Path, out: str | Path, *, progress: Progress = silent, **settings: Any
) -> Record:
    """Map what a bundle sees. The settings are a job's, such as `imagery` and `area`."""
    if idle := sorted(settings.keys() & Job.model_fields.keys() - PREDICTING):
        raise InputError(f"`{idle[0]}` has no meaning for `predict`. Leave it out, or use `run`.")
    job = Job(**settings, init=bundle, labels=(), steps=0, rounds=0)
    return _complete(_checked(job, out, labelled=False), progress)


def plan(job: Job, out: str | Path) -> None:
    planned = _checked(job, out, labelled=True)
    with planned.folder.claim():
        _record(planned)


def tile(out: str | Path, progress: Progress = silent, **where: Any) -> None:
    with _planned(out, **where) as run, _cluster(run, progress) as cluster:
        if (ready := _ready(run)) is not run:
            _record(ready)
        stages.tile(ready, cluster)
        log.info("The tiles are ready. Next: `mapmend train`.")


def train(out: str | Path, progress: Progress = silent, **where: Any) -> None:
    """Under `mpiexec` or `srun`, the first rank holds the lock and speaks for all."""
    if launched_ranks() == 1:
        with _tiled(out, **where) as run:
            if _trainable(run):
                learn(run.rounds()[-1], progress)
        return
    with world() as team, ExitStack() as stack:
        where["ranks"] = 1
        due = team.rank == 0 and _trainable(stack.enter_context(_tiled(out, **where)))
        if team.gather(due)[0]:
            if team.rank:
                stack.enter_context(logging_to(RunFolder(out).log, team.rank))
            learn_together(RunFolder(out), where, progress)


def _trainable(run: Run) -> bool:
    round = run.rounds()[-1]
    if round.stop:
        log.info("Nothing is left to train: %s.", round.stop)
    elif round.trained:
        log.info("Round %d is trained already. Next: `mapmend mend`.", round.number)
    elif stages.preparing(round).pending():
        command = f"mapmend {'mend' if round.previous else 'tile'} {run.folder.root}"
        raise InputError(f"The training data is not ready. Run `{command}` first.")
    else:
        log.info("Device:  %s", check_model(run))
        return True
    return False


def mend(out: str | Path, progress: Progress = silent, **where: Any) -> None:
    with _tiled(out, **where) as run, _cluster(run, progress) as cluster:
        last = run.rounds()[-1]
        round = last if last.trained else last.previous
        if not round:
            raise InputError(f"There is no model yet. Run `mapmend train {out}` first.")
        stages.mend(round, cluster)
        log.info(
            f"Mending has stopped: {round.stop}. Next: `mapmend export`."
            if round.stop
            else f"Round {round.number} is mended. Next: `mapmend train`."
        )


def export(
    out: str | Path, progress: Progress = silent, order: ExportOptions | None = None, **where: Any
) -> None:
    with _tiled(out, **where) as run, _cluster(run, progress) as cluster:
        (order := order or ExportOptions()).check(run)
        last = run.rounds()[-1]
        round = last if last.stop else last.previous
        if not round:
            verb = "mend" if last.trained else "train"
            raise InputError(f"There is no map yet. Run `mapmend {verb} {out}` first.")
        publish(round, cluster)
        order.deliver(finished_map(round), run)


def search(
    out: str | Path,
    progress: Progress = silent,
    trials: int = 14,
    steps: int = 200,
    max_cost: float = 1,
    proxy: str | None = None,
    **where: Any,
) -> None:
    with _planned(out, **where) as run, ExitStack() as stack:
        if (job := run.plan.job).init:
            raise InputError("The bundle of `--init` fixes the network. Plan the job without it.")
        ground = run
        if proxy:
            ground = _checked(job.replace(area=proxy), run.folder.proxy, labelled=True)
            stack.enter_context(ground.folder.claim())
            ground.plan.write(ground.folder)
        log.info("Device:  %s", check_model(ground := _ready(ground)))
        cluster = stack.enter_context(_cluster(run, progress))
        ground = stages.tile(ground, cluster)
        cluster.finish(stages.preparing(Round(ground, 1)))
        best = searching.choose(searching.Trials(ground, steps), trials, max_cost, cluster)
        searching.write_job(run, best)


def evaluate(predicted: str | Path, truth: str | Path, *, area: str | Path | None = None) -> Record:
    """Score one map against another. Each is a vector file or a run folder."""
    services = Services()
    cache = Cache(services.cache_folder, time.time())
    find = partial(find_place, url=services.nominatim_url, cache=cache, in_the_us=False)
    within = read_area(str(area), find) if area else None
    return compare_files(_map_files(predicted), _map_files(truth), within)


def _map_files(source: str | Path) -> list[Path]:
    folder = RunFolder(source)
    if folder.root.is_file():
        return [folder.root]
    layers = [folder.layer(name) for name in ("buildings", "roads")]
    files = [path for path in layers if path.is_file()]
    files += [part for path in layers for part in sorted(path.with_suffix("").glob("*.geojsonl"))]
    if not files:
        raise InputError(
            f"No map found at {source}. Name a vector file or a finished run's folder."
        )
    return files


def _checked(job: Job, out: str | Path, labelled: bool) -> Run:
    """Everything that can be refused is refused here, before the folder is touched."""
    folder = RunFolder(out)
    if launched_ranks() > 1:
        raise InputError("Only `mapmend train` runs under mpiexec or srun. Or give `--ranks`.")
    if labelled and not job.labels:
        raise InputError("The job has no `labels`. Give `--labels`, or use `mapmend predict`.")
    folder.check()
    earlier = Plan.read(folder) if folder.plan.exists() else None
    if earlier and bool(earlier.job.labels) != labelled:
        other = "predict" if labelled else "run"
        raise InputError(f"{folder.root} holds the results of `{other}`. Name another folder.")
    plan = make_plan(job, earlier.as_of if earlier else None)
    layers = [path for name in LAYERS for path in (folder.layer(name), folder.root / name)]
    outputs = [path.resolve() for path in (folder.model, folder.work, folder.exports, *layers)]
    for source in filter(None, (*plan.labels, plan.job.init, plan.job.area, plan.job.train_area)):
        if any(Path(source).resolve().is_relative_to(output) for output in outputs):
            raise InputError(f"The job would overwrite its input {source}. Name another `--out`.")
    return stages.surveyed(Run(folder, plan))


def _ready(run: Run) -> Run:
    """A job that fits on the disk, with its scenes found."""
    require_room(run)
    if not run.plan.scenes:
        log.info("Searching for the scenes.")
        return _ready(Run(run.folder, make_plan(run.plan.job, run.plan.as_of, whole=True)))
    return run


def _record(run: Run) -> None:
    run.plan.write(run.folder)
    for line in describe_plan(run):
        log.info(line)


def _complete(run: Run, progress: Progress) -> Record:
    device = check_model(run := _ready(run))
    with _cluster(run, progress) as cluster:
        if run.plan.job.scheduler:
            cluster.connect()
        with run.folder.claim(), cluster:  # workers end before the lock is let go
            _record(run)
            log.info("Device:  %s", device)
            run = stages.tile(run, cluster)
            while not (round := run.rounds()[-1]).stop:
                learn(round, progress)
                stages.mend(round, cluster)
            return publish(round, cluster)


@contextmanager
def _planned(out: str | Path, **where: Any) -> Iterator[Run]:
    """The job that a folder records, locked, with other workers or another device if given."""
    folder = RunFolder(out)
    Plan.read(folder)
    with folder.claim():
        plan = Plan.read(folder)
        yield Run(folder, plan.model_copy(update={"job": plan.job.replace(**where)}))


@contextmanager
def _tiled(out: str | Path, **where: Any) -> Iterator[Run]:
    with _planned(out, **where) as run:
        if not stages.tiled(run):
            raise InputError(f"The job is not tiled yet. Run `mapmend tile {out}` first.")
        yield run


def _cluster(run: Run, progress: Progress) -> Cluster:
    return Cluster(run.plan.job.workers, run.plan.job.scheduler, progress)
