"""A job's imagery, from its plan to its tiles."""

import shutil
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from affine import Affine
from safetensors.numpy import save

from mapmend.core.folder import RunFolder
from mapmend.dags import InputError, Job
from mapmend.dags.jobs.plan import Plan
from mapmend.dags.planning.imagery import job_scenes
from mapmend.dags.planning.planner import make_plan
from mapmend.dags.planning.sources import Sources
from mapmend.dags.reporting.imagery import describe_imagery
from mapmend.dags.workflow import Run
from mapmend.models.bundle import Bundle
from mapmend.sources.imagery.scenes import describe
from mapmend.sources.services.web import Cache
from mapmend.tiling.grid import Block

import geodata
from geodata import NORTH_UP, PHOTO
from services import item
from variants import PLACE, named

ROWS_NORTH = 3000
write_scene = partial(
    geodata.write_scene, transform=NORTH_UP @ Affine.translation(0, -512 * ROWS_NORTH)
)


@pytest.fixture
def planned(tmp_path, monkeypatch):
    """Plans a prediction in the scenes' CRS, with a bundle of true colour unless told otherwise."""
    monkeypatch.setattr("mapmend.dags.planning.orientation.crs_for", lambda *_: "EPSG:5070")

    def plan(imagery, earlier=None, false_colour=False, **settings):
        fields = {"encoder": "test_resnet", "widths": (16, 16), "bands": 3, "resolution": 1}
        bundle = Bundle(**fields, classes=("building",), false_colour=false_colour)
        bundle.write(tmp_path / "model", save({"a": np.zeros(1)}))
        settings |= {"init": tmp_path / "model", "steps": 0, "rounds": 0, "block_size": 512}
        plan = make_plan(Job(imagery=imagery, **settings), earlier)
        return Run(RunFolder(tmp_path / "run"), plan)

    return plan


def imagery(run):
    return run.round(1).trial.photos[0]


def with_scenes(plan, scenes):
    return plan.replace(site=plan.site.replace(photos=[scenes]))


def tiled(run):
    imagery(run).task(block := Block(0, -1 - ROWS_NORTH))
    return imagery(run).pixels.read(run.plan.site.grid.box(block))[PLACE]


def test_bands_and_nodata_reach_the_tiles_and_their_key(planned, tmp_path):
    path = write_scene(tmp_path / "a.tif", PHOTO[2::-1])
    settings = {}, {"bands": "3,2,1"}, {"bands": "1,2,3"}, {"nodata": 0}, {"nodata": 255}
    runs = [planned(path, **one) for one in settings]
    assert len({imagery(run).key for run in runs}) == len(settings)
    assert imagery(planned(path, runs[1].plan)).key == imagery(runs[0]).key
    assert np.array_equal(tiled(runs[1]), PHOTO[:3])


def test_a_recorded_plan_and_moved_files_keep_the_key(planned, tmp_path):
    run = planned(path := write_scene(tmp_path / "a.tif", PHOTO.astype(np.int16) * 8), nodata=-1)
    (tmp_path / "there").mkdir()
    run.plan.write(run.folder)
    stored = Plan.model_validate_json(run.folder.plan.read_text())
    moved = planned(shutil.move(path, tmp_path / "there"), stored, nodata=-1)
    assert imagery(run).key == imagery(Run(run.folder, stored)).key == imagery(moved).key
    assert "0 to 2040 is stretched" in dict(describe_imagery(stored))["Assumed"]


def test_a_task_notices_a_file_that_is_replaced_under_it(planned, tmp_path):
    run = planned(path := write_scene(tmp_path / "a.tif"))
    for change in lambda: write_scene(path, PHOTO[1:]), path.unlink:
        change()
        with pytest.raises(InputError, match=r"a\.tif has changed or gone"):
            tiled(run)
    assert not imagery(run).folder.exists()


def test_the_newest_scene_wins_in_whatever_order_the_plan_lists_them(planned, tmp_path):
    paths = write_scene(tmp_path / "a_2022.tif"), write_scene(tmp_path / "b_2010.tif", PHOTO[1:])
    plan = planned(paths).plan
    run = Run(RunFolder(tmp_path / "run"), with_scenes(plan, plan.site.scenes[::-1]))
    assert [scene.date for scene in run.plan.site.scenes] == ["2010", "2022"]
    assert np.array_equal(tiled(run), PHOTO[:3])
    assert (
        imagery(run).scene_numbers.sample(np.array([[200.0, 200 + 512 * ROWS_NORTH]])).item() == 2
    )


