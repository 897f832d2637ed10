"""Tracing a scene's cover: the part of its rectangle that holds imagery.

Ground counts as blank only once it has been read as blank, so a scene that is read in part loses
nothing. A large scene is read from its overviews, or else only along its blank parts.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from xml.etree import ElementTree

import numpy as np
import rasterio
import scipy
import shapely
from rasterio import features
from rasterio.windows import Window

from ....tiling.grid import steady_wkt
from ...areas import merge
from ...services.web import is_url
from ..collars import COLLAR, WHITE, WhiteCollar
from ..opened import OpenFile
from ..rasters import outline_of, reading
from ..scenes import PATCHES, Scene

MOST_CELLS = 1024
"""A side of the thumbnail on which a cover is traced. Its pixels are called cells."""
COARSEST_CELL_M = 64
"""Larger cells could miss a whole village, so they are not read."""
PIECE_CELLS, PIECE_PIXELS = 16, 256
"""The least side of the pieces in which a large scene is read."""
QUICK_PIXELS, JOB_PIXELS = 2**22, 2**29
"""So many pixels may be decoded for any scene, and for all local scenes with blanks together."""
FEW_SCENES = 256
"""Up to so many scenes, one that is quick to read is traced though its sample shows no blank."""
MARGIN_EDGE, MARGIN_HULL = 0.4, 0.9
"""A margin takes up more than this share of the scenes' edge, and surrounds this of the imagery."""
UNTRACED = (
    "it has blank parts, but is too large to trace them all; any others count as imagery in the "
    "plan, unless you give it overviews (`gdaladdo`) or name its tiles"
)


def with_covers(scenes: Sequence[Scene]) -> list[Scene]:
    """Return scenes with their `cover`. A catalogue's scenes are not opened."""
    local_share = JOB_PIXELS // max(sum(scene.has_blanks for scene in scenes), 1)
    traced = [
        reading(scene.path, partial(_with_cover, scene, local_share))
        if scene.has_blanks
        or (scene.digest and len(scenes) <= FEW_SCENES and not is_url(scene.path))
        else scene
        for scene in scenes
    ]
    if all(scene.footprint.is_empty for scene in traced):
        return [replace(scene, notes=(*scene.notes, "it seems to be blank")) for scene in scenes]
    return traced


def default_area(scenes: Sequence[Scene]) -> shapely.Geometry:
    """Return the area, in degrees, of a job that names none: the scenes less any margin.

    A margin runs round the imagery, as in a drone's orthophoto. Other blank ground stays in the
    area, so that the plan states it as a gap and its labels are published as unchecked.
    """
    frames = merge([scene.frame for scene in scenes])
    if not any(scene.cover for scene in scenes):
        return frames
    imaged = shapely.get_parts(merge([scene.footprint for scene in scenes]))
    tree, parts = shapely.STRtree(shapely.point_on_surface(imaged)), []
    for frame in shapely.get_parts(frames):
        shown = shapely.MultiPolygon([*imaged[tree.query(frame, "intersects")]])
        if not _has_margin(frame, shown):
            parts.append(frame)
        else:
            holes = shapely.union_all(shapely.polygons([*frame.interiors] or None))
            parts += [shapely.Polygon(part.exterior) - holes for part in shown.geoms]
    return shapely.union_all(parts)


def _has_margin(frame: shapely.Polygon, imaged: shapely.Geometry) -> bool:
    """Return whether blank ground runs round the imagery in a frame. Both are in degrees."""
    blank_edge = frame.exterior - imaged.buffer(1e-6, join_style="mitre")
    is_long = blank_edge.length > MARGIN_EDGE * frame.exterior.length
    return is_long and (blank_edge.convex_hull & imaged).area >= MARGIN_HULL * imaged.area


def _with_cover(scene: Scene, local_share: int, file: rasterio.DatasetReader) -> Scene:
    """Return an open scene with its cover. If it is local, it may decode `local_share` pixels."""
    thumbnail = _Thumbnail(file, scene)
    if thumbnail.cost(thumbnail.shape) <= QUICK_PIXELS and thumbnail.cell_m <= COARSEST_CELL_M:
        thumbnail.read(*(slice(0, side) for side in thumbnail.shape))
    elif not scene.has_blanks:
        return scene
    else:
        is_remote = any(map(is_url, (scene.path, *file.files)))
        if not thumbnail.read_blanks(QUICK_PIXELS if is_remote else max(local_share, QUICK_PIXELS)):
            scene = replace(scene, notes=(*scene.notes, UNTRACED))
    if (part := thumbnail.cover()) is None:
        return scene
    return replace(
        scene, cover=steady_wkt(part if part.is_empty else outline_of(scene.path, file, part), 8)
    )


