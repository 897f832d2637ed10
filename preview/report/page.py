"""`report.html`: one file that needs nothing else."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from platform import python_version

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ...core.classes import FeatureClass
from ...core.files import write_bytes
from ...core.status import Status
from ...pipeline.metrics import Metrics, RoundMetrics
from ..view import View
from . import figures
from .digest import Digest

LIBRARIES = "torch", "segmentation-models-pytorch", "rasterio", "shapely", "distributed"
"""The packages whose versions are listed."""
TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined
)


def write_report(view: View, digest: Digest, metrics: Metrics) -> None:
    """Write `report.html` into the run folder, atomically."""
    examples = {
        title: [figures.before_and_after(view, feature) for feature in features]
        for title, features in digest.examples.items()
        if features and view.keeps_pixels
    }
    versions = {"mapmend": metrics.version, "Python": python_version()}
    page = TEMPLATES.get_template("report.html").render(
        name=view.folder.root.name,
        view=view,
        metrics=metrics,
        Status=Status,
        plurals={feature_class.name: _plural(feature_class) for feature_class in view.classes},
        overview=figures.overview(view, digest.squares),
        charts=_charts(metrics.rounds, view.classes),
        reliability={kind: figures.reliability(fit) for kind, fit in metrics.calibration.items()},
        examples=examples,
        subject=_plural(digest.subject),
        versions=versions | {name: version(name) for name in LIBRARIES},
        picture=figures.PICTURE,
        plot=figures.PLOT,
    )
    write_bytes(view.folder.report, page.encode())


def _plural(feature_class: FeatureClass) -> str:
    return feature_class.layer.replace("_", " ")


def _charts(rounds: Sequence[RoundMetrics], classes: Sequence[FeatureClass]) -> list[figures.Chart]:
    """Return the charts that have anything to show: each class's changes, agreement and loss."""
    charts = []
    for feature_class in classes:
        changes = {
            status.value: [_count(row, feature_class.layer, status) for row in rounds]
            for status in (Status.ADDED, Status.MOVED, Status.UNSEEN)
        }
        charts.append(figures.chart(_plural(feature_class).capitalize(), changes))
    agreement = {c.name: [row.agreement_iou.get(c.name) for row in rounds] for c in classes}
    charts.append(figures.chart("Agreement (IoU)", agreement))
    charts.append(figures.chart("Training loss", {"loss": [row.training.loss for row in rounds]}))
    return [chart for chart in charts if chart]


def _count(row: RoundMetrics, layer: str, status: Status) -> int | None:
    """Return how many features of a layer had a status after a round. None if it mended none."""
    return row.layers[layer].get(status, 0) if layer in row.layers else None
