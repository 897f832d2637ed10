import numpy as np
import pytest
import shapely

from mapmend.core.classes import BUILDING
from mapmend.pipeline.changes.calibration import Calibration
from mapmend.pipeline.changes.inputs import Evidence
from mapmend.pipeline.changes.reshape import differences, opened, reshaped
from mapmend.pipeline.mend.block import unjudged
from mapmend.pipeline.mend.polygons import judge_polygons

from support import GRID, SCENE, features, pixels, probabilities, sharpened

HOUSE, NEXT_DOOR, NONE = shapely.box(0, 0, 12, 10), shapely.box(17, 0, 29, 10), shapely.Polygon()


def detected(*polygons):
    """A little too large and a little off, as a model draws them."""
    return shapely.transform(shapely.buffer(polygons, 0.4, join_style="mitre"), lambda xy: xy + 0.3)


def redrawn(footprint, detections, other=NONE):
    found = differences(np.array([footprint, other]), np.array([0]), detections, 1)
    wing, cut = (some[0].ground if some else NONE for some in found)
    return reshaped(footprint, wing, cut, other, 1)


def test_two_buildings_that_are_drawn_as_one_are_parted():
    parts = redrawn(shapely.box(0, 0, 29, 10), detected(HOUSE, NEXT_DOOR)).geoms
    assert sorted(np.round(part.bounds, 1).tolist() for part in parts) == [
        [0, 0, 12.7, 10],
        [16.9, 0, 29, 10],
    ]


def test_a_wing_stops_at_the_neighbours_wall():
    outline = redrawn(HOUSE, detected(shapely.box(0, 0, 19, 10)), NEXT_DOOR)
    assert outline.covers(HOUSE) and outline.area > 165 and (outline & NEXT_DOOR).area < 0.01


def test_a_building_that_was_built_again_gains_and_loses_at_once():
    built = shapely.box(0, 0, 8, 24)
    outline = redrawn(shapely.box(0, 0, 18, 10), detected(built))
    assert (outline & built).area > 0.8 * (outline | built).area


def test_nothing_is_proposed_for_a_detection_that_is_only_drawn_differently():
    assert redrawn(HOUSE, detected(HOUSE)) is None
    assert redrawn(HOUSE, np.array([], object)) is None


def test_two_labels_do_not_grow_onto_one_roof_and_none_ends_at_the_imagery_s_edge(bundle, tmp_path):
    west, east = shapely.box(100, 100, 105, 112), shapely.box(136, 100, 140, 112)
    labels = unjudged(features([west, east, shapely.box(200, -10, 212, 12)]))
    roofs = np.array([shapely.box(100, 100, 140, 112), shapely.box(200, 0, 212, 12)])
    image = pixels(tmp_path, "image", np.full((3, *SCENE.shape), 120, np.uint8))
    seen = pixels(tmp_path, "seen", sharpened(probabilities(roofs)))
    evidence = Evidence(image, seen, features(roofs), None, bundle)
    calibration = Calibration(additions={"weights": [0] * 5, "bias": 0})
    verdicts = judge_polygons(BUILDING, labels, GRID.polygon(SCENE), evidence, calibration)
    assert verdicts.reshapes.index.tolist() in ([0], [1]) and verdicts.unmapped.empty
    assert verdicts.reshapes.area.item() == pytest.approx(35.5 * 12, rel=0.03)


def test_a_sliver_that_an_overlay_left_with_a_line_opens_to_nothing():
    sliver = shapely.box(0, 0, 9, 1), shapely.LineString([(9, 0), (12, 0)])
    assert opened(np.array([shapely.GeometryCollection(sliver)]), 1)[0].is_empty
