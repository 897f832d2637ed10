"""What the readers of all vector formats return."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa


@dataclass(frozen=True)
class Layer:
    """One layer of a vector file.

    Attributes:
        path: The file, or a geodatabase's folder.
        name: The layer's own in a database, and otherwise its file's without the suffixes.
        member: In a zip archive, the path of the file or the geodatabase that holds it.
        in_database: Whether its format holds several layers by name.
    """

    path: Path
    name: str
    member: str = ""
    in_database: bool = False

    def __str__(self) -> str:
        """Name it for a message."""
        if self.in_database or self.member:
            return f"the layer {self.name} of {self.path}"
        return str(self.path)


class Table(NamedTuple):
    """Some of a layer's features, as they are stored.

    Attributes:
        geometries: In `crs`, with any heights, and None where there is none.
        columns: Their attributes.
        crs: None if the layer states none.
        keys: The layer's own key of each, if it has one, as a GeoPackage does.
        is_typed: Whether the file declares the types of `columns`. JSON does not.
    """

    geometries: np.ndarray
    columns: pa.Table
    crs: str | None
    keys: list[int] | None = None
    is_typed: bool = True
