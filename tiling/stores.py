"""Rasters and vectors on disk, stored by block and read across block edges."""

import io
import mmap
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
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
        side, out = self.grid.block_size // self.cell, np.zeros((self.bands, len(xy)), self.dtype)
        cols, rows = (np.floor(axis / self.cell).astype(int) for axis in self.grid.to_pixels(xy).T)
        block_cols, block_rows = cols // side, rows // side
        elements = (rows - block_rows * side) * side + cols - block_cols * side
        numbers, _ = pd.factorize(block_cols * 2**32 + block_rows)
        for number in range(numbers.max(initial=-1) + 1):
            points = np.flatnonzero(numbers == number)
            block = Block(int(block_cols[points[0]]), int(block_rows[points[0]]))
            if self.path(block).exists():
                places = elements[points]
                for band, plane in zip(out, self._open(block)):
                    band[points] = plane.take(places)
        return out.T

    def _open(self, block: Block) -> np.ndarray:
        """Return a block's file, mapped into memory. `np.load` is slow to parse the header."""
        side = self.grid.block_size // self.cell
        try:
            with self.path(block).open("rb", buffering=0) as file:
                mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            header = 10 + int.from_bytes(mapped[8:10], "little")
            return np.ndarray((self.bands, side, side), self.dtype, mapped, header)
        except (TypeError, ValueError) as error:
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
        return self.gather(block, [block])

    def gather(self, block: Block, blocks: Iterable[Block]) -> gpd.GeoDataFrame:
        """Return the features of some blocks in turn. Only those of `block` keep `is_owner`."""
        tables = [(one, _read_table(path)) for one in blocks for path in self.paths(one)]
        if not tables:
            return self.schema.empty()
        owners, parts = zip(*tables)
        table = pa.concat_tables(parts, promote_options="permissive")
        columns = table.drop_columns("geometry").to_pandas(ignore_metadata=True)
        columns["is_owner"] &= np.repeat([one == block for one in owners], [*map(len, parts)])
        return gpd.GeoDataFrame(columns, geometry=shapely.from_wkb(table["geometry"].to_numpy()))

    def paths(self, block: Block) -> list[Path]:
        """Return a block's files, in the order of their parts."""
        return sorted((self.folder / block.name).glob("*.parquet"))

    def around(self, block: Block, halo: int = 0) -> gpd.GeoDataFrame:
        """Return each feature within `halo` pixels of a block once, sorted by class and id.

        `is_owner` is true for the block's own.
        """
        frame = self.gather(block, sorted(block.neighbourhood(), key=lambda one: one != block))
        is_near = meets(shapes(frame), self.grid.polygon(self.grid.box(block).pad(halo)))
        frame = frame[is_near | frame.is_owner.to_numpy()].drop_duplicates(["kind", "id"])
        return frame.sort_values(["kind", "id"], ignore_index=True)


def _read_table(path: Path) -> pa.Table:
    with pq.ParquetFile(path) as file:
        return file.read(use_threads=False)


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
