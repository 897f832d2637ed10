import numpy as np
import pytest
from scipy import ndimage

from mapmend.models.bundle import Bundle
from mapmend.models.inference.engines import Engine
from mapmend.models.inference.poses import BEST, POSES, averaged, best_poses

BUNDLE = Bundle(encoder="resnet18", widths=(16, 16), bands=3, resolution=1, classes=("building",))


def test_a_prediction_in_every_pose_lands_on_the_imagery():
    noise = np.random.default_rng(0).normal(size=(1, 3, 64, 96))
    images = (128 + 250 * ndimage.gaussian_filter(noise, (0, 0, 2, 2))).clip(1, 255).astype("u1")
    for pose in POSES:
        seen = averaged(Engine("mock", 3, 1, np.copy), [pose]).predict(images)
        assert np.abs(seen - images.astype(int))[..., 3:-3, 3:-3].mean() < 0.5, pose


@pytest.mark.parametrize(("quarter_turns", "degrees"), [(0, 0), (1, -90), (3, 90)])
def test_the_best_poses_have_the_shadows_about_where_the_model_knows_them(quarter_turns, degrees):
    def knows_shadows_in_the_east(images):
        has_shadow = np.roll(images, -8, 3) < 40
        return (np.where(has_shadow, 255, 100) * (images > 160)).astype(np.uint8)

    image = np.full((3, 32, 32), 100, np.uint8)
    image[:, 12:20, 8:16], image[:, 12:20, 16:24] = 200, 10
    flight = np.rot90(np.tile(image, (8, 8)), quarter_turns, (1, 2)).copy()
    poses = best_poses(Engine("mock", 3, 1, knows_shadows_in_the_east), BUNDLE, [flight])
    assert len(poses) == BEST
    for pose in poses:
        wanted = degrees + 180 * pose.is_mirrored
        assert abs((pose.degrees - wanted + 180) % 360 - 180) <= 60, pose
