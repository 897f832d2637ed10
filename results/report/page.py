"""`report.html`: one file that needs nothing else."""

import re
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from ...core.classes import FeatureClass
from ...core.files import write_bytes
from ...core.status import Status
from ...pipeline.metrics import Metrics, RoundMetrics
from ..pictures.chips import PICTURE
from ..review import RESHAPED
from ..view import View
from . import figures, findings
from .digest import Digest

LIBRARIES = "torch", "segmentation-models-pytorch", "rasterio", "shapely", "distributed"
"""The packages whose versions are listed."""
TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined
)


def _with_code(text: str) -> Markup:
    """Return a message as HTML, with `<code>` where it has backticks."""
    return Markup(re.sub("`([^`]*)`", r"<code>\1</code>", escape(text)))


TEMPLATES.filters["with_code"] = _with_code


class Card(NamedTuple):
    """One kind of feature, and how many there are of each class."""

    title: str
    style: str
    """Its CSS class."""
    counts: list[int]


def write_report(view: View, digest: Digest, metrics: Metrics) -> None:
    """Write `report.html` into the run folder, atomically."""
    plurals = {feature_class.name: _plural(feature_class) for feature_class in view.classes}
    chosen = {kind: {**by_title} for kind, by_title in digest.examples.items()}
    if digest.differences:
        chosen[digest.subject.name] = digest.differences.examples | chosen[digest.subject.name]
    examples = {
        f"{title}: {plurals[kind]}" if len(digest.examples) > 1 else title: [
            figures.before_and_after(view, row) for row in rows
        ]
        for kind, by_title in chosen.items()
        for title, rows in by_title.items()
        if rows
    }
    versions = {"mapmend": metrics.version, "Python": python_version()}
    page = TEMPLATES.get_template("report.html").render(
        name=view.folder.root.name,
        view=view,
        metrics=metrics,
        Status=Status,
        plurals=plurals,
        overview=figures.overview(view, digest.squares),
        charts=_charts(metrics.rounds, view.classes),
        reliability={kind: figures.reliability(fit) for kind, fit in metrics.calibration.items()},
        dates=findings.describe_dates(metrics),
        mapped=findings.describe_mapped(metrics, view.mends),
        moves=findings.describe_moves(metrics, view.trusts_map),
        changes=findings.describe_changes(metrics),
        trust=findings.describe_misses(metrics.changes) + findings.describe_review(metrics),
        totals=digest.totals,
        counted=findings.counted,
        calibration=findings.describe_calibration(metrics),
        differences=digest.differences,
        size=findings.describe_size,
        cards=_cards(view, metrics),
        examples=examples,
        subject=_plural(digest.subject),
        versions=versions | {name: version(name) for name in LIBRARIES},
        picture=PICTURE,
        plot=figures.PLOT,
    )
    write_bytes(view.folder.report, page.encode())


def _plural(feature_class: FeatureClass) -> str:
    return feature_class.layer.replace("_", " ")


def _cards(view: View, metrics: Metrics) -> list[Card]:
    """Return the counts at the top of the report, with routine moves apart from the others."""
    layers = [feature_class.layer for feature_class in view.classes]
    counts = {status: [metrics.map[one].get(status, 0) for one in layers] for status in Status}
    cards = [Card("Added", Status.ADDED, counts[Status.ADDED])]
    if not view.mends:
        return cards
    cards.append(Card("Not seen", Status.UNSEEN, counts[Status.UNSEEN]))
    changes = [metrics.changes[layer] for layer in layers]
    cards.append(Card("New outlines", RESHAPED, [one.reshapes for one in changes]))
    if not view.trusts_map:
        routine = [moved - one.misplaced for moved, one in zip(counts[Status.MOVED], changes)]
        cards.append(Card("Misplaced", Status.MOVED, [one.misplaced for one in changes]))
        cards.append(Card("Routine moves", Status.KEPT, routine))
    return [*cards, Card("Kept", Status.KEPT, counts[Status.KEPT])]


def _charts(rounds: Sequence[RoundMetrics], classes: Sequence[FeatureClass]) -> list[figures.Chart]:
    """Return the charts that have anything to show: each class's changes, agreement and loss."""
    charts = []
    for feature_class in classes:
        changes = {
            status.value: [_count(row, feature_class.layer, status) for row in rounds]
            for status in (Status.ADDED, Status.UNSEEN)  # nearly all moves are routine
        }
        if any(map(any, changes.values())):
            charts.append(figures.chart(_plural(feature_class).capitalize(), changes))
    agreement = {c.name: [row.agreement_iou.get(c.name) for row in rounds] for c in classes}
    charts.append(figures.chart("Agreement (IoU)", agreement))
    charts.append(figures.chart("Training loss", {"loss": [row.training.loss for row in rounds]}))
    return [chart for chart in charts if chart]


def _count(row: RoundMetrics, layer: str, status: Status) -> int | None:
    """Return how many features of a layer had a status after a round. None if it mended none."""
    return row.layers[layer].get(status, 0) if layer in row.layers else None
