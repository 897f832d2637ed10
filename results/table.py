"""The feature table: a block's labels, additions and proposals, one row each, in the grid's CRS."""

import io
import math
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import shapely
from numpy.typing import ArrayLike

from ..core.files import write_bytes
from ..tiling.grid import Block
from .review import Name

Table: TypeAlias = pd.DataFrame
"""A frame with the columns of `Row`. It is plain pandas, which is quicker than GeoPandas."""


class Row(NamedTuple):
    """One feature. Text that does not apply is empty, and such a number is NaN."""

    kind: str = ""
    """The name of its class."""
    id: str = ""
    """Unique within its class, but that a new outline has the id of its label."""
    geometry: shapely.Geometry = None
    """In two dimensions, in the grid's CRS."""
    heights: str = ""
    """Of its vertices, as `tiling/heights.py` keeps them."""
    tags: str = "{}"
    """The user's columns, as JSON."""
    is_owner: bool = True
    """False for the copy of a feature that another block owns."""
    status: str = ""
    """A `Status`, or `RESHAPED` or `CANDIDATE` for a proposal. A label as given has none."""
    question: str = ""
    """What a reviewer is asked about it: one of `REVIEWED`. A routine move is no question."""
    confidence: float = math.nan
    """`chance` if it has one, and else the model's mean probability over it."""
    chance: float = math.nan
    """The probability that the change is real."""
    dx: float = math.nan
    """Its offset from the labels to the imagery, in metres along the grid's axes."""
    dy: float = math.nan
    predicted_width_m: float = math.nan
    reason: str = ""
    """An `Obstacle`: why the photo cannot tell whether the label is right."""
    proposal: str = ""
    """A `Proposal`."""
    change: str = ""
    """A `Change`: what became of it between two photos."""
    change_confidence: float = math.nan
    earlier_date: str = ""

    # `measure` fills these in, with the values that every export has.
    dx_m: float = math.nan
    """Its offset to the true east, on the ellipsoid."""
    dy_m: float = math.nan
    area_m2: float = math.nan
    """A feature has either this, or `length_m` and `width_m`."""
    length_m: float = math.nan
    width_m: float = math.nan
    scene: str = ""
    imagery_date: str = ""
    later_date: str = ""
    """`imagery_date`, if it has a `change`."""

    # `apply_review` fills these in.
    review: str = ""
    """The `Decision` on it."""
    reviewer: str = ""
    reshaped: bool = False
    """Whether it is a label that has taken its new outline."""
    is_drawn: bool = False
    """Whether a reviewer made the row: an addition, or a misplaced label's new outline."""
    is_corrected: bool = False
    """Whether its geometry is a reviewer's."""
    is_left_out: bool = False
    """Whether the review takes it out of every export. The page draws it grey."""

    @property
    def name(self) -> Name:
        """What a review calls it."""
        return self.kind, self.question, self.id


DEFAULTS = Row._field_defaults
DTYPES = {
    name: type(default) if isinstance(default, float | bool) else object
    for name, default in DEFAULTS.items()
}
"""By column, its type. Text is held as objects, as pandas selects rows of those at one stroke."""


def to_table(columns: Mapping[str, ArrayLike] | pd.DataFrame) -> Table:
    """Return those of some columns that `Row` has, with its defaults for the others."""
    parts = []
    for dtype in object, float, bool:
        members = [name for name in DTYPES if DTYPES[name] is dtype]
        values = np.empty((len(members), len(np.asarray(columns["geometry"]))), dtype)
        for column, name in zip(values, members):
            column[:] = np.asarray(columns[name]) if name in columns else DEFAULTS[name]
        parts.append(pd.DataFrame(values.T, columns=members, dtype=dtype))
    return pd.concat(parts, axis=1)


def rows(table: Table) -> list[Row]:
    """Return a table's rows, with Python's own types."""
    return [*map(Row._make, zip(*(table[name].to_numpy().tolist() for name in Row._fields)))]


def names(table: Table) -> list[Name]:
    """Return the `name` of each row."""
    return [*zip(*(table[name].to_numpy() for name in ("kind", "question", "id")))]


def table_path(folder: Path, block: Block) -> Path:
    """Return the file of a block's exported table."""
    return folder / f"{block.name}.parquet"


def write_table(path: Path, table: Table) -> None:
    """Write a table as Parquet, atomically."""
    types = {object: pa.string(), float: pa.float64(), bool: pa.bool_()}
    arrays = {
        name: pa.array(table[name], types[DTYPES[name]]) for name in DTYPES if name != "geometry"
    }
    arrays["geometry"] = pa.array(shapely.to_wkb(table.geometry.to_numpy()), pa.binary())
    pq.write_table(pa.table(arrays), buffer := io.BytesIO())
    write_bytes(path, buffer.getvalue())


def read_table(path: Path, where: pc.Expression | None = None) -> Table:
    """Return the table in a file, or only its rows that meet a condition."""
    stored = pq.ParquetFile(path).read(use_threads=False)
    stored = stored if where is None else stored.filter(where)
    columns = {name: stored[name].to_numpy() for name in stored.column_names}
    return to_table(columns | {"geometry": shapely.from_wkb(columns["geometry"])})
