"""Imagery whose tiles were dropped, read again from its scenes for a picture."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from ..core.errors import MapmendError
from .grid import WINDOW, Block, Box, Grid
from .stores import RasterStore

log = logging.getLogger("mapmend")


@dataclass(frozen=True)
class SourceStore(RasterStore):
    """A store that `read` fills from the scenes, a window at a time, and that writes nothing.

    Attributes:
        warp: Returns the (bands, rows, columns) of a block of any grid in the same CRS.
        has_gaps: Whether a scene that cannot be read leaves a gap with a warning, or is an error.
    """

    warp: Callable[[Grid, Block], np.ndarray] = field(compare=False, kw_only=True)
    has_gaps: bool = field(default=True, kw_only=True)

    def read(self, box: Box) -> np.ndarray:
        """Return as `RasterStore.read` does."""
        box = Box(*(edge // self.cell for edge in box))
        out = np.zeros((self.bands, *box.shape), self.dtype)
        for window, square in box.squares(WINDOW):
            part = box.clip(square)
            try:
                out[part.within(box)] = _window(self, window)[part.within(square)]
            except MapmendError as error:
                if not self.has_gaps:
                    raise
                log.warning("Warning: a picture lacks its imagery. %s", error)
        return out


@lru_cache(128)
def _window(store: SourceStore, window: Block) -> np.ndarray:
    return store.warp(Grid(store.grid.crs, store.grid.resolution * store.cell, WINDOW), window)
