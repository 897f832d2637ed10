"""The review: what comes next, how far it has come, and saving what was decided."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import shapely
from filelock import FileLock

from ...core.status import Change
from ...results.features import Feature
from ...results.layers import CHANGES
from ...results.pictures import nearby
from ...results.report.findings import LISTS, describe_precision
from ...results.review import REVIEWED, Name, record
from ...results.sample import precision, sample_sizes
from ...results.table import Table
from ...results.view import View
from ...tiling.grid import WGS84, project
from .changes import ChangeList, changes_in
from .features import to_features, verdict
from .messages import DecisionRequest, Selection

PAGE = 12
"""How many changes are handed out at once. They fill one contact sheet."""


class QueuePage(NamedTuple):
    """Some of a queue, in order. Each feature has its `position`, and a place on it as `at`."""

    block: int | None
    """The position farthest from the one asked for. None if nothing is left that way."""
    features: list[Feature]


class ReviewProgress(NamedTuple):
    """How far the review of a selection has come."""

    queued: int
    """The changes in the reviewer's queue."""
    left: dict[str, int]
    """Those of them that are undecided, by kind of change."""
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
        points = project(shapely.point_on_surface(rows.geometry.to_numpy()), view.crs, WGS84)
        for feature, position, point in zip(features, positions.tolist(), points):
            feature |= {"position": position, "at": [point.x, point.y]}
        return QueuePage(features[0 if back else -1]["position"], features)

    def progress(self, view: View, selection: Selection) -> ReviewProgress:
        """Return what is left of a queue, and what a sample says of the list that it is from."""
        changes, review = self.changes(view), nearby.current_review(view)
        decisions, queued = changes.decisions(review), changes.queued(selection, review)
        left = Counter(changes.names[index][1] for index in queued if not decisions[index])
        shuffled = [*decisions[changes.listed(selection, "sample")]]
        _, size = sample_sizes(shuffled)
        plural = LISTS[selection.changes[0] if len(selection.changes) == 1 else CHANGES]
        words = describe_precision(estimate, plural) if (estimate := precision(shuffled)) else None
        return ReviewProgress(len(queued), left, size, sum(map(bool, shuffled[:size])), words)

    def decide(
        self, view: View, requests: Sequence[DecisionRequest], reviewer: str
    ) -> list[dict[str, Any]] | None:
        """Save decisions, but none over one that its reviewer has not seen.

        One on a change that a running job has since redrawn is saved too, and passes by overlap.

        Returns:
            For each, whether it was `saved`, and the `review` and `reviewer` that stand. None,
            with nothing saved, if any is about no change that was ever listed.
        """
        changes = self.changes(view)
        names = [*filter(None, map(self._name, requests))]
        if len(names) < len(requests):
            return None
        outcomes: list[dict[str, Any]] = []
        lines = []
        with FileLock(view.folder.review_lock):  # a second server may show this run
            review = nearby.current_review(view)
            for request, name in zip(requests, names):
                shape = self._ever_listed[name]
                standing = verdict(changes.entry(name, shape, review))
                is_news = standing["review"] not in (None, request.seen)
                if is_news and "seen" in request.model_fields_set:
                    outcomes.append({"saved": False} | standing)
                    continue
                geometry = shapely.geometry.mapping(project(shape, view.crs, WGS84))
                decided = {"decision": request.decision, "reviewer": reviewer, "geometry": geometry}
                if name in changes.unmapped_losses:
                    decided["change"] = Change.GONE
                lines.append(dict(zip(("class", "status", "id"), name)) | decided)
                outcomes.append({"saved": True, "review": request.decision, "reviewer": reviewer})
            record(view.folder.review, *lines)
        return outcomes

    def _name(self, request: DecisionRequest) -> Name | None:
        """Return the change that a request names: one that is listed, or else one that was."""
        statuses = [request.change] if request.change else REVIEWED
        names = [(request.kind, status, request.id) for status in statuses]
        lists = self._changes.shapes, self._ever_listed
        return next((name for listed in lists for name in names if name in listed), None)

    def _read(self, block: nearby.Stored) -> Table:
        if block in self._blocks:
            return self._blocks[block]
        return changes_in(nearby.read_stored(block))
