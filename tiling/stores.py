"""Rasters and vectors on disk, stored by block and read across block edges."""

import io
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from ..core.errors import DamagedFileError
from ..core.files import write_bytes
from .grid import Block, Box, Grid
from .schema import FEATURES, Schema

OVERVIEWS = 4, 16, 64
"""The `cell` of each overview of a raster. Each is four times the last."""


@dataclass(frozen=True)
class RasterStore:
    """A raster of (bands, rows, columns), in one `.npy` file a block.

    Attributes:
        folder: Where the files lie. Several rasters may share it.
        name: Tells this raster's files from the others'.
        grid: The grid that it is on.
        bands: The number of planes.
        dtype: NumPy's name for the type of an element.
        cell: Grid pixels a side of one element.
    """

    folder: Path
    name: str
    grid: Grid
    bands: int
    dtype: str = "uint8"
    cell: int = 1

    def path(self, block: Block) -> Path:
        """Return a block's file, which need not exist."""
        return self.folder / f"{block.name}.{self.name}.npy"

    def write(self, block: Block, array: np.ndarray) -> None:
        """Write a block's (bands, rows, columns) as `dtype`, atomically."""
        buffer = io.BytesIO()  # saving straight to a file loses the cause when the disk is full
        np.save(buffer, np.ascontiguousarray(array, self.dtype))
        write_bytes(self.path(block), buffer.getvalue())

    def overview(self, cell: int) -> "RasterStore":
        """Return the store of one of `OVERVIEWS`, or this store for a `cell` of 1."""
        return replace(self, name=f"{self.name}-{cell}", cell=cell) if cell > 1 else self

    def write_overviews(self, block: Block, array: np.ndarray, valid: np.ndarray) -> None:
        """Write a block's `OVERVIEWS`: the means over the valid pixels of ever larger cells.

        Args:
            block: The block that the arrays cover.
            array: 8-bit (bands, rows, columns), which must be 0 where it is not valid.
            valid: Boolean (rows, columns).
        """
        sums: Any = np.concatenate([array, valid[None]])
        for cell in OVERVIEWS:
            wide = np.uint16 if cell <= 16 else np.uint32
            sums = sums.reshape(len(sums), -1, 4, sums.shape[2]).sum(2, wide)
            sums = sum(sums[:, :, k::4] for k in range(4))
            self.overview(cell).write(block, (sums[:-1] / np.maximum(sums[-1], 1)).round())

    def paths(self, block: Block) -> list[Path]:
        """Return a block's file and those of its overviews, which need not exist."""
        return [self.overview(cell).path(block) for cell in (1, *OVERVIEWS)]

    def drop(self, block: Block) -> None:
        """Delete a block's file and its overviews, if they exist."""
        for path in self.paths(block):
            path.unlink(missing_ok=True)

    def drop_all(self) -> None:
        """Delete every block's file and overviews."""
        for path in self.folder.glob(f"*.{self.name}*.npy"):
            path.unlink()

    def read(self, box: Box) -> np.ndarray:
        """Return (bands, rows, columns) of the elements in a box; 0 where none are stored.

        The box is in grid pixels, and its edges are multiples of `cell`.
        """
        box = Box(*(edge // self.cell for edge in box))
        out = np.zeros((self.bands, *box.shape), self.dtype)
        for block, square in box.squares(self.grid.block_size // self.cell):
            if self.path(block).exists():
                part = box.clip(square)
                out[part.within(box)] = self._open(block)[part.within(square)]
        return out

    def read_coarse(self, box: Box) -> np.ndarray:
        """Return (bands, rows, columns) of the pixels' means in a box of `grid.coarse`."""
        factor = self.grid.thinning
        fine = self.read(Box(*(edge * factor for edge in box)))
        if factor == 1:
            return fine
        rows, cols = box.shape
        return fine.reshape(-1, rows, factor, cols, factor).mean((2, 4))

    def sample(self, xy: np.ndarray) -> np.ndarray:
        """Return (points, bands) of the elements under each (x, y); 0 where none are stored."""
        elements = (self.grid.to_pixels(xy) // self.cell).astype(int)
        blocks, within = np.divmod(elements, self.grid.block_size // self.cell)
        out = np.zeros((len(xy), self.bands), self.dtype)
        order = np.lexsort(blocks.T)
        starts = np.flatnonzero(np.diff(blocks[order], axis=0).any(1)) + 1
        for points in np.split(order, starts) if len(xy) else ():
            block = Block(*blocks[points[0]].tolist())
            if self.path(block).exists():
                out[points] = self._open(block)[:, within[points, 1], within[points, 0]].T
        return out

    def _open(self, block: Block) -> np.ndarray:
        try:
            return np.load(self.path(block), mmap_mode="r")
        except (EOFError, ValueError) as error:
            raise DamagedFileError(
                f"{self.path(block)} is cut short. Run the job again, which writes it anew."
            ) from error


@dataclass(frozen=True)
class VectorStore:
    """Vectors in the grid's CRS, in one folder of GeoParquet files a block.

    A feature may be copied whole into each block that it crosses.
    """

    folder: Path
    grid: Grid
    schema: Schema

    def write(self, block: Block, frame: gpd.GeoDataFrame, part: int = 0) -> None:
        """Write the schema's columns of a frame, atomically. An empty frame writes nothing.

        Args:
            block: The block that gets the features.
            frame: The features.
            part: The number of the block's file. A file of the same number is replaced.
        """
        if len(frame):
            buffer = io.BytesIO()
            self.schema.to_stored(frame).to_parquet(buffer, index=False)
            write_bytes(self.folder / block.name / f"{part:06}.parquet", buffer.getvalue())

    def read(self, block: Block) -> gpd.GeoDataFrame:
        """Return the features of all of a block's parts, copies included."""
        frames = [gpd.read_parquet(path) for path in self.paths(block)]
        return join(frames or [self.schema.empty()])

    def paths(self, block: Block) -> list[Path]:
        """Return a block's files, in the order of their parts."""
        return sorted((self.folder / block.name).glob("*.parquet"))

    def around(self, block: Block, halo: int = 0) -> gpd.GeoDataFrame:
        """Return each feature within `halo` pixels of a block once, sorted by class and id.

        `is_owner` is true for the block's own.
        """
        filled = (other for other in block.neighbourhood() if other != block and self.paths(other))
        others = (self.read(other).assign(is_owner=False) for other in filled)
        frame = join([self.read(block), *others]).drop_duplicates(["kind", "id"])
        near = frame.intersects(self.grid.polygon(self.grid.box(block).pad(halo)))
        return frame[near | frame.is_owner].sort_values(["kind", "id"], ignore_index=True)


def join(frames: list[gpd.GeoDataFrame]) -> gpd.GeoDataFrame:
    """Return the rows of several frames as one frame. Empty ones do not affect its types."""
    if filled := [frame for frame in frames if len(frame)]:
        return pd.concat(filled, ignore_index=True)
    return frames[0] if frames else FEATURES.empty()


def shapes(frame: gpd.GeoDataFrame) -> np.ndarray:
    """Return a frame's geometries as a new array, which may be changed."""
    return frame.geometry.to_numpy().copy()


def meets(geometries: np.ndarray, area: shapely.Geometry) -> np.ndarray:
    """Return whether each geometry intersects an area in the same CRS."""
    shapely.prepare(area)
    return shapely.intersects(area, geometries)
