import geopandas as gpd
import numpy as np
import shapely

from mapmend.dags import Job
from mapmend.dags.jobs.site import CONTEXT_M
from mapmend.dags.planning.planner import make_plan


def test_a_jagged_area_is_covered_and_another_margin_makes_no_other_job(
    server, town, tmp_path, monkeypatch
):
    job = Job(imagery=town.photo, labels=[town.damaged, "osm"], encoder_weights="none")
    whole = make_plan(job).site
    points = np.resize([280, 281], 1000) * np.exp(2j * np.pi * np.arange(1000) / 1000)
    ring = shapely.Polygon(np.c_[points.real, points.imag] + whole.area.centroid.coords[0])
    gpd.GeoSeries([ring], crs=whole.grid.crs).to_file(tmp_path / "area.gpkg")
    stored = make_plan(job := job.replace(area=tmp_path / "area.gpkg"))
    exact = stored.site.area.buffer(CONTEXT_M, quad_segs=2)
    assert stored.site.surroundings.contains_properly(exact)

    monkeypatch.setattr("mapmend.dags.planning.sources.MARGIN_DEGREES", 0.003)
    assert make_plan(job).labels.downloads[0].query != stored.labels.downloads[0].query
    assert make_plan(job, stored).training_inputs == stored.training_inputs
