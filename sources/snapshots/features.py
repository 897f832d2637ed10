"""What the readers of all feature services return."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyogrio
from pyproj import CRS

from ...tiling.grid import WGS84

GEOMETRY = "mapmend_geometry"
"""The column of WKB."""
Bounds = tuple[float, float, float, float]
"""West, south, east and north, in degrees."""


class Features(NamedTuple):
    """Some of a served layer's features.

    Attributes:
        rows: The service's columns, and `GEOMETRY`.
        crs: That of the geometries.
        key: The column that tells the rows apart, or "".
        stated: How many features the service says that there are, if it does.
        geometry_name: What the service calls the geometry.
    """

    rows: pa.Table
    crs: str = WGS84
    key: str = ""
    stated: int | None = None
    geometry_name: str = "geom"

    @classmethod
    def joined(cls, parts: Iterable["Features"]) -> "Features":
        """Return some pages as one, with each key once."""
        first, *others = [one for one in parts if len(one.rows)] or [NOTHING]
        tables = [one.rows for one in (first, *others)]
        rows = pa.concat_tables(tables, promote_options="permissive")
        if first.key:
            rows = rows.filter(pa.array(~rows[first.key].to_pandas().duplicated()))
        return first._replace(rows=rows)

    def keyed(self, name: str, keys: Iterable[object]) -> "Features":
        """Return the features with their ids as the key: a column of that name, unless it is taken.

        Ids such as `17` and `buildings.17` become numbers. With any missing, there is no key.
        """
        texts = [None if key is None else str(key) for key in keys]
        if None in texts:
            return self
        numbers = [str(text).rpartition(".")[2] for text in texts]
        are_numbers = all(
            one.isdecimal() and str(int(one)) == one and len(one) < 19 for one in numbers
        )
        values = [*map(int, numbers)] if are_numbers and len({*numbers}) == len({*texts}) else texts
        for taken in (one for one in self.rows.column_names if one.lower() == name):
            if [*map(str, self.rows[taken].to_pylist())] == [*map(str, values)]:
                return self._replace(key=taken)
            name = "feature_id"
        return self._replace(rows=self.rows.add_column(0, name, pa.array(values)), key=name)


NOTHING = Features(pa.table({GEOMETRY: pa.array([], pa.binary())}))
Reader = Callable[[Bounds], Features]
"""Returns all of a layer's features that meet a box."""


def decoded(page: Path | bytes, **options: str) -> Features:
    """Return a page in any format that GDAL reads, with its open options."""
    about, table = pyogrio.read_arrow(page, **options)
    name = about["geometry_name"] or "wkb_geometry"
    wkb = table[name].to_pylist() if name in table.column_names else [None] * len(table)
    rows = table.drop_columns([name] if name in table.column_names else [])
    crs = CRS(about["crs"] or WGS84).to_string()
    return Features(rows.append_column(GEOMETRY, pa.array(wkb, pa.binary())), crs)
