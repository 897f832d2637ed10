"""The list of changes to a good map that is made out of date."""

from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from answers import Answers, read
from faults import AGED, damaged
from harness import Bench, labels, main, show, tenths
from mending import mend

THIRD = 13
"""Of the suburbs' blocks."""


def roads(folder: Path, true: Path, area: Path) -> None:
    """Show the precision and recall of added length, within 5 m of the roads that were taken out.

    Service roads and tracks are not taught, so length on them is neither right nor wrong.
    """
    ground = read(area).union_all()
    mended, true_roads = read(folder / "roads.geojson"), read(true).clip(ground)

    def points(lines: pd.DataFrame) -> np.ndarray:
        return shapely.points(lines.segmentize(2).get_coordinates().to_numpy())

    def near(these: np.ndarray, lines: gpd.GeoDataFrame, metres: float) -> np.ndarray:
        return np.isin(range(len(these)), lines.sindex.query(these, "dwithin", distance=metres)[0])

    added, is_minor = (
        mended[mended.status == "added"],
        true_roads.highway.isin(["service", "track"]),
    )
    major = true_roads[~is_minor & ~true_roads.highway.isin(["footway", "path"])]
    lacking = points(major)
    lacking = lacking[~near(lacking, mended[mended.status != "added"], 10)]
    ours = points(added)
    is_right = near(ours, major, 5)
    precision = is_right.sum() / (is_right | ~near(ours, true_roads, 5)).sum()
    figures = {"precision": precision, "recall": near(lacking, added, 5).mean()}
    show("  added roads", figures | {"km": added.length.sum() / 1000})


def _aged(bench: Bench, name: str, area: Path, second: Path | None, *options: object) -> None:
    place = area.parent
    aged = damaged(place, area, AGED, bench.out / f"{place.name}-aged")
    folder = mend(bench, f"{name}-changes", *labels(aged), *options)
    score(Answers(folder, aged, second))
    roads(folder, place / "osm_roads.gpkg", area)


def score(answers: Answers) -> None:
    for kind, figures in answers.changes().items():
        show(f"  {kind}", figures)
    show("  the additions by tenths", tenths(answers.added))


def suburbs(bench: Bench, name: str = "suburbs", *options: object) -> None:
    place = bench.data / "boston"
    second, scenes = place / "mnih_buildings.gpkg", place / "imagery" / "suburbs"
    _aged(bench, name, place / "suburbs.geojson", second, "--imagery", scenes, *options)


def streamed(bench: Bench) -> None:
    """The suburbs again, trained on a third of their blocks and mended in waves."""
    suburbs(bench, "streamed", "--sample-blocks", THIRD)


def glendale(bench: Bench) -> None:
    place = bench.data / "glendale"
    area = place / "train.geojson"
    _aged(bench, "glendale", area, None, "--imagery", place / "naip_2022.tif", "--area", area)


if __name__ == "__main__":
    main(__doc__, suburbs, streamed, glendale)
