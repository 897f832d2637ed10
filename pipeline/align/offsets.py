"""How far off the labels are and how many are missing, on a lattice that all blocks share.

Each cell of a block correlates its labels with the probabilities (`correlation_volume`). The
volumes are smoothed across blocks (`smooth`), and each cell's peak is a node of the `OffsetField`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from pathlib import Path

import numpy as np
import scipy
import shapely

from ...core.classes import FeatureClass
from ...models.bundle import Bundle
from ...tiling.grid import Block, Box, Grid
from ...tiling.rasterise import burn, cell_sums, draw, eroded, extent
from ...tiling.schema import LabelFrame
from ...tiling.stores import RasterStore
from ..parts import without_parts
from .correlate import correlate, peaks
from .shift import CommonShift

CELL = 32
"""Pixels of the coarse grid between nodes. A node lies in the middle of its cell."""
REACH_M = 10
"""The longest offset that is searched for, along each axis."""
NEAR_M, FAR_M, FAR_SHARE = 65, 150, 0.1
"""The sigmas of the two Gaussians that smooth the scores, and the weight of the wide one, which
decides where labels are few."""
OFFSET_PENALTY = 2e-5
"""What an offset costs a square metre of itself, so that no evidence means no offset."""
LOCAL_M, JUMP_CELLS = 20, (2, 4)
"""The sigma of the Gaussian by which a node chooses among the offsets so many cells away."""
SUPPORT_M = 3 * FAR_M + 100
"""How far from a cell its scores can change an offset."""
FADE_M = 500, 1000
"""Between these distances from the imagery, the common shift fades to nothing."""
MISSING_SIGMA_M = 100
"""The sigma of the Gaussian over which the missing share is measured."""


@dataclass(frozen=True)
class OffsetField:
    """The labels' offset and each class's missing share, interpolated between stored nodes.

    The missing share is the part of the predicted area that the labels lack, from 0 to 1.

    Attributes:
        folder: Where the nodes lie.
        grid: The job's.
        shift: The offset that all labels have in common.
        classes: The bundle's feature classes, in order.
        ground: The part of the area that has imagery. None takes all ground to have it.
    """

    folder: Path
    grid: Grid
    shift: CommonShift
    classes: Sequence[FeatureClass]
    ground: shapely.Geometry | None = None

    @property
    def nodes(self) -> RasterStore:
        """The store of x and y of the offset beyond `shift`, then each class's missing share."""
        bands = 2 + len(self.classes)
        return RasterStore(self.folder, "nodes", self.grid.coarse, bands, "float32", CELL)

    def at(self, xy: np.ndarray) -> np.ndarray:
        """Return (points, 2) offsets in metres on the grid. Each depends only on its point."""
        return self._interpolate(xy)[:, :2] + self.shift.at(xy) * self._nearness(xy)[:, None]

    def missing_at(self, feature_class: FeatureClass, xy: np.ndarray) -> np.ndarray:
        """Return a class's missing share at each of (points, 2)."""
        return self._interpolate(xy)[:, 2 + self.classes.index(feature_class)]

    def missing_rasters(self, box: Box) -> dict[FeatureClass, np.ndarray]:
        """Return each class's missing share as (rows, columns) over a block's box."""
        thinning = self.grid.thinning
        nodes = self.nodes.read(Box(*(edge // thinning for edge in box)))
        shares = nodes[2:].repeat(CELL * thinning, 1).repeat(CELL * thinning, 2)
        return dict(zip(self.classes, shares))

    def _nearness(self, xy: np.ndarray) -> np.ndarray:
        """Return 1 for each point on or near the imagery, falling to 0 over `FADE_M`."""
        metres = np.zeros(len(xy))
        if self.ground is not None:
            is_off = ~shapely.contains_xy(self.ground, xy)
            metres[is_off] = shapely.distance(self.ground, shapely.points(xy[is_off]))
        return np.interp(metres, FADE_M, [1, 0])

    def _interpolate(self, xy: np.ndarray) -> np.ndarray:
        """Return (points, bands) of the nodes, bilinearly."""
        spacing = CELL * self.grid.coarse.resolution
        corner, share = np.divmod(xy / spacing - 0.5, 1)
        terms = []
        for step in product((0, 1), repeat=2):
            weight = np.where(step, share, 1 - share).prod(1, keepdims=True)
            terms.append(self.nodes.sample((corner + step + 0.5) * spacing) * weight)
        return np.sum(terms, axis=0)


def correlation_store(folder: Path, grid: Grid, classes: Sequence[FeatureClass]) -> RasterStore:
    """Return the store of correlation volumes, which has an element for each cell.

    The first half of its bands is of the ground that teaches, and the second of all other ground.
    A half holds each class's labelled and predicted area, then a score for each offset.
    """
    half = 2 * len(classes) + _span(grid.coarse) ** 2
    return RasterStore(folder, "votes", grid.coarse, 2 * half, "float16", CELL)


def correlation_volume(
    labels: LabelFrame,
    image: RasterStore,
    probabilities: RasterStore,
    block: Block,
    bundle: Bundle,
    teaching: shapely.Geometry,
    area: shapely.Geometry,
    mapped: Mapping[str, shapely.Geometry] = {},
) -> np.ndarray:
    """Return a block's (bands, cells, cells) for `correlation_store`, as means over each cell.

    Args:
        labels: Those in and around the block, with the common shift applied.
        image: Tells where there is imagery.
        probabilities: The bundle's outputs, 0 to 255.
        block: The block to correlate.
        bundle: Only its trained classes count in the scores.
        teaching: The ground that may be learnt from. It parts the two halves of the bands.
        area: The job's whole area, likewise.
        mapped: By class name, the ground of partial labels. Nothing beyond it counts as missing.
    """
    grid = probabilities.grid.coarse
    square, cells = grid.box(block), grid.block_size // CELL
    half = 2 * len(bundle.feature_classes) + _span(grid) ** 2
    volume = np.zeros((2, half, cells, cells), np.float16)
    if not (box := extent(image.read_coarse(square)[0] > 0, square, CELL)):
        return np.concatenate(volume)
    wide, nodes = box.pad(grid.pixels(REACH_M)), _in_cells(box).within(_in_cells(square))
    trained_planes: list[int] = []
    plane_weights: list[float] = []
    for feature_class in bundle.trained_classes:
        trained_planes += bundle.planes(feature_class)
        plane_weights += feature_class.alignment_weights
    probability = probabilities.read_coarse(wide)
    # Near the imagery's edge, every offset away from it would score better.
    clear = eroded(image.read_coarse(wide)[0] > 0, _span(grid))[box.within(wide)]
    scale = np.array(plane_weights, np.float32)[:, None, None] / 255
    evidence = probability[trained_planes] * scale
    inside = burn([teaching], grid, box)
    outside = burn([area], grid, box) & ~inside
    for bands, teaches, ground in zip(volume, (True, False), (inside, outside)):
        members, sums = without_parts(labels[labels.teaches == teaches]), []
        if members.empty and not ground.any():
            continue
        labelled = draw(members, bundle.feature_classes, grid, box) & clear
        for feature_class in bundle.feature_classes:
            plane = bundle.planes(feature_class)[0]
            predicted = probability[box.within(wide)][plane] > 255 * bundle.threshold(feature_class)
            if feature_class.name in mapped:
                predicted &= burn([mapped[feature_class.name]], grid, box)
            for mask in labelled[plane], predicted:
                sums.append(cell_sums(mask & ground & clear, CELL)[..., None])
        scores = correlate(labelled[trained_planes], evidence, CELL)
        sums.append(scores.reshape(*scores.shape[:2], -1))
        bands[nodes] = (np.concatenate(sums, 2, dtype=np.float32) / CELL**2).transpose(2, 0, 1)
    return volume.reshape(-1, cells, cells)


def smooth(
    volumes: RasterStore,
    block: Block,
    teaching: shapely.Geometry,
    classes: Sequence[FeatureClass],
) -> np.ndarray:
    """Return a block's (2 + classes, cells, cells) for `OffsetField.nodes`.

    Args:
        volumes: A `correlation_store`, written as far as `SUPPORT_M` around the block.
        block: The block whose nodes are wanted.
        teaching: The ground that may be learnt from. Nodes near it use only the volumes inside it.
        classes: Those that the store was made for.
    """
    grid, square = volumes.grid, _in_cells(volumes.grid.box(block))
    spacing, rim = CELL * grid.resolution, max(JUMP_CELLS)
    reach = int(np.ceil(3 * FAR_M / spacing))
    around = square.pad(reach + rim)
    volume = volumes.read(Box(*(edge * CELL for edge in around)))
    result = np.zeros((2 + len(classes), *square.shape), np.float32)
    voters = extent(np.bitwise_or.reduce(volume.view(np.uint16)) > 0, around)
    if not voters or min((box := voters.pad(reach).clip(square)).shape) <= 0:
        return result
    halves = np.split(volume[voters.within(around)], 2)
    rows, cols = np.mgrid[box.top : box.bottom, box.left : box.right] + 0.5
    points = shapely.points(grid.from_pixels(np.stack([cols, rows], -1) * CELL))
    shapely.prepare(teaching)
    is_apart = ~shapely.dwithin(teaching, points, 2 * spacing) & halves[1].view(np.uint16).any()
    for is_chosen, votes in (~is_apart, halves[:1]), (is_apart, halves):
        if is_chosen.any():
            nodes = _nodes(reduce(np.add, votes), voters, box.pad(rim), grid, len(classes))
            np.copyto(result[box.within(square)], nodes[:, rim:-rim, rim:-rim], where=is_chosen)
    return result


def _nodes(votes: np.ndarray, voters: Box, box: Box, grid: Grid, classes: int) -> np.ndarray:
    """Return (2 + classes, rows, columns): the nodes of a box of cells.

    Args:
        votes: One half of the bands of a `correlation_store`.
        voters: The cells that they are of.
        box: The cells whose nodes are wanted. Those near its edge come out wrong.
        grid: The coarse one.
        classes: How many the store was made for.
    """
    spacing, span = CELL * grid.resolution, _span(grid)
    areas, scores = (
        bands.transpose(1, 2, 0).astype(float, order="C")
        for bands in np.split(votes, [2 * classes])
    )

    def blur(values: np.ndarray, sigma_m: float) -> np.ndarray:
        across, down = (
            _gaussian(range(*box[axis::2]), range(*voters[axis::2]), sigma_m / spacing)
            for axis in (0, 1)
        )
        return (across @ np.tensordot(down, values, 1)).astype(np.float32)

    labelled, predicted = (blur(areas[..., first::2], MISSING_SIGMA_M) for first in (0, 1))
    missing = ((predicted - labelled) / (predicted + 1e-3)).clip(0, 1)
    squares = ((np.arange(span, dtype=np.float32) - span // 2) * grid.resolution) ** 2
    shape = *box.shape, span, span
    wide = (blur(scores, NEAR_M) + FAR_SHARE * blur(scores, FAR_M)).reshape(shape)
    offsets = np.nan_to_num(peaks(wide - OFFSET_PENALTY * (squares[:, None] + squares)))
    offsets = grid.from_pixels(_sharpened(offsets, blur(scores, LOCAL_M).reshape(shape)))
    return np.concatenate([offsets, missing], 2).transpose(2, 0, 1)


def _gaussian(nodes: range, voters: range, sigma: float) -> np.ndarray:
    """Return (nodes, voters): the weights of a Gaussian along one axis, cut at three sigmas.

    They have 12 bits, so sums of votes are exact in float64, in whatever order BLAS adds them up.
    """
    reach, steps = int(3 * sigma), np.subtract.outer(nodes, voters)
    total = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2).sum()
    weights = np.exp(-0.5 * (steps / sigma) ** 2) * (abs(steps) <= reach) / total
    return np.round(weights * 2**12) / 2**12


def _sharpened(offsets: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Give each node the offset, of its own and some nodes' around it, that fits best right there.

    Smoothing blurs the border of two districts that were traced from different photos. A node near
    it finds its own district's offset a little way off.

    Args:
        offsets: (rows, columns, 2), right and down in pixels. Those near the edge come out wrong.
        scores: (rows, columns, offsets down, offsets right), hardly smoothed.
    """
    cells, middle = np.indices(offsets.shape[:2]), scores.shape[-1] // 2

    def score(candidates: np.ndarray) -> np.ndarray:
        right, down = np.moveaxis(candidates + middle, 2, 0)
        return scipy.ndimage.map_coordinates(scores, [*cells, down, right], order=1, mode="nearest")

    best, best_score = offsets.copy(), score(offsets) + 1e-3  # no evidence, no jump
    for reach, *direction in product(JUMP_CELLS, (-1, 0, 1), (-1, 0, 1)):
        candidates = np.roll(offsets, reach * np.array(direction), (0, 1))
        better = (candidate_score := score(candidates)) > best_score
        best[better], best_score[better] = candidates[better], candidate_score[better]
    return best


def _in_cells(box: Box) -> Box:
    """Return a box of the coarse grid's pixels as one of cells."""
    return Box(*(edge // CELL for edge in box))


def _span(grid: Grid) -> int:
    """Return how many offsets are scored along each axis."""
    return 2 * grid.pixels(REACH_M) + 1
