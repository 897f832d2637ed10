"""Describing imagery files: where each lies, when it was flown and what its bands mean."""

import hashlib
import re
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import rasterio
import shapely
from pyproj import CRS, Geod
from rasterio.enums import ColorInterp
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window

from ...core.errors import InputError
from ...core.files import expand, key, stamp
from ...core.secrets import redact
from ..grid import WGS84, project, steady_wkt
from ..services.ranges import open_signed, open_unsigned
from ..services.web import Services, is_url, retrying

SUFFIXES = (".tif", ".tiff", ".jp2", ".vrt", ".img", ".jpg", ".jpeg", ".png")
COARSEST_M = 5.5
"""Imagery with larger pixels is refused."""
T = TypeVar("T")
DATE = re.compile(r"(?<!\d)(19[4-9]\d|20[0-4]\d)(?:-?(0[1-9]|1[0-2])-?([0-2]\d|3[01]))?(?!\d)")
"""A year, perhaps with its month and day, in a file's name."""


@dataclass(frozen=True)
class Scene:
    """One imagery file. The fields are stored in `plan.json`.

    Attributes:
        path: A file or an address.
        stamp: A digest that changes when the imagery does.
        name: The file's name without its suffix, or its id in a catalogue.
        date: When it was flown, as YYYY-MM-DD or YYYY, if that is known.
        outline: WKT, in degrees.
        pixel_m: A side of a pixel on the ground.
        bands: The numbers, from 1, of its red, green, blue and, if it has one, near-infrared band.
        alpha: The number of the band that masks it, if one does.
        stretch: The values that become 0 and 255, unless the file is 8-bit.
        signed: Whether its address needs a token.
    """

    path: str
    stamp: str
    name: str
    date: str | None
    outline: str
    pixel_m: float
    bands: tuple[int, ...]
    alpha: int | None = None
    stretch: tuple[float, float] | None = None
    signed: bool = False

    @property
    def footprint(self) -> shapely.Polygon:
        """The outline as a polygon, in degrees."""
        return shapely.from_wkt(self.outline)


def find_scenes(sources: Sequence[str]) -> list[Scene]:
    """Return every scene of some files, folders, globs or addresses, newest first."""
    paths: list[str | Path] = []
    for source in sources:
        paths += [source] if is_url(source) else expand(source, SUFFIXES, "imagery")
    return newest_first(map(describe, dict.fromkeys(paths)))


def newest_first(scenes: Iterable[Scene]) -> list[Scene]:
    """Return scenes by date, newest first, and of one date the finest first."""
    finest = sorted(scenes, key=lambda scene: (round(scene.pixel_m, 1), scene.name))
    return sorted(finest, key=lambda scene: scene.date or "", reverse=True)


def describe(path: str | Path) -> Scene:
    """Return the description of a file or an address. Raise `InputError` if it is unusable."""
    with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        return reading(str(path), lambda file: _describe(str(path), file))


def reading(
    path: str,
    use: Callable[[rasterio.DatasetReader], T],
    signing: Services | None = None,
    **options: Any,
) -> T:
    """Open a raster, which no one else then has open, and return what `use` makes of it.

    Args:
        path: A file or an address.
        use: Reads the open raster. For a remote one it may be called again after a failure.
        signing: Gives the tokens and the cache, if the address needs a token.
        **options: For `rasterio.open`.
    """

    def attempt() -> T:
        open_raster = open_unsigned if is_url(path) else rasterio.open
        with open_raster(path, **options) as file:
            return use(file)

    try:
        if not signing:
            return retrying(path, attempt, attempts=6)
        with open_signed(path, signing, **options) as file:
            return use(file)
    except RasterioError as error:
        cause = str(error.__cause__ or error).rstrip(".")
    remedy = (
        "Check the address" if is_url(path) else "If it is damaged or cut short, fetch it again"
    )
    raise InputError(redact(f"Cannot read the imagery {path}: {cause}. {remedy}."))


