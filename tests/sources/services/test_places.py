import pytest
import shapely

from mapmend.core.errors import InputError
from mapmend.sources.services.places import find_place

pytestmark = pytest.mark.usefixtures("pauses")
AREA = shapely.box(-96.04, 40, -96, 40.02)


def test_a_place_is_asked_for_once_and_must_have_an_outline(server, cache, pauses):
    server.add_place("Elm & Oak, NE", AREA)
    point = {"display_name": "A hamlet", "geojson": {"type": "Point"}}
    server.places["Elm & Oak, NE"].append(point)
    server.places["Hamlet"] = [point]
    for _ in range(2):
        assert find_place("Elm &  Oak, NE", server.url, cache, True).equals(AREA)
    [(_, query, headers)] = server.requests
    assert query["countrycodes"] == "us" and "mapmend/" in headers["User-Agent"] and pauses == [1]
    for name, cause in ("Hamlet", "A hamlet has no outline"), ("Nowhere", "Nothing is"):
        with pytest.raises(InputError, match=cause):
            find_place(name, server.url, cache, True)


@pytest.mark.parametrize(("kind", "word"), [("Point", "point"), ("MultiLineString", "line")])
def test_a_later_match_never_stands_in_for_the_best(server, cache, kind, word):
    server.add_place("Elm", AREA)
    server.places["Elm"].insert(0, {"display_name": "Elm, Ohio", "geojson": {"type": kind}})
    with pytest.raises(InputError, match=f"Elm, Ohio .* only a {word}.* Elm, United States, may"):
        find_place("Elm", server.url, cache, True)
