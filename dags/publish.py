"""Writing the files that a user opens: the map, the bundle, the report and the metrics."""

import logging
import shutil
from pathlib import Path

from ..core.files import atomic, read_whole_json, write_json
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
from .guards.replacing import published_paths
from .guards.review import back_up_review, require_whole_review
from .reporting.metrics import gather_metrics, with_whole_paths
from .stages.inputs.labels import TileLabels
from .stages.outcome import describe_counts
from .tidy import tidy
from .view import finished_map
from .workflow import Result

log = logging.getLogger("mapmend")


def publish(result: Result) -> Metrics:
    """Write an exported result into its run folder, clear away old work, and return the metrics."""
    run, folder = result.run, result.run.folder
    audit(result)
    require_whole_review(folder)
    back_up_review(folder, result.review.size)
    outputs = Outputs(folder)
    paths = [*published_paths(run.plan, folder), folder.root / OUTSIDE, folder.layer(DIFFERENCES)]
    with outputs.keeping_edits(paths := [*dict.fromkeys(paths)]):
        metrics = _write_results(result)
        outputs.record(filter(Path.exists, paths), Edition.of(result))
    tidy(run)
    metrics = with_whole_paths(metrics, result)  # a caller can run the warnings' commands
    _log_outcome(result, metrics)
    return metrics


def write_exports(result: Result, options: ExportOptions) -> list[Path]:
    """Write a published result's further formats into `exports/`, and return the paths."""
    if not options.wanted:
        return []
    outputs = Outputs(folder := result.run.folder)
    with outputs.keeping_edits(outputs.exports()):
        paths = options.write(finished_map(result), folder.exports)
        outputs.record(paths, Edition.of(result))
    for path in paths:
        log.info("Wrote %s", path)
    return paths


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
    _write_outside(result.last.labels, folder.root / OUTSIDE)
    network = result.last.networks[0]
    north = run.plan.trained_north if run.plan.recipe.steps else network.bundle.north
    copy_bundle(network.folder, folder.model, odds=result.export.odds, north=north)
    digest = Digest(finished)
    metrics = gather_metrics(result, digest)
    write_report(finished.view, digest, metrics)
    write_json(folder.metrics, metrics.to_json())
    return metrics


def _write_outside(labels: TileLabels, target: Path) -> None:
    """Write the list of the labels that lie outside the area, if there are any."""
    if not ((summary := labels.summary) and (count := summary.counts.get("outside"))):
        target.unlink(missing_ok=True)
        return
    with (labels.folder / OUTSIDE).open("rb") as source, atomic(target) as file:
        shutil.copyfileobj(source, file)
    log.info("%s label(s) lie outside the area, so not in the map: see %s.", f"{count:,}", OUTSIDE)


def _log_outcome(result: Result, metrics: Metrics) -> None:
    job, trusts_map = result.run.plan.job, result.policy.trusts_map
    if skipped := len(metrics.skipped):
        log.info("%d label(s) had no usable geometry; metrics.json lists them.", skipped)
    if metrics.review:
        log.info("The review left out %d feature(s).", metrics.review.get("left_out", 0))
    for sentence in findings.describe_review(metrics):
        log.info("%s", sentence)
    if job.rounds and result.policy.moves != job.move and not trusts_map:
        moves = "taken" if result.policy.moves else "left"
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
    if job.rounds:
        log.info("%s", findings.count_changes(metrics))
    for warning in metrics.warnings:
        log.warning("Warning: %s", warning)
