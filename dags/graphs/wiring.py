"""The parts that graphs are made of: stages with their parameters taken from a plan."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...core.folder import RunFolder
from ...core.lazy import cached_property
from ...pipeline.mend.block import Policy
from ..executor.scope import Scope
from ..jobs.plan import Plan
from ..jobs.region import Region
from ..stages.adapt import PredictWithCare, PrepareDetections, Teacher
from ..stages.align import Align, Correlate
from ..stages.changes import FitChanges, SimulateChanges
from ..stages.confidence import Calibrate
from ..stages.dates.register import MeasureOffset
from ..stages.detection.assess import Assess
from ..stages.detection.network import Borrow, Network
from ..stages.detection.precision import ChoosePrecision
from ..stages.detection.predict import Predict
from ..stages.detection.vectorise import Vectorise
from ..stages.inputs.census import Census
from ..stages.inputs.faults import CountSizes, PlantFaults
from ..stages.inputs.imagery import Imagery, TileImagery
from ..stages.inputs.labels import TileLabels
from ..stages.inputs.shift import FindShift, MatchEdges
from ..stages.mend import Mend
from ..stages.outcome import Conclude, CountChanges, Validate
from ..stages.prepare import Prepare
from ..stages.selftest import SearchFaults
from ..stages.sight import Sight
from ..stages.train import Train
from .rounds import Mapping, Round

SUBJECTS = "", ", later photo"
"""How the titles end of the stages that work on each of a job's photos."""


