"""`report.html`: one file that needs nothing else."""

from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ...core.files import write_bytes
from ..view import View
from . import figures
from .digest import Digest

LIBRARIES = "torch", "segmentation-models-pytorch", "rasterio", "shapely", "distributed"
TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined
)


def write_report(view: View, digest: Digest, metrics: dict[str, Any]) -> None:
    examples = {
        title: [figures.before_and_after(view, feature) for feature in features]
        for title, features in digest.examples.items()
        if features and view.keeps_pixels
    }
    versions = {"mapmend": metrics["version"], "Python": python_version()}
    page = TEMPLATES.get_template("report.html").render(
        name=view.folder.root.name,
        view=view,
        metrics=metrics,
        overview=figures.overview(view, digest.squares),
        charts=[chart for chart in _charts(metrics["rounds"]) if chart],
        reliability=figures.reliability(metrics["calibration"]),
        examples=examples,
        subject=digest.subject,
        versions=versions | {name: version(name) for name in LIBRARIES},
        picture=figures.PICTURE,
        plot=figures.PLOT,
    )
    write_bytes(view.folder.report, page.encode())


def _charts(rounds: list[dict[str, Any]]) -> list[figures.Figure | None]:
    def counts(layer: str) -> dict[str, Any]:
        return {
            status: [round[layer].get(status, 0) if layer in round else None for round in rounds]
            for status in ("added", "moved", "unseen")
        }

    agreement: dict[str, Any] = {
        kind: [round["agreement_iou"].get(kind) for round in rounds]
        for kind in ("building", "road")
    }
    return [
        figures.chart("Buildings", counts("buildings")),
        figures.chart("Roads", counts("roads")),
        figures.chart("Agreement (IoU)", agreement),
        figures.chart("Training loss", {"loss": [r["training"].get("loss") for r in rounds]}),
    ]
