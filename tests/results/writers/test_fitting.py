import numpy as np
import shapely

from mapmend.core.classes import BUILDING
from mapmend.results.writers.fitting import trimmed

from support import features


def test_an_addition_that_meets_no_label_keeps_all_of_its_parts():
    both = shapely.box(0, 0, 10, 10) | shapely.box(20, 0, 29, 10)
    far = features([shapely.box(100, 0, 110, 10)])
    assert trimmed(BUILDING, np.array([both]), ["a"], far)[0].equals(both)
