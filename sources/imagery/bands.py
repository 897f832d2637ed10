"""Telling which of a raster's bands are red, green, blue, near-infrared and the mask."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import rasterio
from rasterio.enums import ColorInterp

from ...core.errors import InputError
from .rasters import plain_name

RED, GREEN, BLUE, NIR, OTHER = "red", "green", "blue", "nir", "other"
NAMES = {
    OTHER: r"red ?edge|re|coastal|aerosol|green i|yellow|pan|panchromatic|swir|[lm]wir|thermal"
    r"|short ?wave|n?dsm|ndvi",
    NIR: r"nir|n|ir|(near ?)?(infra ?red|ir)",
    RED: r"red|r",
    GREEN: r"green|g",
    BLUE: r"blue|b(?! ?\d)",
}
"""The words for each colour in a band's name. The first colour that fits counts."""
HEIGHT = r"heights?|elev(ation)?|altitude|n?d[est]m|chm|lidar|hag|met(re|er)s?|feet|foot|^(z|m|ft)$"
"""The words for a height, or for its unit, in what a file says of a band."""
NAME_TAGS = "bandname", "band_name", "name", "description", "common_name"
NANOMETRES = {BLUE: (455, 510), GREEN: (535, 585), RED: (620, 690), NIR: (760, 900)}
"""Where the middle of each colour's band lies."""
FALSE_COLOUR = r"cir|irrg|nrg|nirrg|false ?colou?r|colou?r ?infra ?red"
"""The words for false colour in a file's name or description."""
MOST_UNNAMED = 5
"""A sensor with more bands than this does not begin with red."""
OVERRULED = "it says that it is false colour, but `--bands` says true colour"
SUSPECT = (
    "true colour, though it is as red as colour infrared; if it is that, add `_cir` to its name"
)


class Bands(NamedTuple):
    """How a raster's bands are read.

    Attributes:
        numbers: From 1: red, green, blue and any near-infrared.
        alpha: The number of the band that masks it, if one does.
        false_colour: Whether `numbers` are near-infrared, red and green instead.
        note: What the user should know of the choice.
    """

    numbers: tuple[int, ...]
    alpha: int | None
    false_colour: bool
    note: str | None


def choose_bands(
    path: str, file: rasterio.DatasetReader, sample: np.ndarray, given: Sequence[int] | None
) -> Bands:
    """Return how to read a raster: as the user says, else by the bands' names, else by their tags.

    Args:
        path: For the messages.
        file: The open raster.
        sample: (bands, pixels) from all over it.
        given: The user's `bands`.
    """
    if colour_table(file) is not None:
        alpha = 2 if file.colorinterp[1:2] == (ColorInterp.alpha,) else None
        return Bands((1, 2, 3), alpha, False, "it is read through its colour table")
    colours = band_colours(file)
    masks = [
        band
        for band, colour in enumerate(colours, 1)
        if colour != NIR
        and not _is_height(file, band, colour)
        and _is_mask(sample[band - 1], file.colorinterp[band - 1])
    ]
    false_order = _false_colour_bands(path, file, colours, masks)
    if given:
        if max(given) > file.count:
            raise InputError(
                f"{path} has {file.count} bands, but `--bands` names band {max(given)}. "
                "Count them from 1."
            )
        numbers, note = list(given), OVERRULED if false_order else None
    elif false_order:
        numbers, note = false_order, "false colour (near-infrared, red and green)"
    else:
        heights = [band for band in file.indexes[3:] if _is_height(file, band, colours[band - 1])]
        numbers, note = _true_colour_bands(path, colours, masks + heights)
        if heights:
            passed = f"band {heights[0]} is a height and not near-infrared, so it is passed over"
            note = f"{note}; {passed}" if note else passed
        if _looks_like_false_colour(sample[np.array(numbers[:3]) - 1]):
            note = SUSPECT
    alpha = next((band for band in reversed(masks) if band not in numbers), None)
    return Bands(tuple(numbers), alpha, bool(false_order and not given), note)


def colour_table(file: rasterio.DatasetReader) -> np.ndarray | None:
    """Return uint8 (4, values): the red, green, blue and alpha of each value, if band 1 has them.

    The nodata value and any that the table leaves out are transparent black.
    """
    if file.colorinterp[0] != ColorInterp.palette or file.dtypes[0] not in ("uint8", "uint16"):
        return None
    table = np.zeros((4, np.iinfo(file.dtypes[0]).max + 1), np.uint8)
    for value, colour in file.colormap(1).items():
        if value != file.nodata and colour[3]:
            table[:, value] = colour
    return table


