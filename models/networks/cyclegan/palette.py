"""Map pictures: white ground, magenta buildings with red outlines, and cyan roads.

Each plane is an ink that takes away one of red, green and blue, so every picture has one reading.
A picture's channels run from -1 to 1. With three inks, there is room for the base classes only.
"""

from torch import Tensor

from ....core.classes import BASE_CLASSES, BUILDING, ROAD, planes

BUILDING_PLANE, OUTLINE_PLANE = planes(BASE_CLASSES)[BUILDING]
[ROAD_PLANE] = planes(BASE_CLASSES)[ROAD]
INKS = [ROAD_PLANE, BUILDING_PLANE, OUTLINE_PLANE]
"""The planes that take away red, green and blue."""
CHANNELS = [INKS.index(plane) for plane in range(len(INKS))]
"""The picture's channel for each plane."""


def to_picture(probabilities: Tensor) -> Tensor:
    """Return the RGB map pictures of probabilities. Both are (crops, 3, rows, columns)."""
    return 1 - 2 * probabilities[:, INKS]


def to_probabilities(picture: Tensor) -> Tensor:
    """Return each plane's probability in map pictures. It undoes `to_picture`."""
    return (1 - picture[:, CHANNELS]) / 2
