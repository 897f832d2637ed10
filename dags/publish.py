"""Writing the files that a user opens: the map, the bundle, the report and the metrics."""

import logging
import shutil
from uuid import uuid4

from ..core.files import PARTIAL, read_whole_json
from ..models.bundle import copy_bundle
from ..pipeline.exports import geojson
from ..pipeline.exports.finished import DIFFERENCES, MENDING_LAYERS
from ..pipeline.metrics import Metrics
from ..preview.report import findings
from ..preview.report.digest import Digest
from ..preview.report.page import write_report
from .audit import audit
from .planning.job import MOST_ROUNDS
from .reporting.metrics import gather_metrics, with_whole_paths
from .serve import make_view
from .stages.mend import describe_counts
from .workflow import Result, Round, Run

log = logging.getLogger("mapmend")


def publish(result: Result) -> Metrics:
    """Write an exported result into its run folder, clear away old work, and return the metrics."""
    run, folder, finished = result.run, result.run.folder, result.finished_map()
    audit(result)
    result.last.train.require_whole()
    earlier = read_whole_json(folder.metrics) or {}
    folder.metrics.unlink(missing_ok=True)  # written last, it vouches for the other files
    if earlier.get("comparison"):
        folder.layer(DIFFERENCES).unlink(missing_ok=True)
    geojson.write_layers(finished, folder.root)
    for layer in {*MENDING_LAYERS} - {*finished.layers}:
        folder.layer(layer).unlink(missing_ok=True)
        geojson.withdraw(folder.root / layer)
    run.labels.publish()
    north = run.plan.trained_north if run.plan.steps else result.last.train.bundle.north
    copy_bundle(result.last.train.folder, folder.model, odds=result.calibrate.odds, north=north)
    digest = Digest(finished, run.plan.area)
    metrics = gather_metrics(result, digest)
    write_report(make_view(result), digest, metrics)
    metrics.write(folder.metrics)
    _tidy(run)
    if metrics.review_bytes < earlier.get("review_bytes", 0):
        words = "%s is missing or shorter than at the last export. The map lacks those decisions."
        log.warning(words, folder.review)
    metrics = with_whole_paths(metrics, result)
    _log_outcome(result, metrics)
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
    """Delete half-written files and the work of other settings, but no round of these settings."""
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
    for path in run.folder.root.rglob(f".*{PARTIAL}"):
        path.unlink(missing_ok=True)
