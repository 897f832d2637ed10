"""The tile server on the folder that `mending.py suburbs` made. Needs an idle machine."""

import time
import warnings
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

import geopandas as gpd
import numpy as np
import requests
import shapely
from rio_tiler.constants import WEB_MERCATOR_TMS
from rio_tiler.errors import NoOverviewWarning
from rio_tiler.io import Reader
from rio_tiler.models import ImageData
from rio_tiler.mosaic import mosaic_reader

from mapmend.tiling.imagery.scenes import find_scenes

from harness import Bench, main, show
from support import serving, tile_of

LAYERS = "imagery", "confidence", "given", "map", "changes"
TILES_A_ZOOM = 20
CLIENTS, REQUESTS = 16, 5000
Tile = tuple[int, int, int]


def _tiles(folder: Path) -> list[Tile]:
    """From zoom 10 to 19, the tiles under buildings that are drawn at random."""
    places = gpd.read_file(folder / "buildings.geojson").sample(500, random_state=0)
    xy = shapely.get_coordinates(places.representative_point())
    by_zoom = ([*dict.fromkeys(tile_of(*place, z) for place in xy)] for z in range(10, 20))
    return [tile for tiles in by_zoom for tile in tiles[:TILES_A_ZOOM]]


def _fetch(url: str, layer: str, tile: Tile) -> bytes:
    reply = requests.get(f"{url}tiles/{layer}/{'/'.join(map(str, tile))}")
    reply.raise_for_status()
    return reply.content


def _spread(name: str, seconds: list[float]) -> None:
    median, slow, slowest = (np.percentile(seconds, [50, 95, 100]) * 1000).round().tolist()
    show(name, {"tiles": len(seconds), "median_ms": median, "95%_ms": slow, "slowest_ms": slowest})


def latency(bench: Bench) -> None:
    """Each tile's first request to a new server. rio-tiler is called directly, with no HTTP."""
    tiles, seconds = _tiles(folder := bench.out / "suburbs"), defaultdict(list)
    with serving(folder) as (_, url):
        for tile in tiles:
            for layer in LAYERS:
                started = time.perf_counter()
                _fetch(url, layer, tile)
                seconds[layer].append(time.perf_counter() - started)
    _spread("all layers", [one for layer in LAYERS for one in seconds[layer]])
    warnings.simplefilter("ignore", NoOverviewWarning)
    scenes = find_scenes([str(bench.data / "boston" / "imagery" / "suburbs")])

    def read(path: str, *xyz: int) -> ImageData:
        with Reader(path) as reader:
            return reader.tile(*xyz)

    for z, x, y in tiles:
        square = shapely.box(*WEB_MERCATOR_TMS.bounds(x, y, z))
        if paths := [scene.path for scene in scenes if scene.footprint.intersects(square)]:
            started = time.perf_counter()
            mosaic_reader(paths, read, x, y, z, threads=0)[0].render(img_format="JPEG")
            seconds["imagery by rio-tiler"].append(time.perf_counter() - started)
    for name, times in seconds.items():
        _spread(f"  {name}", times)


def load(bench: Bench) -> None:
    """A tile is wrong if it differs from the one that a lone client got."""
    addresses = [(layer, tile) for tile in _tiles(bench.out / "suburbs") for layer in LAYERS]
    with serving(bench.out / "suburbs") as (server, url), ThreadPoolExecutor(CLIENTS) as clients:
        alone = {address: _fetch(url, *address) for address in addresses}
        started, wrong, memory = time.monotonic(), 0, []
        for fifth in range(5):
            drawn = Random(fifth).choices(addresses, k=REQUESTS // 5)
            wrong += sum(clients.map(lambda at: _fetch(url, *at) != alone[at], drawn))
            memory.append(round(server.memory_info().rss / 1e6))
    rate = REQUESTS / (time.monotonic() - started)
    show(f"{CLIENTS} clients", {"wrong": wrong, "a_second": rate, "mb_by_thousand": memory})


if __name__ == "__main__":
    main(__doc__, latency, load)
