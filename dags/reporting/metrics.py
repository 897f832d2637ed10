"""Gathering the stages' summaries into `metrics.json`."""

from importlib.metadata import version

from ...core.secrets import redact
from ...pipeline.metrics import GridMetrics, Metrics, RoundMetrics, SceneMetrics
from ...preview.report.digest import Digest
from ..workflow import Result, Round


def gather_metrics(result: Result, digest: Digest) -> Metrics:
    """Return the metrics of an exported result, given the digest of its reviewed map."""
    run, plan = result.run, result.run.plan
    notes, labels = run.labels.notes(), run.labels.summary
    grid = GridMetrics(crs=plan.grid.crs, resolution=plan.grid.resolution, blocks=len(plan.blocks))
    return Metrics(
        version=version("mapmend"),
        result=result.export.key.name,
        job=redact(plan.job.model_dump(mode="json")),
        attribution=notes.get("attribution"),
        labels_date=notes.get("labels_date"),
        grid=grid,
        area_km2=round(plan.area.area / 1e6, 3),
        scenes=[
            SceneMetrics(name=scene.name, date=scene.date, stretch=scene.stretch)
            for scene in plan.scenes
        ],
        given=labels.counts if labels else {},
        skipped=run.labels.skipped(),
        common_shift=run.edges.shift_on_ground(),
        rounds=[_round_metrics(one) for one in result.last.history],
        calibration=result.calibrate.fits,
        stopped=result.last.stop_reason or "not yet: more rounds are to come",
        map=digest.counts,
        review=digest.review,
        moves_applied=bool(plan.job.rounds) and result.moves,
    )


def _round_metrics(finished: Round) -> RoundMetrics:
    mending = finished.mapping.mend.summary
    return RoundMetrics(
        round=finished.number,
        training=finished.train.summary,
        agreement_iou=finished.mapping.predict.agreement_iou(),
        **(mending.model_dump(exclude={"seconds"}) if mending else {}),
    )
