"""The network that a job trains, and how."""

import hashlib
from pathlib import Path

from pydantic import BaseModel, Field

from ...core.errors import InputError
from ...models.bundle import WEIGHTS, Bundle
from ...models.inference.views import View
from ...models.training.augmentation import Augmentation
from ...results.reviewed import Reviewed
from ...tiling.rasterise import VALIDATION_CELL_M
from .job import Job
from .value import Value

FEWEST_STEPS = 150
"""The fewest minibatches that the planner gives a round of mending."""
RANK_STEPS, FEWEST_RANK_STEPS = 500, 250
"""The minibatches that a round grows to give each rank, and the fewest that a rank is used for."""
FEW_RANKS = 4
"""So many ranks are used however short the round is."""
UNPAIRED_ALONE = (
    "`--unpaired` only adapts a trained model, as it learns no usable map from the start. Give "
    "`--init BUNDLE` and a new `--out`, or leave `--unpaired` out."
)


class FlightView(BaseModel, frozen=True):
    """How a network that is used as it is gets to see one flight."""

    scenes: tuple[str, ...]
    """The stamps of the flight's scenes."""
    view: View


class Recipe(Value, frozen=True):
    """The network and the schedule that follow from a job's settings and from its labels."""

    bundle: Bundle
    """The description of the network."""
    start: str
    """`imagenet`, `none`, or a digest of the weights that training starts from."""
    reviewed: tuple[Reviewed, ...] = ()
    """What the review of `learn_from` had decided when the plan was made."""
    is_surveyed: bool = False
    """Whether the labels are counted. Until then, every class is taken to have enough."""
    steps: int = 0
    """A round's minibatches; 0 if the `init` model is used as it is."""
    is_adapting: bool = False
    """Whether the steps train the `init` model on its own map, and not on any labels."""
    first_steps: int | None = None
    """The first round's minibatches, if they are fewer than `steps`."""
    most_steps: tuple[int, int] = 0, 0
    """How far many ranks may lengthen the first round, and a later one."""
    plants_faults: bool = False
    """Whether the first round's labels get the faults of the self-test."""
    augmentation: Augmentation = Augmentation.NONE
    validation_cell_m: int = VALIDATION_CELL_M
    mapped_wkt: dict[str, str] = Field({})
    """By class name, the ground that its labels cover, where that is only a part of the imagery."""
    views: tuple[FlightView, ...] = ()
    """The views in which the `init` model sees the flights that need one."""

    @property
    def learns_labels(self) -> bool:
        """Whether a network is trained on the user's labels."""
        return bool(self.steps) and not self.is_adapting

    def steps_in(self, round_number: int, ranks: int = 1) -> int:
        """Return the minibatches of a round, which is counted from 1, on so many ranks."""
        alone = (round_number == 1 and self.first_steps) or self.steps
        most = self.most_steps[round_number > 1] if ranks > 1 else 0
        return max(alone, min(ranks * RANK_STEPS, most))


def ranks_fed_by(steps: int) -> int:
    """Return the most ranks that may share a round of so many minibatches."""
    return max(steps // FEWEST_RANK_STEPS, FEW_RANKS)


def first_weights_key(job: Job) -> str:
    """Return `imagenet`, `none`, or a digest of the file of weights that training starts from."""
    if not job.init and job.encoder_weights in ("imagenet", "none"):
        return job.encoder_weights
    path = Path(job.init) / WEIGHTS if job.init else Path(job.encoder_weights)
    if not path.is_file():
        raise InputError(f"The weights {path} do not exist. Check the path.")
    return hashlib.sha256(path.read_bytes()).hexdigest()
