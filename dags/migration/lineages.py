"""Finding the work folders of version 1, which are named by their lineage: a digest of the job."""

from pathlib import Path
from typing import Any, NamedTuple

from ...core.files import key, read_whole_json
from ...models.bundle import Bundle
from ...models.inference.views import AS_IT_IS, View
from ...pipeline.align.shift import CommonShift
from ...pipeline.mend.block import Policy
from ..jobs.job import Job
from .plans import Stored

BUNDLE_FIELDS = {
    *("format", "architecture", "paired", "encoder", "widths", "bands", "resolution", "classes"),
    *("mean", "deviation", "thresholds", "odds"),
}
"""Those that are in a lineage even at their defaults."""


class MapLineages(NamedTuple):
    """The lineages of the stages that made one map. Those of two photos are in their order."""

    imagery: list[str]
    registered: str
    seen: list[str]
    skill: str
    found: list[str]
    lattice: str
    changes: list[str]
    mended: str


class Lineages:
    """The lineages of one job's stages.

    Args:
        stored: The job's plan.
        work: Its folder of work.
    """

    def __init__(self, stored: Stored, work: Path) -> None:
        self.stored, self.work = stored, work
        self.job, self.bundle = Job(**stored["job"]), Bundle(**stored["bundle"])
        grid, bundle = stored["grid"], self.bundle
        self._ground = key(grid["crs"], grid["resolution"], grid["block_size"], stored["area_wkt"])
        self._network = (
            stored["start"],
            {
                **bundle.model_dump(include=BUNDLE_FIELDS),
                **bundle.model_dump(exclude_defaults=True),
            },
        )
        self.labels = self._labels()
        edges = self.find(_name("edges", self._imagery(is_final=False)[0], self.labels), True)
        summary = read_whole_json(edges / "summary.json") if edges and self.job.rounds else None
        self.shift = summary and CommonShift.model_validate(summary)
        mapped = [stored["mapped_wkt"], stored["validation_cell_m"]] if stored["mapped_wkt"] else []
        self._shift, self._mapped = (self.shift or CommonShift()).key, mapped
        self._models: list[str] = []

    def find(self, lineage: str, is_kept: bool = False) -> Path | None:
        """Return the folder of a lineage, if there is one.

        Args:
            lineage: The start of the folder's name. A revision may follow it.
            is_kept: Whether any release's result will do, and not only that of the plan's own.
        """
        plain, revised = self.work.glob(lineage), self.work.glob(f"{lineage}.{'?' * len(key())}")
        found = (
            [*plain, *revised] if is_kept else [*(revised if self.stored["versions"] else plain)]
        )
        return max(
            found,
            key=lambda one: (any(one.glob("summary.json")), one.stat().st_mtime),
            default=None,
        )

    def model(self, number: int) -> str:
        """Return the lineage of a round's model."""
        while (made := len(self._models)) < number:
            steps = self.stored["steps"]
            recipe = [self._lessons(made + 1), steps, self.stored["variety"], self.job.seed]
            self._models.append(
                _name(f"{made + 1}-model", *self._network, recipe if steps else None)
            )
        return self._models[number - 1]

    def mapping(self, number: int, policy: Policy | None = None) -> MapLineages:
        """Return those of a round's own map or, with the user's policy, of the published one."""
        stored, is_final, at = self.stored, policy is not None, f"{number}-"
        imagery, policy = self._imagery(is_final), policy or Policy()
        registered = _name("registered", *imagery)
        photos = [imagery[0], registered][: len(imagery)]
        view = View(**stored["view"])
        views = [] if view == AS_IT_IS else [view.model_dump()]
        model, precision = self.model(number), self.job.precision
        seen = [_name(f"{at}seen", model, photo, precision, *views) for photo in photos]
        is_whole = is_final or not (stored["train_area_wkt"] or stored["sample_size"])
        limit = None if is_whole else stored["train_area_wkt"]
        found = [_name(f"{at}found", one, limit) for one in seen]
        against = self.labels, self._shift, *self._mapped
        sample = stored["sample"]["blocks"] if stored["sample"] else ()
        lattice = _name(f"{at}lattice", _name(f"{at}votes", found[0], *against, *sample))
        skill = _name(f"{at}skill", seen[0], *against)
        changes = [_name(f"{at}changes", lattice, *found[1:count]) for count in (1, 2)]
        if is_final:
            skill, changes = (trial := self.mapping(number)).skill, trial.changes
        inputs: list[Any] = [lattice, policy.moves]
        if self.job.later:
            inputs += _name("similarity", registered), found[1], changes[1]
        if policy != Policy(policy.moves):
            inputs.append(policy._asdict())
        mended = _name(at + ("compared" if self.job.later else "mended"), *inputs)
        return MapLineages(imagery, registered, seen, skill, found, lattice, changes, mended)

    def calibration(self, number: int) -> str:
        """Return the lineage of the confidence of a round's detections."""
        return _name(f"{number}-calibration", self.mapping(number).mended, bool(self.job.rounds))

    def export(self, number: int, policy: Policy) -> str:
        """Return the lineage by which `metrics.json` names a published map."""
        job, final = self.job, self.mapping(number, policy)
        mended = [final.mended, job.moved_over_m, *["reshape"] * job.reshape]
        return _name(f"{number}-export", *(mended if job.rounds else final.found[-1:]))

    def _labels(self) -> str:
        stored, job = self.stored, self.job
        unkeyed, files = stored["label_history"].get("unkeyed", ()), stored["labels"]
        stamps = [stamp for stamp in files.values() if stamp not in unkeyed]
        stamps += [download["stamp"] for download in stored["downloads"]]
        layers = (layer for layer in stored["layers"] if layer.get("own_class"))
        own = [(layer["own_class"], files[layer["path"]], layer["name"]) for layer in layers]
        settings = {
            "layer": sorted({name.lower() for name in job.layer}),
            "id_column": job.id_column,
            "classes": [*own, *(declared.width_m for declared in job.classes.values())],
        }
        told = [{name: value} for name, value in settings.items() if value]
        further_classes = self.bundle.output_classes[2:]
        return _name(
            "labels", self._ground, stamps, stored["train_area_wkt"], *further_classes, *told
        )

    def _imagery(self, is_final: bool) -> list[str]:
        stored = self.stored
        only_streams = stored["streams"] and not stored["sample_size"]
        inputs = [self.bundle.bands, only_streams and [*self._network, self.job.precision]]
        if stored["sample_size"]:
            inputs.append(
                not is_final and (stored["sample"]["blocks"] if stored["sample"] else True)
            )
        photos = [stored["scenes"], stored["later_scenes"]][: len(self.job.photos)]
        stamps = ([[s["name"], s["stamp"], s["outline"]] for s in scenes] for scenes in photos)
        return [_name("imagery", self._ground, scenes, *inputs) for scenes in stamps]

    def _lessons(self, number: int) -> str:
        if number > 1:
            return _name(f"{number}-lessons", self.mapping(number - 1).mended)
        imagery, bundle = self._imagery(is_final=False), self.bundle
        inputs: list[Any] = [imagery[0], self.labels, self._shift, bundle.classes]
        inputs += (
            *(one.scale for one in bundle.definitions),
            *self._mapped,
            *self.stored["reviewed"],
        )
        if self.job.later:
            inputs.append(_name("similarity", _name("registered", *imagery)))
        return _name("1-lessons", *inputs)


def _name(stage: str, *inputs: Any) -> str:
    return f"{stage}-{key(*inputs)}"
