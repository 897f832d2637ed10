import json
import re

import pytest
from changed import changed_view, exported

from mapmend.results.writers.osm import tasks
from mapmend.results.writers.osm.tasks import maproulette, osm_object


@pytest.mark.parametrize(
    ("name", "tags", "expected"),
    [
        ("relation/3", {}, "relation/3"),
        ("way/-3", {}, None),
        ("7", {"name": "A"}, None),
        ("7", {"osm_id": 7}, None),
        ("7", {"OSM_ID": 7.0, "osm_type": "ways_poly"}, "way/7"),
        ("7", {"osm_id": 7, "osm_type": "R"}, "relation/7"),
        ("-7", {"osm_id": -7}, "relation/7"),
        ("7", {"osm_id": "7", "osm_way_id": None}, "relation/7"),
        ("x", {"osm_id": None, "osm_way_id": "8"}, "way/8"),
    ],
)
def test_the_openstreetmap_object_is_found_in_the_usual_columns(name, tags, expected):
    assert osm_object(name, tags) == expected


def read(path):
    lines = path.read_bytes().split(b"\x1e")[1:]
    return [json.loads(line)["features"][0]["properties"] for line in lines]


def test_tasks_fill_files_under_the_limit_and_none_is_left_over(tmp_path, monkeypatch):
    finished = exported(changed_view(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr(tasks, "MOST_TASKS", 3)
        *files, _ = maproulette(finished, tmp_path)
    assert [path.name for path in files] == ["maproulette.geojson", "maproulette-2.geojson"]
    first, second = map(read, files)
    [path, _] = maproulette(finished, tmp_path)
    assert len(first) == 3 and read(path) == first + second and not files[1].exists()


def test_the_challenge_shows_each_instruction_and_tells_the_tasks_apart(tmp_path):
    path, settings = maproulette(exported(changed_view(tmp_path)), tmp_path)
    challenge, asked = json.loads(settings.read_text()), read(path)
    [quoted] = re.findall("{{(.*?)}}", challenge["instruction"])
    assert all(task[quoted].startswith("The imagery") for task in asked)
    assert len({task[challenge["osmIdProperty"]] for task in asked}) == len(asked) == 4
