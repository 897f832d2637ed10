"""The list of changes for two really stale maps of one photo, scored by their answer keys."""

import json
from collections import Counter
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from mapmend.pipeline.evaluate.scores import SMALLEST_M2

from answers import covered
from harness import Bench, main, show

MAPS, SEEDS = ("older", "newer"), (1, 2, 3)
CHANGES = {"added": "new", "unseen": "gone", "reshaped": "reshaped", "moved": "misplaced"}
"""By the `status` in `changes.geojson`, the `change` in a key."""
LARGE_M2 = 250


def _marked(folder: Path, place: Path, name: str) -> tuple[gpd.GeoDataFrame, gpd.GeoDataFrame]:
    """Return a run's items that count, and its key. Both say whether they are `matched` in kind.

    An item lies on a change of the key if they share a third of the smaller and a tenth of the
    larger. One that lies on none `is_unkeyed`, and counts only where the key was able to say.
    """
    key = gpd.read_parquet(place / f"{name}_key.parquet")
    items = gpd.read_file(folder / "changes.geojson").to_crs(key.crs)
    items = items.set_geometry(items.make_valid(method="structure"))
    items["change"] = items.status.map(CHANGES)
    ours, theirs = key.sindex.query(items.geometry, "intersects")
    pairs = items.geometry.array[ours], key.geometry.array[theirs]
    shared, areas = shapely.area(shapely.intersection(*pairs)), shapely.area(pairs)
    lies_on = (shared > areas.min(0) / 3) & (shared > areas.max(0) / 10)
    is_match = lies_on & (items.change.to_numpy()[ours] == key.change.to_numpy()[theirs])
    items["is_unkeyed"] = ~np.isin(range(len(items)), ours[lies_on])
    items["matched"] = np.isin(range(len(items)), ours[is_match])
    key["matched"] = np.isin(range(len(key)), theirs[is_match])
    area = gpd.read_file(place / "area.geojson").to_crs(key.crs).union_all()
    is_ignored = covered(items.geometry, gpd.read_parquet(place / "ignore.parquet"))
    is_judged = items.within(area) & (items.area >= SMALLEST_M2) & ~is_ignored
    return items[is_judged | ~items.is_unkeyed], key


def scores(folders: list[Path], place: Path) -> dict[str, dict[str, float]]:
    """Return the pooled scores of the runs of `MAPS`: on all ground, and on each half of it."""
    marked = [_marked(folder, place, name) for folder, name in zip(folders, MAPS)]
    maps = pd.concat([gpd.read_parquet(place / f"{name}.parquet") for name in MAPS])
    frames = *map(pd.concat, zip(*marked)), maps
    middle, figures = frames[1].centroid.y.median(), {}
    grounds = {"all": (-np.inf, np.inf), "south": (-np.inf, middle), "north": (middle, np.inf)}
    for ground, limits in grounds.items():
        items, key, buildings = (one[one.centroid.y.between(*limits, "left")] for one in frames)
        is_large = (key.area >= LARGE_M2) & (key.change != "reshaped")
        figures[ground] = {
            **key.groupby("change").matched.mean(),
            "large": key.matched[is_large].mean(),
            "precision_of_new": items.matched[items.change == "new"].mean(),
            "unkeyed_per_1000": 1000 * items.is_unkeyed.sum() / len(buildings),
        }
    return figures


def self_test(folders: list[Path]) -> dict[str, float]:
    """Return the share of the planted faults that some runs found, by change and by size."""
    found, planted = Counter[str](), Counter[str]()
    for folder in folders:
        metrics = json.loads((folder / "metrics.json").read_text())
        for change, sizes in metrics["changes"]["buildings"]["self_test"].items():
            for size, recall in sizes.items():
                for name in change, f"{change}_{size}":
                    found[name] += recall["found"]
                    planted[name] += recall["planted"]
    return {name: found[name] / planted[name] for name in planted}


def dorchester(bench: Bench) -> None:
    """Each seed's first round, which is the baseline, and then the rest of its rounds."""
    place, rows = bench.data / "dorchester", []
    job = "run", "--imagery", place / "photo.tif", "--area", place / "area.geojson", *bench.options
    for seed in SEEDS:
        for title, rounds in ("first round", ["--rounds", 1]), ("default", []):
            runs = [
                bench.mapmend(
                    f"dorchester-{name}-{seed}",
                    *(*job, "--labels", place / f"{name}.parquet", "--seed", seed, *rounds),
                )
                for name in MAPS
            ]
            folders, minutes = [one for one, _ in runs], sum(one["core_minutes"] for _, one in runs)
            figures = scores(folders, place) | {"self-test": self_test(folders)}
            show(f"seed {seed}, {title}", figures["all"] | {"further_core_minutes": minutes})
            rows += [{"title": f"{title}, {part}", **row} for part, row in figures.items()]
    for title, means in pd.DataFrame(rows).groupby("title", sort=False).mean().iterrows():
        show(f"mean: {title}", means.dropna().to_dict())


if __name__ == "__main__":
    main(__doc__, dorchester)
