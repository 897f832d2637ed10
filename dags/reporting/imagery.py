"""What a plan says of its imagery."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
import shapely

from ...sources.imagery.ground.overlaps import hidden
from ...sources.imagery.scenes import Scene, newest_first
from ...tiling.grid import WGS84, project
from ..jobs.plan import Plan
from ..planning.planner import OUTLINE_KM2
from ..planning.schedule import bounds

NAIP_PIXEL_M = 0.6
LISTED_SCENES, NAMED_IN_A_NOTE, NAMED_VIEWS = 12, 3, 3


def describe_imagery(plan: Plan) -> list[tuple[str, str]]:
    """Return a short heading and a fact for each line. The fact may be empty."""
    gaps = _gaps(plan) if plan.site.scenes else ""
    facts = []
    for heading, scenes in zip(("Imagery", "Later"), plan.site.photos):
        facts += [(heading, _imagery(plan, scenes)), ("Scenes", _scenes(scenes))]
    facts += [("Gaps", gaps), ("Hidden", _hidden(plan))]
    return [*facts, ("Assumed", f"\n{'':9}".join(_assumptions(plan)))]


def describe_views(plan: Plan) -> str:
    """Return a plan's views in words, such as `a_2012 and 3 more scenes mirrored`, or nothing."""
    names = {scene.stamp: scene.name for scenes in plan.site.photos for scene in scenes}
    views, words = plan.recipe.views, []
    for (first, *others), view in ((flight.scenes, flight.view) for flight in views[:NAMED_VIEWS]):
        more = f" and {len(others):,} more scene(s)" if others else ""
        words.append(f"{names.get(first, 'a scene')}{more} {view}")
    if unnamed := len(views[NAMED_VIEWS:]):
        words.append(f"{unnamed} more flight(s) in views of their own")
    return "; ".join(words)


def _imagery(plan: Plan, scenes: Sequence[Scene]) -> str:
    if not scenes:
        return (
            f"not searched yet. Above {OUTLINE_KM2:,} km², this is an estimate from the outline "
            f"alone, for full cover at {NAIP_PIXEL_M} m"
        )
    years = Counter(scene.date[:4] if scene.date else "no date" for scene in scenes)
    sizes = sorted({round(scene.pixel_m, 2) for scene in scenes})
    pixels = " to ".join(dict.fromkeys(f"{size:g}" for size in (sizes[0], sizes[-1])))
    flown = ", ".join(f"{count:,} of {year}" for year, count in years.items())
    bands = "RGB+NIR" if plan.recipe.bundle.bands == 4 else "RGB"
    if scenes[0].false_colour:
        bands = "false colour (colour infrared)"
    return f"{len(scenes):,} scene(s) ({flown}), {pixels} m, {bands}"


def _scenes(scenes: Sequence[Scene]) -> str:
    names = ", ".join(scene.name for scene in scenes[:LISTED_SCENES])
    return f"{names}, … (plan.json lists all)" if len(scenes) > LISTED_SCENES else names


def _hidden(plan: Plan) -> str:
    """Return the names of the scenes that are not seen anywhere in the area, if there are any."""
    unseen = []
    for photo in map(newest_first, plan.site.photos):
        if any(scene.digest for scene in photo):  # a catalogue gives only the scenes that show
            footprints = project(
                np.array([one.footprint for one in photo]), WGS84, plan.site.grid.crs
            )
            footprints = shapely.make_valid(footprints)
            shapely.prepare(plan.site.area)
            is_cut = ~shapely.contains(plan.site.area, shapely.buffer(footprints, -1))
            footprints[is_cut] = shapely.intersection(footprints[is_cut], plan.site.area)
            unseen += [photo[index] for index in hidden(footprints)]
    return f"{_scenes(unseen)}: not used, as other scenes cover all of it" if unseen else ""


def _assumptions(plan: Plan) -> list[str]:
    """Return a line for each thing that was assumed, with the scenes that it bears on."""
    names = defaultdict(list)
    for scene in (one for scenes in plan.site.photos for one in scenes):
        for note in scene.notes:
            names[note].append(scene.name)
        if scene.stretch:
            stretch = "{:g} to {:g} is stretched to 8 bits".format(*scene.stretch)
            if scene.nir_stretch:
                stretch += ", and near-infrared's {:g} to {:g}".format(*scene.nir_stretch)
            names[stretch].append(scene.name)
    lines = []
    for note, scenes in names.items():
        more = len(scenes) - NAMED_IN_A_NOTE
        others = f" and {more:,} more" if more > 0 else ""
        lines.append(f"{', '.join(scenes[:NAMED_IN_A_NOTE])}{others}: {note}")
    return lines


def _gaps(plan: Plan) -> str:
    # Slivers under 2 m wide are no gaps. The first test spares a jagged gap the slow second.
    parts = shapely.get_parts(plan.site.area - plan.site.imaged)
    gaps = [gap for gap in parts if gap.area > gap.length or not gap.buffer(-1).is_empty]
    if not gaps:
        return "none"
    largest = project(max(gaps, key=lambda gap: gap.area), plan.site.grid.crs, WGS84)
    missing = sum(gap.area for gap in gaps) / 1e6
    amount = f"{missing:,.2f} km²" if missing >= 0.01 else f"{missing * 1e6:,.0f} m²"
    blank = " or a blank one" if any(scene.cover for scene in plan.site.scenes) else ""
    return f"{amount} has no scene{blank}; the largest of {len(gaps)} is {bounds(largest)}"
