"""Cross-correlation of two rasters at each small offset, cell by cell."""

import cv2
import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view


def correlate(labels: np.ndarray, evidence: np.ndarray, cell: int) -> np.ndarray:
    """Return float32 (cell rows, cell columns, offsets down, offsets right) of scores.

    A score is the sum, over a cell and all planes, of the moved labels times the evidence.

    Args:
        labels: (planes, rows, columns).
        evidence: The same, with a margin on every side as wide as the longest offset.
        cell: Pixels a side.
    """
    span = evidence.shape[-1] - labels.shape[-1] + 1
    side = cell + span - 1
    size = (scipy.fft.next_fast_len(side, real=True),) * 2
    cells = sliding_window_view(labels, (cell, cell), (1, 2))[:, ::cell, ::cell]
    context = sliding_window_view(evidence, (side, side), (1, 2))[:, ::cell, ::cell]
    scores = np.zeros((*cells.shape[1:3], span, span), np.float32)
    for row, filled in enumerate(np.atleast_2d(cells.any(axis=(0, 3, 4)))):
        if filled.any():
            a = scipy.fft.rfft2(cells[:, row, filled].astype(np.float32), size)
            b = scipy.fft.rfft2(context[:, row, filled].astype(np.float32), size)
            scores[row, filled] = scipy.fft.irfft2((a.conj() * b).sum(0), size)[:, :span, :span]
    return scores


def peaks(scores: np.ndarray) -> np.ndarray:
    """Return (..., 2): the best offset right and down in pixels, or NaN if it lies on the rim.

    A parabola through the peak and its neighbours gives the fraction of a pixel.

    Args:
        scores: (..., offsets down, offsets right), with no offset in the middle.
    """
    span = scores.shape[-1]
    flat = scores.reshape(-1, span, span)
    best = np.stack(np.divmod(flat.reshape(len(flat), span * span).argmax(1), span), 1)
    row, col = best.clip(1, span - 2).T
    each = np.arange(len(flat))
    axes = []
    for start, down, right in (col, 0, 1), (row, 1, 0):
        before, at, after = (flat[each, row + k * down, col + k * right] for k in (-1, 0, 1))
        axes.append(start + (after - before) / np.maximum(2 * (2 * at - before - after), 1e-9))
    offsets = np.stack(axes, 1) - span // 2
    on_rim = (best % (span - 1) == 0).any(1)
    offsets[on_rim] = np.nan
    return offsets.reshape(*scores.shape[:-2], 2)


def edge_directions(values: np.ndarray, sigma: float, strong: float | np.ndarray) -> np.ndarray:
    """Return edges as vectors at twice their angle: parallel ones agree, whichever side is bright.

    A gradient of `strong` gives a vector of half the full length.
    """
    steps = np.arange(-(radius := int(4 * sigma + 0.5)), radius + 1, dtype=np.float32)
    bell = np.exp(-0.5 * (steps / sigma) ** 2)
    bell /= bell.sum()
    slope = bell * steps / sigma**2
    x = cv2.sepFilter2D(values, cv2.CV_32F, slope, bell, borderType=cv2.BORDER_REFLECT)
    y = cv2.sepFilter2D(values, cv2.CV_32F, bell, slope, borderType=cv2.BORDER_REFLECT)
    edges = np.empty((2, *values.shape), np.float32)
    np.multiply(x, y + y, out=edges[1])
    np.subtract(np.square(x, out=x), np.square(y, out=y), out=edges[0])
    edges /= x + y + strong**2
    return edges
