"""What a plan says of its labels."""

from ..planning.plan import Plan


def describe_labels(plan: Plan) -> list[tuple[str, str]]:
    """Return a short heading and a fact for each line. The fact may be empty."""
    return [("Classes", _classes(plan))]


def _classes(plan: Plan) -> str:
    layers = " and ".join(feature_class.layer for feature_class in plan.bundle.trained_classes)
    return layers if plan.surveyed else f"{layers}, if the labels turn out to have enough of each"
