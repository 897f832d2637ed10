"""Walking the graph that stages make with their inputs."""

from collections.abc import Callable, Iterable

from .stage import Stage


def upstream(goals: Iterable[Stage]) -> list[Stage]:
    """Return some stages and all that they follow from, each after its inputs."""
    return unfinished(goals, lambda _: False)


def unfinished(goals: Iterable[Stage], is_finished: Callable[[Stage], bool]) -> list[Stage]:
    """Return the stages that must run for some goals to be finished, each after its inputs.

    The inputs of a finished stage are not looked at. So whatever is lost and needed is made again,
    and nothing else is. A finished stage runs too if it has dropped pixels that a reader needs.
    """
    order: dict[Stage, None] = {}

    def visit(stage: Stage, needs_pixels: bool) -> None:
        if stage not in order and ((needs_pixels and stage.dropped) or not is_finished(stage)):
            for source, halo in stage.inputs:
                visit(source, needs_pixels=halo is not None)
            order[stage] = None

    for goal in goals:
        visit(goal, needs_pixels=False)
    return [*order]
