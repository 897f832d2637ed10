"""Describing imagery files: where each lies, when it was flown and what its bands mean."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rasterio
import shapely
from rasterio.dtypes import in_dtype_range
from rasterio.enums import MaskFlags
from rasterio.windows import Window

from ...core.errors import InputError
from ...core.files import expand, key, stamp
from ...core.secrets import redact
from ...tiling.grid import GEOD, steady_wkt
from ..services.tiles.client import CONNECTIONS
from ..services.tiles.pyramid import Pyramid
from ..services.web import is_url
from .bands import choose_bands, colour_table
from .collars import WHITE, is_absurd
from .dates import date_in, split_date, years_in
from .deliveries import QUALITY_MASK, extra_kind, is_mere_picture
from .digests import digest
from .rasters import (
    PROPRIETARY,
    NoPositionError,
    ProprietaryError,
    is_on_earth,
    outline_of,
    plain_name,
    prj_file,
    reading,
)
from .stretch import (
    EIGHT_BITS,
    Stretch,
    Values,
    common_stretch,
    flight_stretches,
    histogram,
    is_fill,
)

SUFFIXES = (".tif", ".tiff", ".jp2", ".vrt", ".img", ".jpg", ".jpeg", ".png")
COARSEST_M = 5.5
"""Imagery with larger pixels is refused."""
PATCHES = 5
"""A scene's sample is a lattice of so many patches a side."""
BLANK_SHARE = 0.01
"""If more of its sample is no data, a scene has blank parts."""
log = logging.getLogger("mapmend")


@dataclass(frozen=True)
class Scene:
    """One imagery file or service. The fields are stored in `plan.json`.

    Attributes:
        path: A file, an address, or the template of a service's tiles.
        stamp: Identifies the imagery. It survives moving the file.
        name: The file's name without its suffix, or its id in a catalogue.
        date: When it was flown, as YYYY-MM-DD or YYYY, if that is known.
        outline: The file's rectangle, as WKT in degrees.
        pixel_m: A side of a pixel on the ground.
        bands: The numbers, from 1, of its red, green, blue and, if it has one, near-infrared band.
        alpha: The number of the band that masks it, if one does.
        stretch: The values that become 0 and 255, unless the file is 8-bit.
        signed: Whether its address needs a token.
        nir_stretch: The same as `stretch`, for near-infrared.
        nodata: The value of pixels without data, if the user overrules the file.
        false_colour: Whether its `bands` are near-infrared, red and green instead.
        digest: Of what it holds. Without one, a file is known by its size and time.
        notes: What was assumed of it.
        has_blanks: Whether a sample of it shows ground without data.
        cover: The part of `outline` that holds imagery, if it was traced and is not all of it.
        tiles: How a service cuts the imagery into tiles, if it is one.
    """

    path: str
    stamp: str
    name: str
    date: str | None
    outline: str
    pixel_m: float
    bands: tuple[int, ...]
    alpha: int | None = None
    stretch: Stretch | None = None
    signed: bool = False
    nir_stretch: Stretch | None = None
    nodata: float | None = None
    false_colour: bool = False
    digest: str | None = None
    notes: tuple[str, ...] = ()
    has_blanks: bool = False
    cover: str | None = None
    tiles: Pyramid | None = None

    @property
    def identity(self) -> tuple[str, str, str]:
        """Its name, stamp and outline, which tell it from any other scene."""
        return self.name, self.stamp, self.outline

    @property
    def frame(self) -> shapely.Polygon:
        """The file's rectangle, blank parts included, in degrees."""
        return shapely.from_wkt(self.outline)

    @property
    def footprint(self) -> shapely.Geometry:
        """The ground of which it holds imagery, in degrees."""
        return shapely.from_wkt(self.cover or self.outline)

    @property
    def stretches(self) -> list[Stretch]:
        """The stretch of each of its `bands`."""
        colour = self.stretch or EIGHT_BITS
        infrared = self.nir_stretch or colour
        return [infrared, colour, colour] if self.false_colour else [colour] * 3 + [infrared]

    @property
    def finest_m(self) -> float:
        """A side of its finest pixels. A service may have a quarter of those that the job reads."""
        finest = self.tiles.levels[-1].pixel * self.tiles.unit_m if self.tiles else self.pixel_m
        return max(finest, self.pixel_m / 4)

    @property
    def connections(self) -> int:
        """The most that one task opens to it. An unsigned file's version is checked apart."""
        return CONNECTIONS if self.tiles else 1 if self.signed else 2

    def require_unchanged(self) -> None:
        """Refuse a file or an address that no longer holds what it did when it was described."""

        def is_same(file: rasterio.DatasetReader) -> bool:
            is_in_place = outline_of(self.path, file).hausdorff_distance(self.frame) < 1e-6
            return is_in_place and digest(self.path, file) == self.digest

        if is_url(self.path):
            is_unchanged = bool(self.tiles) or not self.digest or reading(self.path, is_same)
        elif self.digest:
            is_unchanged = Path(self.path).exists() and reading(self.path, is_same)
        else:
            is_unchanged = Path(self.path).exists() and stamp(Path(self.path)) == self.stamp
        if not is_unchanged:
            raise InputError(
                f"{redact(self.path)} has changed or gone since the plan. "
                "Run `mapmend plan` again, or `mapmend run`."
            )


