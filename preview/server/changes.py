"""The list of all that there is to review in a run, and the orders in which it is queued."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
import pandas as pd
import shapely

from ...core.status import Change, Status
from ...results.pictures.nearby import NOTHING
from ...results.review import SAME_ID_M, Entry, Name, Review
from ...results.sample import rank, sample_sizes
from ...results.table import Table, names
from .messages import BETWEEN_PHOTOS, Selection

STRIP_M = 150
"""A block is reviewed in strips of this width, there and back, so that each step is short."""


def changes_in(table: Table) -> Table:
    """Return the rows that a block owns and that have a question, strip by strip from the north."""
    frame = table[table.is_owner & (table.question != "")]
    strip = -frame.north // STRIP_M
    return frame.iloc[np.lexsort((frame.west * np.where(strip % 2, -1, 1), strip))]


class ChangeList:
    """A run's changes, by place. A change's index is its row in `frame`. For one thread.

    Args:
        blocks: Each block's `changes_in`.

    Attributes:
        headings: The one entry of the page's legend that each change is under.
    """

    def __init__(self, blocks: Sequence[Table]) -> None:
        self.frame = frame = pd.concat([*filter(len, blocks)] or [NOTHING], ignore_index=True)
        self.names = names(frame)
        self.shapes: dict[Name, shapely.Geometry] = dict(zip(self.names, frame.geometry))
        is_lost = (frame.change == Change.GONE) & (frame.question != Status.UNSEEN)
        is_between = frame.change.isin(BETWEEN_PHOTOS) & frame.question.isin(
            [Status.ADDED, Status.UNSEEN]
        )
        self.headings = frame.question.mask(is_between, frame.change)
        self.unmapped_losses = set(compress(self.names, is_lost))
        self.tree = shapely.STRtree(frame.geometry.to_numpy())
        self.ranks = np.array([*map(rank, self.names)], np.int64)
        # What a fixed rule calls unseen has the model's probability of it, so the least is surest.
        is_faint = (frame.question == Status.UNSEEN) & frame.chance.isna()
        doubt = np.where(is_faint, frame.confidence, -frame.confidence).astype(float)
        self.orders = {
            "place": np.arange(len(frame)),
            "surest": np.argsort(doubt, kind="stable"),
            "sample": np.argsort(self.ranks),
        }
        self._judged: tuple[Review, list[Entry | None]] | None = None

    def entry(self, name: Name, shape: shapely.Geometry, review: Review) -> Entry | None:
        """Return a review's entry on one change. If it is listed, its neighbours help to tell."""
        if name not in self.shapes:
            return review.entries_for([name], np.array([shape]))[0]
        near = self.tree.query(shape, "dwithin", distance=2 * SAME_ID_M)
        neighbours = [self.names[index] for index in near]
        return review.entries_for(neighbours, self.tree.geometries[near])[neighbours.index(name)]

    def entries(self, review: Review) -> list[Entry | None]:
        """Return a review's entry on each change."""
        if not self._judged or self._judged[0] is not review:
            self._judged = review, review.entries_for(self.names, self.tree.geometries)
        return self._judged[1]

    def decisions(self, review: Review) -> np.ndarray:
        """Return a review's decision on each change, or None."""
        return np.array([entry and entry.decision for entry in self.entries(review)], object)

    def listed(self, selection: Selection, order: str) -> np.ndarray:
        """Return the indices of the changes that pass a selection's filters, in an order."""
        is_unsure = self.frame.confidence < selection.least
        passes = (self.headings.isin(selection.changes) & ~is_unsure).to_numpy()
        return self.orders[order][passes[self.orders[order]]]

    def queued(self, selection: Selection, review: Review) -> np.ndarray:
        """Return the indices in a reviewer's queue, decided or not, in order."""
        indices = self.listed(selection, selection.order)
        if selection.order == "sample":
            _, size = sample_sizes([*self.decisions(review)[indices]])
            indices = indices[:size]
        return indices[self.ranks[indices] % selection.shares == selection.share]
