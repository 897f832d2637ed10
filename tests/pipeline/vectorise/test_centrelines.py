import numpy as np
import pytest
import shapely

from mapmend.core.classes import BASE_CLASSES
from mapmend.pipeline.evaluate.scores import score_lines
from mapmend.pipeline.evidence import widths
from mapmend.pipeline.topology import clusters, loose_ends
from mapmend.tiling.rasterise import draw

from support import GRID, SCENE, features, pixels, probabilities


@pytest.mark.parametrize(("sure", "ends"), [(255, 3), (130, 2)])
def test_a_short_dead_end_goes_if_it_is_only_faintly_seen(trace, tmp_path, sure, ends):
    streets = [(100, 300), (400, 300)], [(250, 300), (250, 360)]
    main, side = (probabilities(roads=shapely.linestrings([line])) for line in streets)
    assert loose_ends(trace(tmp_path, np.maximum(main, side.clip(0, sure)))[1]).sum() == ends


def test_roads_are_connected_through_junctions_and_block_edges(trace, tmp_path):
    truth = shapely.linestrings([[(112, 112), (912, 912)], [(100, 700), (900, 300)]])
    truth = np.r_[truth, [shapely.Point(512, 512).buffer(150).exterior]]
    _, detections = trace(tmp_path, probabilities(roads=truth))
    assert clusters(detections).max() == 0 and loose_ends(detections).sum() == 4
    assert score_lines(detections, truth, truth[:0], shapely.box(0, 0, 1024, 1024)).f1 > 0.995


@pytest.mark.parametrize(("faint", "pieces"), [(40, 1), (0, 2)])
def test_a_gap_is_bridged_if_the_road_is_faintly_seen_there(trace, tmp_path, faint, pieces):
    array = probabilities(roads=shapely.linestrings([[(100, 500), (900, 500)]]))
    array[:, :, 495:525] = array[:, :, 495:525].clip(0, faint)
    assert clusters(trace(tmp_path, array)[1]).max() + 1 == pieces


def test_a_crossing_is_one_node_a_spur_goes_and_a_width_is_measured(trace, bundle, tmp_path):
    streets = [(100, 300), (400, 300)], [(200, 200), (290, 400)], [(350, 300), (350, 306)]
    roads = features(roads=shapely.linestrings(streets)).assign(width_m=[12, 6, 6])
    array = draw(roads, BASE_CLASSES, GRID, SCENE) * np.uint8(255)
    _, detections = trace(tmp_path, array)
    assert len(detections) == loose_ends(detections).sum() == 4
    measured = widths(features(roads=detections), pixels(tmp_path, "probabilities", array), bundle)
    assert sorted(measured) == pytest.approx([6, 6, 12, 12], abs=1)
