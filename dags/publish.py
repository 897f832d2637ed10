"""The files that a user opens: the map, the bundle, the report and the metrics."""

import json
import logging
import shutil
from importlib.metadata import version
from uuid import uuid4

from ..core.files import PARTIAL, read_json, write_json
from ..core.secrets import redact
from ..models.bundle import copy_bundle
from ..pipeline.exports import geojson
from ..pipeline.exports.finished import LAYERS, FinishedMap
from ..pipeline.review import Review
from ..preview.report.digest import Digest
from ..preview.report.page import write_report
from ..tiling.labels.partition import SKIPPED
from . import order as stages
from .executor.cluster import Cluster, Record
from .planning.job import MOST_ROUNDS
from .reporting.metrics import describe_counts, shift_metres, total
from .serve import notes, view
from .workflow import SUMMARY, Round, Run

log = logging.getLogger("mapmend")


def publish(round: Round, cluster: Cluster) -> Record:
    """Map the whole area with a round's model, and write the results."""
    run, final = round.run, round.final
    if run.plan.streams:
        stages.stream(final, cluster)
    for stage in *stages.mapping(final), *stages.exporting(final):
        cluster.finish(stage)
    run.folder.metrics.unlink(missing_ok=True)  # written last, it vouches for the other files
    map = finished_map(round)
    for name in LAYERS:
        if name == "changes" and not run.plan.job.rounds:
            run.folder.layer(name).unlink(missing_ok=True)
            geojson.withdraw(run.folder.root / name)
        else:
            geojson.write_layer(map, name, run.folder.root)
    copy_bundle(round.model, run.folder.model, odds=round.odds)
    digest = Digest(map, run.plan.area)
    metrics = _metrics(round, map.notes, digest)
    write_report(view(round), digest, metrics)
    write_json(run.folder.metrics, metrics)
    _tidy(run)
    if skipped := metrics["skipped"]:
        log.info("%d label(s) had no usable geometry; metrics.json lists them.", len(skipped))
    if digest.review:
        log.info("The review left out %d feature(s).", digest.review["left_out"])
    if run.plan.job.rounds and run.moves != run.plan.job.move:
        log.info("The moves are %s, as decided in the review.", "taken" if run.moves else "left")
    if run.plan.job.rounds:
        log.info("Mending stopped: %s.", metrics["stopped"])
    log.info("The map is in %s: %s.", run.folder.root, describe_counts(metrics["map"]))
    return metrics


def finished_map(round: Round) -> FinishedMap:
    run, final = round.run, round.final
    review = Review(run.folder.review, run.plan.grid.crs)
    return FinishedMap(final.exported, final.map_blocks, review, notes(run))


def published(round: Round) -> bool:
    path = round.run.folder.metrics
    return path.exists() and read_json(path)["result"] == round.final.exported.name


def _metrics(last: Round, notes: dict[str, str], digest: Digest) -> Record:
    run, plan = last.run, last.run.plan
    skipped = (run.given.folder / SKIPPED).read_bytes().splitlines() if plan.job.labels else []
    return {
        "version": version("mapmend"),
        "result": last.final.exported.name,
        "job": redact(plan.job.model_dump(mode="json")),
        "attribution": notes.get("attribution"),
        "labels_date": notes.get("labels_date"),
        "grid": {
            "crs": plan.grid.crs,
            "resolution": plan.grid.resolution,
            "blocks": len(plan.blocks),
        },
        "area_km2": round(plan.area.area / 1e6, 3),
        "scenes": [{"name": s.name, "date": s.date, "stretch": s.stretch} for s in plan.scenes],
        "given": read_json(run.given.folder / SUMMARY)["counts"] if plan.job.labels else {},
        "skipped": [json.loads(line) for line in skipped],
        "common_shift": shift_metres(run),
        "rounds": [_round(Round(run, number + 1)) for number in range(last.number)],
        "calibration": last.fits,
        "stopped": last.stop or "not yet: more rounds are to come",
        "map": {layer: dict(counts) for layer, counts in digest.counts.items()},
        "review": dict(digest.review),
        "moves_applied": bool(plan.job.rounds) and run.moves,
    }


def _round(round: Round) -> Record:
    pixels = total(stages.predicting(round).records())
    agreement = {
        kind: float(f"{pixels[kind]['both'] / pixels[kind]['either']:.4f}")
        for kind in round.run.plan.bundle.classes
        if pixels.get(kind, {}).get("either")
    }
    mending = {name: value for name, value in (round.summary or {}).items() if name != "seconds"}
    training = read_json(round.model / SUMMARY)
    return {"round": round.number, "training": training, "agreement_iou": agreement, **mending}


def _tidy(run: Run) -> None:
    """Drop half-written files and the work of earlier settings, but no round of these settings."""
    keep = {run.image.folder, run.given.folder, run.edges}
    round = Round(run, 1)
    while round.lessons.exists() or round.model.exists():
        keep |= round.folders() | round.final.folders()
        round = Round(run, round.number + 1)
    for folder in set(run.folder.work.glob("*-*/")) - keep:
        shutil.rmtree(folder.rename(f"{folder}-{uuid4().hex}"))  # never half there under its key
    drawn = range(1, round.number) if run.plan.bundle.architecture == "cyclegan" else ()
    for number in set(range(1, MOST_ROUNDS + 1)).difference(drawn):
        run.folder.sheet(number).unlink(missing_ok=True)
    for path in run.folder.root.rglob(f".*{PARTIAL}"):
        path.unlink(missing_ok=True)
