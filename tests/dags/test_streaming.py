"""A job that trains on a sample of its blocks, and mends the rest in waves."""

import io
import shutil

import numpy as np
import pytest
from PIL import Image

from mapmend.core.folder import RunFolder
from mapmend.dags import Job, commands, evaluate, run, status
from mapmend.dags.workflow import Run

from support import Reviewer, read_map, read_metrics, serving, tile_of


@pytest.fixture(scope="module")
def streamed(brief, scheduler, tmp_path_factory):
    job = Job.load(brief, sample_blocks=2, rounds=1, scheduler=scheduler)
    out = tmp_path_factory.mktemp("streamed")

    def interrupt(title, done, total):
        if title.startswith("Wave 2"):
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("mapmend.dags.executor.waves.WAVE_BLOCKS", 1)
        with pytest.raises(KeyboardInterrupt):
            run(job, out, progress=interrupt)
        run(job, out)
    return out


def test_the_map_is_good_and_whole_and_only_the_sample_keeps_pixels(streamed, finished, town):
    ours, plain = (read_metrics(folder)["map"]["buildings"] for folder in (streamed, finished))
    assert evaluate(streamed, town.truth)["buildings"]["f1"] > 0.85
    assert sum(ours.values()) - ours["added"] == sum(plain.values()) - plain["added"]
    roads = [
        read_map(folder, "roads").query("status != 'added'") for folder in (streamed, finished)
    ]
    apart = roads[0].hausdorff_distance(roads[1], align=True)
    moved = np.hypot(roads[1].dx_m, roads[1].dy_m)
    assert apart.quantile(0.9) < moved.median() / 2  # two models, so the moves differ a little
    plan = Run.open(RunFolder(streamed)).plan
    sample = {block.name for block in plan.streaming.sample}
    assert len(sample) == 2 < len(plan.site.blocks) and status(streamed)["finished"]
    for raster in "image", "seen", "votes":
        assert {path.name.split(".")[0] for path in streamed.rglob(f"*.{raster}.npy")} == sample


def test_a_sample_changes_only_which_detections_are_sure_enough(brief, village, tmp_path):
    job, maps = Job.load(brief, imagery=village.photo, labels=village.damaged, steps=0), []
    for folder, size in ("plain", None), ("streamed", 1), ("streamed", 4):
        run(job.replace(sample_blocks=size), out := tmp_path / folder)
        added = read_map(out, "buildings").query("status == 'added'")
        maps.append((added, read_map(out, "candidates")[lambda rows: rows.area > 0]))
    plain, *streamed = ({*added.index, *candidates.index} for added, candidates in maps)
    assert all(len(plain ^ ours) <= 0.05 * len(plain) for ours in streamed)
    assert {*maps[1][0].confidence} != {*maps[2][0].confidence}


def test_the_preview_reads_the_photo_from_its_source(streamed, finished):
    middle = read_map(finished, "buildings").to_crs(4326).union_all().centroid
    pictures = []
    for folder in streamed, finished:
        with serving(folder) as (_, url):
            paths = (
                "tiles/imagery/{}/{}/{}".format(*tile_of(middle.x, middle.y, z)) for z in (14, 17)
            )
            replies = [Reviewer(url, "Ana").get(path).content for path in paths]
        pictures.append(np.array([Image.open(io.BytesIO(r)).convert("RGB") for r in replies], int))
    assert pictures[0].std() > 10 and abs(pictures[0] - pictures[1]).mean() < 2


def test_running_it_again_reads_no_imagery_and_another_choice_trains_nothing(streamed, tmp_path):
    out, titles = shutil.copytree(streamed, tmp_path / "run"), set()
    job = Run.open(RunFolder(out)).plan.job
    run(job, out, progress=lambda title, *_: titles.add(title))
    assert not titles
    run(job.replace(move=False), out, progress=lambda title, *_: titles.add(title))
    actions = {title.split(": ")[-1] for title in titles}
    assert actions == {"tile imagery", "predict", "mend", "Export"}
    assert not read_metrics(out)["moves_applied"]


def test_each_command_alone_takes_a_job_that_does_not_mend_through(brief, tmp_path):
    commands.plan(Job.load(brief, sample_blocks=1, rounds=0, steps=4), tmp_path)
    commands.tile(tmp_path, workers=1)
    assert not Run.open(RunFolder(tmp_path)).plan.job.workers
    for command in commands.train, commands.mend, commands.export:
        command(tmp_path)
    assert status(tmp_path)["finished"] and len(read_map(tmp_path, "buildings")) > 250


def test_a_comparison_streams_too(flights, compared, tmp_path):
    photos = {"imagery": flights.earlier, "later": flights.later, "labels": flights.labels}
    model = {"init": compared / "model", "steps": 0, "block_size": 512, "sample_blocks": 1}
    run(Job(**photos, **model, area=flights.area(210, 160, 470, 420)), tmp_path)
    ours, plain = (
        read_map(one, "buildings").query("status != 'added'") for one in (tmp_path, compared)
    )
    assert (ours.change == plain.change.reindex(ours.index)).mean() > 0.98
    assert len([*tmp_path.rglob("*.image.npy")]) == 3
