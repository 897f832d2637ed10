"""Frames and rasters in memory, saved in the cache so that a job and its workers can read them."""

import hashlib
import io
from pathlib import Path
from typing import Any

import geopandas as gpd
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import rasterio
import rasterio.shutil
import shapely
from rasterio.io import DatasetReaderBase

from ..core.errors import InputError
from ..core.files import write_bytes
from ..sources.services.web import Services, is_web
from ..tiling.grid import WGS84


def as_settings(given: dict[str, Any]) -> dict[str, Any]:
    """Return a job's settings with a file in place of each frame, polygon and open raster."""
    folder = Services(cache=given.get("cache")).cache_folder / "inputs"

    def saved(name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: saved(name, item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [saved(name, item) for item in value]
        if isinstance(value, DatasetReaderBase):
            return _raster_file(value, folder)
        if isinstance(value, shapely.Geometry):
            value = gpd.GeoSeries([value], crs=WGS84)
        if isinstance(value, gpd.GeoSeries):
            value = gpd.GeoDataFrame(geometry=value)
        if isinstance(value, pd.DataFrame):
            return _stored(_parquet(name, value), folder, f"{name}.parquet")
        return value

    return {name: saved(name, value) for name, value in given.items()}


def _parquet(name: str, frame: pd.DataFrame) -> bytes:
    """Return the frame of a setting as GeoParquet, with its index as `id` if it has no ids."""
    if not isinstance(frame, gpd.GeoDataFrame) or frame.active_geometry_name is None:
        raise InputError(f"`{name}` is a frame without geometry. Give a GeoDataFrame.")
    if frame.crs is None:
        raise InputError(f"`{name}` has no coordinate reference system. Set one with `set_crs`.")
    if frame.empty:
        raise InputError(f"`{name}` is a frame without rows. Check how it was selected.")
    frame = frame.rename(columns=str)
    if (index := frame.index.name) and index not in frame:
        frame[str(index)] = frame.index
    if not {"id", "osm_id"} & {*frame.columns.str.lower()}:
        parts = (one if isinstance(one, tuple) else [one] for one in frame.index)
        frame = frame.assign(id=["/".join(map(str, one)) for one in parts])
    for column in frame.columns[frame.dtypes == "object"]:
        try:
            pq.write_table(
                pa.Table.from_pandas(frame[[column]], preserve_index=False), io.BytesIO()
            )
        except pa.ArrowException:  # a file's column has one type
            frame[column] = frame[column].map(str, na_action="ignore")
    frame.to_parquet(buffer := io.BytesIO(), index=False)
    return buffer.getvalue()


def _raster_file(raster: DatasetReaderBase, folder: Path) -> str | Path:
    """Return the file or the address that a raster has open, or else a copy of it."""
    if raster.mode == "r" and (is_web(raster.name) or Path(raster.name).is_file()):
        return raster.name
    if raster.closed:
        raise InputError("`imagery` is a raster that is closed. Give it while it is open.")
    with rasterio.MemoryFile() as memory:
        rasterio.shutil.copy(raster, memory.name, "GTiff", tiled=True, compress="deflate")
        return _stored(memory.read(), folder, "imagery.tif")


def _stored(data: bytes, folder: Path, name: str) -> Path:
    """Return a file of some bytes. The same bytes give the same file, and so the same job."""
    if not (path := folder / hashlib.sha256(data).hexdigest()[:16] / name).exists():
        write_bytes(path, data)
    return path
