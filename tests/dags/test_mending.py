"""Flawed maps of the generated town, mended by a trained model that is used as it is."""

import shutil

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

from mapmend.cli.demo.town import CORNER, CRS
from mapmend.dags import Job, run

from support import read_map, read_metrics


@pytest.fixture
def mended(hamlet, finished, tmp_path):
    """A function that mends some labels against the hamlet's photo, dated 2020."""

    def mended(labels, **settings):
        labels.to_file(path := tmp_path / "labels.gpkg")
        photo = shutil.copy(hamlet.photo, tmp_path / "flight_2020.tif")
        model = {"init": finished / "model", "steps": 0, "block_size": 512}
        job = Job(imagery=photo, labels=path, **model, **settings)
        run(job, tmp_path / "run")
        return read_map(tmp_path / "run", "buildings"), read_metrics(tmp_path / "run")

    return mended


def test_far_newer_and_attached_buildings_come_to_no_harm(hamlet, mended, tmp_path):
    truth = gpd.read_file(hamlet.truth).to_crs(CRS)
    west, lot = np.arange(-600, 1200, 12), truth.union_all().buffer(14)
    lots = gpd.GeoSeries(shapely.points(CORNER + np.mgrid[60:300:20, 60:300:20].reshape(2, -1).T))
    extra = {f"row{x}": shapely.box(x, -30, x + 12, -20) for x in west}
    extra["far"] = shapely.box(10_000, 0, 10_012, 12)
    extra["new"] = shapely.box(
        *(lots[~lots.within(lot)].iloc[0].buffer(6).bounds - np.tile(CORNER, 2))
    )
    extra = gpd.GeoDataFrame({"id": [*extra], "building": "yes"}, geometry=[*extra.values()])
    extra = extra.set_geometry(extra.translate(*CORNER), crs=CRS).assign(start_date="2023")
    labels = pd.concat([truth, extra], ignore_index=True)
    labels = labels.set_geometry(labels.translate(5, 0))
    area = gpd.GeoSeries([labels.union_all().envelope.buffer(50)], crs=CRS)
    area.to_file(tmp_path / "area.gpkg")
    buildings, metrics = mended(labels, area=str(tmp_path / "area.gpkg"))
    assert metrics["common_shift"]["dx_m"] < -4 and not metrics["warnings"]
    columns = ["status", "reason", "dx_m", "dy_m"]
    assert [*buildings.loc["far", columns]] == ["kept", "no_data", 0, 0]
    assert [*buildings.loc["new", columns[:2]]] == ["moved", "newer"]
    row = buildings[buildings.index.str.startswith("row")]
    assert row.area.sum() - row.union_all().area < 1 and np.ptp(row.dx_m) < 0.02


def test_a_map_with_half_of_its_buildings_far_off_is_said_not_to_fit(hamlet, finished, mended):
    labels = gpd.read_file(hamlet.truth).to_crs(CRS)
    astray = labels.index[labels.building.notna()][::2]
    labels.loc[astray, "geometry"] = labels.geometry[astray].translate(30, 0)
    [warning] = mended(labels)[1]["warnings"]
    assert warning.startswith("The map does not fit the photo") and "buildings" in warning
    assert not read_metrics(finished)["warnings"]
