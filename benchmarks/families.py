"""The CycleGAN beside the U-Net."""

import stale

from answers import Answers
from faults import RUINED, damaged
from harness import Bench, labels, main, scores, show

FAMILIES = "unet", "cyclegan"


def glendale(bench: Bench) -> None:
    """The badly damaged map of `mending.py glendale`."""
    place = bench.data / "glendale"
    area = place / "train.geojson"
    given = damaged(place, area, RUINED, bench.out / "glendale-ruined")
    job = "run", "--imagery", place / "naip_2022.tif", *labels(given), "--area", area
    show("as given", scores(given, place, area))
    for family in FAMILIES:
        folder, cost = bench.mapmend(f"glendale-{family}", *job, "--model", family, *bench.options)
        show(family, scores(folder, place, area) | Answers(folder, given).fates() | cost)


def dorchester(bench: Bench) -> None:
    """The real changes of `stale.py dorchester`, with the default seed."""
    place = bench.data / "dorchester"
    job = "run", "--imagery", place / "photo.tif", "--area", place / "area.geojson", *bench.options
    for family in FAMILIES:
        runs = {}
        for name in stale.MAPS:
            given = "--labels", place / f"{name}.parquet", "--model", family
            folder, cost = bench.mapmend(f"dorchester-{name}-{family}", *job, *given)
            runs[folder] = cost["core_minutes"]
        minutes = {"core_minutes_a_map": sum(runs.values()) / len(runs)}
        show(family, stale.scores([*runs], place)["all"] | minutes)


if __name__ == "__main__":
    main(__doc__, glendale, dorchester)
