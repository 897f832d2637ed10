import shapely

from mapmend.core.classes import BASE_CLASSES
from mapmend.dags.planning.survey import LabelSample
from mapmend.pipeline.parts import hosts

from support import features, houses


def test_a_part_has_the_outermost_label_as_its_host_and_a_copy_the_one_with_the_lowest_id():
    house, neighbour = shapely.box(0, 0, 10, 10), shapely.box(7, 0, 17, 10)
    wing, stair, land = shapely.box(0, 0, 5, 11), shapely.box(0, 10, 1, 11), house.buffer(50)
    labels = features([stair, wing, house, house, neighbour, land])
    labels = labels.assign(id=["1", "2", "10", "9", "3", "4"], visible=[True] * 5 + [False])
    assert [*hosts(labels)] == [3, 3, 3, 3, 4, 5]


def test_parts_make_a_town_look_neither_smaller_nor_attached():
    town = houses()
    labels = features([*town, *shapely.buffer(town, -3)])
    sample = LabelSample.of([labels], BASE_CLASSES, shapely.box(0, 0, 1024, 1024))
    assert [*sample.labels.geometry] == [*town]
