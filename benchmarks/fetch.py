"""Fetch the benchmarks' public data from its publishers. A file that is there already is kept.

NAIP and OpenStreetMap come from the services that a job would use, as `MAPMEND_*_URL` names them.
"""

import argparse
import json
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from rasterio.features import shapes

from mapmend.core.classes import BASE_CLASSES
from mapmend.core.errors import MapmendError
from mapmend.core.files import built
from mapmend.sources.imagery.mosaic import mosaic
from mapmend.sources.imagery.naip import find_naip
from mapmend.sources.imagery.scenes import describe
from mapmend.sources.labels.downloads import plan_osm
from mapmend.sources.labels.reader import read_labels
from mapmend.sources.services.web import Access, Cache, Services, download
from mapmend.tiling.grid import WGS84, WINDOW, Block, Box, Grid, project
from mapmend.tiling.source import SourceStore

GLENDALE = shapely.box(-118.24497, 34.15003, -118.21003, 34.19498)
GLENDALE_CHECK = shapely.box(-118.24497, 34.16576, -118.21003, 34.177)
MASSACHUSETTS = "https://www.cs.toronto.edu/~vmnih/data/mass_buildings"
SUBURBS = """
    22678945 22678975 22678990 22679005 22679050 22828915 22828945 22828960 22828975 22829005
    22829035 22978930 22978960 22978975 22979035 22979065 23128900 23128930 23128945 23128990
    23278900 23278915 23578930 23578945
"""
"""The training scenes of that data that are mended."""
CHIPS = "https://raw.githubusercontent.com/jonathanventura/urban-tree-detection-data/HEAD/images"
CITIES = {"santa_monica": 92, "long_beach": 100, "palm_springs": 100}
"""How many chips each has."""
BANEPA = (
    "https://api.imagery.hotosm.org/stac/collections/openaerialmap/items/62d86c65d8499800053796c4"
)
BANEPA_TRAIN = shapely.box(85.51878, 27.62919, 85.52166, 27.63435)
BANEPA_CHECK = shapely.box(85.52166, 27.62919, 85.52326, 27.63435)
CAMBRIDGE = "https://raw.githubusercontent.com/cambridgegis/cambridgegis_data/HEAD"
CAMBRIDGE_LAYERS = {
    "boundary": "Boundary/City_Boundary/BOUNDARY_CityBoundary.geojson",
    "parking_lots": "Basemap/Parking_Lots/BASEMAP_ParkingLots.geojson",
    "water": "Hydro/Water_Bodies/HYDRO_WaterBodies.geojson",
    "sidewalk_centerlines": "Trans/Sidewalk_Centerlines/TRANS_SidewalkCenterlines.topojson",
}
CAMBRIDGE_CHECK = shapely.box(-71.11, 42, -71, 43)
OSM_2021 = '[date:"2021-07-01T00:00:00Z"]'
"""Asks Overpass for the map as it then was."""
OSM_COLUMNS = "building", "highway", "service", "bridge", "tunnel"


