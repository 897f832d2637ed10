import numpy as np
import shapely

from mapmend.pipeline.doubts import doubted, ground_of
from mapmend.tiling.grid import Box
from mapmend.tiling.stores import join

from support import GRID, SCENE, features, pixels, probabilities

RIGHT, GONE, NEW, SURE, UNSURE, WING, CUT = (
    shapely.box(x, 500, x + 14, 520) for x in (100, 200, 300, 400, 500, 614, 714)
)
STANDING = shapely.box(600, 500, 614, 520), shapely.box(700, 500, 714, 520)


def test_all_that_contradicts_the_map_is_doubted_though_no_verdict_names_it(bundle, tmp_path):
    drawn = [RIGHT.buffer(0.8), GONE, STANDING[0], STANDING[1] | CUT]
    additions = features([SURE, UNSURE]).assign(chance=[0.9, 0.5])
    mended = join([features(drawn).assign(status="kept"), additions])
    roofs = np.array([RIGHT, NEW, SURE, UNSURE, STANDING[0] | WING, STANDING[1]])
    seen = pixels(tmp_path, "seen", probabilities(roofs))
    mask = doubted(mended, features(), bundle, seen, SCENE)

    def share(polygon):
        return mask[ground_of(features([polygon.buffer(-2)]), bundle, GRID, SCENE)].mean()

    assert min(map(share, (GONE, NEW, UNSURE, WING, CUT))) > 0.98
    assert max(map(share, (RIGHT, SURE))) == 0 and max(map(share, STANDING)) < 0.3
    assert not mask[2].any()
    south = Box(0, -512, 1024, 0)  # its edge runs through every house
    assert np.array_equal(doubted(mended, features(), bundle, seen, south), mask[:, 512:])
