"""The review: what comes next, how far it has come, and saving what was decided."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import shapely
from filelock import FileLock

from ...core.status import Status
from ...results.features import Feature
from ...results.layers import CHANGES
from ...results.pictures import nearby
from ...results.report.findings import LISTS, describe_precision
from ...results.review import REVIEWED, Entry, Name, Review, record
from ...results.sample import precision, sample_sizes
from ...results.table import Table
from ...results.view import View
from .changes import ChangeList, changes_in
from .deciding import Subject, checked_outline, line_for
from .features import to_features, verdict
from .messages import DecisionRequest, Selection

PAGE = 12
"""How many changes are handed out at once. They fill one contact sheet."""


class QueuePage(NamedTuple):
    """Some of a queue, in order. Each feature has its `position`."""

    block: int | None
    """The position farthest from the one asked for. None if nothing is left that way."""
    features: list[Feature]


class ReviewProgress(NamedTuple):
    """How far the review of a selection has come."""

    queued: int
    """The changes in the reviewer's queue."""
    left: dict[str, int]
    """Those of them that are undecided, by heading."""
    listed: dict[str, dict[str, int]]
    """By heading and by class, all of the run's changes."""
    sample: int
    """The size of the next sample of the list, which the whole team shares."""
    sampled: int
    """How much of that is decided."""
    precision: str | None
    """What the last whole sample says, in words."""


class Desk:
    """Answers for a run's review, and keeps its list of changes up to date. For one thread."""

    def __init__(self) -> None:
        self._view: View | None = None
        self._blocks: dict[nearby.Stored, Table] = {}
        self._changes = ChangeList([])
        self._ever_listed: dict[Name, shapely.Geometry] = {}

    def changes(self, view: View) -> ChangeList:
        """Return a view's list. Only the blocks that differ from the last view's are read."""
        if view is not self._view:
            blocks = [*filter(None, (nearby.newest(view, block) for block in view.blocks))]
            if blocks != [*self._blocks]:
                self._blocks = {block: self._read(block) for block in blocks}
                self._changes = ChangeList([*self._blocks.values()])
                self._ever_listed |= self._changes.shapes
            self._view = view
        return self._changes

    def queue(self, view: View, selection: Selection, start: int, back: bool = False) -> QueuePage:
        """Return the next `PAGE` of a queue from the position `start` on, or from there `back`."""
        changes, review = self.changes(view), nearby.current_review(view)
        indices = changes.queued(selection, review)
        positions = np.arange(len(indices))
        if selection.undecided:
            positions = positions[pd.isna(changes.decisions(review)[indices])]
        if back:
            positions = positions[positions <= start][-PAGE:]
        else:
            positions = positions[positions >= start][:PAGE]
        if not len(positions):
            return QueuePage(None, [])
        rows, entries = changes.frame.iloc[indices[positions]], changes.entries(review)
        features = to_features(view, rows)
        for feature, index in zip(features, indices[positions]):
            feature["properties"] |= verdict(entries[index])
        for feature, position in zip(features, positions.tolist()):
            feature["position"] = position
        return QueuePage(features[0 if back else -1]["position"], features)

    def progress(self, view: View, selection: Selection) -> ReviewProgress:
        """Return what is left of a queue, and what a sample says of the list that it is from."""
        changes, review = self.changes(view), nearby.current_review(view)
        decisions, queued = changes.decisions(review), changes.queued(selection, review)
        left = Counter(changes.headings.to_numpy()[queued[pd.isna(decisions[queued])]])
        by_heading = changes.frame.kind.groupby(changes.headings)
        listed = {name: dict(Counter(kinds)) for name, kinds in by_heading}
        shuffled = [*decisions[changes.listed(selection, "sample")]]
        _, size = sample_sizes(shuffled)
        plural = LISTS.get(selection.changes[0] if len(selection.changes) == 1 else "", CHANGES)
        words = describe_precision(estimate, plural) if (estimate := precision(shuffled)) else None
        return ReviewProgress(
            len(queued), left, listed, size, sum(map(bool, shuffled[:size])), words
        )

    def decide(
        self, view: View, requests: Sequence[DecisionRequest], reviewer: str
    ) -> list[dict[str, Any]] | None:
        """Save decisions and undos, as far as `line_for` allows.

        One on a change that a running job has since redrawn is saved too, and passes by overlap.

        Returns:
            For each, whether it is `saved`, and the `verdict` that then stands. None, with nothing
            saved, if any is about no change that was ever listed.
        """
        self.changes(view)
        with FileLock(view.folder.review_lock):  # a second server may show this run
            review = nearby.current_review(view)
            subjects = [*filter(None, (self._subject(view, one, review) for one in requests))]
            if len(subjects) < len(requests):
                return None
            lines = [
                line_for(view, request, reviewer, subject, self._standing(subject, review), review)
                for request, subject in zip(requests, subjects)
            ]
            if any(lines):
                record(view.folder.review, *filter(None, lines))
            review = nearby.current_review(view)
        return [
            {"saved": request.uid in review.by_uid} | verdict(self._standing(subject, review))
            for request, subject in zip(requests, subjects)
        ]

    def _standing(self, subject: Subject, review: Review) -> Entry | None:
        """Return the entry that stands on a subject. A drawn one takes over no other's."""
        if subject.is_drawn:
            return review.by_name.get(subject.name)
        return self._changes.entry(subject.name, subject.shape, review)

    def _subject(self, view: View, request: DecisionRequest, review: Review) -> Subject | None:
        """Return what a request names: a change that is listed or once was, or a drawn addition."""
        statuses = [request.change] if request.change else REVIEWED
        names = [(request.kind, status, request.id) for status in statuses]
        lists = self._changes.shapes, self._ever_listed
        if name := next((one for listed in lists for one in names if one in listed), None):
            return Subject(name, self._ever_listed[name], name in self._changes.unmapped_losses)
        if (name := (request.kind, Status.ADDED.value, request.id)) not in names:
            return None
        if request.outline:
            return Subject(name, checked_outline(view, request), is_drawn=True)
        if (entry := review.by_name.get(name)) and entry.is_drawn:
            return Subject(name, review.shape(entry), is_drawn=True)
        return None

    def _read(self, block: nearby.Stored) -> Table:
        if block in self._blocks:
            return self._blocks[block]
        return changes_in(nearby.read_stored(block))
