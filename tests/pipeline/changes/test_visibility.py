import numpy as np
import shapely

from mapmend.pipeline.changes.visibility import obstacles

from support import SCENE, pixels

GROUND = {"": (150, 140, 120), "canopy": (45, 75, 50), "shadow": (30, 35, 50), "no_data": (0, 0, 0)}
LAWN = 90, 140, 80


def test_each_obstacle_is_named_and_bare_ground_or_a_lawn_is_none(tmp_path):
    photo = np.full((3, *SCENE.shape), 130, np.uint8)
    for number, colour in enumerate([*GROUND.values(), LAWN]):
        photo[:, -70:-42, 100 * number + 30 : 100 * number + 62] = np.reshape(colour, (3, 1, 1))
    houses = [shapely.box(x, 50, x + 12, 62) for x in range(40, 500, 100)]
    shed, half_covered = shapely.box(40, 90, 44, 95), shapely.box(123, 50, 143, 62)
    found = obstacles(np.array([*houses, shed, half_covered]), pixels(tmp_path, "a", photo), False)
    assert [*found] == [*GROUND, "", "too_small", ""]


def test_in_a_wood_a_house_is_under_canopy_but_no_hall_is(tmp_path):
    photo = np.full((3, *SCENE.shape), 130, np.uint8)
    photo[:, -400:-220, 220:400] = np.reshape(GROUND["canopy"], (3, 1, 1))
    photo[:, -320:-300, 300:302] = 130  # a strip of roof
    house, hall = shapely.box(300, 300, 312, 320), shapely.box(300, 300, 330, 320)
    assert [*obstacles(np.array([house, hall]), pixels(tmp_path, "a", photo), False)] == [
        "canopy",
        "",
    ]
