"""A county's services on loopback: the map that each gives, and what it is asked for."""

import shutil
from pathlib import Path

import geopandas as gpd
import numpy as np
import requests
import shapely

from mapmend.core.folder import RunFolder
from mapmend.dags import evaluate
from mapmend.dags.jobs.plan import Plan
from mapmend.sources.services.tiles.pyramid import Level
from mapmend.tiling.grid import WGS84, project

from harness import Bench, main, show

# isort: split
import postgres  # `harness` has put the tests' helpers on the path
from gis_office import Office


def _least(office: Office, folder: Path) -> dict[str, int]:
    """Fetch just what a run's area needs, and return the requests and the bytes.

    Of a service with tiles, that is those which meet the area. Of one that draws, it is the
    area's own box, in the fewest pictures that the server allows.
    """
    [scene] = (plan := Plan.read(RunFolder(folder))).site.scenes
    level, area = scene.tiles.level_for(plan.site.grid.resolution), shapely.box(*office.bounds)
    area = project(area.segmentize(0.001), WGS84, scene.tiles.crs)
    west, south, east, north = area.bounds
    if "{bbox" in scene.path:
        pixels = np.array([east - west, north - south]) / level.pixel
        count = np.ceil(pixels / office.largest).astype(int)
        size = np.ceil(pixels / count).astype(int)
        level = Level("", level.pixel, (west, north), (*size.tolist(),), (*count.tolist(),))
    (left, top), (right, bottom) = (
        level.place_of(shapely.Point(*xy)) for xy in ((west, north), (east, south))
    )
    places = [(x, y) for x in range(left, right + 1) for y in range(top, bottom + 1)]
    places = [one for one in places if area.intersects(shapely.box(*level.bounds(level.box(one))))]
    sizes = [len(requests.get(level.address(scene.path, one)).content) for one in places]
    return {"requests": len(sizes), "bytes": sum(sizes)}


def _office(bench: Bench, name: str, photo: Path, layers: dict[str, gpd.GeoDataFrame]) -> Office:
    shutil.rmtree(folder := (bench.out / name).absolute(), ignore_errors=True)
    folder.mkdir(parents=True)
    for layer, rows in layers.items():
        rows.assign(number=rows.index + 1).to_file(folder / "county.gpkg", layer=layer)
    return Office(folder, photo.absolute(), folder / "county.gpkg" if layers else None, 2048)


def same(bench: Bench) -> None:
    """`cases/plain` through each service, beside its files. `--run` gives the model."""
    place = bench.data / "cases" / "plain"
    layers = {
        name: gpd.read_file(place / "map.gpkg", layer=name)
        for name in gpd.list_layers(place / "map.gpkg").name
    }
    office = _office(bench, "county", place / "photo.tif", layers)

    def mended(name: str, imagery: object, labels: object) -> Path:
        job = "--imagery", imagery, "--labels", labels, "--area", office.area, "--steps", 0
        return bench.mapmend(
            f"county/{name}", "run", *job, "--init", bench.run / "model", *bench.options
        )[0]

    def compared(name: str, imagery: object, labels: object) -> None:
        scores = evaluate(mended(name, imagery, labels), files)
        show(name, {f"{layer}_f1": one["f1"] for layer, one in scores.items()})

    files = mended("files", office.photo, place / "map.gpkg")
    for name, address in office.imagery().items():
        compared(name, address, place / "map.gpkg")
    for name, address in office.labels().items():
        compared(name, office.photo, address)
    with postgres.running() as server:
        url = server.database()
        for name, rows in layers.items():
            text = ", ".join(f'"{column}" text' for column in rows.columns.drop("geometry"))
            postgres.execute(
                url, f"CREATE TABLE {name} (gid serial PRIMARY KEY, {text}, geom geometry)"
            )
            postgres.load(url, name, rows)
        compared("postgis", office.photo, url)


def fetched(bench: Bench) -> None:
    """Glendale's imagery tiled from each service by two workers, against the least needed."""
    place = bench.data / "glendale"
    office = _office(bench, "fetched", place / "naip_2022.tif", {})
    office.bounds = tuple(gpd.read_file(place / "check.geojson").total_bounds.tolist())
    for name, address in office.imagery().items():
        office.reset()
        job = "--imagery", address, "--labels", place / "osm_buildings.gpkg", "--area", office.area
        folder, _ = bench.mapmend(
            f"fetched/{name}", "plan", *job, "--rounds", 0, "--block-size", 512
        )
        bench.stage("tile", folder, "--workers", 2)
        ours = {"requests": len(office.requests), "bytes": sum(office.sent)}
        repeated, least = len(office.requests) - len({*office.requests}), _least(office, folder)
        ratios = {f"{what}_over_least": ours[what] / least[what] for what in ours}
        show(name, ours | ratios | {"repeated": repeated})


if __name__ == "__main__":
    main(__doc__, same, fetched)
