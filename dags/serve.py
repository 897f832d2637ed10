"""What the preview may see of a run, finished or not. Takes no lock."""

import time
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from ..core.files import read_json
from ..core.folder import RunFolder
from ..preview.view import View
from .executor.cluster import release_memory
from .planning.job import NAIP
from .planning.plan import Plan
from .workflow import SUMMARY, Round, Run

OSM_CREDIT = "© OpenStreetMap contributors, ODbL 1.0 (https://www.openstreetmap.org/copyright)"
FRESH_S = 2


def notes(run: Run) -> dict[str, str]:
    """What every file of the map says of the labels that are in it."""
    if not (run.given.folder / SUMMARY).exists():
        return {}
    given = read_json(run.given.folder / SUMMARY)
    credit = {"attribution": OSM_CREDIT} if given["from_osm"] else {}
    return credit | ({"labels_date": given["date"]} if run.plan.job.rounds else {})


def view(last: Round) -> View:
    run, plan, final = last.run, last.run.plan, last.final
    rounds = [Round(run, number) for number in range(last.number, 0, -1)]
    maps = [final.mended, final.mended_with(not run.moves), *(round.mended for round in rounds)]
    return View(
        folder=run.folder,
        area=plan.area & plan.imaged,
        blocks=final.map_blocks,
        scenes=plan.scenes,
        image=run.image,
        source=run.source,
        seen=next((round.seen for round in rounds if round.seen.folder.exists()), last.seen),
        given=run.given,
        maps=maps if plan.job.rounds else [final.found],
        mends=bool(plan.job.rounds),
        keeps_pixels=not plan.streams,
        moves=run.moves,
        moved_over_m=plan.job.moved_over_m,
        odds=tuple(last.odds.items()),
        imagery_credit="Imagery: USDA NAIP" if NAIP in plan.job.imagery else "",
        labels_credit=notes(run).get("attribution", ""),
    )


def serve(out: str | Path, host: str, port: int, ready: Callable[[str], None]) -> None:
    from ..preview.server import app as server
    from .reporting.status import standing

    folder = RunFolder(out)
    Plan.read(folder)

    @lru_cache(1)
    def plan(_saved: int) -> Plan:
        return Plan.read(folder)

    def run() -> Run:
        return Run(folder, plan(folder.plan.stat().st_mtime_ns))

    @lru_cache(1)
    def current(*_moment: float) -> View:
        release_memory()
        return view(run().rounds()[-1])

    def look() -> View:
        return current(time.monotonic() // FRESH_S)

    server.serve(look, lambda: standing(run()), host, port, ready)
