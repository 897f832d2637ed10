"""What the readers of all vector formats return."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import shapely

from ...core.lazy import cached_property
from .wkb import from_wkb


@dataclass(frozen=True)
class Layer:
    """One layer of a vector file.

    Attributes:
        path: The file, or a geodatabase's folder.
        name: The layer's own in a database, and otherwise its file's without the suffixes.
        member: In a zip archive, the path of the file or the geodatabase that holds it.
        in_database: Whether its format holds several layers by name.
        own_class: The name of the user's own class, if all of its features are of one.
        has_outlines: Whether its lines are the outlines of buildings, as in a CAD drawing.
    """

    path: Path
    name: str
    member: str = ""
    in_database: bool = False
    own_class: str = ""
    has_outlines: bool = False

    def __str__(self) -> str:
        """Name it for a message."""
        if self.in_database or self.member:
            return f"the layer {self.name} of {self.path}"
        return str(self.path)


class Stored(NamedTuple):
    """What else it takes to write some features as their file has them.

    Attributes:
        wkb: Their geometries, with any curves, measures and faults.
        fids: GDAL's number of each: the layer's own key if it has one, and else its place.
        key_name: What the layer calls its own key.
        geometry_name: What it calls its geometry, if anything.
        takes_any_type: Whether it declares no type of geometry.
    """

    wkb: pa.ChunkedArray
    fids: np.ndarray
    key_name: str = ""
    geometry_name: str = ""
    takes_any_type: bool = False


@dataclass(frozen=True)
class Table:
    """Some of a layer's features, as they are stored. Their geometries are decoded on first use.

    Attributes:
        wkb: Their geometries, with any curves, measures and faults.
        columns: Their attributes.
        crs: None if the layer states none.
        fids: As in `Stored`.
        has_keys: Whether those are the layer's own key, as in a GeoPackage.
        is_typed: Whether the file declares the types of `columns`. JSON does not.
        is_iso: Whether `wkb` is known to be in ISO's dialect, which GDAL writes back.
        key_name: As in `Stored`.
        geometry_name: Likewise.
        takes_any_type: Likewise.
    """

    wkb: pa.ChunkedArray
    columns: pa.Table
    crs: str | None
    fids: np.ndarray
    has_keys: bool = False
    is_typed: bool = True
    is_iso: bool = False
    key_name: str = ""
    geometry_name: str = ""
    takes_any_type: bool = False

    @cached_property
    def geometries(self) -> np.ndarray:
        """In `crs`, with any heights, and None where there is none."""
        return from_wkb(self.wkb)

    @property
    def keys(self) -> list[int] | None:
        """The layer's own key of each, if it has one."""
        return self.fids.tolist() if self.has_keys else None

    @cached_property
    def stored(self) -> Stored:
        """What else it takes to write them as their file has them."""
        wkb = self.wkb
        if not self.is_iso:
            wkb = pa.chunked_array([shapely.to_wkb(self.geometries, flavor="iso")], pa.binary())
        return Stored(wkb, self.fids, self.key_name, self.geometry_name, self.takes_any_type)
