"""The review, over real sockets."""

import json

import requests

from mapmend.pipeline.review import Review

from support import GRID, read_map, serving


def test_decisions_come_only_from_the_page_and_outlive_a_kill(copy):
    with serving(copy) as (process, url):
        state = requests.get(f"{url}page/state")
        ours = {"X-Review-Token": state.json()["token"], "Origin": url.rstrip("/")}
        assert "Access-Control-Allow-Origin" not in state.headers
        assert requests.get(state.url, headers={"Host": "rebound.example"}).status_code == 400

        def post(body, headers=ours):
            return requests.post(f"{url}page/review", json=body, headers=headers).status_code

        assert post({"moves": False}, {}) == 403
        assert post({"moves": False}, ours | {"Origin": "http://127.0.0.1:9"}) == 403
        assert post({"moves": "no"}) == 400 and not (copy / "review.jsonl").exists()
        (copy / "review.jsonl").write_text('{"class": "buil')  # as a crash leaves it
        queue, block = [], -1
        while (part := requests.get(f"{url}page/queue/{block + 1}").json())["features"]:
            queue, block = queue + part["features"], part["block"]
        for feature in queue[::4]:
            properties, (lon, lat) = feature["properties"], feature["at"]
            body = {"kind": properties["class"], "id": properties["id"], "lon": lon, "lat": lat}
            assert post(body | {"decision": "rejected"}) == 200
        assert post(body | {"id": "gone", "decision": None}) == 404
        process.kill()
    changes = read_map(copy, "changes").query("status != 'moved'")
    reshapes = json.loads((copy / "reshapes.geojson").read_text())["features"]
    expected = [*changes.index, *(feature["properties"]["id"] for feature in reshapes)]
    assert sorted(feature["properties"]["id"] for feature in queue) == sorted(expected)
    saved = Review(copy / "review.jsonl", GRID.crs)
    assert [name[2] for name in saved.names] == [f["properties"]["id"] for f in queue[::4]]
