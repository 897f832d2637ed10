"""Whether the way that data arrives changes the map. Run `accuracy.py glendale` first.

The services are a loopback server that holds Glendale's real imagery and labels.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import geopandas as gpd
import osmium
import pandas as pd
import rasterio
import rasterio.shutil
import shapely
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window

from mapmend.dags import evaluate
from mapmend.sources.imagery.scenes import describe

from harness import Bench, labels, main, show
from services import Services, elements
from variants import lossless, resampled, write

PLACE = "Glendale, CA"
PARTITION = """
import json, resource, sys, time, shapely
from pathlib import Path
from mapmend.core.classes import BASE_CLASSES
from mapmend.tiling import grid, schema, stores
from mapmend.sources.labels import partition
area, started = shapely.box(1e6, 1e6, 3e6, 3e6), time.monotonic()
blocks = stores.VectorStore(Path(sys.argv[2]), grid.Grid("EPSG:5070", 1, 2048), schema.LABELS)
counts = partition.partition([Path(sys.argv[1])], BASE_CLASSES, area, blocks).counts
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
print(json.dumps({"seconds": time.monotonic() - started, "peak_mb": peak, **counts}))
"""


def _f1(folder: Path, reference: Path) -> dict[str, float]:
    return {f"{layer}_f1": scores["f1"] for layer, scores in evaluate(folder, reference).items()}


def _serve(bench: Bench, scene: Path) -> Services:
    """With an empty cache."""
    server = Services()
    server.add_scene(scene)
    os.environ.update(server.environment(), MAPMEND_CACHE=tempfile.mkdtemp(dir=bench.out))
    return server


def services(bench: Bench) -> None:
    """The map by name beside that of the local files, with one bundle; then with faults."""
    place, bundle = bench.data / "glendale", ("--init", bench.out / "glendale" / "model")
    scene, area = bench.out / "naip_2022.tif", place / "train.geojson"
    rasterio.shutil.copy(place / "naip_2022.tif", scene, driver="COG", compress="deflate")
    osm = elements(pd.concat(gpd.read_file(f).to_crs(4326) for f in labels(place, "osm_")[1::2]))
    files = "--imagery", place / "naip_2022.tif", *labels(place, "osm_"), "--area", area
    reference, _ = bench.mapmend("by-file", "run", *files, *bundle, "--steps", 0)
    for name, failing, token_uses in ("by-name", 0, 10**9), ("by-name-failing", 0.2, 10):
        server = _serve(bench, scene)
        server.add_place(PLACE, gpd.read_file(area).to_crs(4326).union_all())
        server.elements, server.failing, server.token_uses = osm, failing, token_uses
        command = "run", "--area", PLACE, "--imagery", "naip", "--labels", "osm"
        folder, _ = bench.mapmend(name, *command, *bundle, "--steps", 0)
        asked = {"requests": len(server.requests), "tokens": len(server.tokens)}
        show(name, _f1(folder, reference) | asked)
    maps = (bench.out / name / "changes.geojson" for name in ("by-name", "by-name-failing"))
    show("  with and without faults", {"identical": len({path.read_bytes() for path in maps}) == 1})


def window(bench: Bench) -> None:
    """Bytes fetched for a tenth of a scene that is stored as NAIP is: UTM, 0.6 m, 512 px tiles."""
    scene = bench.out / "naip_utm.tif"
    with rasterio.open(bench.data / "glendale" / "naip_2022.tif") as file:
        plain = WarpedVRT(file, crs=26911)
        size = {"width": int(plain.width / 0.6), "height": int(plain.height / 0.6)}
        finer = plain.transform @ plain.transform.scale(0.6)
        warped = WarpedVRT(file, crs=26911, transform=finer, resampling=Resampling.cubic, **size)
        rasterio.shutil.copy(warped, scene, driver="COG", compress="deflate", predictor=2)
    outline = describe(scene).footprint
    for number, origin in enumerate(("center", outline.exterior.coords[3])):
        server = _serve(bench, scene)
        tenth = shapely.affinity.scale(outline, 0.1**0.5, 0.1**0.5, origin=origin)
        server.add_place(PLACE, tenth)
        predict = "predict", bench.out / "glendale" / "model", "--imagery", "naip"
        bench.mapmend(f"tenth-{number}", *predict, "--area", PLACE)
        share = server.sent[f"/signed/{scene.name}"] / scene.stat().st_size
        show(f"a tenth, {('in the middle', 'at an edge')[number]}", {"share_of_the_file": share})


def variants(bench: Bench) -> None:
    """One square kilometre of Glendale in each form, beside the clean file."""
    shutil.rmtree(folder := bench.out / "forms", ignore_errors=True)
    folder.mkdir()
    with rasterio.open(bench.data / "glendale" / "naip_2022.tif") as file:
        part = Window(1000, 3000, 1000, 1000)
        clean = write(
            folder / "a.tif", file.read(window=part), file.window_transform(part), file.crs
        )
    forms = lossless(clean, folder)
    forms |= resampled(clean, folder, {"feet": 2229, "degrees": 4326, "another UTM zone": 26910})

    def seen(name: str, source: Path) -> Path:
        predict = "predict", bench.out / "glendale" / "model", "--imagery", source
        return bench.mapmend(f"forms/map of {name}", *predict, "--workers", 1)[0]

    reference = seen("the clean file", clean)
    for name, source in forms.items():
        show(name, _f1(seen(name, source), reference))


def extract(bench: Bench) -> None:
    """A real extract into blocks, and a generated one: ten copies of it, side by side."""
    real, tenfold = bench.data / "osm" / "reisterstown.osm.pbf", bench.out / "tenfold.osm.pbf"
    with osmium.SimpleWriter(tenfold, overwrite=True) as writer:
        for entities in osmium.osm.NODE, osmium.osm.WAY, osmium.osm.RELATION:
            for copy in range(10):
                for item in osmium.FileProcessor(real, entities):
                    writer.add(_copied(item, copy * 2**36, copy * 0.2))
    for path in real, tenfold:
        command = [sys.executable, "-c", PARTITION, path, folder := bench.out / "partition"]
        figures = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
        lines = (folder / "skipped.jsonl").read_text().splitlines()
        show(path.name, figures | {"why": dict(Counter(json.loads(s)["reason"] for s in lines))})


def _copied(item: Any, ids: int, degrees: float) -> Any:
    if item.is_node():
        return item.replace(id=item.id + ids, location=(item.lon - degrees, item.lat))
    if item.is_way():
        return item.replace(id=item.id + ids, nodes=[node.ref + ids for node in item.nodes])
    return item.replace(
        id=item.id + ids, members=[(m.type, m.ref + ids, m.role) for m in item.members]
    )


if __name__ == "__main__":
    main(__doc__, services, window, variants, extract)