class _Thumbnail:
    """An open scene in at most `MOST_CELLS` cells a side. A cell is imagery until it is read."""

    def __init__(self, file: rasterio.DatasetReader, scene: Scene) -> None:
        self.file, self.scene = file, OpenFile(file, scene, 3)
        self.step = 2 ** max(int(np.ceil(np.log2(max(file.shape) / MOST_CELLS))), 0)
        self.shape = -(-np.array(file.shape) // self.step)
        self.cell_m = self.step * scene.pixel_m
        self.colour = np.full((3, *self.shape), 128, np.uint8)
        self.valid = self._under_members()

    def cost(self, cells: np.ndarray) -> float:
        """Return about how many pixels GDAL decodes to read so many rows and columns of cells."""
        overview = max(factor for factor in (1, *self.file.overviews(1)) if factor <= self.step)
        block = np.array(self.file.block_shapes[0])
        return float(np.maximum(cells * np.minimum(self.step / overview, block), block).prod())

    def read(self, rows: slice, columns: slice) -> np.ndarray:
        """Read some cells, and return which of them are no data or white."""
        first, last = np.minimum(
            np.array([[rows.start, columns.start], [rows.stop, columns.stop]]) * self.step,
            self.file.shape,
        ).tolist()
        window = Window.from_slices(*zip(first, last))
        colour, valid = self.scene.read(window, self.valid[rows, columns].shape)
        self.colour[:, rows, columns], self.valid[rows, columns] = colour, valid
        return ~valid | (colour.min(0) >= WHITE)

    def read_blanks(self, budget: int) -> bool:
        """Read the pieces under the sample's patches, and follow any blank from piece to piece.

        Args:
            budget: The most pixels to decode.

        Returns:
            Whether that was enough.
        """
        pixels = np.maximum(self.file.block_shapes[0], PIECE_PIXELS)
        size = np.maximum(-(-pixels // self.step), PIECE_CELLS)
        counts, affordable = -(-self.shape // size), int(budget / self.cost(size))
        lattice = (np.linspace(0, count - 1, PATCHES, dtype=int).tolist() for count in counts)
        queue = deque(sorted(queued := set(product(*lattice))))
        if affordable < len(queue) or self.cell_m > COARSEST_CELL_M:
            return False
        while queue and affordable:
            row, column = piece = queue.popleft()
            cells = tuple(slice(n * side, (n + 1) * side) for n, side in zip(piece, size))
            if not self.valid[cells].any():
                continue
            blank, affordable = self.read(*cells), affordable - 1
            edges = {
                (row - 1, column): blank[0],
                (row + 1, column): blank[-1],
                (row, column - 1): blank[:, 0],
                (row, column + 1): blank[:, -1],
            }
            for beyond, edge in edges.items():
                if beyond not in queued and min(beyond) >= 0 and edge.sum() >= COLLAR // 2:
                    queued.add(beyond)
                    queue.append(beyond)
        return not queue

    def cover(self) -> shapely.Geometry | None:
        """Return the imagery as polygons of columns and rows, or None if no wide part is blank."""
        white = WhiteCollar(self._resampled, self.valid.shape, self.cell_m)
        whole = Window(0, 0, *self.shape[::-1])
        blank = ~self.valid | white.within(whole, self.colour, self.valid)
        blank = scipy.ndimage.maximum_filter(scipy.ndimage.minimum_filter(blank, COLLAR), COLLAR)
        if not blank.any():
            return None
        if self.step > 1:  # imagery may lie between the cells' middles
            blank = scipy.ndimage.minimum_filter(blank, 5)
        shapes = features.shapes((~blank).view(np.uint8), ~blank)
        cover = shapely.MultiPolygon([shapely.geometry.shape(shape) for shape, _ in shapes])
        if shapely.get_num_coordinates(cover) > 64:
            cover = cover.buffer(2, join_style="mitre").simplify(2)
        cover = shapely.affinity.scale(cover, self.step, self.step, origin=(0, 0))
        return cover & shapely.box(0, 0, self.file.width, self.file.height)

    def _resampled(self, window: Window, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Return a window of the thumbnail as `OpenScene.read` returns one of the scene."""
        lines = zip(window.toranges(), shape)
        rows, columns = np.ix_(
            *(np.linspace(a, b - 1, count, dtype=int) for (a, b), count in lines)
        )
        return self.colour[:, rows, columns], self.valid[rows, columns]

    def _under_members(self) -> np.ndarray:
        """Return which cells a VRT's members lie under, or all cells of any other file."""
        sources = self.file.tags(1, ns="vrt_sources").values()
        places = [ElementTree.fromstring(source).find("DstRect") for source in sources]
        under = np.full(self.shape, not places or None in places)
        for place in (place for place in places if place is not None):
            x, y, width, height = (
                float(place.attrib[n]) for n in ("xOff", "yOff", "xSize", "ySize")
            )
            left, top, right, bottom = (
                max(int(edge / self.step), 0) for edge in (x, y, x + width, y + height)
            )
            under[top : bottom + 1, left : right + 1] = True
        return under