@dataclass(frozen=True)
class Wiring:
    """Builds the stages of one round of a job.

    Attributes:
        folder: The run folder.
        plan: The job.
        previous: The round before, or None for the first.
    """

    folder: RunFolder
    plan: Plan
    previous: Round | None = None

    def scope(self, region: Region) -> Scope:
        """Return the scope of a stage that all rounds share."""
        return Scope(self.folder, self.plan.models_in(self.folder), self.plan.code, region)

    @cached_property
    def trial(self) -> Scope:
        """The round's scope: the region that it trains on and tries its network on."""
        number = self.previous.number + 1 if self.previous else 1
        heading = f"Round {number}" if self.plan.job.rounds else ""
        return replace(self.scope(self.plan.training), round_number=number, heading=heading)

    @cached_property
    def final(self) -> Scope:
        """The scope of the published map. It equals `trial` where all ground is trained on."""
        return replace(
            self.trial,
            region=self.plan.training.whole(),
            drops_pixels=bool(self.plan.streaming),
            heading=self.trial.heading and "Whole area",
        )

    @cached_property
    def labels(self) -> TileLabels:
        """The user's labels on the grid."""
        plan, site = self.plan, self.plan.site
        scope = self.scope(Region(site, site.area))
        return TileLabels(scope, plan.labels, plan.cache, may_be_empty=bool(plan.job.init))

    @cached_property
    def census(self) -> Census:
        """The labels' counts."""
        return Census(self.scope(self.plan.trainable.whole()), self.labels)

    @cached_property
    def faults(self) -> PlantFaults | None:
        """The faults of the self-test, if the job has one."""
        recipe, scope = self.plan.recipe, self.scope(self.plan.training)
        classes = tuple(one for one in recipe.bundle.trained_classes if one.is_polygon)
        sizes = CountSizes(scope, self.labels, classes)
        return PlantFaults(scope, self.labels, sizes) if recipe.plants_faults else None

    def photos(self, scope: Scope) -> list[TileImagery]:
        """Return the job's photos on the grid: all blocks, unless a scope has only some."""
        plan, site = self.plan, self.plan.site
        shared = self.scope(Region(site, site.area, only=scope.region.only))
        shared = replace(shared, drops_pixels=scope.drops_pixels)
        return [
            TileImagery(replace(shared, subject=subject), photo, plan.recipe.bundle.bands)
            for photo, subject in zip(plan.photos, SUBJECTS)
        ]

    def shift(self, photo: Imagery | None) -> FindShift:
        """Return the labels' common shift against a photo. Without one, it is 0."""
        scope = self.scope(self.plan.training)
        return FindShift(scope, MatchEdges(scope, photo, self.labels) if photo else None)

    def prepare(
        self, photo: Imagery, shift: FindShift, date: int = 0, kind: type = Prepare, **more: Any
    ) -> Prepare:
        """Return the targets in a photo: the labels at first, and later the last round's map.

        Args:
            photo: The photo.
            shift: The labels' common shift.
            date: The photo's place among the job's.
            kind: `Prepare`, or a subclass.
            more: The subclass's further fields.
        """
        recipe, scope = self.plan.recipe, _on(self.trial, photo)
        feedback = self.previous.feedback(date) if self.previous else None
        reviewed = recipe.reviewed if date == len(self.plan.photos) - 1 else ()
        if recipe.is_adapting:
            kind, more, reviewed = PrepareDetections, {"detections": self._taught(photo, shift)}, ()
        settings = recipe.bundle, reviewed, recipe.validation_cell_m
        return kind(scope, photo, self.labels, shift, self.faults, feedback, *settings, **more)

    def _taught(self, photo: Imagery, shift: FindShift) -> Vectorise:
        """Return what the `init` network detects in a photo before it is adapted."""
        recipe = self.plan.recipe.replace(steps=0, is_adapting=False)
        teacher = Teacher(self.trial, self.plan.job, recipe, suffix="-teacher")
        scope = replace(self.trial, heading="Before adapting")
        probabilities = self.predict(scope, photo, teacher, PredictWithCare)
        return self.detect(probabilities, self.assess(probabilities, shift))

    def network(self, *targets: Prepare, suffix: str = "") -> Network:
        """Return a network that is trained on some targets, or the `init` one as it is.

        Args:
            targets: What to learn, in each photo.
            suffix: Its name among several of one round. It goes on from the last round's namesake.
        """
        job, recipe = self.plan.job, self.plan.recipe
        if not recipe.steps:
            return Borrow(self.trial, job, recipe)
        photos = tuple(one.photo for one in targets)
        before = self.previous.networks if self.previous else ()
        previous = next((one for one in before if one.suffix == suffix), None)
        return Train(self.trial, job, recipe, targets, photos, previous, suffix=suffix)

    def predict(
        self, scope: Scope, photo: Imagery, network: Network, kind: type[Predict] = Predict
    ) -> Predict:
        """Return a network's probabilities in a photo, as a `Predict` or a subclass."""
        job, recipe, shared = self.plan.job, network.recipe, self.labels.scope
        views = () if recipe.steps else recipe.views
        precision = ChoosePrecision(shared, job.precision, recipe.bundle.encoder, device=job.device)
        return kind(_on(scope, photo), photo, network, views, precision, device=job.device)

    def assess(self, probabilities: Predict, shift: FindShift) -> Assess:
        """Return the skill that some probabilities show."""
        return Assess(self.trial, probabilities.photo, probabilities, self.labels, shift)

    def detect(self, probabilities: Predict, assess: Assess) -> Vectorise:
        """Return the detections in some probabilities."""
        return Vectorise(probabilities.scope, probabilities.photo, probabilities, assess)

    def sight(self, probabilities: Predict, assess: Assess, align: Align | None = None) -> Sight:
        """Return the evidence in some probabilities, with offsets from them unless it gets some."""
        scope, photo = probabilities.scope, probabilities.photo
        volumes = Correlate(scope, photo, probabilities, assess, self.labels, assess.shift)
        detections = self.detect(probabilities, assess)
        return Sight(photo, probabilities, assess, detections, align or Align(scope, volumes))

    def classifiers(self, sight: Sight) -> FitChanges:
        """Return the classifiers that are fitted to simulated changes in some evidence."""
        scope, recipe = sight.probabilities.scope, self.plan.recipe
        cell_m = recipe.validation_cell_m if recipe.learns_labels else None
        simulated = SimulateChanges(scope, sight, self.labels, self.census, cell_m)
        return FitChanges(scope, simulated, recipe.bundle.classes)

    def mend(self, sight: Sight, classifiers: FitChanges, policy: Policy) -> Mend:
        """Return the labels as they are mended by some evidence."""
        scope = sight.probabilities.scope
        planted = self.faults if self.plan.recipe.steps and not self.previous else None
        return Mend(scope, sight, self.labels, self.census, policy, classifiers, planted)

    def round(
        self,
        targets: Sequence[Prepare],
        networks: Sequence[Network],
        trial: Mapping,
        mapping: Callable[[Scope, Policy], Mapping],
        offset: MeasureOffset | None = None,
    ) -> Round:
        """Return a round with the stages that measure it. The arguments are as in `Round`."""
        scope, assess, mended = self.trial, trial.detections.assess, trial.mended
        before = self.previous.trial.mended if self.previous else None
        counts = CountChanges(scope, mended, before) if mended else None
        ended = self.previous.outcome if self.previous else None
        validate = calibrate = findings = None
        if self.faults and mended and trial.classifiers:
            earliest = self.previous.history[0].findings if self.previous else None
            findings = SearchFaults(
                scope, mended.sight, self.labels, self.faults, trial.classifiers, earliest
            )
        if first := self._first_targets(targets[0]):
            validate = Validate(scope, assess.probabilities, targets[0])
            detections = trial.maps[0].sight.detections if mended else trial.detections
            calibrate = Calibrate(
                replace(scope, heading=""), detections, mended or self.labels, first
            )
        return Round(
            plan=self.plan,
            previous=self.previous,
            labels=self.labels,
            shift=assess.shift,
            offset=offset,
            targets=tuple(targets) if first else (),
            networks=tuple(networks),
            trial=trial,
            findings=findings,
            outcome=Conclude(scope, networks[0], assess, validate, counts, findings, ended),
            calibrate=calibrate,
            final=self.final,
            mapping=mapping,
        )

    def _first_targets(self, targets: Prepare) -> Prepare | None:
        """Return the first round's targets, given this round's, or None if no label is learnt."""
        if not self.plan.recipe.learns_labels:
            return None
        return self.previous.history[0].targets[0] if self.previous else targets


def _on(scope: Scope, photo: Imagery) -> Scope:
    """Return a scope whose titles name a photo."""
    return replace(scope, subject=photo.scope.subject)