def test_false_colour_is_said_and_a_bundle_must_match(planned, tmp_path):
    true = write_scene(tmp_path / "a.tif")
    false = named(write_scene(tmp_path / "b.tif"), "NIR", "Red", "Green")
    with pytest.raises(InputError, match=r"b\.tif is false colour.* trained on true colour"):
        planned(false)
    with pytest.raises(InputError, match=r"trained on false colour.*a\.tif is true colour"):
        planned(true, false_colour=True)
    with pytest.raises(InputError, match="cannot read both"):
        planned([true, false])
    assert "false colour" in describe_imagery(planned(false, false_colour=True).plan)[0][1]
    assert "`--bands` says true" in describe_imagery(planned(false, bands="1,2,3").plan)[-1][1]


def test_a_new_bundle_records_false_colour(town, tmp_path):
    path = shutil.copy(town.photo, tmp_path / "town_cir.tif")
    job = Job(imagery=path, labels=town.damaged, encoder_weights="none")
    assert make_plan(job).recipe.bundle.false_colour


def test_naip_takes_bands_only_when_it_is_the_one_source(server, tmp_path):
    area = describe(path := write_scene(tmp_path / "a.tif")).footprint
    server.items = [item("naip", area)]
    for sources, bands in ("naip", (3, 2, 1)), (("naip", path), (1, 2, 3, 4)):
        job = Job(imagery=sources, bands="3,2,1")
        scenes = job_scenes(Sources(job, Cache(tmp_path, 0)), job.imagery, area, ())
        assert scenes[0].bands == bands


def test_naip_with_a_year_finds_that_flight(server, tmp_path):
    area = describe(write_scene(tmp_path / "a.tif")).footprint
    server.items = [item(f"flown in {year}", area, year) for year in (2018, 2022)]
    job = Job(imagery="naip:2018", later="naip").anchored()
    photos = (
        job_scenes(Sources(job, Cache(tmp_path, 0)), one, area, ())
        for one in (job.imagery, job.later)
    )
    assert [[scene.date for scene in photo] for photo in photos] == [["2018-06-01"], ["2022-06-01"]]


def moved(east):
    return write_scene.keywords["transform"] @ Affine.translation(east, 0)


def facts(run):
    return dict(describe_imagery(run.plan))


def test_an_undated_scene_over_a_dated_one_is_refused_until_it_is_dated(planned, tmp_path):
    (folder := tmp_path / "photos").mkdir()
    write_scene(folder / "ortho_2012.tif", PHOTO[1:])
    new = write_scene(folder / "new_flight.tif")
    with pytest.raises(InputError, match=f"overlaps ortho_2012.*`--imagery {new}:YYYY`"):
        planned(folder)
    for sources in [f"{new}:2024", folder], [folder, f"{new}:2024-05-17"], f"{folder}:2024":
        run = planned(sources)
        assert [scene.date[:4] for scene in run.plan.site.scenes] == ["2024", "2012"]
        assert np.array_equal(tiled(run), PHOTO[:3])
        assert facts(run)["Hidden"].startswith("ortho_2012:")
    older = planned([folder, f"{new}:2009"], run.plan)
    assert np.array_equal(tiled(older), PHOTO[1:])
    assert imagery(older).key != imagery(run).key
    with pytest.raises(InputError, match="Write YYYY or YYYY-MM-DD"):
        planned(f"{new}:2024-05")


def test_an_undated_scene_may_share_a_seam_or_overlap_outside_the_area(planned, tmp_path):
    old = write_scene(tmp_path / "old_2012.tif")
    beside = write_scene(tmp_path / "beside.tif", PHOTO[1:], transform=moved(270))
    run = planned([old, beside])
    assert len(run.plan.site.scenes) == 2 and not facts(run)["Hidden"]
    wide = write_scene(tmp_path / "wide.tif", np.tile(PHOTO[1:], 4))
    far_end = describe(wide).footprint.bounds[2] - 0.002, *describe(wide).footprint.bounds[1:]
    assert [scene.name for scene in planned([old, wide], area=far_end).plan.site.scenes] == ["wide"]


