import json
from datetime import date

import pytest
import shapely

from mapmend.core.classes import BASE_CLASSES
from mapmend.sources.labels.partition import partition
from mapmend.sources.labels.since import first_day
from mapmend.tiling.grid import WGS84, Grid, project
from mapmend.tiling.schema import LABELS
from mapmend.tiling.stores import VectorStore


@pytest.mark.parametrize(
    ("value", "day"),
    [
        *[(text, "2021-01-01") for text in ("2021", "~2021", "after 2021", "2023;2021", "2021-23")],
        *[(text, "2021-01-01") for text in ("2021..2023", "2021-2023", 2021, 2021.0)],
        *[(text, "2021-03-15") for text in ("2021-03-15", "2021/3/15 10:00", 20210315)],
        (date(2021, 3, 15), "2021-03-15"),
        *[(text, "2021-03-15") for text in ("3/15/2021", "15.03.2021")],
        ("4/3/2021", "2021-03-04"),
        ("2021-03", "2021-03-01"),
        ("late 1920s", "1920-01-01"),
        ("mid C17..late C18", "1600-01-01"),
        *[(text, "") for text in ("before 2023", "1200 BC", "..2023")],
        *[(text, "2024-05-06") for text in (None, "", 0, 9999, float("nan"), "unknown")],
    ],
)
def test_a_stated_start_gives_its_earliest_day_and_else_the_day_of_mapping_counts(value, day):
    assert first_day({"start_date": value}, created="2024-05-06") == day


def test_only_columns_of_the_year_built_count():
    for name in "START_DATE", "YearBuilt", "YR_BLT", "ACT_YR_BLT", "cnstrct_yr", "YearBuilt1":
        assert first_day({name: 2021}) == "2021-01-01"
    for name in "year", "EFF_YR_BLT", "last_edited_date", "end_date":
        assert first_day({name: 2021}) == ""


@pytest.mark.parametrize("name", ["map.osm", "reply.json"])
def test_an_osm_way_at_version_1_dates_from_its_edit(tmp_path, name):
    corners = [(-118.0, 34.0), (-117.9999, 34.0), (-117.9999, 34.0001)]
    nodes = [
        {"type": "node", "id": n, "lon": x, "lat": y} for n, (x, y) in enumerate(corners, start=1)
    ]
    edit, tags = {"timestamp": "2024-05-06T07:08:09Z"}, {"building": "yes"}
    ways = [
        {"id": 1, "version": 1, **edit, "tags": tags},
        {"id": 2, "version": 2, **edit, "tags": tags},
        {"id": 3, "version": 1, "tags": tags},
        {"id": 4, "version": 1, **edit, "tags": tags | {"start_date": "1950"}},
    ]
    elements = [*nodes, *(way | {"type": "way", "nodes": [1, 2, 3, 1]} for way in ways)]
    path = tmp_path / name
    path.write_text(json.dumps({"elements": elements}) if "json" in name else as_xml(elements))
    store = VectorStore(tmp_path / "store", Grid("EPSG:32611", 1.0, 2048), LABELS)
    area = project(shapely.Point(corners[0]).buffer(0.001), WGS84, store.grid.crs)
    (block,) = partition([path], BASE_CLASSES, area, store).blocks
    assert [*store.read(block).since] == ["2024-05-06", "", "", "1950-01-01"]


def as_xml(elements):
    lines = []
    for one in elements:
        names = one.keys() - {"type", "tags", "nodes"}
        lines += [f"<{one['type']}", *(f'{name}="{one[name]}"' for name in names), ">"]
        lines += [f'<nd ref="{node}"/>' for node in one.get("nodes", [])]
        lines += [f'<tag k="{key}" v="{value}"/>' for key, value in one.get("tags", {}).items()]
        lines.append(f"</{one['type']}>")
    return f'<osm version="0.6">{" ".join(lines)}</osm>'
