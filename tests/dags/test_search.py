import geopandas as gpd
import pytest

from mapmend.dags import InputError, Job, commands
from mapmend.models.designs import STARTS

from support import mapmend


def test_a_search_resumes_and_writes_a_job_file(job_file, scheduler, town, tmp_path):
    job = Job.load(job_file, scheduler=scheduler, rounds=0, widths=(64, 40))
    commands.plan(job, tmp_path)
    with pytest.raises(InputError, match="--max-cost"):
        commands.search(tmp_path, max_cost=0.001)
    west, south, east, north = gpd.read_file(town.damaged).total_bounds
    proxy = f"{west},{south},{east - (east - west) / 9},{north}"
    commands.search(tmp_path, trials=2, steps=2, proxy=proxy)
    first = {path: path.stat().st_mtime_ns for path in tmp_path.glob("proxy/work/trials.*/*")}
    options = "--trials", STARTS + 1, "--steps", 2, f"--proxy={proxy}"
    rows = [line.split() for line in mapmend("search", tmp_path, *options).stdout.splitlines()]
    rows = [row for row in rows if row[1] == "cost"]
    assert len(first) == 3 and all(path.stat().st_mtime_ns == then for path, then in first.items())
    assert len(rows) == STARTS + 2 and rows[0][0] == "64-40"
    assert max(float(row[2]) for row in rows) <= 1
    best = Job.load(tmp_path / "search.toml")
    scores = {row[0]: float(row[4]) for row in rows}
    assert scores["-".join(map(str, best.widths))] == max(scores.values())
    assert best.replace(widths=job.widths) == job