class _Survey(NamedTuple):
    """A scene before it is stretched with its flight, and what that and its stamp depend on."""

    scene: Scene
    values: Values | None
    file_stamp: str
    told_date: str | None


def find_scenes(
    sources: Sequence[str],
    bands: Sequence[int] | None = None,
    nodata: float | None = None,
    earlier: Sequence[Scene] = (),
) -> list[Scene]:
    """Return every scene of some files, folders, globs or addresses, newest first.

    Args:
        sources: A folder's or a glob's extras, such as browse pictures, are logged and left out.
            A source may end in a date, like `flight.tif:2024`. That dates a file whatever its name
            says, and those files of a folder or a glob whose names hold no date.
        bands: The numbers of red, green, blue and any near-infrared, whatever the files say.
        nodata: The value of pixels without data, whatever the files say.
        earlier: A stored plan's scenes. None of them is left out or read by other bands, and
            one that is known by its size and time keeps its stamp while those are unchanged.
    """
    surveys: dict[str, _Survey] = {}
    kept = {(scene.name, scene.outline) for scene in earlier}
    for source, date in map(split_date, sources):
        for one in _survey_source(source, date, bands, nodata, kept):
            if one.told_date or one.scene.path not in surveys:
                surveys[one.scene.path] = one
    stored = {(scene.name, scene.stamp, scene.digest) for scene in earlier}
    stored_bands = {(scene.name, scene.stamp): scene.bands for scene in earlier}
    for path, one in surveys.items():
        scene, told = one.scene, (bands, nodata, one.told_date)
        old = stamp_with(one.file_stamp, *told)
        is_old = {(scene.name, old, either) for either in (None, scene.digest)} & stored
        scene = replace(scene, stamp=old if is_old else stamp_with(scene.stamp, *told))
        scene = replace(scene, bands=stored_bands.get((scene.name, scene.stamp), scene.bands))
        surveys[path] = one._replace(scene=scene)
    return newest_first(_stretched(list(surveys.values())))


def describe(path: str | Path) -> Scene:
    """Return the description of one file or address. Raise `InputError` if it is unusable."""
    return _stretched([reading(str(path), partial(_survey, str(path), None, None, None))])[0]


def stamp_with(
    stamp: str, bands: Sequence[int] | None, nodata: float | None, date: str | None = None
) -> str:
    """Return a scene's stamp with what the user said of it. Each counts only when it is set."""
    stamp = stamp if bands is None and nodata is None else key(stamp, bands, nodata)
    return key(stamp, date) if date else stamp


