"""Training a round's network. Torch takes seconds to load, so it is imported only where needed."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from ...core.errors import InputError
from ...core.memory import release_memory
from ...models.gpus import gpus, try_gpu
from ...models.training.augmentation import Augmentation
from ...models.training.sampler import Sampler
from ...models.training.summary import state_of
from ..executor import mpi
from ..executor.cores import cpu_count
from ..executor.stage import Halo, Progress
from ..jobs.recipe import UNPAIRED_ALONE, Recipe, ranks_fed_by
from .detection.network import Network
from .inputs.imagery import Imagery
from .prepare import Prepare, Split

if TYPE_CHECKING:
    from ...models.distributed.strategy import Strategy
    from ...models.networks.unet import UNet

NOTHING_LABELLED = (
    "Nothing is left to learn from: the labels lie where the imagery has no data, or on the tenth "
    "kept for validation. Give a larger area, or `--init BUNDLE --steps 0`."
)
NOTHING_DETECTED = (
    "The `--init` model finds too little in this imagery to adapt to it. Give a larger area, or "
    "train on `--labels` without `--unpaired`."
)
log = logging.getLogger("mapmend")


@dataclass(frozen=True, eq=False)
class Train(Network):
    """Trains a network, in this process or in new ones, and never on Dask.

    Attributes:
        targets: What to learn, in each photo.
        photos: The photos of `targets`.
        previous: The network to go on from. None starts from the job's first weights.
    """

    targets: tuple[Prepare, ...]
    photos: Annotated[tuple[Imagery, ...], Halo()]
    previous: Network | None

    @property
    def needs_gpus(self) -> bool:
        """Whether it trains on this machine's GPUs."""
        return bool(gpus(self.job.device))

    def progress(self) -> tuple[int, int]:
        """Return how many steps are done, and how many there are."""
        if summary := self.summary:
            return summary.steps, summary.steps
        return state_of(self.checkpoint).steps, self.length_on(self.job.ranks)

    def length_on(self, ranks: int) -> int:
        """Return its steps on so many ranks. A training that has begun keeps its length."""
        planned = self.recipe.steps_in(self.scope.round_number, ranks)
        return state_of(self.checkpoint).length or planned

    def useful_ranks(self, ranks: int, with_a_device: int) -> int:
        """Return how many of some ranks are to train, and log why any others are left out."""
        steps = self.length_on(with_a_device)
        if (useful := min(with_a_device, ranks_fed_by(steps))) < ranks:
            reason = "each needs a GPU of its own"
            if useful < with_a_device:
                reason = f"{steps:,} steps are too few for more"
            log.info("Training takes %d of the %d ranks: %s.", useful, ranks, reason)
        return useful

    def device(self) -> str:
        """Return the device's name. Refuse a device, MPI or first weights that cannot be had."""
        from ...models.device import Device

        job = self.job
        device = try_gpu() if self.needs_gpus else Device.choose("cpu")
        if not (self.summary or self.previous):
            self.first_network()
        if job.ranks == 1:
            return str(device)
        mpi.mpiexec()
        return f"{device}; {job.ranks} ranks under {job.strategy}"

    def check(self) -> None:
        """Refuse to train a finished network again, or from other weights than were planned."""
        if self.summary:
            self.require_whole()
        elif not (self.recipe.bundle.paired or self.recipe.is_adapting):
            raise InputError(UNPAIRED_ALONE)
        if not self.previous:
            self._require_first_weights()

    def finish(self, progress: Progress, strategy: "Strategy | None" = None) -> None:
        """Train what is left, and write the bundle and the summary.

        Args:
            progress: Told of each step.
            strategy: Given to a process that is one of the ranks. Without it, this process starts
                the job's ranks. Only one rank on a CPU needs no process of its own.
        """
        job, ranks = self.job, strategy.size if strategy else self.job.ranks
        if not strategy:
            ranks = self.useful_ranks(ranks, min(ranks, gpus(job.device) or ranks))
        steps = self.length_on(ranks)

        def on_step(step: int) -> None:
            progress(self.title, step, steps)

        if not strategy and (ranks > 1 or self.needs_gpus):
            mpi.launch(self.scope.folder, job.replace(ranks=ranks), self.stem, on_step)
        else:
            self._train(steps, on_step, strategy)
            release_memory()

    def first_network(self) -> "UNet":
        """Return the network to start from: the last round's, the `init` bundle's or a new one."""
        from ...models.networks import factory

        job, bundle = self.job, self.recipe.bundle
        if self.previous:
            return factory.load(self.previous.folder, bundle)
        if job.init:
            return factory.load(Path(job.init), bundle)
        return factory.create(bundle, job.encoder_weights, job.seed)

    def _train(
        self, steps: int, on_step: Callable[[int], None], strategy: "Strategy | None"
    ) -> None:
        from ...models.distributed.strategy import Strategy
        from ...models.networks.factory import save
        from ...models.training.loop import train
        from ...models.training.validation import validate

        job, number, strategy = self.job, self.scope.round_number, strategy or Strategy()
        if not (crops := crop_sampler(self.targets, self.recipe, "weight")):
            raise InputError(NOTHING_DETECTED if self.recipe.is_adapting else NOTHING_LABELLED)
        device = strategy.choose_device(job.device, cpu_count())
        network, seed = device.place(self.first_network()), job.seed
        summary = train(
            network, crops, device, steps, (seed, number), self.checkpoint, on_step, strategy
        )
        if not strategy.leads:
            return
        held_out = crop_sampler(self.targets, self.recipe, "validation") or crops
        bundle = validate(network, crops, held_out, device, self.scope.folder.sheet(number))
        save(network, bundle, self.folder)
        measured = {"device": str(device), "thresholds": bundle.thresholds}
        self.record_training(summary.model_copy(update=measured))
        self.checkpoint.unlink(missing_ok=True)


def crop_sampler(targets: Iterable[Prepare], recipe: Recipe, split: Split) -> Sampler | None:
    """Return a sampler of a split's crops in some targets, or None if no pixel of it counts."""
    if not (samples := [sample for one in targets for sample in one.samples(split)]):
        return None
    augmentation = recipe.augmentation if split == "weight" else Augmentation.NONE
    bundle = recipe.bundle
    return Sampler(samples, len(bundle.outputs), augmentation, bundle.north, bundle.zoom)
