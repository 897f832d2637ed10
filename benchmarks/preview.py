"""The server and the page, on a finished run: `--run`, or what `mending.py suburbs` made.

Needs an idle machine. `team` and `keys` work on a copy, and need none of its sources.
`latency` needs the extra `bench`.
"""

import json
import shutil
import subprocess
import time
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import product
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from threading import Event

import geopandas as gpd
import numpy as np
import psutil
import requests
import shapely

from mapmend.core.folder import RunFolder
from mapmend.results.review import REVIEWED
from mapmend.sources.imagery.scenes import find_scenes

from harness import MAPMEND, Bench, main, show

# isort: split
import chromium  # `harness` has put the tests' helpers on the path
import support
from support import Reviewer, at, read_metrics, tile_of

LAYERS = "imagery", "confidence", "given", "map", "changes"
TILES_A_ZOOM = 20
CLIENTS, REQUESTS = 16, 5000
PRESSES = 40
TIMED_PRESS = """() => {
    const once = {once: true, capture: true}, focus = document.getElementById("focus");
    window.timed = new Promise(go => addEventListener("keydown", go, once)).then(async key => {
        const elapsed = () => (performance.now() - key.timeStamp) / 1000;
        await new Promise(go => new MutationObserver(go).observe(focus, {childList: true}));
        const map = maps.after.once("moveend").then(() => maps.after.once("idle")).then(elapsed);
        focus.querySelector("img").setAttribute("elementtiming", "chip");
        const shown = await new Promise(go => new PerformanceObserver((entries, observer) => {
            observer.disconnect();
            go(entries.getEntries()[0].renderTime);
        }).observe({type: "element"}));
        return {chip: (shown - key.timeStamp) / 1000, map};
    });
}"""
"""Times the next key, until the next change's pictures are on screen, and its map is whole."""
Tile = tuple[int, int, int]