def _describe(path: str, file: rasterio.DatasetReader) -> Scene:
    if not file.crs or file.transform.is_identity or CRS(file.crs).is_engineering:
        raise InputError(
            f"{path} has no coordinate reference system (CRS) or no position. "
            "Assign them, for instance with `gdal_edit -a_srs`."
        )
    if file.count < 3:
        raise InputError(f"{path} has {file.count} band(s). Use red, green and blue imagery.")
    outline, pixel_m = _ground(path, file)
    if pixel_m > COARSEST_M:
        raise InputError(
            f"{path} has {pixel_m:.0f} m pixels, too coarse to show buildings. "
            "Use imagery of 5 m or finer; 1 m or finer works best."
        )
    colours = [ColorInterp.red, ColorInterp.green, ColorInterp.blue]
    named = set(colours) <= set(file.colorinterp)
    bands = [file.colorinterp.index(colour) + 1 for colour in colours] if named else [1, 2, 3]
    sample, alpha = _sample(file), None
    others = [band for band in file.indexes if band not in bands]
    for band in others:
        if _is_mask(sample[band - 1], file.colorinterp[band - 1]):
            alpha = band
        elif len(bands) == 3:
            bands.append(band)
    name = Path(path.partition("?")[0] if is_url(path) else path).stem
    content = hashlib.sha256(sample.tobytes()).hexdigest()
    return Scene(
        path=path,
        stamp=key(content) if is_url(path) else stamp(Path(path)),
        name=name,
        date=_date(name),
        outline=steady_wkt(outline, 8),
        pixel_m=pixel_m,
        bands=tuple(bands),
        alpha=alpha,
        stretch=_stretch(sample[np.array(bands[:3]) - 1], file.nodata),
    )


def _date(name: str) -> str | None:
    """Return the first whole date in a file's name, or else the first year. Skip future ones."""
    this_year = time.gmtime().tm_year
    dates = [
        (year, month, day) for year, month, day in DATE.findall(name) if int(year) <= this_year
    ]
    for year, month, day in dates:
        if month:
            return f"{year}-{month}-{day}"
    return dates[0][0] if dates else None


def _ground(path: str, file: rasterio.DatasetReader) -> tuple[shapely.Polygon, float]:
    """Return the outline in degrees, and a side of a pixel in metres on the ground."""
    frame = shapely.box(0, 0, file.width, file.height).segmentize(max(file.shape) / 8)
    frame = shapely.affinity.affine_transform(frame, file.transform.to_shapely())
    outline = project(frame, file.crs.to_wkt(), WGS84)
    if not (np.abs(outline.bounds) <= [180, 90, 180, 90]).all():
        raise InputError(f"The coordinates of {path} do not fit its CRS. Assign the right one.")
    area = abs(Geod(ellps="WGS84").geometry_area_perimeter(outline)[0])
    return outline, round(float(np.sqrt(area / (file.width * file.height))), 3)


def _sample(file: rasterio.DatasetReader) -> np.ndarray:
    """Return (bands, pixels) from patches all over a file, its last pixel included."""
    height, width = (min(side, 64) for side in file.shape)
    rows = np.linspace(0, file.height - height, 5, dtype=int)
    cols = np.linspace(0, file.width - width, 5, dtype=int)
    patches = [file.read(window=Window(col, row, width, height)) for row in rows for col in cols]
    return np.hstack([patch.reshape(file.count, -1) for patch in patches])


def _is_mask(values: np.ndarray, meaning: ColorInterp) -> bool:
    """Return whether a sample of a band is a mask.

    NAIP's near-infrared is often tagged as alpha, so the values decide.
    """
    shown = values[values > 0]
    if not len(shown):
        return meaning == ColorInterp.alpha
    return bool((shown == shown.max()).mean() > 0.8)


def _stretch(values: np.ndarray, nodata: float | None) -> tuple[float, float] | None:
    """Return the values that become 0 and 255, from a sample of the colours. None for 8 bits."""
    if values.dtype == np.uint8:
        return None
    values = values[np.isfinite(values) & (values != nodata) & (values != 0)]
    low, high = np.percentile(values, [0.01, 99.99]) if len(values) else (0, 255)
    if low >= 0 and 127 < high <= 255:  # 8-bit values in a wider type
        return 0, 255
    return float(min(low, 0)), float(high)
