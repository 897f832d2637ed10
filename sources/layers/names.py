"""What a layer's name says that it holds."""

import re
from typing import NamedTuple

from ...core.classes import BUILDING, ROAD, FeatureClass

CLASS_WORDS = {
    BUILDING: re.compile(r"(out)?building\w*|bldg\w*|structures?|roof(print|top)?s?|houses"),
    ROAD: re.compile(r"roads?|roadways?|streets?|highways?|(road|street)cent\w+|ways"),
}
WEAK_WORDS = {
    BUILDING: re.compile(r"footprints?"),
    ROAD: re.compile(r"cent(er|re)lines?|segments?"),
}
"""These name a class unless another word names something else, as in `Stream_Centerlines`."""
OTHER_WORDS = re.compile(
    r"""(tax)?parcel\w*|cadast\w+|(tax)?lots|boundar(y|ies)|limits|zoning|zones|districts?|tracts?
    |blocks|counties|cities|subdivisions?|easements?|setbacks?|admin\w*|aoi|extent|index|changes
    |land(use|cover)s?|natural|soils?|contours?|wetlands?|flood\w*|forests|parks|trees|vegetation
    |streams?|rivers|creeks|lakes|ponds|pools|canals|hydro\w*|flowlines?|shorelines?|coastlines?
    |water(ways?|bod(y|ies)|sheds?|lines?|courses?)|drainage|sewers?|pipe\w*|utilit(y|ies)
    |rail(s|roads?|ways?|lines?)?|trails|sidewalks?|footpaths?|bike\w*|parking|driveways?
    |fences?|walls|curbs?|pavement|powerlines?|places|pois|pofw|infrastructure""",
    re.VERBOSE,
)
PLACE_WORDS = {"water", "river", "creek", "lake", "park", "forest", "trail", "land", "lot", "zone"}
"""These name something else only when no other word is a name, as it is in `Oak_Park`."""
FILLERS = re.compile(
    r"gis|osm|a|free|shp|use|cover|areas?|bod(y|ies)|poly(gon)?s?|(cent(er|re))?lines?|mains?"
)


class Meaning(NamedTuple):
    """What a name says. One that says both, like `Road_Easements`, leaves it open.

    Attributes:
        feature_class: The class that it names, if any.
        is_other: Whether it names something that is neither buildings nor roads.
    """

    feature_class: FeatureClass | None
    is_other: bool


def meaning(name: str) -> Meaning:
    """Return what a layer's name says, in English words that any case or sign divides."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
    if words[-2:] in (["building", "part"], ["building", "parts"]):  # they repeat the buildings
        return Meaning(None, True)
    telling = {word for word in words if not FILLERS.fullmatch(word)}
    is_other = any(map(OTHER_WORDS.fullmatch, words)) or bool(telling and telling <= PLACE_WORDS)
    for patterns in CLASS_WORDS, {} if is_other else WEAK_WORDS:
        named = [one for one in patterns if any(map(patterns[one].fullmatch, words))]
        if named:
            is_place = len(words) > 1 and words[-1] in ("street", "road")  # as in `Elm_Street`
            is_open = is_other or is_place or len(named) > 1
            return Meaning(None if is_open else named[0], False)
    return Meaning(None, is_other)
