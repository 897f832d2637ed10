"""A job on ground that the antimeridian runs through."""

import json
import tarfile

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine

from mapmend.core.folder import RunFolder
from mapmend.dags import Job, commands, evaluate, run
from mapmend.dags.planning.planner import make_plan
from mapmend.dags.view import make_view
from mapmend.dags.workflow import Result, Run
from mapmend.results.pictures import rasters
from mapmend.results.pictures.window import Window
from mapmend.results.writers.formats import ExportOptions

from support import ROOT, tile_of

FIJI, MIDDLE = "EPSG:32760", np.array([819_789, 8_140_148])


def test_the_real_case_is_planned_as_the_same_ground_elsewhere(data):
    def planned(case, **settings):
        folder = data / "cases" / case
        return make_plan(Job(imagery=folder / "photo.tif", labels=folder / "map.gpkg", **settings))

    plain, across = planned("plain"), planned("antimeridian")
    assert across.site.area.area == pytest.approx(plain.site.area.area, 0.01)
    assert across.recipe == plain.recipe
    boxed = planned("antimeridian", area="179.9985,-16.801,-179.9985,-16.799")
    assert boxed.site.area.geom_type == "Polygon" and boxed.site.area.area == pytest.approx(
        320 * 221, 0.01
    )


@pytest.mark.slow
def test_a_generated_town_is_mended_exported_and_shown_whole(tmp_path):
    with tarfile.open(ROOT / "tests/release/25aeef1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    photo, labels, out = tmp_path / "fiji.tif", tmp_path / "fiji.gpkg", tmp_path / "out"
    with rasterio.open(tmp_path / "generated_photo.tif") as home:
        move = MIDDLE - home.xy(home.height // 2, home.width // 2)
        place = {"crs": FIJI, "transform": Affine.translation(*move) @ home.transform}
        with rasterio.open(photo, "w", **home.profile | place) as copy:
            copy.write(home.read())
        given = gpd.read_file(tmp_path / "generated_damaged.geojson").to_crs(home.crs)
    given = given.set_geometry(given.translate(*move)).set_crs(FIJI, allow_override=True)
    given.to_file(labels)
    model = {"init": tmp_path / "run/model", "steps": 0, "move": False, "block_size": 512}
    run(Job(imagery=photo, labels=labels, **model), out)
    commands.export(out, options=ExportOptions(["gpkg"], FIJI))

    for layer in "buildings", "roads":
        features = json.loads((out / f"{layer}.geojson").read_text())["features"]
        parts = shapely.get_parts([shapely.geometry.shape(one["geometry"]) for one in features])
        west, _, east, _ = shapely.bounds(parts).T
        assert len(parts) > len(features) and shapely.is_valid(parts).all()
        assert (west.min(), east.max()) == (-180, 180) and (east - west < 0.01).all()
        exported = gpd.read_file(out / "exports/map.gpkg", layer=layer).query("status != 'added'")
        theirs = given.set_index("id").loc[exported.id]
        assert exported.hausdorff_distance(theirs, align=False).max() < 0.01
    assert evaluate(out, labels)["buildings"]["recall"] > 0.9

    stored = Run.open(RunFolder(out))
    view = make_view(Result(stored, stored.current_round()))
    for longitude in 179.9999, -179.9999:
        window = Window.tile(*tile_of(longitude, -16.8, 18), view.grid)
        assert window.meets(view.bounds) and np.std(rasters.draw(view, "imagery", window)) > 10
