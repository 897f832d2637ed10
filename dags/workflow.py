"""A planned job in its folder: its rounds so far, and the result that is published."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from ..core.files import read_whole_json
from ..core.folder import RunFolder
from ..results.review import Review
from .executor.stage import Stage
from .graphs.modes import next_round
from .graphs.rounds import Round
from .graphs.wiring import Wiring
from .jobs.plan import Plan
from .stages.export import Export
from .stages.inputs.census import Census
from .stages.inputs.labels import TileLabels


@dataclass(frozen=True)
class Run:
    """A planned job in its folder. It builds its stages anew each time, as things stand then."""

    folder: RunFolder
    plan: Plan

    @classmethod
    def open(cls, folder: RunFolder, **settings: Any) -> "Run":
        """Return the run that a folder records, with settings such as `workers` replaced."""
        plan = Plan.read(folder)
        return cls(folder, plan.replace(job=plan.job.replace(**settings)))

    @property
    def labels(self) -> TileLabels:
        """The user's labels on the grid."""
        return Wiring(self.folder, self.plan).labels

    @property
    def census(self) -> Census:
        """The labels' counts."""
        return Wiring(self.folder, self.plan).census

    def every_round(self) -> Iterator[Round]:
        """Yield rounds from the first on, as far as the job could go with any limit to them."""
        yield (current := next_round(self.folder, self.plan))
        while self.plan.job.rounds and self.plan.recipe.learns_labels:
            yield (current := next_round(self.folder, self.plan, current))

    def round(self, number: int) -> Round:
        """Return a round by its number, from 1."""
        return next(one for one in self.every_round() if one.number == number)

    def current_round(self) -> Round:
        """Return the first round that is not over, or else the last."""
        rounds = self.every_round()
        return next(one for one in rounds if one.stop_reason or not one.outcome.summary)

    def begun_rounds(self) -> Iterator[Round]:
        """Yield the rounds that have networks, also beyond the job's limit, and the one after."""
        for current in self.every_round():
            yield current
            if not current.is_trained:
                return


class Result:
    """The stages that make the published map: of the whole area, with one round's networks.

    Where all ground is trained on and the moves are applied, `mapping` has the keys of the round's
    own, so that nothing is done twice.

    Args:
        run: The job.
        last: The round.
        moves: If given, overrides both the job's and the reviewer's choice.

    Attributes:
        policy: The user's choices. A reviewer's decision about the moves overrides the job's.
    """

    def __init__(self, run: Run, last: Round, moves: bool | None = None) -> None:
        self.run, self.last, job = run, last, run.plan.job
        self.review = Review(run.folder.review, run.plan.site.grid.crs)
        moves = next(one for one in (moves, self.review.moves, job.move) if one is not None)
        self.policy = job.policy(moves)
        self.mapping = mapping = last.mapping(last.final, self.policy)
        scope, photo = replace(last.final, heading=""), mapping.photos[-1]
        confidence = last.calibrate or run.plan.recipe.bundle.odds
        self.export = Export(
            scope, mapping.features, photo, confidence, job.moved_over_m, job.reshape
        )

    @property
    def shown(self) -> list[Stage]:
        """The stages, but for `export`, whose results are shown or published."""
        last = self.last
        measures: list[Stage | None] = [last.offset, last.calibrate]
        outcomes = (one.outcome for one in last.history)
        return [
            last.labels,
            last.shift,
            *last.networks,
            *outcomes,
            *self.mapping.shown,
            *filter(None, measures),
        ]

    @property
    def stages(self) -> list[Stage]:
        """All that must be finished before it is published."""
        return [*self.shown, self.export]

    @property
    def label_notes(self) -> dict[str, str]:
        """What each file of the map says of the labels in it: their credit and their date."""
        summary = self.mapping.mended and self.last.labels.summary
        notes = {"attribution": self.last.labels.credit, "labels_date": summary and summary.date}
        return {name: text for name, text in notes.items() if text}

    @property
    def is_published(self) -> bool:
        """Whether the run folder's files show this result."""
        folder = self.run.folder
        metrics = read_whole_json(folder.metrics)
        if not metrics or metrics["result"] != self.export.folder.name:
            return False
        return all(folder.has_layer(layer) for layer in metrics["map"])
