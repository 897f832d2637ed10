"""Pixels and features on disk, one file a block, read across block edges."""

import io
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from ..core.files import write_bytes
from .grid import Block, Box, Grid
from .schema import FEATURES, Schema

OVERVIEWS = 4, 16, 64


@dataclass(frozen=True)
class RasterStore:
    """A raster of (bands, rows, columns). An element is `cell` grid pixels a side."""

    folder: Path
    name: str
    grid: Grid
    bands: int
    dtype: str = "uint8"
    cell: int = 1

    def path(self, block: Block) -> Path:
        return self.folder / f"{block.name}.{self.name}.npy"

    def write(self, block: Block, array: np.ndarray) -> None:
        buffer = io.BytesIO()  # saving straight to a file loses the cause when the disk is full
        np.save(buffer, np.ascontiguousarray(array, self.dtype))
        write_bytes(self.path(block), buffer.getvalue())

    def overview(self, cell: int) -> "RasterStore":
        return replace(self, name=f"{self.name}-{cell}", cell=cell) if cell > 1 else self

    def write_overviews(self, block: Block, array: np.ndarray, valid: np.ndarray) -> None:
        """Means over the valid pixels of ever larger cells. The others must be 0."""
        sums: Any = np.concatenate([array, valid[None]])
        for cell in OVERVIEWS:
            wide = np.uint16 if cell <= 16 else np.uint32
            sums = sums.reshape(len(sums), -1, 4, sums.shape[2]).sum(2, wide)
            sums = sum(sums[:, :, k::4] for k in range(4))
            self.overview(cell).write(block, (sums[:-1] / np.maximum(sums[-1], 1)).round())

    def drop(self, block: Block) -> None:
        for cell in 1, *OVERVIEWS:
            self.overview(cell).path(block).unlink(missing_ok=True)

    def read(self, box: Box) -> np.ndarray:
        """The elements of a box, whose edges are multiples of `cell`; 0 where there are none."""
        box = Box(*(edge // self.cell for edge in box))
        out = np.zeros((self.bands, *box.shape), self.dtype)
        for block, square in box.squares(self.grid.block_size // self.cell):
            if self.path(block).exists():
                part = box.clip(square)
                out[part.within(box)] = self._open(block)[part.within(square)]
        return out

    def read_coarse(self, box: Box) -> np.ndarray:
        """The means of the pixels in a box of the coarse grid."""
        k = self.grid.thinning
        fine = self.read(Box(*(edge * k for edge in box)))
        return fine if k == 1 else fine.reshape(-1, box.shape[0], k, box.shape[1], k).mean((2, 4))

    def sample(self, xy: np.ndarray) -> np.ndarray:
        """(points, bands) of the elements under some points; 0 where there are none."""
        elements = (self.grid.to_pixels(xy) // self.cell).astype(int)
        blocks, within = np.divmod(elements, self.grid.block_size // self.cell)
        out = np.zeros((len(xy), self.bands), self.dtype)
        for address, points in pd.DataFrame(blocks).groupby([0, 1]).indices.items():
            if self.path(block := Block(*address)).exists():
                out[points] = self._open(block)[:, within[points, 1], within[points, 0]].T
        return out

    def _open(self, block: Block) -> np.ndarray:
        return np.load(self.path(block), mmap_mode="r")


@dataclass(frozen=True)
class VectorStore:
    """Vectors in the grid's CRS. A feature may be copied whole into each block that it crosses."""

    folder: Path
    grid: Grid
    schema: Schema

    def write(self, block: Block, frame: gpd.GeoDataFrame, part: int = 0) -> None:
        if len(frame):
            buffer = io.BytesIO()
            self.schema.to_stored(frame).to_parquet(buffer, index=False)
            write_bytes(self.folder / block.name / f"{part:06}.parquet", buffer.getvalue())

    def read(self, block: Block) -> gpd.GeoDataFrame:
        frames = [self.schema.from_stored(gpd.read_parquet(path)) for path in self.paths(block)]
        return join(frames or [self.schema.empty()])

    def paths(self, block: Block) -> list[Path]:
        return sorted((self.folder / block.name).glob("*.parquet"))

    def around(self, block: Block, halo: int = 0) -> gpd.GeoDataFrame:
        """Each feature within `halo` pixels of a block, once; `is_owner` is true for its own."""
        others = (self.read(b).assign(is_owner=False) for b in block.neighbourhood() if b != block)
        frame = join([self.read(block), *others]).drop_duplicates(["kind", "id"])
        near = frame.intersects(self.grid.polygon(self.grid.box(block).pad(halo)))
        return frame[near | frame.is_owner].sort_values(["kind", "id"], ignore_index=True)


def join(frames: list[gpd.GeoDataFrame]) -> gpd.GeoDataFrame:
    if filled := [frame for frame in frames if len(frame)]:
        return pd.concat(filled, ignore_index=True)
    return frames[0] if frames else FEATURES.empty()


def shapes(frame: gpd.GeoDataFrame) -> np.ndarray:
    return frame.geometry.to_numpy().copy()


def shifted(frame: gpd.GeoDataFrame, offset: np.ndarray) -> gpd.GeoDataFrame:
    return frame.set_geometry(shapely.transform(shapes(frame), lambda xy: xy + offset))


def meets(geometries: np.ndarray, area: shapely.Geometry) -> np.ndarray:
    shapely.prepare(area)
    return shapely.intersects(area, geometries)
