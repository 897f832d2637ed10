"""How much of a damaged map is mended, and what mending does to a good one."""

import json
from pathlib import Path
from typing import Any

import geopandas as gpd
import rasterio
import shapely

from answers import Answers
from faults import RUINED, damaged
from harness import Bench, imagery, labels, main, scores, show


def model_on_check(bench: Bench, folder: Path) -> dict[str, float]:
    place = bench.data / "boston"
    predict = "predict", folder / "model", "--imagery", place / "imagery" / "check"
    seen, _ = bench.mapmend(f"{folder.name}-check", *predict)
    return {"model_f1": scores(seen, place, place / "check.geojson")["building_f1"]}


def third(bench: Bench) -> tuple[list[Path], Path]:
    """Every third scene, and the part of the suburbs that they cover."""
    place, area = bench.data / "boston", bench.out / "third.geojson"
    scenes = sorted((place / "imagery" / "suburbs").glob("*.tif"))[::3]
    boxes = []
    for path in scenes:
        with rasterio.open(path) as scene:
            boxes.append(gpd.GeoSeries(shapely.box(*scene.bounds), crs=scene.crs).to_crs(4326)[0])
    gpd.read_file(place / "suburbs.geojson").clip(shapely.union_all(boxes)).to_file(area)
    return scenes, area


def mend(bench: Bench, name: str, *arguments: Any) -> Path:
    folder, cost = bench.mapmend(name, "run", *arguments, *bench.options)
    metrics = json.loads((folder / "metrics.json").read_text())
    show(name, cost | {"rounds": len(metrics["rounds"])} | metrics["common_shift"])
    return folder


def ruined(bench: Bench) -> Path:
    """The folder of the suburbs' badly damaged map."""
    place = bench.data / "boston"
    return damaged(place, place / "suburbs.geojson", RUINED, bench.out / "boston-ruined")


def suburbs(bench: Bench) -> None:
    place, given = bench.data / "boston", ruined(bench)
    area = place / "suburbs.geojson"
    folder = mend(bench, "suburbs", "--imagery", place / "imagery" / "suburbs", *labels(given))
    show("  as given", scores(given, place, area))
    show("  mended", scores(folder, place, area) | Answers(folder, given).fates())
    show("  on the check area", model_on_check(bench, folder))


def no_harm(bench: Bench) -> None:
    """The undamaged labels, on a third of the suburbs."""
    place, (scenes, area) = bench.data / "boston", third(bench)
    folder = mend(bench, "no-harm", *imagery(scenes), *labels(place, "osm_"))
    show("  mended", scores(folder, place, area))


def _glendale(bench: Bench, name: str, given: list[Any]) -> Path:
    place = bench.data / "glendale"
    area = "--area", place / "train.geojson"
    return mend(bench, name, "--imagery", place / "naip_2022.tif", *given, *area)


def common_shift(bench: Bench) -> None:
    """Glendale's labels as they are, and all moved 4 m to the south-east."""
    ends = []
    for metres in 0, 4:
        folder = bench.out / f"labels-moved-{metres}"
        folder.mkdir(exist_ok=True)
        for kind in "buildings", "roads":
            if not (path := folder / f"{kind}.gpkg").exists():
                frame = gpd.read_file(bench.data / "glendale" / f"osm_{kind}.gpkg").to_crs(32611)
                moved = frame.translate(metres / 2**0.5, -metres / 2**0.5)
                frame.set_geometry(moved).assign(osm_id=frame.index).to_file(path)
        mended = gpd.read_file(
            _glendale(bench, f"moved-{metres}", labels(folder)) / "buildings.geojson"
        )
        ends.append(mended[mended.status != "added"].set_index("id").to_crs(32611).centroid)
    apart = ends[0].distance(ends[1], align=True)
    show("  apart, in metres", {"median": apart.median(), "95th_percentile": apart.quantile(0.95)})


def glendale(bench: Bench) -> None:
    place = bench.data / "glendale"
    area = place / "train.geojson"
    given = damaged(place, area, RUINED, bench.out / "glendale-ruined")
    folder = _glendale(bench, "glendale-mended", labels(given))
    show("  as given", scores(given, place, area))
    show("  mended", scores(folder, place, area) | Answers(folder, given).fates())


def california(bench: Bench) -> None:
    """Real gaps. There is no truth to score against, so this counts; look at the map."""
    cities = sorted((bench.data / "california").glob("*/"))
    sources = (x for city in cities for x in ("--imagery", city / "imagery", *labels(city, "osm_")))
    mended = gpd.read_file(mend(bench, "california", *sources) / "buildings.geojson")
    for city in cities:
        ours = mended[mended.scene.str.startswith(city.name, na=False)]
        show(f"  {city.name}", ours.status.value_counts().to_dict())


if __name__ == "__main__":
    main(__doc__, suburbs, no_harm, common_shift, glendale, california)
