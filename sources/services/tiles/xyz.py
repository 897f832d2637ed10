"""Tiles by a template such as `https://…/{z}/{x}/{y}.png`, in Web Mercator."""

import re
from urllib.parse import unquote

import shapely

from ....core.errors import InputError
from ....tiling.grid import MERCATOR, WORLD_M
from ..addresses import Address
from .pyramid import Level, Offer, Pyramid

ZOOMS = range(24)
SPELLINGS = {
    r"zoom|level|z": "{z}",
    r"col|x": "{x}",
    r"row|y": "{y}",
    r"-y|ty": "{-y}",
    r"q|quadkey": "{q}",
    r"s": "a",
    r"r": "",
}
"""What the names in other programs' templates become. `{s}` is one of several like hosts."""
NAME = re.compile(r"\$?(?:\{|%7B)([^{}]*?)(?:\}|%7D)", re.IGNORECASE)
LONGEST_NAME = 20
"""A longer folder of the address does not name the scene, as it may be a key."""


def is_template(url: str) -> bool:
    """Return whether an address has a place for a tile's zoom or quadkey."""
    return bool(re.search(r"\{[zq]\}", NAME.sub(_spelt, url)))


def offer(url: str, area: shapely.Geometry, side: int = 256) -> Offer:
    """Return what a template offers for an area in degrees, if its tiles have `side` pixels."""
    template = NAME.sub(_spelt, url)
    if not ("{q}" in template or ("{x}" in template and re.search(r"\{-?y\}", template))):
        raise InputError(
            f"{Address.of(template).shown} has no place for a tile's column and row. "
            "Write it like `https://…/{z}/{x}/{y}.png`, with `{-y}` if rows count from the south."
        )
    corner = -WORLD_M / 2, WORLD_M / 2
    levels = [
        Level(str(z), WORLD_M / side / 2**z, corner, (side, side), (2**z, 2**z)) for z in ZOOMS
    ]
    folder = Address.of(template).path.partition("{")[0].rpartition("/")[0]
    name = re.sub(r"/(Map|Image)Server/tile$", "", folder).rpartition("/")[2]
    name = name if 0 < len(name) <= LONGEST_NAME else "tiles"
    return Offer(name, template, Pyramid.over(area, MERCATOR, levels))


def _spelt(name: re.Match[str]) -> str:
    """Return a match of `NAME` as `Level.address` spells it."""
    text = unquote(name[1])
    if text.startswith("switch:"):  # JOSM's list of like hosts
        return text.removeprefix("switch:").split(",")[0]
    spelt = (new for old, new in SPELLINGS.items() if re.fullmatch(old, text, re.IGNORECASE))
    return next(spelt, name[0])