@dataclass(frozen=True)
class Fetcher:
    """Fills the folder `data`. A `mirror` holds each publisher's files under its host's name."""

    data: Path
    mirror: str | None

    @property
    def cache(self) -> Cache:
        return Cache(Services().cache_folder, time.time())

    def address(self, url: str) -> str:
        return f"{self.mirror}/{url.partition('://')[2]}" if self.mirror else url

    def file(self, url: str, path: Path | None = None) -> Path:
        """Return a published file: at `path`, or else in the cache."""
        path = path or self.cache.path(url)
        if not path.exists():
            print("Fetching", url, flush=True)
            download(self.address(url), path, lambda _: None)
        return path

    def listed(self, index: str) -> dict[str, str]:
        """Return the addresses of the TIFF files that a page links to, by their stems."""
        links = re.findall(r'href="([^"]+\.tiff?)"', self.file(index).read_text(), re.IGNORECASE)
        return {Path(urlsplit(link).path).stem: urljoin(index, link) for link in links}

    def osm(self, place: Path, area: shapely.Geometry, date: str = OSM_2021) -> None:
        """Write OpenStreetMap's buildings and roads that meet an area."""
        if (place / "osm_roads.gpkg").exists():
            return
        frames, services = [], Services(overpass_km2=5000)
        for reply in plan_osm(area, services, self.cache, BASE_CLASSES):
            dated = replace(reply, query=date + reply.query)
            dated.fetch(self.cache)
            frames += read_labels(dated.path(self.cache), WGS84, BASE_CLASSES)
        labels = pd.concat(frames).drop_duplicates(["kind", "id"]).set_crs(WGS84)
        labels = labels[labels.intersects(area)].reset_index()
        tags = pd.DataFrame(map(json.loads, labels.tags), columns=OSM_COLUMNS)
        labels = gpd.GeoDataFrame(tags.assign(kind=labels.kind), geometry=labels.geometry)
        for one in BASE_CLASSES:
            layer = labels[labels.kind == one.name].drop(columns="kind").dropna(axis=1, how="all")
            with built(place / f"osm_{one.layer}.gpkg") as draft:
                layer.assign(osm_id=layer.index + 1).to_file(draft)

    def glendale(self) -> None:
        place, grid, services = self.data / "glendale", Grid("EPSG:32611", 1, WINDOW), Services()
        _write_areas(place, area=GLENDALE, train=GLENDALE - GLENDALE_CHECK, check=GLENDALE_CHECK)
        self.osm(place, GLENDALE)
        if (path := place / "naip_2022.tif").exists():
            return
        scenes = find_naip(GLENDALE, 2022, services, self.cache)
        area = project(GLENDALE, WGS84, grid.crs)
        lefts, tops, rights, bottoms = zip(*map(grid.box, grid.blocks(area)))
        whole = Box(min(lefts), min(tops), max(rights), max(bottoms))

        def warp(grid: Grid, block: Block) -> np.ndarray:
            return mosaic(scenes, 3, grid, block, area, Access(services, self.cache.as_of))[0]

        image = SourceStore(place, "naip", grid, 3, warp=warp, has_gaps=False).read(whole)
        layout = "GTiff", *whole.shape[::-1], 3, grid.crs, grid.transform(whole), "uint8", 0
        with built(path) as draft, rasterio.open(draft, "w", *layout, tiled=True) as file:
            file.write(image)

    def boston(self) -> None:
        place, masks = self.data / "boston", []
        for split in "train", "valid":
            for name, url in self.listed(f"{MASSACHUSETTS}/{split}/sat/index.html").items():
                part = (
                    "suburbs"
                    if name[:8] in SUBURBS.split()
                    else "rest"
                    if split == "train"
                    else "check"
                )
                self.file(url, place / "imagery" / part / f"{name}.tif")
            masks += map(self.file, self.listed(f"{MASSACHUSETTS}/{split}/map/index.html").values())
        ground = {part.name: _ground(part.glob("*.tif")) for part in place.glob("imagery/*")}
        train = ground["suburbs"] | ground["rest"]
        _write_areas(place, train=train, suburbs=ground["suburbs"], check=ground["check"])
        if not (path := place / "mnih_buildings.gpkg").exists():
            scenes = {scene.stem: scene for scene in place.glob("imagery/*/*.tif")}
            with built(path) as draft:
                pd.concat(_traced(mask, scenes[mask.stem]) for mask in masks).to_file(draft)
        self.osm(place, train | ground["check"])

    def california(self) -> None:
        for city, count in CITIES.items():
            place, years = self.data / "california" / city, {"imagery": 2020}
            years |= {"imagery_2016": 2016} if city == "santa_monica" else {}
            for folder, year in years.items():
                for name in (f"{city}_{year}_{number}.tif" for number in range(count)):
                    self.file(f"{CHIPS}/{name}", place / folder / name)
            _write_areas(place, area=(ground := _ground(place.glob("imagery/*.tif"))))
            self.osm(place, ground)

    def banepa(self) -> None:
        place = self.data / "banepa"
        self.file(
            self.cache.json(self.address(BANEPA))["assets"]["visual"]["href"], place / "drone.tif"
        )
        _write_areas(place, train=BANEPA_TRAIN, check=BANEPA_CHECK)
        self.osm(place, BANEPA_TRAIN | BANEPA_CHECK, date="")

    def cambridge(self) -> None:
        """It lies on Boston's imagery."""
        self.boston()
        place, imaged = self.data / "cambridge", _ground(self.data.glob("boston/imagery/*/*.tif"))
        layers = {
            name: gpd.read_file(self.file(f"{CAMBRIDGE}/{path}")).geometry
            for name, path in CAMBRIDGE_LAYERS.items()
        }
        city = layers.pop("boundary").union_all() & imaged
        _write_areas(place, train=city - CAMBRIDGE_CHECK, check=city & CAMBRIDGE_CHECK)
        for name, layer in layers.items():
            layer.set_crs(WGS84, allow_override=True).to_file(place / f"{name}.gpkg")


def _ground(scenes: Iterable[Path]) -> shapely.Geometry:
    return shapely.union_all([describe(scene).footprint for scene in scenes])


def _traced(mask: Path, scene: Path) -> gpd.GeoSeries:
    """The buildings of a mask, whose first band marks them and whose place is the scene's."""
    with rasterio.open(mask) as marks, rasterio.open(scene) as photo:
        is_building = marks.read(1) > 0
        patches = shapes(is_building.view(np.uint8), is_building, transform=photo.transform)
        return gpd.GeoSeries([shapely.geometry.shape(patch) for patch, _ in patches], crs=photo.crs)


def _write_areas(place: Path, **areas: shapely.Geometry) -> None:
    place.mkdir(parents=True, exist_ok=True)
    for name, area in areas.items():
        gpd.GeoSeries([area], crs=WGS84).to_file(place / f"{name}.geojson")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    places = "glendale", "boston", "california", "banepa", "cambridge"
    parser.add_argument("places", nargs="+", choices=places)
    parser.add_argument("--data", type=Path, required=True, help="the folder to fill")
    parser.add_argument("--mirror", help="an address that serves the files as HOST/PATH")
    given = parser.parse_args()
    try:
        for name in given.places:
            getattr(Fetcher(given.data, given.mirror), name)()
    except MapmendError as error:
        parser.exit(2, f"{error}\n")
