"""What a plan says of its imagery."""

from collections import Counter

import shapely

from ...tiling.grid import WGS84, project
from ..planning.plan import OUTLINE_KM2, Plan
from ..planning.schedule import bounds

NAIP_PIXEL_M = 0.6
LISTED_SCENES = 12


def describe_imagery(plan: Plan) -> list[tuple[str, str]]:
    """Return a short heading and a fact for each line. The fact may be empty."""
    gaps = _gaps(plan) if plan.scenes else ""
    return [("Imagery", _imagery(plan)), ("Scenes", _scenes(plan)), ("Gaps", gaps)]


def _imagery(plan: Plan) -> str:
    if not plan.scenes:
        return (
            f"not searched yet. Above {OUTLINE_KM2:,} km², this is an estimate from the outline "
            f"alone, for full cover at {NAIP_PIXEL_M} m"
        )
    years = Counter(scene.date[:4] if scene.date else "no date" for scene in plan.scenes)
    sizes = sorted({round(scene.pixel_m, 2) for scene in plan.scenes})
    pixels = " to ".join(dict.fromkeys(f"{size:g}" for size in (sizes[0], sizes[-1])))
    flown = ", ".join(f"{count:,} of {year}" for year, count in years.items())
    bands = "RGB+NIR" if plan.bundle.bands == 4 else "RGB"
    return f"{len(plan.scenes):,} scene(s) ({flown}), {pixels} m, {bands}"


def _scenes(plan: Plan) -> str:
    names = ", ".join(scene.name for scene in plan.scenes[:LISTED_SCENES])
    return f"{names}, … (plan.json lists all)" if len(plan.scenes) > LISTED_SCENES else names


def _gaps(plan: Plan) -> str:
    gaps = [
        gap for gap in shapely.get_parts(plan.area - plan.imaged) if not gap.buffer(-1).is_empty
    ]
    if not gaps:
        return "none"
    largest = project(max(gaps, key=lambda gap: gap.area), plan.grid.crs, WGS84)
    missing = sum(gap.area for gap in gaps) / 1e6
    return f"{missing:,.2f} km² has no scene; the largest of {len(gaps)} is {bounds(largest)}"
