"""Writing the files that a user opens: the map, the bundle, the report and the metrics."""

import logging
import shutil
from pathlib import Path
from uuid import uuid4

from ..core.files import PARTIAL, read_whole_json, write_json
from ..models.bundle import copy_bundle
from ..pipeline.metrics import Metrics
from ..results.layers import DIFFERENCES, MENDING_LAYERS
from ..results.report import findings
from ..results.report.digest import Digest
from ..results.report.page import write_report
from ..results.writers import geojson
from ..results.writers.formats import ExportOptions
from ..sources.labels.partition import OUTSIDE
from .audit import audit
from .guards.outputs import Edition, Outputs
from .guards.review import back_up_review, require_whole_review
from .guards.scrub import DAMAGED
from .planning.job import MOST_ROUNDS
from .reporting.metrics import gather_metrics, with_whole_paths
from .stages.mend import describe_counts
from .view import finished_map
from .workflow import Result, Round, Run

log = logging.getLogger("mapmend")


def publish(result: Result, options: ExportOptions) -> Metrics:
    """Write an exported result into its run folder, clear away old work, and return the metrics.

    Args:
        result: Its parts are written.
        options: The further formats to write into `exports/`.
    """
    run, folder = result.run, result.run.folder
    audit(result)
    result.last.train.require_whole()
    require_whole_review(folder)
    back_up_review(folder, result.review.size)
    outputs = Outputs(folder)
    with outputs.keeping_edits(paths := _editable_paths(result)):
        metrics = _write_results(result)
        outputs.record(filter(Path.exists, paths), Edition.of(result))
    _tidy(run)
    metrics = with_whole_paths(metrics, result)  # a caller can run the warnings' commands
    _log_outcome(result, metrics)
    if options.wanted:
        with outputs.keeping_edits(outputs.exports()):
            paths = options.write(finished_map(result), folder.exports)
            outputs.record(paths, Edition.of(result))
        for path in paths:
            log.info("Wrote %s", path)
    return metrics


def _editable_paths(result: Result) -> list[Path]:
    """Return where publishing writes or deletes something that a user may have edited."""
    folder, classes = result.run.folder, result.run.plan.bundle.feature_classes
    layers = [*MENDING_LAYERS, *(one.layer for one in classes)]
    paths = [folder.model, folder.root / OUTSIDE, folder.layer(DIFFERENCES)]
    return paths + [path for name in layers for path in (folder.layer(name), folder.root / name)]


def _write_results(result: Result) -> Metrics:
    """Write the map, the bundle, the report and the metrics."""
    run, folder, finished = result.run, result.run.folder, finished_map(result)
    earlier = read_whole_json(folder.metrics) or {}
    folder.metrics.unlink(missing_ok=True)  # written last, it vouches for the other files
    if earlier.get("comparison"):
        folder.layer(DIFFERENCES).unlink(missing_ok=True)
    geojson.write_layers(finished, folder.root)
    for layer in {*MENDING_LAYERS} - {*finished.view.layers}:
        folder.layer(layer).unlink(missing_ok=True)
        geojson.withdraw(folder.root / layer)
    run.labels.publish()
    north = run.plan.trained_north if run.plan.steps else result.last.train.bundle.north
    copy_bundle(result.last.train.folder, folder.model, odds=result.calibrate.odds, north=north)
    digest = Digest(finished)
    metrics = gather_metrics(result, digest)
    write_report(finished.view, digest, metrics)
    write_json(folder.metrics, metrics.to_json())
    return metrics


def _log_outcome(result: Result, metrics: Metrics) -> None:
    job, trusts_map = result.run.plan.job, result.policy.trusts_map
    if skipped := len(metrics.skipped):
        log.info("%d label(s) had no usable geometry; metrics.json lists them.", skipped)
    if metrics.review:
        log.info("The review left out %d feature(s).", metrics.review.get("left_out", 0))
    for sentence in findings.describe_review(metrics):
        log.info("%s", sentence)
    if job.rounds and result.moves != job.move and not trusts_map:
        moves = "taken" if result.moves else "left"
        log.info("The moves are %s, as decided in the review.", moves)
    if job.rounds:
        log.info("Mending stopped: %s.", metrics.stopped)
        for sentence in (
            *findings.describe_calibration(metrics),
            *findings.describe_moves(metrics, trusts_map),
            *findings.describe_changes(metrics),
            *findings.describe_comparison(metrics),
            *findings.describe_dates(metrics),
        ):
            log.info("%s", sentence)
    log.info("The map is in %s: %s.", result.run.folder.root, describe_counts(metrics.map))
    for warning in metrics.warnings:
        log.warning("Warning: %s", warning)


def _tidy(run: Run) -> None:
    """Delete half-written and damaged files, and the work of other settings than these."""
    keep = {stage.folder for stage in run.stages}
    current = Round(run)
    while current.prepare.folder.exists() or current.train.folder.exists():
        keep |= {stage.folder for stage in Result(current).all_stages()}
        current = current.next()
    for folder in set(run.folder.work.glob("*-*/")) - keep:
        shutil.rmtree(folder.rename(f"{folder}-{uuid4().hex}"))  # never half there under its key
    first_stale = current.number if run.plan.bundle.architecture == "cyclegan" else 1
    for number in range(first_stale, MOST_ROUNDS + 1):
        run.folder.sheet(number).unlink(missing_ok=True)
    for path in *run.folder.root.rglob(f".*{PARTIAL}"), *run.folder.work.rglob(f"*{DAMAGED}"):
        path.unlink(missing_ok=True)
