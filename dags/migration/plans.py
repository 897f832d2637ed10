"""The plans of version 1. Commits 25aeef1 and d2578c0 wrote them, the first with fewer members."""

from typing import Any

from ...core.files import read_whole_json
from ...core.folder import RunFolder
from ...models.bundle import Bundle
from ...models.inference.views import AS_IT_IS, View
from ...tiling.rasterise import VALIDATION_CELL_M
from ..jobs.job import Job
from ..jobs.plan import Plan
from ..jobs.value import digest_of

Stored = dict[str, Any]
"""The members of a `plan.json` of version 1."""
CODE = "version 1"
"""Stands for the digest of the code that made such a plan."""
LATER_MEMBERS: Stored = {
    "versions": {},
    "later_scenes": [],
    "label_history": {},
    "layers": [],
    "surveyed": False,
    "view": {},
    "mapped_wkt": {},
    "validation_cell_m": VALIDATION_CELL_M,
    "reviewed": [],
    "sample_size": 0,
    "sample": None,
    "exact_margins": True,
}
"""What the members mean that 25aeef1 did not write."""


def version_1_plan(folder: RunFolder) -> Stored | None:
    """Return all the members of a folder's plan, if that is of version 1."""
    members = read_whole_json(folder.plan) if folder.root.is_dir() else None
    return LATER_MEMBERS | members if members and "site" not in members else None


def stored_plan(folder: RunFolder) -> Plan:
    """Return the plan that a folder of any format records, and change nothing there."""
    if stored := version_1_plan(folder):
        folder.check()
        return upgraded(stored)
    return Plan.read(folder)


def upgraded(stored: Stored) -> Plan:
    """Return a plan of version 1 in the present format."""
    job, bundle, sample = Job(**stored["job"]), Bundle(**stored["bundle"]), stored["sample"]
    photos = [stored["scenes"], stored["later_scenes"]][: len(job.photos)]
    stamps, view = [scene["stamp"] for one in photos for scene in one], View(**stored["view"])
    streaming = {"sample_size": stored["sample_size"], "sample": sample["blocks"] if sample else ()}
    members = {
        "job": job,
        "as_of": stored["as_of"],
        "code": CODE,
        "site": {"grid": stored["grid"], "area_wkt": stored["area_wkt"], "photos": photos},
        "train_area_wkt": stored["train_area_wkt"],
        "labels": {
            "files": stored["labels"],
            "downloads": stored["downloads"],
            "layers": stored["layers"],
            "classes": bundle.feature_classes,
            "wanted_layers": job.layer,
            "id_column": job.id_column,
            "history": stored["label_history"],
            "are_repeatable": "labels" in stored["versions"],  # 25aeef1 chose ids otherwise
        },
        "recipe": {
            "bundle": bundle,
            "start": stored["start"],
            "reviewed": stored["reviewed"],
            "is_surveyed": stored["surveyed"],
            "steps": stored["steps"],
            "augmentation": stored["variety"],
            "validation_cell_m": stored["validation_cell_m"],
            "mapped_wkt": stored["mapped_wkt"],
            "views": [] if view == AS_IT_IS else [{"scenes": stamps, "view": view}],
        },
        "streaming": streaming if stored["streams"] else None,
    }
    plan = Plan.model_validate(members)
    return plan.replace(models=digest_of(plan.training_inputs, plan.recipe_settings))
