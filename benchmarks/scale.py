"""Whether cost grows only with the work. It needs an idle machine.

The bundle is that of `--run`, a finished run on the suburbs.
"""

import math
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import geopandas as gpd
import numpy as np
import pandas as pd
import psutil
import pyogrio
import rasterio
import shapely
from affine import Affine

from mapmend.core.folder import RunFolder
from mapmend.core.records import Record
from mapmend.dags import Job
from mapmend.dags.executor import tasks
from mapmend.dags.executor.cluster import Cluster
from mapmend.dags.executor.stage import Progress, Stage
from mapmend.dags.planning.planner import make_plan
from mapmend.dags.workflow import Run
from mapmend.tiling.grid import Block

from harness import Bench, imagery, labels, main, show
from mending import ruined, third
from services import Services

APART_M = 20_480
"""Between the copies, which is wider than the suburbs."""
STRIP_SCENES = 8
BLOCKS = 100_000
LABELS, LABELS_SIDE_M = 2_000_000, 60_000
"""Houses and a few roads, and the side of the square that they are strewn over."""


def _copies(bench: Bench, count: int, is_strip: bool = False) -> Path:
    """Generated ground: a third of the suburbs with its damaged labels, repeated westwards.

    A strip repeats only one scene, and leaves no gaps.
    """
    (folder := bench.out / f"{'strip' if is_strip else 'copies'}-{count}").mkdir(exist_ok=True)
    (scenes, area), apart = third(bench), APART_M
    with rasterio.open(scenes[0]) as scene:
        ground = gpd.read_file(area).to_crs(crs := scene.crs).union_all()
        if is_strip:
            scenes, ground = scenes[:1], shapely.box(*scene.bounds)
            apart = scene.bounds.right - scene.bounds.left
    for number in range(count):
        for path in scenes:
            copy = shutil.copyfile(path, folder / f"{number}-{path.name}")
            with rasterio.open(copy, "r+", IGNORE_COG_LAYOUT_BREAK="YES") as scene:
                scene.transform = Affine.translation(-number * apart, 0) @ scene.transform
    for kind in "buildings", "roads":
        given = gpd.read_file(ruined(bench) / f"{kind}.gpkg").to_crs(crs)
        given = given.geometry[given.centroid.within(ground)]
        moved = (given.translate(-number * apart) for number in range(count))
        pd.concat(moved, ignore_index=True).to_file(folder / f"{kind}.gpkg")
    return folder


def area(bench: Bench) -> None:
    """Tile, predict, mend and export, on some ground and on ten times as much."""
    costs = []
    for count in 1, 10:
        given = _copies(bench, count)
        job = *imagery([given]), *labels(given), "--init", bench.run / "model"
        costs.append(bench.mapmend(f"area-{count}", "run", *job, "--steps", 0)[1])
        show(f"{count} times the area", costs[-1])
    show("  ratio", {name: costs[1][name] / costs[0][name] for name in costs[0]})


def _megabytes(folder: Path) -> np.ndarray:
    """What a run folder holds now: in pixels, and in all else."""
    sizes = np.zeros(2)
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                sizes[int(not name.endswith(".npy"))] += Path(parent, name).stat().st_size
    return sizes / 1e6


def disk(bench: Bench) -> None:
    """The peak disk of a streamed job, on a strip and on one ten times as long."""
    small = "--block-size", 512, "--sample-blocks", 8, "--init", bench.run / "model", "--steps", 0
    for count in STRIP_SCENES, 10 * STRIP_SCENES:
        given, name, peak = _copies(bench, count, is_strip=True), f"disk-{count}", np.zeros(2)
        job = *imagery([given]), *labels(given), *small, *bench.options
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(bench.mapmend, name, "run", *job)
            while wait([running], timeout=2).not_done:
                peak = np.maximum(peak, _megabytes(bench.out / name))
        show(f"{count} scenes", dict(zip(("pixels_mb", "other_mb"), peak)) | running.result()[1])


def workers(bench: Bench) -> None:
    """`predict` on three copies of that ground, with as many cores as workers."""
    job = "predict", bench.run / "model", *imagery([_copies(bench, 3)])
    cores, minutes = sorted(os.sched_getaffinity(0)), []
    for count in 1, 2:
        os.sched_setaffinity(0, cores[:count])
        minutes.append(bench.mapmend(f"workers-{count}", *job)[1]["minutes"])
    os.sched_setaffinity(0, cores)
    show("1 and 2 workers", {"minutes": minutes, "speed_up": minutes[0] / minutes[1]})


def country(bench: Bench) -> None:
    """`plan` for Natural Earth's outline, with a vertex every 100 m as a surveyed one has.

    Geofabrik's index comes from a loopback server, so the labels' size is not the real one.
    """
    world = gpd.read_file(next(Path(pyogrio.__path__[0]).rglob("naturalearth_lowres.shp")))
    land = world[world.iso_a3 == "USA"].to_crs(5070).explode().geometry
    land = land[land.area == land.area.max()]
    land.segmentize(100).to_file(outline := bench.out / "contiguous.gpkg")
    with Services() as server:
        server.add_extract("kansas", b"x", land.to_crs(4326).union_all().envelope)
        os.environ.update(server.environment(), MAPMEND_CACHE=str(bench.out / "cache"))
        job = "--area", outline, "--imagery", "naip", "--labels", "osm"
        show("contiguous US", bench.mapmend("country", "plan", *job)[1])
        server.shutdown()


