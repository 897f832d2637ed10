"""The columns of the vector stores."""

import math
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import geopandas as gpd
import pandas as pd


class Column(NamedTuple):
    """A column of a store.

    Attributes:
        name: In code.
        dtype: Its pandas type.
        default: The value in frames that lack it. None if it is required.
    """

    name: str
    dtype: str
    default: object = None


@dataclass(frozen=True)
class Schema:
    """The columns that a store's frames have beside `geometry`."""

    columns: tuple[Column, ...]

    def empty(self) -> gpd.GeoDataFrame:
        """Return a frame with these columns and no rows."""
        series = {column.name: pd.Series(dtype=column.dtype) for column in self.columns}
        return gpd.GeoDataFrame(series, geometry=[])

    def to_stored(self, frame: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
        """Return these columns alone, with defaults where a frame lacks a column or a value.

        A missing column without a default is a `KeyError`.
        """
        columns = {}
        for name, dtype, default in self.columns:
            if default is None:
                columns[name] = frame[name]
            elif name in frame:
                columns[name] = frame[name].fillna(default).astype(dtype)
            else:
                columns[name] = pd.Series(default, frame.index, dtype)
        return gpd.GeoDataFrame(columns, geometry=frame["geometry"])


LABELS = Schema(
    (
        Column("kind", "str"),  # the name of its `FeatureClass`
        Column("id", "str"),  # unique within its class
        Column("tags", "str"),  # the user's columns, as JSON
        Column("visible", "bool"),  # shows from above, and so is trained on and judged
        Column("width_m", "float64"),  # of a line's surface, by its tags; 0 where it has none
        Column("teaches", "bool", default=True),  # may be learnt from; a `Region` sets it
        Column("is_owner", "bool"),  # of all blocks' copies, the one in the map
        Column("heights", "str", default=""),  # of its vertices; see `heights.py`
        Column("since", "str", default=""),  # the earliest day it may date from, as YYYY-MM-DD
    )
)
"""The user's features, as they were given."""

FEATURES = Schema(
    (
        *LABELS.columns,
        Column("status", "str"),  # a `Status`; `moved` is told from `kept` on export
        Column("confidence", "float64"),  # the mean probability over it; NaN if it is not judged
        Column("predicted_width_m", "float64"),  # NaN for a polygon
        Column("dx", "float64"),  # its offset in metres along the grid's axes; NaN if it is added
        Column("dy", "float64"),
        Column("max_offset_m", "float64", default=0.0),  # the longest move of any of its vertices
        Column("chance", "float64", default=math.nan),  # that the change is real; NaN if it is none
        Column("is_misplaced", "bool", default=False),  # was put back on its own: not routine
        Column("reason", "str", default=""),  # an `Obstacle`: why the photo cannot tell of it
        Column("proposal", "str", default=""),  # a `Proposal`, in the store of those alone
        Column("change", "str", default=""),  # a `Change`, if two photos are compared
        Column("change_chance", "float64", default=math.nan),  # that `change` is right
        Column("earlier_date", "str", default=""),  # of the earlier of them, if that is known
    )
)
"""Detections, and the mended map."""

LabelFrame: TypeAlias = gpd.GeoDataFrame
"""A frame with at least the columns of `LABELS`, in the grid's CRS."""
FeatureFrame: TypeAlias = gpd.GeoDataFrame
"""A frame with the columns of `FEATURES`, in the grid's CRS."""
