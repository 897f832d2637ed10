import pytest

from mapmend.sources.imagery.dates import date_in
from mapmend.sources.imagery.scenes import find_scenes

from geodata import write_scene


@pytest.mark.parametrize(
    ("name", "date"),
    [
        ("m_3211605_ne_11_060_20200415_20200601", "2020-04-15"),
        ("6484_1995_2022-06-01", "2022-06-01"),
        ("naip_2022", "2022"),
        ("scan_1995_12", "1995"),
        ("ortho_2022_0417", "2022"),
        ("winter_2021-2022", "2021"),
        ("ortho_6484_1995_2022", "2022"),
        ("ortho_2022_6484_1995", "2022"),
        ("2018_ortho_E6484N2005", "2018"),
        ("ortho_6484_1995", None),
        ("ortho_2010_6484_2020", None),
        ("x2001_y2002", None),
        ("2015_edited_2020", None),
        ("22978945_15", None),
        ("tile_0_2049", None),
    ],
)
def test_the_date_comes_from_the_name_unless_that_leaves_it_open(name, date):
    assert date_in(name) == date


def test_scenes_without_a_date_come_last_and_say_so(tmp_path):
    for name in "a_7000_2018", "b_7000_2022", "c_2010":
        write_scene(tmp_path / f"{name}.tif")
    scenes = find_scenes([str(tmp_path)])
    assert [scene.name[0] for scene in scenes] == [*"cba"] and "no date" in scenes[1].notes[0]
