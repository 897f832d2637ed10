"""A job's stages, wired together: which reads which, and in what order they run.

Building these objects reads a few small files and computes nothing.
"""

from dataclasses import replace
from typing import Any

from ..core.errors import DamagedFileError
from ..core.files import read_whole_json
from ..core.folder import RunFolder
from ..pipeline.mend.block import Policy
from ..pipeline.metrics import RoundSummary
from ..results.review import Review
from .executor.stage import Stage
from .photos import Photos
from .planning.plan import Plan
from .planning.scope import Scope
from .stages.align import Align, Correlate
from .stages.assess import Assess
from .stages.changes import FitChanges
from .stages.dates.compare import Compare
from .stages.dates.prepare import PrepareDates
from .stages.export import Calibrate, Export
from .stages.inputs.census import Census
from .stages.inputs.labels import TileLabels
from .stages.inputs.register import Register
from .stages.inputs.shift import MatchEdges
from .stages.mend import Mend
from .stages.predict import Predict
from .stages.prepare import Prepare
from .stages.train import Train
from .stages.vectorise import Vectorise


def stage_versions() -> dict[str, int]:
    """Return the version of each stage that is past its first, for a new plan to record."""
    stages = Stage.__subclasses__()
    for stage in stages:  # it grows
        stages += stage.__subclasses__()
    return {stage.name: stage.version for stage in stages if stage.version > 1}


def read_plan(folder: RunFolder) -> Plan:
    """Return the plan that a folder records. Refuse a folder that has none, or has lost it."""
    if folder.has_tiles and not folder.plan.exists():
        raise DamagedFileError(
            f"{folder.plan} is missing. Give the job to `mapmend run` or `mapmend plan` again; "
            "its finished work is kept."
        )
    return Plan.read(folder)


class Run:
    """A planned job in its folder, with the stages that come before the rounds."""

    def __init__(self, folder: RunFolder, plan: Plan) -> None:
        self.folder, self.plan = folder, plan
        scope = Scope(folder, plan)
        self.labels = TileLabels(scope)
        self.census = Census(scope, self.labels)
        self.photos = Photos(scope)
        self.imagery, self.similarity = self.photos.imagery, self.photos.similarity
        self.edges = MatchEdges(scope, self.imagery, self.labels)
        self.stages: list[Stage] = [self.labels, self.census, *self.photos.stages, self.edges]

    @classmethod
    def open(cls, folder: RunFolder, **settings: Any) -> "Run":
        """Return the run that a folder records, with settings such as `workers` replaced."""
        plan = read_plan(folder)
        return cls(folder, plan.model_copy(update={"job": plan.job.replace(**settings)}))

    @property
    def is_tiled(self) -> bool:
        """Whether the rounds can begin."""
        return self.plan.only_streams or (
            self.plan.surveyed
            and self.imagery.is_finished
            and not (self.similarity and self.similarity.pending())
            and self.edges.is_finished
            and not self.labels.pending()
        )

    def rounds(self) -> list["Round"]:
        """Return the rounds so far: up to the first that is unfinished, or to the last."""
        rounds = [Round(self)]
        while rounds[-1].summary and not rounds[-1].stop_reason:
            rounds.append(rounds[-1].next())
        return rounds


class Round:
    """One pass of preparing targets, training, and mapping the training area.

    Args:
        run: The job. The keys depend on its common shift, so build a round after tiling.
        previous: The round before, or None for the first.
    """

    def __init__(self, run: Run, previous: "Round | None" = None) -> None:
        self.run, self.previous = run, previous
        self.history: list[Round] = [*previous.history, self] if previous else [self]
        self.number, self.shift = len(self.history), run.edges.shift
        self.scope = scope = Scope(run.folder, run.plan, self.number)
        feedback = previous.mapping.mend.feedback if previous else None
        inputs = scope, run.imagery, run.labels, self.shift, feedback
        self.prepare: Prepare = (
            PrepareDates(*inputs, run.similarity) if run.similarity else Prepare(*inputs)
        )
        self.train: Train = Train(scope, self.prepare, previous.train if previous else None)
        self.mapping: Mapping = Mapping(self, scope, Policy())  # training needs labels in place

    def next(self) -> "Round":
        """Return the round that would follow."""
        return Round(self.run, self)

    @property
    def summary(self) -> RoundSummary | None:
        """What mending did, once the round is over."""
        return self.mapping.mend.summary if self.mapping.mend.has_summary else None

    @property
    def stop_reason(self) -> str | None:
        """Why no round follows this one, if that is known."""
        plan, summary = self.run.plan, self.summary
        if not plan.job.rounds:
            return "no rounds of mending were asked for" if self.train.is_finished else None
        if not summary:
            return None
        if not plan.steps:
            return "the model is used as it is, so a further round would change nothing"
        if summary.settled:
            return "the last round changed little"
        return "the round limit was reached" if self.number >= plan.job.rounds else None


