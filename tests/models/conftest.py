from dataclasses import replace

import numpy as np
import pytest

from mapmend.core.classes import BUILDING, CLASSES
from mapmend.models.training.sampler import Sample, Sampler, centres


@pytest.fixture
def sampler(tmp_path):
    """Bright squares are buildings; only the top half has weight."""
    squares = (np.indices((256, 256)) % 32 < 12).all(0)
    planes = np.stack([squares, ~squares, np.zeros_like(squares)])
    weight = np.zeros_like(planes)
    weight[:, :128] = True
    image = np.repeat(np.where(squares, 200, 60).astype(np.uint8)[None], 4, 0)
    arrays = image, np.packbits(planes, axis=0), np.packbits(weight, axis=0)
    paths, cells = [tmp_path / f"{name}.npy" for name in "itwc"], centres(*arrays[1:])
    for path, array in zip(paths, (*arrays, np.concatenate(cells))):
        np.save(path, array)
    return Sampler([Sample(*paths, tuple(map(len, cells)))], 3)


@pytest.fixture
def three_classes(monkeypatch):
    """The names of the classes, once a third with two more outputs is in the table."""
    outputs = "pond", "pond_outline"
    monkeypatch.setitem(CLASSES, "pond", replace(BUILDING, name="pond", outputs=outputs))
    return "building", "road", "pond"
