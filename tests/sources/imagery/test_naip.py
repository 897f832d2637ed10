import json

import numpy as np
import pytest
import shapely

from mapmend.core.errors import InputError
from mapmend.sources.imagery import naip
from mapmend.sources.services.web import Services

from services import SECRET, item

pytestmark = pytest.mark.usefixtures("pauses")
AREA = shapely.box(-96.04, 40, -96, 40.02)


def scene_names(cache, area=AREA, year=None):
    return [scene.name for scene in naip.find_naip(area, year, Services(), cache)]


def test_each_part_gets_its_newest_year_unless_one_is_asked_for(server, cache):
    west, east = shapely.box(-97, 39, -96.02, 41), shapely.box(-96.02, 39, -95, 41)
    server.items = [item("w20", west, 2020), item("e21", east, 2021), item("w22", west, 2022)]
    server.items += [item("e19", east, 2019)]
    server.items[2]["properties"]["datetime"] = "2023-01-09T00:00:00Z"
    assert scene_names(cache) == scene_names(cache) == ["w22", "e21"] and len(server.requests) == 1
    assert scene_names(cache, year=2022) == ["w22"]
    with pytest.raises(InputError, match=r"not flown .* in 2018.* 2019, 2020, 2021, 2022"):
        scene_names(cache, year=2018)
    with pytest.raises(InputError, match="no NAIP"):
        scene_names(cache, shapely.box(2, 48, 2.1, 48.1))


@pytest.mark.parametrize("pages", [1, 2, 99])
def test_no_scene_is_lost_to_repeats_missing_links_or_failures(server, cache, monkeypatch, pages):
    monkeypatch.setattr(naip, "PAGE", 12)
    corners = np.mgrid[-96:-95.6:0.0625, 40:40.4:0.0625].reshape(2, -1).T
    server.items = [item(str(c), shapely.box(*c, *c + 0.0625)) for c in corners]
    server.pages, server.failing = pages, 0.2
    assert sorted(scene_names(cache, shapely.box(-96, 40, -95.6, 40.4))) == sorted(
        map(str, corners)
    )


def test_recorded_searches_are_understood(server, cache, data, monkeypatch):
    def recorded(name):
        text = (data / "stac" / f"{name}.response.json").read_text()
        page = json.loads(text)
        for link in page["links"]:
            link["href"] = f"{server.url}/stac/search"
        return page

    replies = server.script["/stac/search"]
    replies += [recorded("pc_naip_bbox_page1"), 504, recorded("pc_naip_bbox_page2")]
    replies += [recorded("pc_naip_intersects_all_years")]
    vermont = shapely.box(-73.21, 43.99, -73.12, 44.05)
    scenes = naip.find_naip(vermont, None, Services(), cache)
    assert [(s.date[:4], s.pixel_m, len(s.bands), s.signed) for s in scenes] == [
        ("2023", 0.3, 4, True)
    ] * 6
    assert len(scene_names(cache, vermont, 2011)) == 6
    replies += [recorded("earth_search_naip_search"), {"features": []}]
    monkeypatch.delenv("MAPMEND_TOKEN_URL")
    [scene] = naip.find_naip(shapely.box(-123.35, 42, -123.34, 42.01), None, Services(), cache)
    assert scene.path.startswith("s3://") and not scene.signed


def test_a_search_whose_addresses_hold_tokens_is_not_cached(server, cache):
    server.items = [item("a", AREA, href=f"{server.url}/a.tif?sig={SECRET}")]
    assert scene_names(cache) == ["a"] and not list(cache.folder.iterdir())