def test_undated_scenes_must_show_one_flight_where_they_overlap(planned, tmp_path):
    west = write_scene(tmp_path / "west.tif", PHOTO[:3, :, :240])
    darker = (PHOTO[:3, :, 60:] * 0.8).astype(np.uint8)
    east = write_scene(tmp_path / "east.tif", darker, transform=moved(60))
    assert len(planned([west, east]).plan.site.scenes) == 2
    write_scene(east, darker[:, ::-1], transform=moved(60))
    with pytest.raises(InputError, match=r"east\.tif and .*west\.tif show different pictures"):
        planned([west, east])
    assert len(planned(f"{tmp_path}/*.tif:2024").plan.site.scenes) == 2


def test_an_undated_file_beside_naip_is_refused_until_it_is_dated(planned, server, tmp_path):
    footprint = describe(path := write_scene(tmp_path / "own.tif")).footprint
    server.items = [item("flown", footprint, 2022)]
    with pytest.raises(InputError, match=r"own\.tif has no date, and overlaps flown of 2022"):
        planned(["naip", path], area=footprint.bounds)
    assert (
        planned(["naip", f"{path}:2023"], area=footprint.bounds).plan.site.scenes[0].name == "own"
    )


@pytest.mark.parametrize("bands", [1, 3])
def test_the_height_models_of_a_flight_are_passed_over(planned, tmp_path, caplog, bands):
    caplog.set_level("INFO", "mapmend")
    write_scene(tmp_path / "orthophoto.tif")
    for name in "dsm", "site_DTM2", "siteNdvi":
        write_scene(tmp_path / f"{name}.tif", PHOTO[:bands, ::-1])
    assert np.array_equal(tiled(planned(f"{tmp_path}/*.tif")), PHOTO[:3])
    assert "dsm.tif, which is a height model" in caplog.text


def test_a_place_that_is_named_like_a_height_model_is_a_scene(planned, tmp_path):
    write_scene(tmp_path / "im_tal.tif")
    write_scene(tmp_path / "auf_dem_berg.tif", transform=moved(300))
    assert len(planned(f"{tmp_path}/*.tif").plan.site.scenes) == 2


def test_the_plan_states_a_blank_part_as_a_gap(planned, tmp_path):
    run = planned(write_scene(tmp_path / "a.tif", PHOTO[:3] * (np.arange(300) >= 100)))
    assert facts(run)["Gaps"].startswith("0.03 km² has no scene or a blank one")
    assert run.plan.site.ground.area / run.plan.site.area.area == pytest.approx(2 / 3, abs=0.01)


def test_a_photo_that_was_planned_without_covers_or_an_order_keeps_its_keys(
    planned, tmp_path, monkeypatch
):
    (folder := tmp_path / "photos").mkdir()
    margin = np.pad(PHOTO[:3, 50:-50, 50:-50], ((0, 0), (50, 50), (50, 50)))
    for name in "dsm", "ortho", "old_2012":
        write_scene(folder / f"{name}.tif", margin)
    with monkeypatch.context() as patch:  # as a release planned it that did none of this
        patch.setattr("mapmend.dags.planning.planner.on_ground", lambda scenes, *_: scenes)
        stored = planned(sorted(folder.iterdir()))
    assert imagery(planned(folder, stored.plan)).key == imagery(stored).key
    assert facts(stored)["Hidden"].startswith("dsm, ortho:")


def test_a_stored_cover_is_not_traced_again(planned, tmp_path):
    run = planned(path := write_scene(tmp_path / "a.tif", PHOTO[:3] * (np.arange(300) >= 100)))
    [scene] = run.plan.site.scenes
    other = replace(scene, cover=scene.footprint.buffer(-1e-5).wkt)
    assert planned(path, with_scenes(run.plan, [other])).plan.site.scenes == (other,)


@pytest.mark.parametrize(
    "case", ["alpha_margin", "delivery_with_coloured_heights", "control_points"]
)
def test_real_deliveries_are_planned_as_the_plain_photo(data, case):
    labels = data / "cases" / "plain" / "map.gpkg"
    plain, ours = (
        make_plan(Job(imagery=data / "cases" / name, labels=labels, encoder_weights="none"))
        for name in ("plain", case)
    )
    assert ours.site.area_wkt == plain.site.area_wkt
    assert (ours.recipe.steps, ours.recipe.mapped_wkt) == (plain.recipe.steps, {})
    assert len(ours.site.scenes) == 1 and ours.site.scenes[0].name != "dsm"
