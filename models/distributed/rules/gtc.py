"""`gtc`: a rank sends only the index and sign of what has added up to a threshold.

What adds up is the step of the rank's own optimiser. Unlike the raw gradient, that step has one
scale in all kernels, so one threshold serves.
"""

import zlib

import numpy as np

from ..flat import Learner
from ..group import ProcessGroup, wait
from ..strategy import Step
from .rule import UpdateRule

THRESHOLD = 0.003
"""For a pace of 1: five of a kernel's steps at the full learning rate."""


class Compressed(UpdateRule):
    def __init__(self, team: ProcessGroup, learner: Learner) -> None:
        super().__init__(team, learner)
        self.threshold = THRESHOLD * self.pace
        self.shared = self.weights.fetch().copy()
        self.residual = np.zeros_like(self.shared)

    def begin(self) -> None:
        self.shared[:] = self.weights.fetch()

    def update(self, step: Step) -> None:
        step()
        weights = self.weights.fetch()
        self.residual += np.subtract(weights, self.shared, out=weights)
        due = np.flatnonzero(np.abs(self.residual) > self.threshold)
        signs = np.sign(self.residual[due])
        self.residual[due] -= signs * self.threshold
        everyones = self._swap((due + 1).astype(np.int32) * signs.astype(np.int32))
        moves = np.sign(everyones).astype(weights.dtype) * (self.threshold / self.team.size)
        weights[:] = self.shared
        np.add.at(weights, np.abs(everyones) - 1, moves)
        self.weights.store()

    def _swap(self, ours: np.ndarray) -> np.ndarray:
        """The gaps between the indexes are small, so they travel compressed."""
        gaps = np.diff(np.abs(ours), prepend=np.int32(0)) * np.sign(ours)
        packed = zlib.compress(gaps.tobytes(), 1)
        counts = self.team.gather(len(packed))
        wait(self.team.comm.Iallgatherv(packed, (everyones := bytearray(sum(counts)), counts)))
        self.team.count((len(packed) + 4) * (self.team.size - 1))
        parts = (everyones[end - count : end] for end, count in zip(np.cumsum(counts), counts))
        theirs = (np.frombuffer(zlib.decompress(part), np.int32) for part in parts)
        return np.concatenate([np.abs(gaps).cumsum() * np.sign(gaps) for gaps in theirs])
