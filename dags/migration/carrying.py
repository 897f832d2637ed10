"""Carrying a job's models, outcomes and map from version 1's work into the present folders."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...core.errors import DamagedFileError, InputError
from ...core.files import read_whole_json
from ...models.bundle import DESCRIPTION, WEIGHTS, Bundle, weights_digest
from ...models.training.summary import TrainingSummary
from ...pipeline.align.shift import CommonShift
from ...pipeline.mend.block import Policy
from ...pipeline.metrics import Overlap, RoundMetrics
from ..executor.stage import SUMMARY, Stage
from ..graphs.rounds import Mapping, Round
from ..guards.replacing import NEUTRAL_SETTINGS
from ..stages.detection.assess import SkillRecord
from ..stages.inputs.shift import ShiftRecord
from ..stages.outcome import agreement_iou
from ..workflow import Result, Run
from .lineages import Lineages, MapLineages
from .stores import Link, carry


class Carrier:
    """Builds the present folders of a job from its work of version 1, which it does not change.

    Args:
        run: The job, with the folder to build in.
        lineages: Find the old work.
        metrics: The members of the old `metrics.json`, if there is one.
        link: Carries the files whose format is the same.

    Attributes:
        published: The metrics of the rounds that were published, if they are this job's.
        carried: The work folders that have been filled.
        carried_models: The old folders whose models have been copied.
    """

    def __init__(self, run: Run, lineages: Lineages, metrics: dict[str, Any], link: Link) -> None:
        self.run, self.lineages, self.metrics, self.link = run, lineages, metrics, link
        job, rounds = run.plan.job, metrics.get("rounds", [])
        self.policies = [job.policy(moves) for moves in (True, False)]
        lineage = metrics.get("result", "").partition(".")[0]
        exported = (
            one for one in self.policies if rounds and lineages.export(len(rounds), one) == lineage
        )
        self.carried, self.carried_models = set[Path](), set[Path | None]()
        self._exported = next(exported, None)
        # Without the common shift no model's lineage can be worked out, and the settings must tell.
        is_same_job = _decisive(metrics.get("job", {})) == _decisive(lineages.stored["job"])
        self._lacks_lineages = is_same_job and bool(job.rounds) and not lineages.shift
        is_ours = self._exported or self._lacks_lineages or metrics.get("models") == run.plan.models
        self.published = [*map(RoundMetrics.model_validate, rounds)] if is_ours else []

    def require_one_model(self) -> None:
        """Refuse two copies of the last model that differ, as no checksum says which is whole."""
        kept = self.published and self._model(len(self.published))
        copies = [one / WEIGHTS for one in (kept, self.run.folder.model) if one and _is_bundle(one)]
        sizes = {path.stat().st_size for path in copies}
        if len(sizes) == 1 and len({weights_digest(path.parent) for path in copies}) > 1:
            raise DamagedFileError(
                f"{copies[0]} and {copies[1]} should be the same model, but one is damaged. "
                "Put that one back from a backup, or move it away to have it restored."
            )

    def carry_models(self) -> None:
        """Carry the common shift, and each round's model and outcome."""
        run, lineages = self.run, self.lineages
        if lineages.shift or not run.plan.job.rounds:
            record = ShiftRecord(shift=lineages.shift or CommonShift())
            run.round(1).shift.write_record(None, record, ())
        for current in run.every_round():
            source = self._model(current.number)
            if not source and current.number > len(self.published):
                return
            if training := self._carry_model(current, source):
                self._carry_outcome(current, training)

    def _model(self, number: int) -> Path | None:
        """Return the old folder of a round's model. Without lineages, it is the only one."""
        if not self._lacks_lineages:
            return self.lineages.find(self.lineages.model(number), is_kept=True)
        folders = [*self.lineages.work.glob(f"{number}-model-*")]
        return folders[0] if len(folders) == 1 else None

    def _carry_model(self, current: Round, source: Path | None) -> TrainingSummary | None:
        """Copy a round's model or its checkpoint. Return the summary of a finished one."""
        [network], number = current.networks, current.number
        network.folder.mkdir(parents=True, exist_ok=True)
        self.carried_models.add(source)
        for name in WEIGHTS, DESCRIPTION, network.checkpoint.name:
            if source and (source / name).exists():
                shutil.copyfile(source / name, network.folder / name)
        stored = source and read_whole_json(source / SUMMARY)
        if stored:
            training = TrainingSummary(**stored)
        elif number <= len(self.published):
            training = self.published[number - 1].training
        else:
            return None
        if _is_bundle(network.folder):
            network.record_training(training)
        else:
            model = self.run.folder.model
            is_published = number == len(self.published) and _is_bundle(model)
            weights = weights_digest(model) if is_published else None
            network.record_loss(training.model_copy(update={"weights": weights}))
        return network.record()

    def _carry_outcome(self, current: Round, training: TrainingSummary) -> None:
        """Record a round's outcome, if it was published or mended."""
        if current.number <= len(self.published):
            metrics = self.published[current.number - 1]
            return current.outcome.restore(metrics.model_copy(update={"training": training}))
        names = self.lineages.mapping(current.number)
        if counts := self._summary(names.mended, is_kept=True):
            seen, classes = self.lineages.find(names.seen[0]), self.run.plan.recipe.bundle.classes
            records = filter(None, map(read_whole_json, seen.glob("*.json") if seen else ()))
            overlaps = ({n: Overlap(**one[n]) for n in classes if n in one} for one in records)
            metrics = RoundMetrics(
                round=current.number,
                training=training,
                agreement_iou=agreement_iou(overlaps),
                skill=self._summary(names.skill).get("skill", {}),
                **{name: value for name, value in counts.items() if name != "seconds"},
            )
            current.outcome.restore(metrics)

    def _summary(self, lineage: str, is_kept: bool = False) -> dict[str, Any]:
        folder = self.lineages.find(lineage, is_kept)
        return (folder and read_whole_json(folder / SUMMARY)) or {}

    def carry_map(self) -> None:
        """Carry the tiles, and the last map with all that is shown beside it."""
        current, lineages = self.run.current_round(), self.lineages
        last = current if current.stop_reason or not current.previous else current.previous
        trial, has_labels = lineages.mapping(last.number), self._carry(last.labels, lineages.labels)
        if last.offset:
            self._carry(last.offset, trial.registered)
        mappings = [(last.trial, trial if self.run.plan.job.rounds else self._detected(last))]
        for policy in self.policies:
            final = last.mapping(last.final, policy)
            mappings.append((final, lineages.mapping(last.number, policy)))
        for mapping, names in mappings:
            sources = [names.imagery[0]], [names.registered, names.imagery[-1]]
            for photo, lineages_of_photo in zip(mapping.photos, sources):
                self._carry(photo, *lineages_of_photo)
            if last.is_trained and (has_labels or not last.labels.blocks):  # new ids would not fit
                self._carry_mapping(mapping, names)
        if last.calibrate and last.is_trained:
            self._carry(last.calibrate, lineages.calibration(last.number))

    def _detected(self, last: Round) -> MapLineages:
        """Return the lineages of the detections that calibrate a job that does not mend."""
        policy = None if last.final.drops_pixels else Policy()
        return self.lineages.mapping(last.number, policy)

    def _carry_mapping(self, mapping: Mapping, names: MapLineages) -> None:
        assess = mapping.detections.assess
        self._carry(mapping.detections.probabilities, names.seen[-1])
        features, fitted = mapping.features, self._summary(names.changes[0]).get("calibrations", {})
        classes = self.run.plan.recipe.bundle.classes
        by_rule = [name for name in classes if not fitted.get(name, {}).get("additions")]
        lineage, added = (
            (names.mended, {"by_rule": by_rule}) if mapping.mended else (names.found[-1], {})
        )
        if not self._carry(features, lineage, **added):
            return
        is_assessed = not assess.blocks or self._carry(assess, names.skill)
        if not (is_assessed or self.lineages.stored["versions"]):  # 25aeef1 measured no skill
            assess.write_record(None, SkillRecord(skill={}), ())
            self.carried.add(assess.folder)
        if mapping.mended:
            self._carry(mapping.mended.sight.align, names.lattice)

    def _carry(self, stage: Stage, *lineages: str, **added: Any) -> bool:
        """Carry a stage, unless an equal one was, and return whether it is there now.

        Its records get the further members `added`.
        """
        if stage.folder not in self.carried or not stage.is_finished:
            sources = [self.lineages.find(lineage) for lineage in lineages]
            if not carry(stage, sources, self.link, self.lineages.stored["exact_margins"], added):
                return False
        self.carried.add(stage.folder)
        return True

    @property
    def is_bundle_unedited(self) -> bool:
        """Whether the published bundle holds nothing but the last round's model, once carried."""
        model = self.run.folder.model
        if not (self.published and _is_bundle(model) and len([*model.iterdir()]) == 2):
            return False
        kept = self.run.round(len(self.published)).networks[0].folder
        if not _is_bundle(kept):
            return False
        ours, theirs = (Bundle.read(one).model_copy(update={"odds": {}}) for one in (model, kept))
        return ours == theirs and weights_digest(model) == weights_digest(kept)

    def present_metrics(self) -> dict[str, Any]:
        """Return the old metrics with the present names of the models and of the published map."""
        if not self.published:
            return {"models": ""} | self.metrics
        last = self.run.round(len(self.published))
        rounds = [one.outcome.record().metrics.to_json() for one in last.history]
        for ours, theirs in zip(rounds, self.metrics["rounds"]):
            theirs["training"]["weights"] = ours["training"].get("weights")
        members = self.metrics | {"models": self.run.plan.models}
        if self._exported:
            members["result"] = Result(self.run, last, self._exported.moves).export.folder.name
        return members


def _decisive(settings: dict[str, Any]) -> dict[str, Any]:
    """Return those of a job's settings that can change its models."""
    return {name: value for name, value in settings.items() if name not in NEUTRAL_SETTINGS}


def _is_bundle(folder: Path) -> bool:
    with suppress(InputError):
        return bool(Bundle.read(folder))
    return False
