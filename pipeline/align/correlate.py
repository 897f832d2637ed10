"""How well two rasters fit at each small move, cell by cell."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft


def correlate(labels: np.ndarray, evidence: np.ndarray, cell: int) -> np.ndarray:
    """(rows, columns, moves down, moves right) sums of the labels times the evidence.

    Both are (planes, rows, columns); the evidence has a margin as wide as the longest move.
    """
    span = evidence.shape[-1] - labels.shape[-1] + 1
    side = cell + span - 1
    size = (fft.next_fast_len(side, real=True),) * 2
    cells = sliding_window_view(labels, (cell, cell), (1, 2))[:, ::cell, ::cell]
    context = sliding_window_view(evidence, (side, side), (1, 2))[:, ::cell, ::cell]
    scores = np.zeros((*cells.shape[1:3], span, span), np.float32)
    for row, filled in enumerate(np.atleast_2d(cells.any(axis=(0, 3, 4)))):
        if filled.any():
            a, b = (fft.rfft2(x[:, row, filled].astype(np.float32), size) for x in (cells, context))
            scores[row, filled] = fft.irfft2((a.conj() * b).sum(0), size)[:, :span, :span]
    return scores


def peaks(scores: np.ndarray) -> np.ndarray:
    """(..., 2) best moves right and down, to a fraction of a pixel; NaN if one lies on the rim."""
    span = scores.shape[-1]
    flat = scores.reshape(-1, span, span)
    best = np.stack(np.divmod(flat.reshape(len(flat), span * span).argmax(1), span), 1)
    row, col = best.clip(1, span - 2).T
    each = np.arange(len(flat))
    moves = []
    for start, down, right in (col, 0, 1), (row, 1, 0):
        before, at, after = (flat[each, row + k * down, col + k * right] for k in (-1, 0, 1))
        moves.append(start + (after - before) / np.maximum(2 * (2 * at - before - after), 1e-9))
    found = np.stack(moves, 1) - span // 2
    found[(best % (span - 1) == 0).any(1)] = np.nan
    return found.reshape(*scores.shape[:-2], 2)
