"""A digest of what a scene holds, by which to notice that it was replaced under its name.

Its CRS is left to the scene's outline. A sidecar counts by what it says and not by its bytes,
since a GIS writes statistics and overviews beside every file that it shows.
"""

import hashlib
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.windows import Window

from ...core.files import key
from ...core.nfs import fresh_stat
from ..services.ranges import remote_version
from ..services.web import is_url
from .bands import band_colours, colour_table
from .rasters import georeferencing, reading

SIDECARS = ".xml", ".aux", ".ovr", ".rrd"
WHOLE_BYTES = 2**25
"""So much of a scene is hashed. Its files share it."""
PIECES, PIECE_BYTES = 64, 2**16
"""Of a larger file, at most so many evenly spread pieces are hashed, with its time of change."""
MOST_ADDRESSES = 16
"""The servers are asked about no more than so many of a VRT's remote members."""


def digest(path: str, file: rasterio.DatasetReader) -> str:
    """Return a digest of an open raster. It survives moving and mounting its files elsewhere."""
    masks = [[flag.name for flag in flags] for flags in file.mask_flag_enums]
    transform = georeferencing(path, file).transform.to_gdal()
    header = [file.shape, transform, file.dtypes, str(file.nodatavals), masks, band_colours(file)]
    if (table := colour_table(file)) is not None:  # a sidecar may hold it
        header.append(hashlib.sha256(table.tobytes()).hexdigest())
    members = [path] if is_url(path) else list(dict.fromkeys(_members(file)))
    share = max(WHOLE_BYTES // len(members), 2 * PIECE_BYTES)
    contents = [_file_digest(Path(member), share) for member in members if not is_url(member)]
    addresses = [member for member in members if is_url(member)]
    return key(header, contents, addresses and _remote_signs(file, addresses))


def _members(file: rasterio.DatasetReader) -> Iterator[str]:
    """Yield the files that hold a raster's pixels and masks, those of VRTs in a VRT included."""
    for name in file.files:
        if name.lower().endswith(SIDECARS) and name != file.name:
            continue
        yield name
        if file.driver == "VRT" and name != file.files[0] and not is_url(name):
            if name.lower().endswith(".vrt"):
                yield from reading(name, lambda inner: list(_members(inner)))
            elif Path(f"{name}.msk").exists():
                yield f"{name}.msk"


def _file_digest(path: Path, most_bytes: int) -> str | None:
    """Return a digest of a file's bytes, or None if it is not there."""
    if not path.is_file():
        return None
    status = fresh_stat(path)
    state = status.st_ino, status.st_ctime_ns
    return _hashed(path, most_bytes, status.st_size, status.st_mtime_ns, state)


@lru_cache(2**16)
def _hashed(path: Path, most_bytes: int, size: int, modified: int, state: tuple[int, int]) -> str:
    """Hash a file, once for each `state`: what any write changes and no copy can keep."""
    with path.open("rb") as file:
        if size <= most_bytes:
            return hashlib.file_digest(file, "sha256").hexdigest()
        hashed = hashlib.sha256(f"{size} {modified}".encode())
        pieces = min(PIECES, most_bytes // PIECE_BYTES)
        for number in range(pieces):
            file.seek((size - PIECE_BYTES) * number // (pieces - 1))
            hashed.update(file.read(PIECE_BYTES))
        return hashed.hexdigest()


def _remote_signs(file: rasterio.DatasetReader, addresses: list[str]) -> tuple[Any, ...]:
    """Return what shows at little cost that remote bytes have changed.

    That is what the servers say, the pixels in the middle, and where a TIFF's last block lies,
    which moves when any compressed block before it changes.
    """
    row, column = (np.array(file.shape) - 1) // file.block_shapes[0]
    tags = f"BLOCK_OFFSET_{column}_{row}", f"BLOCK_SIZE_{column}_{row}"
    last_block = [file.get_tag_item(tag, "TIFF", bidx=file.count) for tag in tags]
    middle = file.read(window=Window(file.width // 2, file.height // 2, 32, 32))
    versions = [remote_version(address) for address in addresses[:MOST_ADDRESSES]]
    return versions, last_block, hashlib.sha256(middle.tobytes()).hexdigest()
