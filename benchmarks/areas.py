"""Whether a jagged outline, such as a county's, costs more than a plain one of the same ground.

With `--options "--init BUNDLE --steps 0"`, `glendale` also measures the stages after tiling.
"""

from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import rasterio
import shapely
from affine import Affine

from harness import Bench, labels, main, show

CRS = "EPSG:5070"
VERTICES = {"plain": 200, "jagged": 200_000}
COUNTY_M, COUNTY_PIXEL_M = 24_000, 4
"""The side of the generated county, and of its pixels."""


def outline(centre: Any, radius_m: float, vertices: int) -> shapely.Polygon:
    """A ring that is rough at every scale, as a river is. Fewer vertices sample the same ring."""
    most = max(VERTICES.values())
    noise = np.fft.rfft(np.random.default_rng(0).normal(size=most))
    rough = np.fft.irfft(noise / np.maximum(np.arange(len(noise)), 8))
    radii = radius_m * (1 + 0.05 * rough / rough.std())
    points = (radii * np.exp(2j * np.pi * np.arange(most) / most))[:: most // vertices]
    return shapely.Polygon(np.c_[points.real, points.imag] + centre)


def _compare(bench: Bench, place: str, centre: Any, radius_m: float, job: list, runs: bool) -> None:
    """Show the CPU seconds of each command, for each outline."""
    for name, vertices in VERTICES.items():
        area = bench.out / f"{place}-{name}.gpkg"
        gpd.GeoSeries([outline(centre, radius_m, vertices)], crs=CRS).to_file(area)
        arguments = *job, "--area", area, "--workers", 1
        folder, planning = bench.mapmend(area.stem, "plan", *arguments)
        costs = {"plan": planning, "tile": bench.stage("tile", folder)}
        if runs:
            costs["rest"] = bench.mapmend(area.stem, "run", *arguments)[1]
        show(f"{place}, {name}", {f"{k}_cpu_s": 60 * v["core_minutes"] for k, v in costs.items()})


def glendale(bench: Bench) -> None:
    place = bench.data / "glendale"
    centre = gpd.read_file(place / "area.geojson").to_crs(CRS).union_all().centroid.coords[0]
    job = ["--imagery", place / "naip_2022.tif", *labels(place, "osm_"), *bench.options]
    _compare(bench, "glendale", centre, 1600, job, runs=bool(bench.options))


def county(bench: Bench) -> None:
    """Generated: grey imagery, a house every 200 m and a road every 400 m."""
    photo, given = _county(bench.out)
    job = ["--imagery", photo, "--labels", given, "--resolution", COUNTY_PIXEL_M]
    _compare(bench, "county", (COUNTY_M / 2, 1e6 + COUNTY_M / 2), 0.42 * COUNTY_M, job, runs=False)


def _county(folder: Path) -> tuple[Path, Path]:
    side, south, north = COUNTY_M // COUNTY_PIXEL_M, 1e6, 1e6 + COUNTY_M
    transform = Affine(COUNTY_PIXEL_M, 0, 0, 0, -COUNTY_PIXEL_M, north)
    profile = {"crs": CRS, "transform": transform, "dtype": "uint8", "compress": "deflate"}
    with rasterio.open(folder / "county.tif", "w", "GTiff", side, side, 3, **profile) as file:
        file.write(np.random.default_rng(0).integers(100, 102, (3, side, side), np.uint8))
    x, y = np.mgrid[50:COUNTY_M:200, south + 50 : north : 200].reshape(2, -1)
    roads = shapely.linestrings([[(x, south), (x, north)] for x in range(0, COUNTY_M, 400)])
    given = gpd.GeoSeries([*shapely.box(x, y, x + 20, y + 15), *roads], crs=CRS)
    given.to_file(folder / "county.gpkg")
    return folder / "county.tif", folder / "county.gpkg"


if __name__ == "__main__":
    main(__doc__, glendale, county)
