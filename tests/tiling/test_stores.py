import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mapmend.tiling.grid import Box

from support import GRID, SCENE, pixels

edges, sides = st.integers(-1200, 1200), st.integers(1, 700)
boxes = st.builds(lambda x, y, w, h: Box(x, y, x + w, y + h), edges, edges, sides, sides)


def test_a_raster_reads_across_blocks_as_from_one_array(tmp_path):
    array = np.random.default_rng(0).integers(1, 255, (2, *SCENE.shape), np.uint8)
    store, world = pixels(tmp_path, "a", array), SCENE.pad(2000)
    whole = np.pad(array, ((0, 0), (2000, 2000), (2000, 2000)))

    @given(boxes)
    def check(box):
        assert np.array_equal(store.read(box), whole[box.within(world)])
        corner = GRID.from_pixels(np.array([box[:2]]) + 0.5)
        assert np.array_equal(store.sample(corner)[0], store.read(box)[:, 0, 0])

    check()
