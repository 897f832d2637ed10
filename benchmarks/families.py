"""The CycleGAN beside the U-Net."""

from pathlib import Path

import geopandas as gpd
import numpy as np

from mapmend.pipeline.evaluate.scores import SMALLEST_M2, match

from answers import Answers
from harness import Bench, imagery, labels, main, scores, show
from mending import mend, ruined, third

CHANCE_M = 30
FAMILIES = "unet", "cyclegan"


def _moved(source: Path, target: Path, metres: float) -> None:
    frame = gpd.read_file(source).to_crs(32611)
    target.parent.mkdir(exist_ok=True)
    frame.set_geometry(frame.translate(metres / 2**0.5, -metres / 2**0.5)).to_file(target)


def _glendale(bench: Bench, name: str, given: list[Path], *options: str) -> None:
    place, scene = bench.data / "glendale", imagery([bench.data / "glendale" / "naip_2022.tif"])
    job = *scene, *given, "--area", place / "train.geojson"
    model, check = bench.trained(name, *job, *options, *bench.options), place / "check.geojson"
    seen, _ = bench.mapmend(f"{name}-check", "predict", model, *scene, "--area", check)
    show(name, scores(seen, place, check))
    for kind in "buildings", "roads":
        _moved(seen / f"{kind}.geojson", bench.out / f"{name}-chance" / f"{kind}.gpkg", CHANCE_M)
    show(f"  moved {CHANCE_M} m", scores(bench.out / f"{name}-chance", place, check))


def paired(bench: Bench) -> None:
    _glendale(bench, "paired", labels(bench.data / "glendale", "osm_"), "--model", "cyclegan")


def unpaired(bench: Bench) -> None:
    given = labels(bench.data / "glendale", "osm_")
    _glendale(bench, "unpaired", given, "--model", "cyclegan", "--unpaired")


def _mended(bench: Bench, family: str) -> Path:
    place, (scenes, area) = bench.data / "boston", third(bench)
    folder = mend(
        bench, f"mended-{family}", *imagery(scenes), *labels(ruined(bench)), "--model", family
    )
    show("  mended", scores(folder, place, area) | Answers(folder, ruined(bench)).fates())
    return folder


def mending(bench: Bench) -> None:
    """A third of the damaged suburbs by each family, and whether their agreement is worth having.

    The additions that both make are set beside as many of the U-Net's surest.
    """
    place = bench.data / "boston"
    show("as given", scores(ruined(bench), place, third(bench)[1]))
    ours, theirs = (
        gpd.read_file(_mended(bench, family) / "buildings.geojson")
        .query(f"status == 'added' and area_m2 >= {SMALLEST_M2}")
        .to_crs(5070)
        for family in FAMILIES
    )
    truth = gpd.read_file(place / "osm_buildings.gpkg").to_crs(5070).make_valid()
    ours["right"] = np.isin(range(len(ours)), match(ours.geometry.array, truth.array)[:, 0])
    agreed = ours.iloc[match(ours.geometry.array, theirs.geometry.array)[:, 0]]
    surest = ours.nlargest(len(agreed), "confidence")
    for name, added in ("U-Net's additions", ours), ("both agree", agreed), ("surest", surest):
        show(name, {"buildings": len(added), "precision": added.right.mean()})


if __name__ == "__main__":
    main(__doc__, paired, unpaired, mending)