# A server of its own: the tests' forks begin with torch in their memory.
serving = partial(
    support.serving, launch=partial(psutil.Popen, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
)


def _run(bench: Bench) -> Path:
    return bench.run or bench.out / "suburbs"


@contextmanager
def _copied(bench: Bench) -> Iterator[Path]:
    """A copy of the run, without its review."""
    with TemporaryDirectory(dir=bench.out) as folder:
        unreviewed = shutil.ignore_patterns("review.jsonl", "exports")
        yield shutil.copytree(_run(bench), Path(folder, "run"), ignore=unreviewed)


def _tiles(folder: Path) -> list[Tile]:
    """From zoom 10 to 19, the tiles under buildings that are drawn at random."""
    places = gpd.read_file(folder / "buildings.geojson").sample(frac=1, random_state=0)[:500]
    xy = shapely.get_coordinates(places.representative_point())
    by_zoom = ([*dict.fromkeys(tile_of(*place, z) for place in xy)] for z in range(10, 20))
    return [tile for tiles in by_zoom for tile in tiles[:TILES_A_ZOOM]]


def _fetch(url: str, layer: str, tile: Tile) -> bytes:
    reply = requests.get(at(url, f"tiles/{layer}/{'/'.join(map(str, tile))}"))
    reply.raise_for_status()
    return reply.content


def _spread(name: str, seconds: list[float], unit: str = "tiles") -> None:
    median, slow, slowest = (np.percentile(seconds, [50, 95, 100]) * 1000).round().tolist()
    show(name, {unit: len(seconds), "median_ms": median, "95%_ms": slow, "slowest_ms": slowest})


def latency(bench: Bench) -> None:
    """Each tile's first request to a new server. rio-tiler is called directly, with no HTTP."""
    from rio_tiler.constants import WEB_MERCATOR_TMS
    from rio_tiler.errors import NoOverviewWarning
    from rio_tiler.io import Reader
    from rio_tiler.models import ImageData
    from rio_tiler.mosaic import mosaic_reader

    tiles, seconds = _tiles(folder := _run(bench)), defaultdict(list)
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
    addresses = [(layer, tile) for tile in _tiles(_run(bench)) for layer in LAYERS]
    with serving(_run(bench)) as (server, url), ThreadPoolExecutor(CLIENTS) as clients:
        alone = {address: _fetch(url, *address) for address in addresses}
        started, wrong, memory = time.monotonic(), 0, []
        for fifth in range(5):
            drawn = Random(fifth).choices(addresses, k=REQUESTS // 5)
            wrong += sum(clients.map(lambda one: _fetch(url, *one) != alone[one], drawn))
            memory.append(round(server.memory_info().rss / 1e6))
    rate = REQUESTS / (time.monotonic() - started)
    show(f"{CLIENTS} clients", {"wrong": wrong, "a_second": rate, "mb_by_thousand": memory})


def _rerun(folder: Path, until: Event) -> int:
    """Mend, export and publish a run again and again. Return how often. It trains nothing."""
    runs = 0
    while not until.is_set():
        last = len(read_metrics(folder)["rounds"])
        for path in *folder.glob(f"work/{last}-mended-*"), *folder.glob("work/*-export-*"):
            shutil.rmtree(path.rename(path.with_name("stale")))
        command = [MAPMEND, "resume", folder, "--workers", "1"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        runs += 1
    return runs


def team(bench: Bench) -> None:
    """Clients ask for tiles and the state and post decisions, a third each, while a job runs.

    A decision is lost if it was acknowledged and is not in the review's file under its name.
    """
    with _copied(bench) as folder, serving(folder) as (server, url):
        changes, tiles = Reviewer(url, "").queue(changes=",".join(REVIEWED)), _tiles(folder)
        seconds, outcomes, saved = defaultdict(list), [], []

        def decide(reviewer: Reviewer, rng: Random) -> str:
            change, decision = rng.choice(changes), rng.choice(["accepted", "rejected"])
            seen = rng.choice([None, "accepted", "rejected"])
            if not reviewer.decide([change], decision, seen=seen)["saved"]:
                return "told_of_a_conflict"
            saved.append((change["id"], decision, reviewer.name))
            return "saved"

        def state(reviewer: Reviewer, _: Random) -> str:
            return f"state_{reviewer.get('page/state').json()['state']}"

        def tile(reviewer: Reviewer, rng: Random) -> str:
            reviewer.get("tiles/{}/{}/{}/{}".format(rng.choice(LAYERS), *rng.choice(tiles)))
            return "tiles"

        def client(number: int) -> None:
            reviewer, rng = Reviewer(url, f"client {number}"), Random(number)
            for _ in range(number, REQUESTS, CLIENTS):
                request, started = rng.choice([decide, state, tile]), time.perf_counter()
                try:
                    outcomes.append(request(reviewer, rng))
                except requests.RequestException as error:  # a hang is a timeout
                    outcomes.append("errors")
                    print(error, getattr(error.response, "text", ""))
                seconds[request.__name__].append(time.perf_counter() - started)

        with ThreadPoolExecutor(CLIENTS + 1) as threads:
            job = threads.submit(_rerun, folder, done := Event())
            try:
                while not (RunFolder(folder).is_claimed or job.done()):
                    time.sleep(0.2)
                [*threads.map(client, range(CLIENTS))]
            finally:
                done.set()
        lines = map(json.loads, (folder / "review.jsonl").read_bytes().splitlines())
        lost = Counter(saved) - Counter((e["id"], e["decision"], e["reviewer"]) for e in lines)
        figures = {"requests": len(outcomes), "errors": 0, "lost": lost.total()}
        figures |= {"jobs": job.result(), "mb": round(server.memory_info().rss / 1e6)}
    show(f"{CLIENTS} reviewers", figures | dict(sorted(Counter(outcomes).items())))
    for name, times in seconds.items():
        _spread(f"  {name}", times, "requests")


def keys(bench: Bench) -> None:
    """From a press of A or R, which saves a decision, to the next change, the surest first.

    A calm reviewer waits for the whole map, and a hurried one looks at the pictures for 0.3 s.
    Chromium draws in software, on the server's cores.
    """
    with (
        _copied(bench) as folder,
        serving(folder) as (_, url),
        chromium.tab(scale=1) as (page, errors, _),
    ):
        page.goto(url)
        chromium.settle(page)
        page.keyboard.press("n")
        page.locator("#focus img").first.wait_for()
        chromium.settle(page)
        seconds = defaultdict(list)
        for pace, press in product(("calm", "hurried"), range(PRESSES)):
            page.evaluate(TIMED_PRESS)
            page.keyboard.press("ar"[press % 2])
            seconds[f"{pace}: key to pictures"].append(page.evaluate("timed.then(t => t.chip)"))
            if pace == "calm":
                seconds["calm: key to whole map"].append(page.evaluate("timed.then(t => t.map)"))
            page.wait_for_timeout(300)
        chromium.settle(page)
        decided = len((folder / "review.jsonl").read_bytes().splitlines())
    show("keys", {"decided": decided, "errors": len(errors)})
    for name, times in seconds.items():
        _spread(f"  {name}", times, "presses")


if __name__ == "__main__":
    main(__doc__, latency, load, team, keys)