def newest_first(scenes: Iterable[Scene]) -> list[Scene]:
    """Return scenes by date, newest first, and of one date the finest first.

    Those without a date come last, in the order of any numbers in their names that may be years.
    """

    def age(scene: Scene) -> tuple[str, str]:
        return scene.date or "", "" if scene.date else max(years_in(scene.name), default="")

    finest = sorted(scenes, key=lambda scene: (round(scene.pixel_m, 1), scene.name))
    return sorted(finest, key=age, reverse=True)


def _survey_source(
    source: str,
    date: str | None,
    bands: Sequence[int] | None,
    nodata: float | None,
    kept: set[tuple[str, str]],
) -> list[_Survey]:
    """Return a source's scenes. Extras are passed over, but for the `kept` names and outlines."""
    found = [source] if is_url(source) else expand(source, (*SUFFIXES, *PROPRIETARY), "imagery")
    surveys, refused = [], {}
    for path in map(str, found):
        if len(found) > 1 and QUALITY_MASK.search(plain_name(path).stem):
            log.info("Passed over: %s, which is a mask of quality.", path)
            continue
        told = None if len(found) > 1 and date_in(plain_name(path).stem) else date
        try:
            surveys.append(reading(path, partial(_survey, path, told, bands, nodata)))
        except InputError as error:
            if not isinstance(error, NoPositionError | ProprietaryError) and not extra_kind(path):
                raise
            refused[path] = error
    paths = [one.scene.path for one in surveys]
    for path, refusal in sorted(refused.items(), key=lambda item: bool(extra_kind(item[0]))):
        if not surveys:
            raise refusal
        if isinstance(refusal, ProprietaryError):
            log.info("Passed over: %s", refusal)
        elif extra_kind(path) or is_mere_picture(Path(path), paths):
            _pass_over(path)
        else:
            raise refusal
    if not surveys:
        raise InputError(f"{source} holds only masks. Name the scenes that they belong to.")
    extras = [
        scene.path
        for scene in _extras([one.scene for one in surveys])
        if (scene.name, scene.outline) not in kept
    ]
    for path in extras:
        _pass_over(path)
    return [one for one in surveys if one.scene.path not in extras]


def _extras(scenes: Sequence[Scene]) -> list[Scene]:
    """Return the scenes that are extras by their names, if one of that kind lies on a photo.

    Otherwise the word is part of a place's name, as in `auf_dem_berg`.
    """
    kinds = {scene: extra_kind(scene.path) for scene in scenes}
    photos = shapely.STRtree([scene.frame for scene in scenes if not kinds[scene]])
    delivered = {
        kind
        for scene, kind in kinds.items()
        if kind and len(photos.query(scene.frame.centroid, "intersects"))
    }
    return [scene for scene in scenes if kinds[scene] in delivered]


def _pass_over(path: str) -> None:
    kind = extra_kind(path) or "a mere picture"
    log.info("Passed over: %s, which is %s beside the scenes.", path, kind)


