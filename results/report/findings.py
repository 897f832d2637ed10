"""What a run found beyond the four statuses, in sentences for the report and the log alike."""

from collections.abc import Mapping

from ...core.status import Change, Obstacle, Status
from ...pipeline.metrics import Amount, ClassChanges, MappedGround, Metrics, Precision, Recall, Size
from ..layers import CHANGES
from ..review import CANDIDATE, MISPLACED, RESHAPED

OBSTACLES = {
    Obstacle.NO_DATA: "without imagery",
    Obstacle.NEWER: "newer than the photo",
    Obstacle.TOO_SMALL: "too small for the pixels",
    Obstacle.SHADOW: "in shadow",
    Obstacle.CANOPY: "under canopy",
    Obstacle.CLOUD: "under cloud",
}
LISTS = {
    CHANGES: "changes",
    Status.ADDED: "additions",
    Status.UNSEEN: "unseen features",
    RESHAPED: "new outlines",
    MISPLACED: "misplaced features",
    CANDIDATE: "candidates",
}


def counted(number: float, noun: str, plural: str = "") -> str:
    """Return words such as `1 building` or `1,200 buildings`."""
    return f"{number:,.0f} {noun if number == 1 else plural or f'{noun}s'}"


def describe_mapped(metrics: Metrics, mends: bool) -> list[str]:
    """Return the one sentence about the mapped ground, if any class has one."""
    if not metrics.mapped_ground:
        return []
    extents = " and ".join(
        f"{_plural(layer)} on {describe_extent(ground)}"
        for layer, ground in metrics.mapped_ground.items()
    )
    start = f"The labels are taken to be complete for {extents} of the imagery"
    if not mends:
        return [f"{start}; the model learnt nothing beyond that ground."]
    return [
        f"{start}; beyond that ground, an addition's confidence is the model's mean probability, "
        "and is not calibrated."
    ]


def describe_dates(metrics: Metrics) -> list[str]:
    """Return the one sentence about a photo that is older than the map, if it is."""
    return [metrics.older_photo.note] if metrics.older_photo else []


def describe_extent(ground: MappedGround) -> str:
    """Return an area and its share, such as `0.15 km² (27%)`. Neither is rounded to nothing."""
    km2 = f"{ground.area_km2:,.2f}" if ground.area_km2 >= 0.1 else f"{ground.area_km2:.2g}"
    return f"{km2} km² ({f'{ground.share:.0%}' if ground.share >= 0.01 else 'under 1%'})"


def describe_moves(metrics: Metrics, trusts_map: bool) -> list[str]:
    """Return the one sentence about the offset that the labels share, if there is one."""
    if trusts_map:
        return ["The map is trusted, so nothing moved; dx_m and dy_m say how far the photo is off."]
    if not (routine := metrics.routine_moves):
        return []
    east = f"{abs(routine.dx_m):.1f} m {'east' if routine.dx_m >= 0 else 'west'}"
    north = f"{abs(routine.dy_m):.1f} m {'north' if routine.dy_m >= 0 else 'south'}"
    verb = "moved" if metrics.moves_applied else "would move"
    return [
        f"{counted(routine.features, 'feature')} only {verb} with the neighbourhood, typically by "
        f"{routine.distance_m:.1f} m. The median of these routine moves is {east} and {north}."
    ]


def describe_changes(metrics: Metrics) -> list[str]:
    """Return a sentence for each class that has proposals, misplaced labels or obstacles."""
    sentences = []
    for layer, changes in metrics.changes.items():
        outlines = counted(changes.reshapes, "new outline")
        counts = {
            f"{changes.misplaced:,} misplaced": changes.misplaced,
            f"{outlines} proposed, {changes.reshaped:,} taken": changes.reshapes,
            f"{counted(changes.candidates, 'candidate')} not added": changes.candidates,
        }
        parts = [words for words, count in counts.items() if count]
        if reasons := [f"{n:,} {OBSTACLES[reason]}" for reason, n in changes.reasons.items()]:
            parts.append(f"kept as the photo cannot tell: {', '.join(reasons)}")
        if parts:
            sentences.append(f"{_plural(layer).capitalize()}: {'; '.join(parts)}.")
    return sentences


