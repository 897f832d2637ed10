"""What a graph hands back: the stages of one round, by their roles."""

from collections.abc import Callable
from dataclasses import dataclass

from ...pipeline.mend.block import Policy
from ..executor.scope import Scope
from ..executor.stage import Stage
from ..jobs.plan import Plan
from ..stages.changes import FitChanges
from ..stages.confidence import Calibrate
from ..stages.dates.register import MeasureOffset
from ..stages.detection.network import Network
from ..stages.detection.vectorise import Vectorise
from ..stages.inputs.imagery import Imagery
from ..stages.inputs.labels import TileLabels
from ..stages.inputs.shift import FindShift
from ..stages.maps import MendedMap
from ..stages.outcome import Conclude
from ..stages.prepare import Feedback, Prepare
from ..stages.selftest import SearchFaults


@dataclass(frozen=True)
class Mapping:
    """The map that a round's network makes of one region.

    Attributes:
        photos: In the order of their dates, and in one frame.
        detections: What the network sees in the last photo.
        maps: The labels, mended to each photo's date. A job that does not mend has none.
        classifiers: What told changes from errors in the first of `maps`.
        further: Other stages to finish with the map, which no stage reads.
    """

    photos: tuple[Imagery, ...]
    detections: Vectorise
    maps: tuple[MendedMap, ...] = ()
    classifiers: FitChanges | None = None
    further: tuple[Stage, ...] = ()

    @property
    def mended(self) -> MendedMap | None:
        """The mended map of the last date, if the job mends."""
        return self.maps[-1] if self.maps else None

    @property
    def features(self) -> MendedMap | Vectorise:
        """The stage whose store is the map."""
        return self.mended or self.detections

    @property
    def shown(self) -> list[Stage]:
        """The map, and the stages whose results the page, the report and the writers show."""
        stages = [*self.photos, self.detections.probabilities, self.detections.assess]
        offsets = [self.mended.sight.align] if self.mended else []
        return [*stages, *offsets, self.features, *self.further]


@dataclass(frozen=True)
class Round:
    """One pass of preparing targets, training, and mapping the region that is trained on.

    Attributes:
        plan: The job.
        previous: The round before, or None for the first.
        labels: The user's labels.
        shift: Their common shift.
        offset: How far apart the photos lay, if there are two.
        targets: What the round trains on, in each photo. Empty if it trains nothing.
        networks: The round's networks. The first is the one that is published.
        trial: Its map of the region that is trained on.
        findings: What it makes of the planted faults, if the job has a self-test.
        outcome: Its metrics.
        calibrate: The confidence of its detections, if it trained.
        final: The scope of the map that is published, if this round is the last.
        mapping: Returns the stages that map any scope with the round's networks.
    """

    plan: Plan
    previous: "Round | None"
    labels: TileLabels
    shift: FindShift
    offset: MeasureOffset | None
    targets: tuple[Prepare, ...]
    networks: tuple[Network, ...]
    trial: Mapping
    findings: SearchFaults | None
    outcome: Conclude
    calibrate: Calibrate | None
    final: Scope
    mapping: Callable[[Scope, Policy], Mapping]

    @property
    def number(self) -> int:
        """From 1."""
        return self.outcome.scope.round_number

    @property
    def history(self) -> list["Round"]:
        """The rounds from the first to this one."""
        return [*self.previous.history, self] if self.previous else [self]

    def feedback(self, date: int) -> Feedback:
        """Return what the next round trains on in a photo, given its place among the job's."""
        mended = self.trial.maps[date]
        _, probabilities, assess, _, align = mended.sight
        return Feedback(mended, probabilities, assess, align, self.targets[date])

    @property
    def tiles(self) -> list[Stage]:
        """The stages that put the job's inputs onto the grid. All rounds share them."""
        return [self.labels, *self.trial.photos, *filter(None, [self.offset]), self.shift]

    @property
    def training_data(self) -> list[Stage]:
        """The stages that training its networks reads."""
        return [source for network in self.networks for source, _ in network.inputs]

    @property
    def is_trained(self) -> bool:
        """Whether its networks were made. Their files are checked only when they are needed."""
        return all(network.summary for network in self.networks)

    @property
    def stop_reason(self) -> str | None:
        """Why no round follows this one, if that is known."""
        job = self.plan.job
        if not job.rounds:
            return "no rounds of mending were asked for" if self.is_trained else None
        if not (metrics := self.outcome.metrics):
            return None
        if not self.plan.recipe.steps:
            return "the model is used as it is, so a further round would change nothing"
        if self.plan.recipe.is_adapting:
            return "the model learns no labels, so a further round would change nothing"
        if metrics.settled:
            return "the last round changed little"
        return "the round limit was reached" if self.number >= job.rounds else None