def _survey(
    path: str,
    told_date: str | None,
    bands: Sequence[int] | None,
    nodata: float | None,
    file: rasterio.DatasetReader,
) -> _Survey:
    outline = outline_of(path, file)
    table = colour_table(file)
    if file.count < 3 and table is None:
        raise InputError(f"{path} has {file.count} band(s). Use red, green and blue imagery.")
    area = abs(GEOD.geometry_area_perimeter(outline)[0])
    pixel_m = round(float(np.sqrt(area / (file.width * file.height))), 3)
    if pixel_m > COARSEST_M:
        raise InputError(
            f"{path} has {pixel_m:.0f} m pixels, too coarse to show buildings. "
            "Use imagery of 5 m or finer; 1 m or finer works best."
        )
    sample, name, contents = _sample(file, file.read), plain_name(path).stem, digest(path, file)
    date = told_date or date_in(name)
    chosen, sampled = (
        choose_bands(path, file, sample, bands),
        key(hashlib.sha256(sample.tobytes()).hexdigest()),
    )
    notes = [chosen.note]
    masked = sample[chosen.alpha - 1] == 0 if chosen.alpha else np.zeros(sample.shape[1], bool)
    if file.mask_flag_enums[0] == [MaskFlags.per_dataset]:
        masked |= _sample(file, partial(file.read_masks, [1]))[0] == 0
    if table is not None:
        sample = table[:3, sample[0]]
    if nodata is not None and not in_dtype_range(nodata, sample.dtype.name):
        nodata = None
        notes.append(f"`--nodata` does not apply, as {sample.dtype} cannot hold it")
    if not is_on_earth(file.crs or file.gcps[1]) and (prj := prj_file(path)):
        notes.append(f"its CRS is that in its {prj.suffix} file")
    if years_in(name) and not date:
        notes.append("no date, as its name leaves the year open")
    values = sample[np.array(chosen.numbers) - 1]
    values = values[:, (values[:3] != (file.nodata if nodata is None else nodata)).any(0)]
    fill = is_fill(values[:3])
    wide = None
    if sample.dtype != np.uint8:
        ground = area * (~fill).sum() / sample.shape[1]
        is_infrared = np.arange(len(values)) == (0 if chosen.false_colour else 3)
        parts = (histogram(values[rows][:, ~fill], ground) for rows in (~is_infrared, is_infrared))
        kind = (date or "")[:4], sample.dtype.name, chosen.numbers
        wide = Values(kind, pixel_m, *parts)
    stretch = common_stretch([wide and wide.colour])
    notes.append(_fill_note(values[:3, fill], sample.shape[1], stretch))
    has_remote_members = any(map(is_url, file.files))
    scene = Scene(
        path=path,
        stamp=sampled if is_url(path) else key(contents, has_remote_members and sampled),
        name=name,
        date=date,
        outline=steady_wkt(outline, 8),
        pixel_m=pixel_m,
        bands=chosen.numbers,
        alpha=chosen.alpha,
        nodata=nodata,
        false_colour=chosen.false_colour,
        digest=contents,
        notes=tuple(filter(None, notes)),
        has_blanks=bool(max(masked.mean(), 1 - (~fill).sum() / len(masked)) > BLANK_SHARE),
    )
    file_stamp = sampled if is_url(path) else stamp(Path(path))
    return _Survey(scene, wide, file_stamp, told_date)


def _sample(file: rasterio.DatasetReader, read: Callable[..., np.ndarray]) -> np.ndarray:
    """Return (bands, pixels) that `read` gives of patches all over a file, its corners included."""
    height, width = (min(side, 64) for side in file.shape)
    rows = np.linspace(0, file.height - height, PATCHES, dtype=int)
    cols = np.linspace(0, file.width - width, PATCHES, dtype=int)
    patches = [read(window=Window(col, row, width, height)) for row in rows for col in cols]
    return np.hstack([patch.reshape(len(patch), -1) for patch in patches])


def _fill_note(fill: np.ndarray, pixels: int, stretch: Stretch) -> str | None:
    """Return what will be made of the fill (3, pixels) in a sample of so many pixels."""
    if len(absurd := fill[0, is_absurd(fill, stretch)]):
        return f"{absurd[0]:g} is no data, though the file does not say so"
    if (fill[0] >= stretch[1] * WHITE / 255).sum() > pixels / 100:
        return "pure white is no data where it runs along the edge; `--nodata` makes all of it so"
    return None


def _stretched(surveys: Sequence[_Survey]) -> list[Scene]:
    """Return the scenes, each with the stretches of its flight unless it has 8 bits."""
    stretches = flight_stretches({one.scene.path: one.values for one in surveys if one.values})
    scenes = []
    for scene, *_ in surveys:
        colour, infrared = stretches.get(scene.path, (None, None))
        scenes.append(replace(scene, stretch=colour, nir_stretch=infrared))
    return scenes
