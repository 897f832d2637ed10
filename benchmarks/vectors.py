"""Fitted footprints, the road graph and confidence, each beside the plain way.

They read the run folders that `accuracy.py` left.
"""

from collections.abc import Callable
from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely
from scipy.stats import mannwhitneyu

from mapmend.core.folder import RunFolder
from mapmend.dags import evaluate
from mapmend.dags.workflow import Run
from mapmend.pipeline.evaluate.scores import SMALLEST_M2, match
from mapmend.pipeline.vectorise import centrelines, footprints
from mapmend.pipeline.vectorise.detections import vectorise
from mapmend.tiling.stores import join

from harness import Bench, main, show, tenths

PLAIN: dict[str, tuple[object, Callable[..., np.ndarray]]] = {
    "_squared": (footprints, lambda traced, _: shapely.simplify(traced, footprints.TOLERANCE_M)),
    "clean_graph": (centrelines, lambda lines, _: lines),
}


def _area(path: Path, crs: str) -> shapely.Geometry:
    return gpd.read_file(path).to_crs(crs).union_all()


def _compare(bench: Bench, name: str, truths: list[Path]) -> None:
    first = Run.open(RunFolder(bench.out / name)).round(1)
    grid, bundle, check = (
        first.plan.site.grid,
        first.networks[0].bundle,
        truths[0].with_name("check.geojson"),
    )
    area = _area(check, grid.crs).buffer(100)
    ours = {name: (module, getattr(module, name)) for name, (module, _) in PLAIN.items()}
    for title, steps in ("traced; the plain skeleton", PLAIN), ("fitted; the graph", ours):
        for step, (module, function) in steps.items():
            setattr(module, step, function)
        pixels = first.trial.photos[0].pixels, first.trial.detections.probabilities.pixels
        found = join([vectorise(*pixels, b, bundle, area) for b in grid.blocks(area)])
        found[["geometry"]].set_crs(grid.crs).to_file(path := bench.out / "vectors.geojson")
        corners = found[found.kind == "building"].exterior.count_coordinates() - 1
        show(f"{name}: {title}", {"median_corners": corners.median()})
        for truth in truths:
            for layer, scores in evaluate(path, truth, area=check).items():
                show(f"  {layer}", scores)


def glendale(bench: Bench) -> None:
    _compare(bench, "glendale", sorted((bench.data / "glendale").glob("osm_*.gpkg")))


def boston(bench: Bench) -> None:
    _compare(bench, "boston-best-check", [bench.data / "boston" / "mnih_buildings.gpkg"])


def confidence(bench: Bench) -> None:
    """Glendale's found buildings in the check area, by tenths."""
    place = bench.data / "glendale"
    paths = bench.out / "glendale" / "buildings.geojson", place / "osm_buildings.gpkg"
    found, truth = (gpd.read_file(path).to_crs(5070) for path in paths)
    pairs = match(found.geometry.to_numpy(), truth.make_valid().to_numpy())
    found["hit"] = np.isin(range(len(found)), pairs[:, 0])
    found = found[found.within(_area(place / "check.geojson", "EPSG:5070"))]
    for title, some in ("all", found), (f"from {SMALLEST_M2} m²", found[found.area >= SMALLEST_M2]):
        hits, misses = some.confidence[some.hit], some.confidence[~some.hit]
        auc = mannwhitneyu(hits, misses).statistic / len(hits) / len(misses)
        show(title, {"buildings": len(some), "auc": auc} | tenths(some))


if __name__ == "__main__":
    main(__doc__, glendale, boston, confidence)
