"""Mending beside its baselines, and without each of its steps, all at equal training steps.

It uses a third of the Boston suburbs. The workers are threads of this process, so that a step can
be switched off here and the product needs no setting for it.
"""

import json
import shutil
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from distributed import LocalCluster

from mapmend.core.folder import RunFolder
from mapmend.dags import Job, run
from mapmend.dags.jobs.plan import Plan
from mapmend.models.training.validation import OUTLINE_RATIO

from answers import Answers
from changes import score
from harness import Bench, labels, main, scores, show
from mending import model_on_check, ruined, third

ROUNDS, STEPS = 2, 300
THRESHOLDS = 0.2, 0.35, 0.5
NO_ALIGNING = {"pipeline.align.offsets.OffsetField.at": lambda self, xy: np.zeros_like(xy)}
NO_WEIGHING = {"pipeline.doubts.INCOMPLETE": 2}
NO_DOUBTING = {"dags.stages.prepare.doubted": lambda *_: np.False_}


def _run(bench: Bench, name: str, changes: dict[str, Any], **settings: int) -> Path:
    given = labels(ruined(bench))[1::2]
    job = Job(imagery=third(bench)[0], labels=given, **settings)
    return _patched_run(job, bench.out / name, changes)


def _patched_run(job: Job, folder: Path, patches: dict[str, Any]) -> Path:
    with ExitStack() as stack:
        for target, value in patches.items():
            stack.enter_context(patch(f"mapmend.{target}", value))
        options = {"processes": False, "threads_per_worker": 1, "dashboard_address": None}
        cluster = stack.enter_context(LocalCluster(host="127.0.0.1", protocol="tcp", **options))
        run(job.replace(scheduler=cluster.scheduler_address), folder)
    return folder


def _variant(bench: Bench, name: str, changes: dict[str, Any]) -> None:
    place = bench.data / "boston"
    for first in [*bench.out.glob("loop-*/models/*/round-1/summary.json")][:1]:  # the same in all
        if not (folder := bench.out / f"loop-{name}").exists():
            with RunFolder(folder).claim():
                shutil.copytree(first.parent, folder / first.parent.relative_to(first.parents[3]))
    never_settled = {"pipeline.mend.tally.SETTLED_SHARE": -1}
    folder = _run(bench, f"loop-{name}", changes | never_settled, rounds=ROUNDS, steps=STEPS)
    figures = scores(folder, place, third(bench)[1])
    show(name, figures | Answers(folder, ruined(bench)).fates() | model_on_check(bench, folder))


def as_given(bench: Bench) -> None:
    """One long training on the damaged labels, and what that model sees at each threshold."""
    place, (scenes, area) = bench.data / "boston", third(bench)
    show("the labels as given", scores(ruined(bench), place, area))
    trained = _run(bench, "as-given", {}, rounds=0, steps=ROUNDS * STEPS)
    for threshold in THRESHOLDS:
        folder = bench.out / f"as-given-{threshold}"
        shutil.copytree(trained / "model", folder / "model", dirs_exist_ok=True)
        description = json.loads((path := folder / "model" / "model.json").read_text())
        description["thresholds"] |= {"building": threshold, "outline": OUTLINE_RATIO * threshold}
        path.write_text(json.dumps(description))
        imagery = (x for scene in scenes for x in ("--imagery", scene))
        seen, _ = bench.mapmend(f"{folder.name}-seen", "predict", folder / "model", *imagery)
        show(folder.name, scores(seen, place, area) | model_on_check(bench, folder))


def adding_alone(bench: Bench) -> None:
    _variant(bench, "adding-alone", NO_ALIGNING | NO_WEIGHING | NO_DOUBTING)


def no_weighing(bench: Bench) -> None:
    _variant(bench, "no-weighing", NO_WEIGHING)


def no_doubting(bench: Bench) -> None:
    _variant(bench, "no-doubting", NO_DOUBTING)


def aged_no_doubting(bench: Bench) -> None:
    """The second round of `changes.py glendale` again, trained on all that the first doubted."""
    if not (folder := bench.out / "glendale-no-doubting").exists():
        later = shutil.ignore_patterns(
            "[2-9]-*-*", "round-[2-9]", "outcome-[2-9].json", "metrics.json", "model"
        )
        shutil.copytree(bench.out / "glendale-changes", folder, ignore=later)
    _patched_run(Plan.read(RunFolder(folder)).job.replace(rounds=2), folder, NO_DOUBTING)
    score(Answers(folder, bench.out / "glendale-aged"))


def whole_loop(bench: Bench) -> None:
    _variant(bench, "whole-loop", {})


if __name__ == "__main__":
    main(__doc__, as_given, adding_alone, no_weighing, no_doubting, whole_loop, aged_no_doubting)
