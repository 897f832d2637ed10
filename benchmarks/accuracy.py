"""What a model scores on ground that it never saw."""

import json
from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely

from mapmend.dags import evaluate
from mapmend.dags.executor.stage import SUMMARY
from mapmend.pipeline.evaluate.scores import match
from mapmend.pipeline.topology import clusters
from mapmend.sources.imagery.scenes import describe

from harness import Bench, imagery, labels, main, scores, show
from mending import third

CITIES = "santa_monica", "long_beach"


def train(bench: Bench, name: str, *options: str) -> Path:
    place = bench.data / "glendale"
    folder, cost = bench.mapmend(
        name,
        *("run", "--imagery", place / "naip_2022.tif", *labels(place, "osm_")),
        *("--train-area", place / "train.geojson", "--rounds", 0, *options, *bench.options),
    )
    show(name, scores(folder, place, place / "check.geojson") | cost)
    return folder


def glendale(bench: Bench) -> None:
    train(bench, "glendale")


def quick(bench: Bench) -> None:
    train(bench, "glendale-quick", "--preset", "quick")


def best(bench: Bench) -> None:
    train(bench, "glendale-best", "--preset", "best")


def _boston(bench: Bench, name: str, *options: object) -> None:
    place = bench.data / "boston"
    truth, scenes = place / "mnih_buildings.gpkg", place / "imagery"
    sources = *imagery([scenes / "suburbs", scenes / "rest"]), "--labels", truth
    model = bench.trained(name, *sources, *options, *bench.options)
    seen, _ = bench.mapmend(f"{name}-check", "predict", model, *imagery([scenes / "check"]))
    show(name, evaluate(seen, truth, area=place / "check.geojson", pixels=True)["buildings"])
    show("  training", json.loads((model / SUMMARY).read_text()))


def boston(bench: Bench) -> None:
    """The Massachusetts Buildings labels. Name the preset in `--options`."""
    _boston(bench, "-".join(["boston", *bench.options[-1:]]))


def growth(bench: Bench) -> None:
    """What more ground and more steps buy: one block of Boston, and all of its 150 km²."""
    for steps in 400, 2000:
        _boston(bench, f"boston-block-{steps}", "--steps", steps, "--sample-blocks", 1)
        _boston(bench, f"boston-all-{steps}", "--steps", steps)


def _halves(bench: Bench, name: str) -> tuple[Path, list[Path], list[Path], Path]:
    """Return a Californian city's folder, every other chip, the rest, and the rest's own area."""
    city, area = bench.data / "california" / name, bench.out / f"{name}.geojson"
    chips = sorted((city / "imagery").glob("*.tif"))
    taught, held = (
        shapely.union_all([describe(chip).footprint for chip in chips[first::2]])
        for first in (0, 1)
    )
    gpd.GeoSeries([held - taught], crs=4326).to_file(area)
    return city, chips[::2], chips[1::2], area


def grids(bench: Bench) -> None:
    """A round of mending on NAIP of 0.6 m, worked at 1 m and at 0.6 m, scored on other chips."""
    halves = [_halves(bench, city) for city in CITIES]
    job = [
        word for city, taught, *_ in halves for word in (*imagery(taught), *labels(city, "osm_"))
    ]
    for metres in 1, 0.6:
        settings = "--resolution", metres, "--rounds", 1, "--steps", 300
        folder, cost = bench.mapmend(f"grid-{metres}", "run", *job, *settings, *bench.options)
        show(f"{metres} m", cost)
        for city, _, held, area in halves:
            predict = "predict", folder / "model", *imagery(held), *bench.options
            seen, _ = bench.mapmend(f"grid-{metres}-{city.name}", *predict)
            show(f"  {city.name}", scores(seen, city, area))


def places(bench: Bench) -> None:
    """The bundle of `glendale` elsewhere: as it is, and after 200 steps on other ground there."""
    model, boston = bench.out / "glendale" / "model", bench.data / "boston"
    cases = [_halves(bench, city) for city in CITIES]
    cases += [(boston, third(bench)[0], [boston / "imagery" / "check"], boston / "check.geojson")]
    for place, taught, held, area in cases:
        bundles, job = {"as it is": model}, (*imagery(taught), "--init", model, *bench.options)
        for name, way in {
            "unpaired": ["--unpaired"],
            "unpaired cyclegan": ["--unpaired", "--model", "cyclegan"],
            "with labels": [*labels(place, "osm_"), "--steps", 200],
        }.items():
            bundles[name] = bench.trained(f"{place.name} {name}", *job, *way)
        for name, bundle in bundles.items():
            predict = "predict", bundle, *imagery(held), *bench.options
            seen, _ = bench.mapmend(f"{place.name} {name}, seen", *predict)
            show(f"{place.name}, {name}", scores(seen, place, area))


def scratch(bench: Bench) -> None:
    """The baseline: the same without ImageNet weights."""
    train(bench, "glendale-scratch", "--encoder-weights", "none")


def seams(bench: Bench) -> None:
    """The bundle of `glendale` at two block sizes."""
    scene = bench.data / "glendale" / "naip_2022.tif"
    predict = "predict", bench.out / "glendale" / "model", "--imagery", scene, "--block-size"
    folders = [bench.mapmend(f"blocks-{size}", *predict, size)[0] for size in (512, 2048)]
    buildings, roads = (
        [gpd.read_file(f / f"{kind}.geojson").to_crs(5070).geometry.to_numpy() for f in folders]
        for kind in ("buildings", "roads")
    )
    figures = {
        "buildings": [*map(len, buildings)],
        "matched_at_iou_0.99": len(match(buildings[0], buildings[1], 0.99)),
        "road_f1": evaluate(*folders)["roads"]["f1"],
        "road_pieces": [len(np.unique(clusters(lines))) for lines in roads],
    }
    show("blocks of 512 and of 2048", figures)


if __name__ == "__main__":
    main(__doc__, glendale, quick, best, boston, growth, places, grids, scratch, seams)
