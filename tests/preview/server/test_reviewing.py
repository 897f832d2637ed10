"""The review, over real sockets."""

import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import requests

from mapmend.dags import Job, commands, run
from mapmend.results.review import Review

from support import GRID, Reviewer, at, read_map, read_metrics, serving, tile_of


def test_decisions_come_only_from_the_page_and_outlive_a_kill(copy):
    with serving(copy) as (process, url):
        state = requests.get(at(url, "page/state"))
        ours = {"Origin": url.split("/?")[0]}
        assert "Access-Control-Allow-Origin" not in state.headers
        assert requests.get(state.url, headers={"Host": "rebound.example"}).status_code == 400

        def post(body, headers=ours):
            return requests.post(at(url, "page/review"), json=body, headers=headers).status_code

        assert (
            requests.post(at(url, "page/review?run=other"), json={"moves": False}).status_code
            == 409
        )
        assert post({"moves": False}, {"Origin": "http://127.0.0.1:9"}) == 403
        assert post({"moves": "no"}) == 400 and not (copy / "review.jsonl").exists()
        (copy / "review.jsonl").write_text('{"class": "buil')  # as a crash leaves it
        queue, block = [], -1
        while (part := requests.get(at(url, f"page/queue/{block + 1}")).json())["features"]:
            queue, block = queue + part["features"], part["block"]
        for feature in queue[::4]:
            body = {"kind": feature["properties"]["class"], "id": feature["properties"]["id"]}
            assert post(body | {"decision": "rejected"}) == 200
        assert post(body | {"id": "gone", "decision": None}) == 404
        process.kill()
    expected = read_map(copy, "changes").index
    assert sorted(feature["properties"]["id"] for feature in queue) == sorted(expected)
    saved = Review(copy / "review.jsonl", GRID.crs)
    assert [name[2] for name in saved.names] == [f["properties"]["id"] for f in queue[::4]]


def test_clients_at_once_are_all_answered_and_the_first_decision_stands(copy):
    with serving(copy) as (_, url), ThreadPoolExecutor(3) as clients:
        reviewers = [Reviewer(url, name) for name in ("Ana", "Ben", "Cy")]
        changes = reviewers[0].queue()[:10]
        reviewers[0].post(moves=False)

        def work(reviewer):
            won = []
            for change in changes:
                reviewer.get("page/state")
                reviewer.get("tiles/map/{}/{}/{}".format(*tile_of(*change["at"], 16)))
                decision = "accepted" if reviewer.name == "Ana" else "rejected"
                if reviewer.decide([change], decision, seen=None)["saved"]:
                    won.append((change["id"], reviewer.name, decision))
            return won

        winners = [one for won in clients.map(work, reviewers) for one in won]
    entries = Review(copy / "review.jsonl", GRID.crs).entries
    assert {*winners} == {(e.name[2], e.reviewer, e.decision) for e in entries}
    assert len({(e.name, e.decision) for e in entries}) == len({e.name for e in entries}) == 10


def test_after_a_review_the_report_counts_what_the_files_hold(copy, job_file, scheduler):
    job = Job.load(job_file, scheduler=scheduler, rounds=1, add_above=0.6)  # leaves candidates
    before = run(job, copy)
    with serving(copy) as (_, url):
        reviewer = Reviewer(url, "Ana")
        reviewer.decide(reviewer.queue(order="surest")[:20], "accepted")
        assert reviewer.get("page/progress").json()["precision"] is None
        sample = reviewer.queue(order="sample")
        reviewer.decide(sample[:40], "accepted")
        reviewer.decide(sample[40:], "rejected")
        stated = reviewer.get("page/progress").json()["precision"]
        candidates = reviewer.queue(changes="candidate")
        reviewer.decide(candidates[:3], "accepted")
        reviewer.decide(candidates[3:5], "rejected")
    commands.export(copy, workers=1)
    report, metrics = (copy / "report.html").read_text(), read_metrics(copy)
    assert "is 80% (95% interval" in stated and "40 of a random 50" in stated and stated in report
    assert metrics["map"] != before["map"] and metrics["review"]["rejected"] == 12

    cards = dict(re.findall(r'<div class="card \w+">([\w ]+)(.*?)</div>', report))
    changes = read_map(copy, "changes")
    for column, (kind, layer) in enumerate([("building", "buildings"), ("road", "roads")]):
        shown = {title: int(re.findall(r"\d+", text)[column]) for title, text in cards.items()}
        statuses = Counter(read_map(copy, layer).status)
        assert statuses == metrics["map"][layer]
        assert [shown["Added"], shown["Not seen"], shown["Kept"]] == [
            statuses["added"],
            statuses["unseen"],
            statuses["kept"],
        ]
        listed = Counter(changes.status[changes["class"] == kind])
        assert (shown["Misplaced"], shown["New outlines"]) == (listed["moved"], listed["reshaped"])
        assert shown["Misplaced"] + shown["Routine moves"] == statuses["moved"]
    assert {*changes.status[[one["id"] for one in candidates[:3]]]} == {"added"}
    left = len(read_map(copy, "candidates"))
    assert left == len(candidates) - 5 == sum(map(int, re.findall(r"(\d+) candidate", report)))
