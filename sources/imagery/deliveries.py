"""Telling the files that vendors deliver beside their scenes from the scenes."""

import re
from collections.abc import Iterable
from pathlib import Path

from .rasters import plain_name

EXTRAS = {
    "a mere picture": r"browse|thumb|preview|quick.?look|\b(overview|icon|logo|legend|ql)\b",
    "a height model": r"\b(n?dsm|dtm|dem|chm|hill ?shade|elevation|height ?(map|model))\b",
    "a plant index": r"\b(g?ndvi|ndre)\b",
}
"""By what it is, the words in the name of an extra: a raster that is not the photo."""
QUALITY_MASK = re.compile(r"_udm2?(?![a-z])")
"""In the names of Planet's masks, which have a position and bands as a scene has."""


def extra_kind(path: str) -> str | None:
    """Return what kind of extra a file's name makes it, such as `a height model`, if any."""
    name = re.sub(r"[\d_]|(?<=[a-z])(?=[A-Z])", " ", plain_name(path).stem).lower()
    return next((kind for kind, words in EXTRAS.items() if re.search(words, name)), None)


def is_mere_picture(path: Path, scenes: Iterable[str]) -> bool:
    """Return whether a file without a position is no scene that has lost its world file.

    It is then a JPEG or PNG, and any of the scenes' files in its format are far larger.
    """
    suffix = path.suffix.lower()
    alike = [Path(scene) for scene in scenes if scene.lower().endswith(suffix)]
    is_small = all(10 * path.stat().st_size < other.stat().st_size for other in alike)
    return suffix in (".jpg", ".jpeg", ".png") and is_small
