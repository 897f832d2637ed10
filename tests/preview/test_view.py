"""A class that the preview has never heard of is drawn, counted, reviewed and reported."""

from dataclasses import replace

import geopandas as gpd
import numpy as np
import pytest
import shapely
from changed import exported, view_of
from pydantic import ValidationError

from mapmend.core.classes import BASE_CLASSES, BUILDING, CLASSES, ROAD
from mapmend.core.status import Status
from mapmend.dags.reporting.metrics import class_changes
from mapmend.dags.reporting.progress import JobProgress
from mapmend.pipeline.metrics import MappedGround, Metrics
from mapmend.pipeline.vectorise.detections import new_features
from mapmend.preview.server.features import find
from mapmend.preview.server.messages import DecisionRequest, FeatureRequest, Selection
from mapmend.preview.server.reviewing import Desk
from mapmend.preview.server.state import page_state
from mapmend.preview.tiles import vectors
from mapmend.results.pictures import rasters
from mapmend.results.pictures.window import Window
from mapmend.results.report.digest import Digest
from mapmend.results.report.page import write_report
from mapmend.results.writers.formats import ExportOptions
from mapmend.tiling.grid import WGS84, Block, project
from mapmend.tiling.stores import RasterStore, join

from support import GRID, tile_of

PARKING = replace(
    BUILDING,
    name="parking",
    layer="parking_lots",
    outputs=("parking", "parking_outline"),
    colour=(10, 200, 30),
)
BLOCK = Block(0, -1)
LOT = shapely.box(200, 200, 230, 230)
LON, LAT = project(LOT.centroid, GRID.crs, WGS84).coords[0]


@pytest.fixture
def view(tmp_path, monkeypatch):
    """A run of one block, with an addition of each class in one spot."""
    monkeypatch.setitem(CLASSES, PARKING.name, PARKING)

    def raster(name, values):
        store = RasterStore(tmp_path, name, GRID, len(values))
        store.write(BLOCK, np.tile(np.reshape(values, (-1, 1, 1)), (1, 512, 512)))
        return store

    shapes = {
        BUILDING: shapely.box(210, 210, 220, 220),
        ROAD: shapely.LineString([(100, 190), (300, 190)]),
        PARKING: LOT,
    }
    additions = join([new_features(c, np.array([shape], object)) for c, shape in shapes.items()])
    raster("image", [90, 90, 90])
    return view_of(
        tmp_path,
        additions.assign(confidence=0.9, predicted_width_m=7.0),
        (*BASE_CLASSES, PARKING),
        probabilities=raster("probabilities", [50, 255, 100, 200, 0]),
    )


def test_it_is_drawn_in_its_colour_and_as_a_dot_of_its_own(view, decoded):
    picture = rasters.draw(view, "confidence", Window.around(LON, LAT, 100, GRID))
    assert picture.getpixel((128, 128)) == (*PARKING.colour, 200)
    for detail, shape in (True, "Polygon"), (False, "Point"):
        tile = tile_of(LON, LAT, 14 if detail else 11)
        served = decoded(vectors.tile(view, "map", Window.tile(*tile, GRID), detail), tile)
        shapes = dict(zip(served["class"], served.geom_type))
        assert shapes == {"building": shape, "road": "LineString", "parking": shape}


def test_the_page_is_told_of_it(view):
    state = page_state(
        replace(view, mapped={"parking": LOT}),
        JobProgress(finished=False, stopped=None, stages=[], state="running", command=None),
    ).to_json()
    assert [entry["layer"] for entry in state["classes"]] == ["buildings", "roads", "parking_lots"]
    assert state["classes"][2]["geometry"] == "polygon"
    building, _, parking = (entry["mapped"] for entry in state["classes"])
    assert building is None and shapely.geometry.shape(parking).contains(shapely.Point(LON, LAT))


def test_it_is_reviewed_only_in_a_job_that_has_it(view):
    queued = {f["properties"]["class"]: f for f in Desk().queue(view, Selection(), 0).features}
    body = {"kind": "parking", "id": queued["parking"]["properties"]["id"]}
    named = FeatureRequest.model_validate(body | {"lon": LON, "lat": LAT}, context=view.classes)
    body["decision"] = "rejected"
    with pytest.raises(ValidationError, match="Input should be 'building' or 'road'"):
        DecisionRequest.model_validate(body, context=BASE_CLASSES)
    request = DecisionRequest.model_validate(body, context=view.classes)
    assert Desk().decide(view, [request], "")
    assert find(view, "dropped", named)["properties"]["review"] == "rejected"


def test_it_is_counted_and_charted_in_the_report(view):
    digest = Digest(exported(view))
    assert digest.counts["parking_lots"] == {Status.ADDED: 1}
    first_round = {"round": 1, "training": {"steps": 0}, "agreement_iou": {"parking": 0.5}}
    metrics = Metrics(
        version="0",
        result="",
        models="",
        job={"add_above": 0.5},
        attribution=None,
        labels_date=None,
        grid={"crs": GRID.crs, "resolution": 1, "blocks": 1},
        area_km2=0.26,
        scenes=[],
        given={},
        skipped=[],
        common_shift={"dx_m": 0, "dy_m": 0},
        rounds=[first_round | digest.counts],
        calibration={"parking": {"odds": [0], "examples": 20, "tenths": [(0.5, 0.6)]}},
        stopped="",
        map=digest.counts,
        review={},
        moves_applied=True,
        changes={one.layer: class_changes(one, digest, False, {}) for one in view.classes},
    )
    write_report(view, digest, metrics)
    report = view.folder.report.read_text()
    for text in "<br>1 parking", "<h3>Parking lots<", ".parking {":
        assert text in report
    write_report(replace(view, mends=False), digest, metrics)
    assert "Hit rate of parking lots" in view.folder.report.read_text()

    view = replace(view, mapped={"parking": LOT})
    extent = {"parking_lots": MappedGround(area_km2=0.0009, share=0.0034)}
    for mends in True, False:
        partly = metrics.model_copy(update={"mapped_ground": extent})
        write_report(replace(view, mends=mends), digest, partly)
        report = view.folder.report.read_text()
        assert "parking lots on 0.0009 km² (under 1%)" in report
        assert report.count('"line mapped"') == 1 and ("is not calibrated" in report) == mends


def test_beside_buildings_an_own_class_has_its_pictures_squares_and_tasks(view, tmp_path):
    view = replace(view, classes=(*BASE_CLASSES, replace(PARKING, is_own=True)))
    examples = Digest(finished := exported(view)).examples
    areas = {kind: round(one["The surest additions"][0].area_m2) for kind, one in examples.items()}
    assert areas == {"building": 100, "parking": 900}
    paths = ExportOptions(["grid"]).write(finished, tmp_path)
    assert [path.name for path in paths] == ["missing.geojson", "missing-parking_lots.geojson"]
    assert [gpd.read_file(path).missing.tolist() for path in paths] == [[1], [1]]

    view.map.features.write(BLOCK, view.map.features.read(BLOCK).assign(status="unseen"))
    tasks = ExportOptions(["maproulette"]).write(exported(view), tmp_path)[0].read_text()
    assert "does not show this parking feature." in tasks and "show this building." in tasks