class Mapping:
    """The stages from a round's model to a map.

    Args:
        owner: The round.
        scope: The training area, or the whole area.
        policy: The user's choices about the map.

    Attributes:
        photos: Those that it maps. A streamed job's whole area has its own.
        stages: Those that the job runs, in order.
    """

    def __init__(self, owner: Round, scope: Scope, policy: Policy) -> None:
        run = owner.run
        before = owner.previous.mapping.mend.store if owner.previous else None
        is_streamed = scope.is_final and run.plan.sample_size
        self.photos = Photos(replace(scope, round_number=0)) if is_streamed else run.photos
        self.predict = Predict(scope, self.photos.imagery, owner.train)
        self.assess: Assess = (
            owner.mapping.assess
            if is_streamed
            else Assess(scope, run.labels, owner.shift, self.predict)
        )
        self.vectorise = Vectorise(scope, self.predict, self.assess)
        self.correlate = Correlate(scope, self.assess, self.vectorise)
        self.align = Align(scope, self.correlate)
        self.mending: list[Stage] = [self.correlate, self.align]
        if scope.is_final:  # only the training area's labels calibrate
            self.changes: FitChanges = owner.mapping.changes
        else:
            self.changes = FitChanges(scope, owner.history[0].prepare, self.align)
            self.mending.append(self.changes)
        self.detecting: list[Stage] = [self.predict, self.vectorise]
        if is_streamed:
            self.detecting[:0] = self.photos.stages
        elif self.assess.blocks:
            self.detecting.insert(1, self.assess)
        inputs = scope, self.align, self.changes, before, policy
        similarity = self.photos.similarity
        self.mend: Mend = (
            Compare(*inputs, similarity, *self._later(owner, scope, similarity.later))
            if similarity
            else Mend(*inputs)
        )
        self.mending.append(self.mend)
        self.stages = self.detecting + self.mending if run.plan.job.rounds else self.detecting

    def _later(
        self, owner: Round, scope: Scope, register: Register
    ) -> tuple[Vectorise, FitChanges]:
        """Add the stages that read the later photo of a comparison, and return what it needs."""
        predict = Predict(scope, register, owner.train)
        vectorise = Vectorise(scope, predict, self.assess)
        self.detecting += [predict, vectorise]
        if scope.is_final:
            self.later_changes: FitChanges = owner.mapping.later_changes
        else:
            self.later_changes = FitChanges(scope, owner.history[0].prepare, self.align, vectorise)
            self.mending.append(self.later_changes)
        return vectorise, self.later_changes


class Result:
    """The stages that make the published map: of the whole area, with one round's model.

    Where the training area is the whole area and the moves are applied, `mapping` has the keys of
    the round's own, so that nothing is done twice.

    Args:
        last: The round.
        moves: If given, overrides both the job's and the reviewer's choice.

    Attributes:
        moves: Whether the offsets are applied. A reviewer's decision overrides the job's.
        exporting: The stages that follow those of `mapping`, in order.
    """

    def __init__(self, last: Round, moves: bool | None = None) -> None:
        self.last, self.run, plan = last, last.run, last.run.plan
        self.review = Review(self.run.folder.review, plan.grid.crs)
        self.moves = next(m for m in (moves, self.review.moves, plan.job.move) if m is not None)
        self.scope = scope = Scope(self.run.folder, plan, last.number, is_final=True)
        self.policy = Policy(self.moves, plan.job.trust == "map", plan.job.add_above)
        self.mapping = Mapping(last, scope, self.policy)
        detections = (last.mapping if plan.job.rounds or plan.sample else self.mapping).vectorise
        self.calibrate = Calibrate(scope, last.history[0].prepare, detections, last.mapping.mend)
        self.export = Export(scope, self.mapping.mend, self.calibrate)
        self.exporting: list[Stage] = [self.calibrate, self.export]

    def all_stages(self) -> list[Stage]:
        """Return every stage of its round and of itself, whether or not the job runs it."""
        stages: list[Stage] = [self.last.prepare, self.last.train, *self.exporting]
        for mapping in self.last.mapping, self.mapping:
            stages += mapping.detecting + mapping.mending
        return stages

    @property
    def is_published(self) -> bool:
        """Whether the run folder's files show this result."""
        folder = self.run.folder
        metrics = read_whole_json(folder.metrics)
        if not metrics or metrics["result"] != self.export.key.name:
            return False
        return all(folder.has_layer(layer) for layer in metrics["map"])
