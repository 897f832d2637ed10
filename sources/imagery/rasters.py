"""Opening a raster, and finding where it lies."""

import os
import shlex
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyproj
import rasterio
import shapely
from affine import Affine
from rasterio.errors import CRSError, NotGeoreferencedWarning, RasterioError

from ...core.errors import InputError
from ...core.secrets import redact
from ...tiling.grid import WGS84, project
from ..services.ranges import UNCACHED, open_signed, open_unsigned
from ..services.web import Access, is_url, retrying

PROPRIETARY = {".sid": "MrSID", ".ecw": "ECW"}
"""By suffix, the formats that only their vendors' libraries decode."""
LOCAL_SETTINGS = {**UNCACHED, "GTIFF_IMPLICIT_JPEG_OVR": False}
"""For GDAL. A VRT may name addresses. The other is rasterio's default outside an `Env`."""
MOST_MISFIT = 1
"""Pixels by which a control point may miss the affine transform that is fitted to all."""
COPY_SECONDS = 600
"""A file that arrived so much later than its `.ovr` was not copied together with it."""
T = TypeVar("T")


class ProprietaryError(InputError):
    """A file is in a format that this GDAL has no licence to read."""


class NoPositionError(InputError):
    """A file has no transform that says where its pixels lie, and may be a mere picture."""


class Georeferencing(NamedTuple):
    """Where a raster's pixels lie.

    Attributes:
        crs: WKT.
        transform: From a column and row to that CRS.
    """

    crs: str
    transform: Affine


def plain_name(path: str) -> Path:
    """Return the name of a file, or that in an address without its query."""
    return Path(Path(path.partition("?")[0] if is_url(path) else path).name)


