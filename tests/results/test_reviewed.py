import shapely

from mapmend.models.bundle import Bundle
from mapmend.results.review import Review, record
from mapmend.results.reviewed import reviewed_features, reviewed_ground, with_reviewed
from mapmend.tiling.grid import WGS84, Box, project

from support import GRID, features


def house(place):
    return shapely.box(30 * place, 10, 30 * place + 12, 22)


def test_a_review_teaches_what_is_there_and_what_is_not(tmp_path):
    bundle = Bundle(encoder="", widths=(), bands=3, resolution=1, classes=("building", "road"))
    decisions = [
        *((0, "added", "accepted"), (1, "candidate", "accepted"), (2, "unseen", "rejected")),
        *((3, "added", "accepted"), (3, "candidate", "rejected"), (4, "unseen", "accepted")),
        *((5, "added", "accepted"), (5, "added", None), (6, "reshaped", "accepted")),
    ]
    for number, (place, status, decision) in enumerate(decisions):
        geometry = project(house(place), GRID.crs, WGS84).__geo_interface__
        entry = {"class": "building", "status": status, "id": str(number), "decision": decision}
        record(tmp_path / "review", entry | {"geometry": geometry})
    reviewed = reviewed_features(Review(tmp_path / "review", GRID.crs))
    known = reviewed_ground(reviewed, bundle, GRID, Box(0, -32, 210, 0))
    assert known[0, 16, 6::30].tolist() == [1, 1, 1, 1, 1, 0, 0] and not known[2].any()

    neighbour, street = shapely.box(102, 10, 114, 22), shapely.LineString([(96, 0), (96, 50)])
    labels = with_reviewed(features([house(2), house(4), neighbour], [street]), reviewed, bundle)
    assert sorted(labels.centroid.x.round()) == [6, 36, 66, 96, 108]
    assert labels.kind[labels.centroid.x.round() == 96].item() == "road"