def _false_colour_bands(
    path: str, file: rasterio.DatasetReader, colours: list[str | None], masks: list[int]
) -> list[int] | None:
    """Return the near-infrared, red and green bands of a raster that is said to have no blue."""
    if BLUE not in colours and {NIR, RED, GREEN} <= {*colours}:
        return [colours.index(colour) + 1 for colour in (NIR, RED, GREEN)]
    if {*file.indexes[3:]} - {*masks}:
        return None
    names = _named_colours(file)[:3]
    text = f"{plain_name(path).stem} {file.tags().get('TIFFTAG_IMAGEDESCRIPTION', '')}"
    is_called_so = _has_word(FALSE_COLOUR, text) and not _has_word("rgb", text)
    return [1, 2, 3] if names == [NIR, None, None] or (is_called_so and not any(names)) else None


def _true_colour_bands(
    path: str, colours: list[str | None], unused: list[int]
) -> tuple[list[int], str | None]:
    """Return the red, green, blue and any near-infrared band, and a note if they are not plain."""
    wanted = RED, GREEN, BLUE
    is_told = {*wanted} <= {*colours}
    numbers = [colours.index(colour) + 1 for colour in wanted] if is_told else [1, 2, 3]
    spare = [band for band in range(1, len(colours) + 1) if band not in numbers + unused]
    is_contradicted = any(colour not in (None, want) for colour, want in zip(colours, wanted))
    if not is_told and (is_contradicted or 3 + len(spare) > MOST_UNNAMED):
        raise InputError(
            f"The bands of {path} are {', '.join(colour or 'unnamed' for colour in colours)}. "
            "Give the numbers of red, green, blue and any near-infrared, like `--bands 3,2,1,4`."
        )
    numbers += [band for kind in (NIR, None) for band in spare if colours[band - 1] == kind][:1]
    order = ", ".join(
        f"{band} as {name}" for band, name in zip(numbers, (*wanted, "near-infrared"))
    )
    if not is_told:
        return numbers, f"its bands have no names; read {order}, unless you give `--bands`"
    is_plain = numbers == [*range(1, len(numbers) + 1)] and len(spare) < 2
    return numbers, None if is_plain else f"by its bands' names, read {order}"


def band_colours(file: rasterio.DatasetReader) -> list[str | None]:
    """Return the colour of each of a raster's bands, or None where nothing tells it.

    Names come before GDAL's colour tags, as it tags any three bands of 8 bits red, green and blue.
    """
    named = _named_colours(file)
    tagged = [_colour_in(tag.name) for tag in file.colorinterp]
    if all(name in (None, tag) or not tag for name, tag in zip(named, tagged)):
        return [name or tag for name, tag in zip(named, tagged)]
    return named


def _named_colours(file: rasterio.DatasetReader) -> list[str | None]:
    """Return the colour that each band's name or wavelength gives, or None."""
    colours = []
    for band, description in enumerate(file.descriptions, 1):
        tags = file.tags(band) | file.tags(band, ns="IMAGERY")
        tags = {name.lower(): value for name, value in tags.items()}
        names = [description, *map(tags.get, NAME_TAGS)]
        wavelength = tags.get("central_wavelength_um") or tags.get("wavelength", "")
        found = [*map(_colour_in, filter(None, names)), _colour_at(wavelength)]
        colours.append(next(filter(None, found), None))
    return colours


def _is_height(file: rasterio.DatasetReader, band: int, colour: str | None) -> bool:
    """Return whether a band of no colour has the name, a tag or the unit of a height."""
    tags = file.tags(band).values()
    texts = filter(None, [file.descriptions[band - 1], file.units[band - 1], *tags])
    return colour in (None, OTHER) and any(_has_word(HEIGHT, text) for text in texts)


def _colour_in(name: str) -> str | None:
    return next((colour for colour, words in NAMES.items() if _has_word(words, name)), None)


def _colour_at(wavelength: str) -> str | None:
    """Return the colour at a wavelength in nanometres or micrometres."""
    if not re.fullmatch(r"\d*\.?\d+", wavelength):
        return None
    nanometres = float(wavelength) * (1000 if float(wavelength) < 20 else 1)
    fitting = (colour for colour, (low, high) in NANOMETRES.items() if low <= nanometres <= high)
    return next(fitting, OTHER)


def _has_word(words: str, text: str) -> bool:
    spaced = re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)).lower()
    return bool(re.search(rf"(?<![a-z])({words})(?![a-z])", spaced))


def _looks_like_false_colour(values: np.ndarray) -> bool:
    """Return whether much of a sample is the crimson of plants, which true colour seldom is."""
    first, second, third = values
    return bool(((first / 1.3 > third) & (third > second) & (second > 0)).mean() > 0.1)


def _is_mask(values: np.ndarray, meaning: ColorInterp) -> bool:
    """Return whether a sample of a band is a mask.

    NAIP's near-infrared is often tagged as alpha, so the values decide.
    """
    shown = values[values > 0]
    if not len(shown):
        return meaning == ColorInterp.alpha
    return bool((shown == shown.max()).mean() > 0.8)
