"""How long a running job has left."""

from dataclasses import dataclass

from ..workflow import Run
from .estimate import mapping_work, rounds_of, step_seconds

TRUSTED_STEPS, TRUSTED_BLOCKS = 5, 4
"""The plan's estimate of a rate counts as much as a measurement of so many."""


@dataclass
class Work:
    """Units of one kind, such as training steps, and the rate at which they get done."""

    total: float
    likely_seconds: float
    """For one unit, by the plan's estimate."""
    trust: float
    earlier: float = 0
    """The units that an earlier attempt did."""
    done: float = 0
    seconds: float = 0

    @property
    def seconds_left(self) -> float:
        """At the rate so far, which begins as the estimated one."""
        rate = (self.seconds + self.trust * self.likely_seconds) / (self.done + self.trust)
        return rate * max(self.total - self.earlier - self.done, 0)


class Forecast:
    """Follows a job's progress, and says how long it takes if it needs all of its rounds.

    Training is counted in steps. All other time is charged to the blocks that are predicted.
    """

    def __init__(self, run: Run) -> None:
        plan, current = run.plan, run.current_round()
        numbers = range(current.number + bool(current.stop_reason), rounds_of(plan) + 1)
        untrained = numbers[current.is_trained and not current.stop_reason :]
        steps = sum(plan.recipe.steps_in(number, plan.job.ranks) for number in untrained)
        self.training = Work(steps, step_seconds(plan), TRUSTED_STEPS)
        self.mapping = Work(*mapping_work(plan, len(numbers)), TRUSTED_BLOCKS)
        self._title, self._done = "", 0

    def note(self, title: str, done: int, seconds: float) -> None:
        """Take a stage's report of how much is `done`, so many seconds after the report before."""
        is_same, action = title == self._title, title.rpartition(": ")[2].lower()
        is_training = action == "train"
        work = self.training if is_training else self.mapping
        (work if is_same else self.mapping).seconds += seconds
        if is_training or action.startswith("predict"):
            if is_same:
                work.done += done - self._done
            else:
                work.earlier += done
        self._title, self._done = title, done

    @property
    def seconds_left(self) -> float:
        """For the whole job."""
        return self.training.seconds_left + self.mapping.seconds_left