class Nothing(Stage[Record]):
    name = action = "nothing"

    def task(self, block: Block) -> Record:
        return Record()


def _core_seconds() -> tuple[float, float]:
    """The CPU time so far of this process, which has the scheduler, and of its workers."""
    driver = psutil.Process()
    workers = (sum(child.cpu_times()[:2]) for child in driver.children(recursive=True))
    return sum(driver.cpu_times()[:2]), sum(workers)


def _timed(stage: Stage, parts: list, job: Job, progress: Progress) -> dict[str, float]:
    """What some blocks cost, on a cluster that has started and has the stage."""
    stage.folder.parent.mkdir(parents=True)
    with Cluster(progress, job) as cluster, cluster.sharing(stage):
        started, before = time.monotonic(), _core_seconds()
        cluster.finish_blocks(stage, parts, stage.title)
        driver, others = np.subtract(_core_seconds(), before).tolist()
        return {"seconds": time.monotonic() - started, "driver_cpu": driver, "workers_cpu": others}


def blocks(bench: Bench) -> None:
    """A trivial stage, with a task for each block and then as it is run."""
    place, folder = bench.data / "glendale", RunFolder(bench.out / "blocks")
    plan = make_plan(Job(imagery=place / "naip_2022.tif", labels=place / "osm_roads.gpkg"))

    def measure(title: str, count: int) -> None:
        megabytes = {}

        def note(title: str, done: int, total: int) -> None:
            megabytes[math.ceil(10 * done / total)] = round(
                psutil.Process().memory_info().rss / 1e6
            )

        many = [Block(*divmod(number, 300)) for number in range(count)]
        shutil.rmtree(folder.root, ignore_errors=True)
        cost = _timed(Nothing(Run(folder, plan).labels.scope), many, plan.job, note)
        memory = {"mb_by_tenth": [*megabytes.values()][1:]}
        show(f"{count} blocks, {title}", {"a_second": count / cost["seconds"]} | cost | memory)

    with patch.object(tasks, "MOST_BLOCKS", 1):
        measure("one a task", 1000)
    measure("in batches", int(bench.options[0]) if bench.options else BLOCKS)
    shutil.rmtree(folder.root)


def _strewn(bench: Bench, count: int) -> Job:
    """Generated labels in no order, in one GeoPackage, on a photo that is never read."""
    west, south, rng = 0, 1_800_000, np.random.default_rng(0)
    x, y = (corner + rng.uniform(50, LABELS_SIDE_M - 50, count) for corner in (west, south))
    houses = shapely.box(x, y, x + rng.uniform(8, 16, count), y + rng.uniform(8, 16, count))
    is_road = np.arange(count) % 50 == 0
    shapes = np.where(
        is_road, shapely.linestrings(np.c_[x, y, x + 45, y].reshape(-1, 2, 2)), houses
    )
    columns = {
        "building": np.where(is_road, None, "yes"),
        "highway": np.where(is_road, "residential", None),
    }
    if not (path := bench.out / f"strewn-{count}.gpkg").exists():
        frame = gpd.GeoDataFrame(columns, geometry=shapes, crs=5070)
        frame.to_file(path, use_arrow=True, SPATIAL_INDEX="NO")
    side, place = LABELS_SIDE_M // 4, Affine(4, 0, west, 0, -4, south + LABELS_SIDE_M)
    if not (photo := bench.out / "strewn.tif").exists():
        sparse = {"tiled": True, "sparse_ok": True}
        with rasterio.open(
            photo, "w", "GTiff", side, side, 3, 5070, place, "uint8", **sparse
        ) as file:
            file.write(rng.integers(1, 255, (3, 512, 512), "uint8"), window=((0, 512), (0, 512)))
    return Job(imagery=photo, labels=path, resolution=1)


def shuffled(bench: Bench) -> None:
    """Tiling labels with as many cores as workers. `--options N` takes another number of them."""
    job = _strewn(bench, int(bench.options[0]) if bench.options else LABELS)
    plan = make_plan(job)
    cores, seconds = sorted(os.sched_getaffinity(0)), []

    def measure(workers: int) -> None:
        began: dict[str, float] = {}
        shutil.rmtree(root := bench.out / "shuffled", ignore_errors=True)
        stage = Run(RunFolder(root), plan).labels
        cost = _timed(
            stage,
            [None],
            job.replace(workers=workers),
            lambda title, *_: began.setdefault(title, time.time()),
        )
        steps = np.diff([*began.values(), time.time()]).round(1).tolist()
        files = [len(stage.store.paths(block)) for block in stage.owner_blocks]
        stored = {"blocks": len(files), "most_files": max(files), "seconds_by_step": steps}
        show(f"{sum(stage.summary.counts.values())} labels, {workers} worker(s)", cost | stored)
        seconds.append(cost["seconds"])

    for workers in 1, 2:
        os.sched_setaffinity(0, cores[:workers])
        measure(workers)
    os.sched_setaffinity(0, cores)
    show("  two against one", {"speed_up": seconds[0] / seconds[1]})


if __name__ == "__main__":
    main(__doc__, area, disk, workers, country, blocks, shuffled)
