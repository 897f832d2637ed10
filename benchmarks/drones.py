"""A drone photo with partial labels, and classes of the user's own.

The labels of the check areas are withheld from every run.
"""

from pathlib import Path

import geopandas as gpd

from mapmend.dags import evaluate

from harness import Bench, building_scores, imagery, main, show

CAMBRIDGE = {"parking": "parking_lots", "water": "water", "sidewalks": "sidewalk_centerlines"}


def _training_labels(place: Path, name: str) -> gpd.GeoDataFrame:
    labels = gpd.read_file(place / f"{name}.gpkg")
    area = gpd.read_file(place / "train.geojson").to_crs(labels.crs).union_all()
    return labels[labels.representative_point().within(area)]


def _banepa(bench: Bench, name: str, labels: gpd.GeoDataFrame) -> None:
    place = bench.data / "banepa"
    if not (path := bench.out / f"{name}.gpkg").exists():
        labels.to_file(path)
    job = "--imagery", place / "drone.tif", "--labels", path, *bench.options
    folder, cost = bench.mapmend(name, "run", *job)
    scores = building_scores(folder, place / "osm_buildings.gpkg", place / "check.geojson")
    show(name, scores | cost | {"labels": len(labels)})


def banepa(bench: Bench) -> None:
    """All the labels of the training area, which the job is not told of."""
    _banepa(bench, "banepa", _training_labels(bench.data / "banepa", "osm_buildings"))


def fifty(bench: Bench) -> None:
    """The 50 buildings nearest to the middle of those."""
    labels = _training_labels(bench.data / "banepa", "osm_buildings")
    centres = labels.to_crs(labels.estimate_utm_crs()).centroid
    nearest = centres.distance(centres.union_all().centroid).nsmallest(50)
    _banepa(bench, "banepa-fifty", labels.loc[nearest.index])


def cambridge(bench: Bench) -> None:
    """Three classes in one network, without mending."""
    place, area = bench.data / "cambridge", bench.out / "cambridge.geojson"
    train, check = (gpd.read_file(place / f"{name}.geojson") for name in ("train", "check"))
    gpd.GeoSeries([train.union_all() | check.union_all()], crs=train.crs).to_file(area)
    job = [*imagery(sorted((bench.data / "boston" / "imagery").iterdir())), "--area", area]
    for name, file in CAMBRIDGE.items():
        if not (path := bench.out / f"cambridge-{name}.gpkg").exists():
            labels = gpd.read_file(place / f"{file}.gpkg")
            labels.clip(train.to_crs(labels.crs), keep_geom_type=True).to_file(path)
        job += "--class", f"{name}={path}"
    job += "--train-area", place / "train.geojson", "--rounds", 0, *bench.options
    folder, cost = bench.mapmend("cambridge", "run", *job)
    show("cambridge", cost)
    for name, file in CAMBRIDGE.items():
        scores = evaluate(folder, place / f"{file}.gpkg", area=place / "check.geojson", own=name)
        show(f"  {name}", scores[name])


if __name__ == "__main__":
    main(__doc__, banepa, fifty, cambridge)
