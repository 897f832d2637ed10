"""How the ranks of a team combine what they learn."""

from collections.abc import Iterator

from ..flat import Learner
from ..group import ProcessGroup
from ..strategy import Step, Turn

FASTEST = 3.0


def pace_of(learners: int) -> float:
    """An average of many steps is less noisy than one, and may go further."""
    return min(learners**0.5, FASTEST)


class UpdateRule:
    """Made when all ranks hold the same weights. By default they take their turns in step."""

    def __init__(self, team: ProcessGroup, learner: Learner) -> None:
        self.team, self.weights, self.gradients = team, learner.weights, learner.gradients
        self.pace = pace_of(team.size)

    def turns(self, start: int, steps: int) -> Iterator[Turn]:
        for first in range(start, steps, self.team.size):
            yield Turn(first + self.team.rank, first, min(first + self.team.size, steps))

    def begin(self) -> None:
        """Start what may travel while the gradient is computed."""

    def update(self, step: Step) -> None:
        step()

    def end(self) -> None:
        """Leave this rank's last weights in the network."""