def reading(
    path: str,
    use: Callable[[rasterio.DatasetReader], T],
    signing: Access | None = None,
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
        if is_url(path):
            with open_unsigned(path, **options) as file:
                return use(file)
        if _has_stale_overviews(Path(path)):
            options["OVERVIEW_LEVEL"] = "NONE"
        with rasterio.Env(**LOCAL_SETTINGS), _open(path, **options) as file:
            return use(file)

    try:
        if not signing:
            return retrying(path, attempt, attempts=6)
        with open_signed(path, signing, **options) as file:
            return use(file)
    except RasterioError as error:
        cause = str(error.__cause__ or error).rstrip(".")
    if (kind := PROPRIETARY.get(plain_name(path).suffix.lower())) and "not recognized" in cause:
        raise ProprietaryError(
            f"{redact(path)} is in the {kind} format, which this GDAL cannot decode. Convert it to "
            f"GeoTIFF: with `gdal_translate -of COG` of a GDAL that has the {kind} driver, such as "
            "OSGeo4W's, or by exporting it from ArcGIS or from QGIS on Windows."
        )
    remedy = (
        "Check the address" if is_url(path) else "If it is damaged or cut short, fetch it again"
    )
    raise InputError(redact(f"Cannot read the imagery {path}: {cause}. {remedy}."))


def _open(path: str, **options: Any) -> rasterio.DatasetReader:
    with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        return rasterio.open(path, **options)


def _has_stale_overviews(path: Path) -> bool:
    """Return whether a file is newer than its `.ovr`, which may then show an earlier photo.

    Unzipping and `cp -p` keep a file's time of modification, so the time of its arrival counts too.
    """
    try:
        file, overviews = path.stat(), Path(f"{path}.ovr").stat()
    except OSError:
        return False
    return file.st_mtime > overviews.st_mtime or file.st_ctime > overviews.st_ctime + COPY_SECONDS


def georeferencing(path: str, file: rasterio.DatasetReader) -> Georeferencing:
    """Return where an open raster lies: by its header, a world file, control points or a `.prj`."""
    crs, transform = file.crs, file.transform
    if transform.is_identity and not is_url(path):
        # An `.aux.xml` that holds no position still hides the world file from GDAL.
        with rasterio.Env(GDAL_PAM_ENABLED=False), _open(path) as bare:
            transform = bare.transform
    if transform.is_identity:
        transform, crs = _fitted_transform(path, file), file.gcps[1] or crs
    if not is_on_earth(crs) and (prj := prj_file(path)):
        try:
            crs = pyproj.CRS(prj.read_text("utf-8-sig", "replace").strip())
        except pyproj.exceptions.CRSError:
            raise InputError(
                f"{prj} holds no CRS as WKT. Assign that of {path} with `gdal_edit -a_srs`."
            ) from None
    if not is_on_earth(crs):
        _require_proj_database(path)
        local = f", only the local one {pyproj.CRS(crs).name!r}" if crs else ""
        raise InputError(
            f"{redact(path)} has no coordinate reference system (CRS){local}. Assign the one that "
            f"its coordinates are in: {_gdalwarp(path, '-s_srs EPSG:CODE')}."
        )
    return Georeferencing(crs.to_wkt(), transform)


def is_on_earth(crs: Any) -> bool:
    """Return whether a CRS is given, and is not a local one such as a site's own grid."""
    return bool(crs) and not pyproj.CRS(crs).is_engineering


def _fitted_transform(path: str, file: rasterio.DatasetReader) -> Affine:
    """Return the affine transform through a raster's control points. Refuse one that has none."""
    pixels = np.array([(point.col, point.row, 1) for point in file.gcps[0]])
    places = np.array([(point.x, point.y) for point in file.gcps[0]])
    if len(pixels) >= 3 and np.linalg.matrix_rank(pixels) == 3:
        transform = Affine(*np.linalg.lstsq(pixels, places, rcond=None)[0].T.ravel().tolist())
        misfit = np.hypot(*(places - np.transpose(transform @ pixels.T[:2])).T).max()
        if misfit < MOST_MISFIT * np.sqrt(abs(transform.determinant)):
            return transform
        raise NoPositionError(
            f"{redact(path)} is not rectified, as no affine transform fits its control points. "
            f"Warp it first: {_gdalwarp(path, '-tps')}."
        )
    if file.rpcs:
        raise NoPositionError(
            f"{redact(path)} is not rectified: it has only a sensor model (RPC). Warp it with a "
            f"terrain model first: {_gdalwarp(path, '-rpc -to RPC_DEM=TERRAIN.tif')}."
        )
    raise NoPositionError(
        f"{redact(path)} has no coordinate reference system (CRS) or no position. Put its world "
        "file and `.prj` beside it, or georeference it with three or more control points."
    )


def _gdalwarp(path: str, options: str) -> str:
    """Return, for a message, the command that warps a raster to a new GeoTIFF."""
    files = shlex.join([redact(path), f"{plain_name(path).stem}_warped.tif"])
    return f"`gdalwarp {options} -r cubic -dstalpha {files}`"


def prj_file(path: str) -> Path | None:
    """Return the `.prj` beside a file, if it has one. GDAL reads it for few raster formats."""
    if is_url(path):
        return None
    stems = Path(path).with_suffix(""), path
    names = (Path(f"{stem}.{suffix}") for stem in stems for suffix in ("prj", "PRJ"))
    return next(filter(Path.is_file, names), None)


def _require_proj_database(path: str) -> None:
    """Refuse an environment in which GDAL can look up no CRS, as sound files then lack one."""
    try:
        rasterio.CRS.from_epsg(4326)
    except CRSError:
        named = [name for name in ("PROJ_DATA", "PROJ_LIB") if name in os.environ]
        if named:
            raise InputError(
                f"Cannot look up the CRS of {redact(path)}: the environment variable {named[0]} "
                f"names {os.environ[named[0]]}, which holds no proj.db that this GDAL can use. "
                f"Run `unset {' '.join(named)}`, also where any workers start."
            ) from None


def outline_of(
    path: str, file: rasterio.DatasetReader, part: shapely.Geometry | None = None
) -> shapely.Geometry:
    """Return, in degrees, an open raster's outline, or that of a part given in columns and rows."""
    crs, transform = georeferencing(path, file)
    part = part or shapely.box(0, 0, file.width, file.height)
    left, top, right, bottom = part.bounds
    frame = part.segmentize(max(right - left, bottom - top) / 8)
    outline = project(shapely.affinity.affine_transform(frame, transform.to_shapely()), crs, WGS84)
    if not (np.abs(outline.bounds) <= [180, 90, 180, 90]).all():
        raise InputError(f"The coordinates of {path} do not fit its CRS. Assign the right one.")
    return outline
