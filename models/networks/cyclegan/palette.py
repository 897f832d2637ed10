"""Map pictures: white ground, magenta buildings with red outlines, and cyan roads.

Each plane is an ink that takes away one of red, green and blue, so every picture has one reading.
A picture's channels run from -1 to 1.
"""

from torch import Tensor

from ...bundle import OUTPUTS

INKS = "road", "building", "outline"
"""The planes that take away red, green and blue."""


def paint(planes: Tensor) -> Tensor:
    return 1 - 2 * planes[:, [OUTPUTS.index(ink) for ink in INKS]]


def read(picture: Tensor) -> Tensor:
    """Each plane's probability."""
    return (1 - picture[:, [INKS.index(plane) for plane in OUTPUTS]]) / 2
