"""The shift that all labels share. A model trained on them learns it, so the photo must tell."""

from typing import Any

import numpy as np
import shapely
from pydantic import Field

from ...core.classes import BUILDING
from ...core.records import JsonModel
from ...tiling.grid import WINDOW, Block, steady_wkt
from ...tiling.rasterise import burn, cell_sums, eroded
from ...tiling.schema import LabelFrame
from ...tiling.stores import RasterStore, shapes
from .correlate import correlate, edge_directions, peaks

REACH_M = 15
"""The longest shift that is searched for, along each axis."""
CELL = 128
"""Pixels of the coarse grid, a side, that give one estimate."""
FEWEST_M2 = 600
"""The area of buildings that a cell needs to give an estimate."""
FEWEST_CELLS = 5
"""With fewer estimates than this, no shift is applied."""
SMALLEST_M = 1.0
"""Shadows and leaning walls move edges this much, so a smaller shift is no evidence."""
APART_M = 10_000
"""Ground with a gap this wide is several places, whose labels may have unlike shifts."""
Move = tuple[float, float]
"""(x, y) in metres along the grid's axes."""


class CommonShift(JsonModel, frozen=True):
    """The move that all labels of a place have in common.

    Attributes:
        shift: That of a job's only place, or what its places suggest together.
        places: If there are several, each one's own, by its outline as WKT.
    """

    shift: Move = (0.0, 0.0)
    places: dict[str, Move] = Field({})

    @classmethod
    def of(cls, moves: np.ndarray, xy: np.ndarray, ground: shapely.Geometry) -> "CommonShift":
        """Return the shift of each place on some ground, from `edge_peaks` and where they are."""
        pooled = common_shift(moves)
        margins = shapely.envelope(shapely.get_parts(ground))
        margins = shapely.buffer(margins, APART_M / 2, join_style="mitre")
        if len(places := shapely.get_parts(shapely.union_all(margins))) == 1:
            return cls(shift=pooled.tolist())
        owners = shapely.STRtree(places).nearest(shapely.points(xy))
        own = {
            steady_wkt(place, 0): _own_shift(moves[owners == number], pooled).tolist()
            for number, place in enumerate(places)
        }
        return cls(shift=pooled.tolist(), places=dict(sorted(own.items())))

    @property
    def key(self) -> list[Any]:
        """What a stage that uses it depends on."""
        return [*self.shift, *self.places.items()]

    @property
    def outlines(self) -> np.ndarray:
        """Those of `places`."""
        return shapely.from_wkt(list(self.places))

    def at(self, xy: np.ndarray) -> np.ndarray:
        """Return the move at each of (points, 2)."""
        moves = np.tile(self.shift, (len(xy), 1))
        for outline, move in zip(self.outlines, self.places.values()):
            moves[shapely.contains_xy(outline, xy)] = move
        return moves

    def moved(self, geometry: Any) -> Any:
        """Return a geometry, or an array of them, moved by it."""
        return shapely.transform(geometry, lambda xy: xy + self.at(xy))

    def applied(self, labels: LabelFrame) -> LabelFrame:
        """Return labels moved by it."""
        return labels.set_geometry(self.moved(shapes(labels)))


def edge_peaks(labels: LabelFrame, image: RasterStore, block: Block) -> np.ndarray:
    """Return (built-up cells, 2): the offset that best lays each cell's walls on image edges.

    Offsets are metres along the grid's axes. Only buildings count, for their sharp edges.
    """
    grid, cell = image.grid.coarse, min(CELL, WINDOW // image.grid.thinning)
    box = grid.box(block)
    footprints = shapes(labels[labels.visible & (labels.kind == BUILDING.name)])
    buildings = burn(footprints, grid, box.pad(4))
    if not buildings.any():
        return np.empty((0, 2))
    photo = image.read_coarse(box.pad(grid.pixels(REACH_M)))[:3]
    inner = eroded(photo[0] > 0, 7)
    edges = edge_directions(photo.mean(0, dtype=np.float32), sigma=0.7, strong=10) * inner
    walls = edge_directions(buildings.astype(np.float32), sigma=0.8, strong=0.3)[:, 4:-4, 4:-4]
    built = buildings[4:-4, 4:-4] & (image.read_coarse(box)[0] > 0)
    built_m2 = cell_sums(built, cell) * grid.resolution**2
    offsets = peaks(correlate(walls, edges, cell)[built_m2 >= FEWEST_M2])
    return grid.from_pixels(offsets[np.isfinite(offsets).all(1)]).round(2)


def common_shift(offsets: np.ndarray) -> np.ndarray:
    """Return the median (x, y) of some `edge_peaks`; zeros if it is small or unsure."""
    if len(offsets) < FEWEST_CELLS:
        return np.zeros(2)
    shift = np.median(offsets, axis=0)
    error = 2 * np.median(np.hypot(*(offsets - shift).T)) / np.sqrt(len(offsets))
    return shift.round(2) if np.hypot(*shift) > max(SMALLEST_M, 2 * error) else np.zeros(2)


def _own_shift(offsets: np.ndarray, pooled: np.ndarray) -> np.ndarray:
    """Return a place's shift. Too few `edge_peaks` for that choose between `pooled` and none."""
    if len(offsets) >= FEWEST_CELLS:
        return common_shift(offsets)
    misses = (np.hypot(*(offsets - shift).T).sum() for shift in (pooled, 0))
    return pooled if np.less_equal(*misses) else np.zeros(2)
