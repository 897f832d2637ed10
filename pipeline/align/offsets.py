"""How far off the labels are and how many are missing, on a lattice that all blocks share."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path

import geopandas as gpd
import numpy as np
import shapely
from scipy import ndimage

from ...models.bundle import Bundle
from ...tiling.grid import Block, Box, Grid
from ...tiling.rasterise import PLANES, burn, draw
from ...tiling.stores import RasterStore
from .correlate import correlate, peaks

CELL = 32
"""Pixels of the coarse grid between nodes. A node lies in the middle of its cell."""
REACH_M = 10
PLANE_WEIGHTS = np.array([1, 1, 0.5], np.float32)
NEAR_M, FAR_M, FAR_SHARE = 65, 150, 0.1
"""Votes are pooled over two Gaussians; the wide one decides where labels are few."""
INERTIA = 2e-5
"""What a move costs a square metre of itself, so that no evidence means no move."""
SUPPORT_M = 3 * FAR_M + 100
GAPS_M = 100
AREAS = 2 * len(PLANES)


@dataclass(frozen=True)
class OffsetField:
    folder: Path
    grid: Grid
    shift: np.ndarray

    @property
    def nodes(self) -> RasterStore:
        """The offset beyond the common shift, then each class's missing share."""
        return RasterStore(self.folder, "nodes", self.grid.coarse, 2 + len(PLANES), "float32", CELL)

    def offsets(self, xy: np.ndarray) -> np.ndarray:
        """The move on the grid at each point, which depends on nothing but the point."""
        return self._at(xy)[:, :2] + self.shift

    def missing(self, kind: str, xy: np.ndarray) -> np.ndarray:
        return self._at(xy)[:, 2 + [*PLANES].index(kind)]

    def gaps(self, box: Box) -> dict[str, np.ndarray]:
        """Each class's missing share at every pixel of a block."""
        k = self.grid.thinning
        nodes = self.nodes.read(Box(*(edge // k for edge in box)))
        return dict(zip(PLANES, nodes[2:].repeat(CELL * k, 1).repeat(CELL * k, 2)))

    def _at(self, xy: np.ndarray) -> np.ndarray:
        spacing = CELL * self.grid.coarse.resolution
        corner, share = np.divmod(xy / spacing - 0.5, 1)
        return np.sum(
            [
                self.nodes.sample((corner + step + 0.5) * spacing)
                * np.where(step, share, 1 - share).prod(1, keepdims=True)
                for step in product((0, 1), repeat=2)
            ],
            axis=0,
        )


def vote_store(folder: Path, grid: Grid) -> RasterStore:
    """For inside the training area, then outside: mapped and seen areas, and each move's score."""
    return RasterStore(
        folder, "votes", grid.coarse, 2 * (AREAS + _span(grid.coarse) ** 2), "float16", CELL
    )


def vote(
    labels: gpd.GeoDataFrame,
    image: RasterStore,
    seen: RasterStore,
    block: Block,
    bundle: Bundle,
    train_area: shapely.Geometry,
    area: shapely.Geometry,
) -> np.ndarray:
    """The votes of a block's cells, each as a mean over the cell's pixels."""
    grid, box = seen.grid.coarse, seen.grid.coarse.box(block)
    wide = box.pad(grid.pixels(REACH_M))
    learnt = [plane for kind in bundle.classes for plane in PLANES[kind]]
    probability = seen.read_coarse(wide)
    # Near the imagery's edge, every move away from it would score better.
    clear = ndimage.minimum_filter(image.read_coarse(wide)[0] > 0, _span(grid))[box.within(wide)]
    evidence = probability[learnt] * (PLANE_WEIGHTS[learnt, None, None] / 255)
    inside = burn([train_area], grid, box)
    cells = grid.block_size // CELL
    votes = []
    for side, ground in (True, inside), (False, burn([area], grid, box) & ~inside):
        drawn = draw(labels[labels.inside == side], grid, box) & clear
        for kind, (plane, *_) in PLANES.items():
            shown = probability[box.within(wide)][plane] > 255 * getattr(bundle.thresholds, kind)
            for mask in drawn[plane], shown:
                votes.append(
                    (mask & ground & clear).reshape(cells, CELL, cells, CELL).sum((1, 3))[None]
                )
        scores = correlate(drawn[learnt], evidence, CELL)
        votes.append(scores.reshape(cells, cells, -1).transpose(2, 0, 1))
    return np.concatenate(votes, dtype=np.float32) / CELL**2


def pool(votes: RasterStore, block: Block, train_area: shapely.Geometry) -> np.ndarray:
    """A block's nodes. Those that bear on the training area hear only the votes inside it."""
    grid, box = votes.grid, votes.grid.box(block)
    spacing, span = CELL * grid.resolution, _span(grid)
    halo = int(np.ceil(3 * FAR_M / spacing))
    inside, outside = np.split(votes.read(box.pad(halo * CELL)), 2)
    offsets = np.arange(-halo, grid.block_size // CELL + halo)
    distances = (offsets[halo:-halo, None] - offsets) * spacing

    def blur(values: np.ndarray, metres: float) -> np.ndarray:
        kernel = np.exp(-0.5 * (distances / metres) ** 2) * (abs(distances) <= 3 * metres)
        kernel = (kernel / kernel.sum(1, keepdims=True)).astype(np.float32)
        return kernel @ values.astype(np.float32) @ kernel.T

    def nodes(heard: np.ndarray) -> np.ndarray:
        mapped, shown = blur(heard[:AREAS:2], GAPS_M), blur(heard[1:AREAS:2], GAPS_M)
        missing = ((shown - mapped) / (shown + 1e-3)).clip(0, 1)
        scores = blur(heard[AREAS:], NEAR_M) + FAR_SHARE * blur(heard[AREAS:], FAR_M)
        scores = scores.transpose(1, 2, 0).reshape(*missing.shape[1:], span, span)
        squares = ((np.arange(span) - span // 2) * grid.resolution) ** 2
        moves = np.nan_to_num(peaks(scores - INERTIA * (squares[:, None] + squares)))
        return np.concatenate([grid.from_pixels(moves).transpose(2, 0, 1), missing])

    if not outside.any():
        return nodes(inside)
    rows, cols = np.mgrid[box.top : box.bottom : CELL, box.left : box.right : CELL] + CELL / 2
    points = shapely.points(grid.from_pixels(np.stack([cols, rows], -1)))
    shapely.prepare(train_area)
    bears = shapely.dwithin(train_area, points, 2 * spacing)
    return np.where(bears, nodes(inside), nodes(inside + outside))


def _span(grid: Grid) -> int:
    return 2 * grid.pixels(REACH_M) + 1