def count_changes(metrics: Metrics) -> str:
    """Return the one sentence that counts the rows of the list of changes, by class and kind."""
    layers = []
    for layer, changes in metrics.changes.items():
        statuses = metrics.map.get(layer, {})
        counts = {str(kind): statuses.get(kind, 0) for kind in (Status.ADDED, Status.UNSEEN)}
        counts |= {RESHAPED: changes.reshapes, MISPLACED: changes.misplaced}
        if words := [f"{count:,} {kind}" for kind, count in counts.items() if count]:
            layers.append(f"{_plural(layer)} {', '.join(words)}")
    return f"Changes: {'; '.join(layers) or 'none'}."


def describe_comparison(metrics: Metrics) -> list[str]:
    """Return a sentence for each class on what changed between two photos."""
    sentences = []
    for layer, amounts in metrics.comparison.changes.items() if metrics.comparison else ():
        if parts := [
            f"{one.features:,} {change}" for change, one in amounts.items() if one.features
        ]:
            sentences.append(f"Between the photos, {_plural(layer)}: {', '.join(parts)}.")
    return sentences


def describe_size(amount: Amount) -> str:
    """Return the area and the length of some features, as far as they have either."""
    sizes = {"m²": amount.area_m2, "m": amount.length_m}
    return " and ".join(f"{size:,.0f} {unit}" for unit, size in sizes.items() if size)


def describe_review(metrics: Metrics) -> list[str]:
    """Return what was carried over from an earlier run, and the precision of each known list."""
    sentences = [describe_precision(one, LISTS[title]) for title, one in metrics.precision.items()]
    if (count := metrics.review.get("carried", 0)) or metrics.job.get("review_from"):
        words = counted(count, "decision was", "decisions were")
        sentences.insert(0, f"{words} carried over from the earlier run's review.")
    return sentences


def describe_precision(precision: Precision, plural: str) -> str:
    """Return what a sample says of a list of `plural`, such as `additions`."""
    listed, sampled, accepted = precision.listed, precision.sampled, precision.accepted
    start = f"The precision of the {listed:,} {plural} is {accepted / sampled:.0%}"
    if sampled == listed:
        return f"{start}: all are decided, and {accepted:,} were accepted."
    return (
        f"{start} (95% interval: {precision.low:.0%} to {precision.high:.0%}): {accepted:,} of a "
        f"random {sampled:,} were accepted."
    )


def describe_calibration(metrics: Metrics) -> list[str]:
    """Return, class by class, what the self-test found, and whether fixed rules decided."""
    sentences = []
    for layer, changes in metrics.changes.items():
        if found := [_recall(change, sizes) for change, sizes in changes.self_test.items()]:
            sentences.append(f"The self-test of {_plural(layer)} found {'; and '.join(found)}.")
        if changes.additions_by_rule:
            sentences.append(
                f"There were too few {_plural(layer)} to calibrate on, so fixed rules decided "
                "which are added, and that confidence is uncalibrated."
            )
    return sentences


def describe_misses(changes: Mapping[str, ClassChanges]) -> list[str]:
    """Return for each layer with a self-test what share of its new and gone features is missed."""
    sentences = []
    for layer, found in changes.items():
        shares = {
            change: 1 - sum(one.found for one in sizes.values()) / planted
            for change, sizes in found.self_test.items()
            if (planted := sum(one.planted for one in sizes.values()))
        }
        if words := " and ".join(
            f"{share:.0%} of the {change}" for change, share in shares.items()
        ):
            sentences.append(
                f"By the run's own test, the list misses about {words} {_plural(layer)}."
            )
    return sentences


def _recall(change: Change, sizes: dict[Size, Recall]) -> str:
    """Return words such as `85 of 100 small and 24 of 30 large ones that it hid (new)`."""
    counts = " and ".join(f"{one.found:,} of {one.planted:,} {size}" for size, one in sizes.items())
    return f"{counts} ones that it {'hid' if change == Change.NEW else 'invented'} ({change})"


def _plural(layer: str) -> str:
    return layer.replace("_", " ")
