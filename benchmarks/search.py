"""`mapmend search` beside random search, on the training area of Glendale."""

from itertools import islice

import geopandas as gpd
import shapely
from scipy.stats import spearmanr

from mapmend.core.folder import RunFolder
from mapmend.dags.commands import silent
from mapmend.dags.executor.cluster import Cluster
from mapmend.dags.search import Search
from mapmend.dags.workflow import Run
from mapmend.models.designs import Design, Widths, at_random

from harness import Bench, imagery, labels, main, show

STEPS, TRIALS, RETRIED = 60, 12, 4


def glendale(bench: Bench) -> None:
    """Both start from the same random designs, on a proxy: the middle third of the area.

    Some of the designs, from the best to the worst, are then tried on the whole of it.
    """
    place, proxy = bench.data / "glendale", bench.out / "proxy.geojson"
    area = gpd.read_file(place / "train.geojson").to_crs(4326).union_all()
    gpd.GeoSeries([shapely.affinity.scale(area, 0.58, 0.58)], crs=4326).to_file(proxy)
    job = *imagery([place / "naip_2022.tif"]), *labels(place, "osm_"), "--rounds", 0
    out, _ = bench.mapmend("search", "plan", *job, "--area", place / "train.geojson")
    bench.stage("search", out, "--proxy", proxy, "--steps", STEPS, "--trials", TRIALS)
    bench.stage("tile", out)
    folders = RunFolder(out), RunFolder(RunFolder(out).proxy)
    whole, small = (Search.before(Run.open(folder).round(1), STEPS) for folder in folders)

    def best(scores: dict[Design, float]) -> dict[str, object]:
        design = max(scores, key=scores.__getitem__)
        figures = {"widths": design.name, "agreement": scores[design], "cost": small.cost(design)}
        return {"trials": len(scores)} | figures

    with Cluster(silent, small.job) as cluster:
        found = small.explore(TRIALS, 1, cluster)
        drawn = [*islice(at_random(lambda design: small.cost(design) <= 1, 0), len(found))]
        show("spline", best(found))
        show("random", best(small.scores(drawn, cluster)))
        [own] = small.scores([Widths(small.recipe.bundle.widths)], cluster).values()
        show("the default network", {"agreement": own})
        ranked = sorted(found, key=found.__getitem__, reverse=True)
        some = [ranked[round(n * (len(ranked) - 1) / (RETRIED - 1))] for n in range(RETRIED)]
        again = whole.scores(some, cluster)
    for design in some:
        show(f"  {design.name}", {"proxy": found[design], "whole": again[design]})
    show(
        "rank correlation", {"spearman": spearmanr([found[d] for d in some], [*again.values()])[0]}
    )


if __name__ == "__main__":
    main(__doc__, glendale)
