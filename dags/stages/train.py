"""Training a round's network. Torch takes seconds to load, so it is imported only where needed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from ...core.errors import InputError
from ...core.memory import release_memory
from ...models.training.augmentation import Augmentation
from ...models.training.sampler import Sampler
from ...models.training.summary import steps_done
from ..executor import mpi
from ..executor.cores import cpu_count
from ..executor.stage import Halo, Progress
from ..jobs.recipe import Recipe
from .detection.network import Network
from .inputs.imagery import Imagery
from .prepare import Prepare, Split

if TYPE_CHECKING:
    from ...models.distributed.strategy import Strategy
    from ...models.networks.unet import UNet


@dataclass(frozen=True, eq=False)
class Train(Network):
    """Trains a network, in this process or on MPI ranks, and never on Dask.

    Attributes:
        targets: What to learn, in each photo.
        photos: The photos of `targets`.
        previous: The network to go on from. None starts from the job's first weights.
    """

    targets: tuple[Prepare, ...]
    photos: Annotated[tuple[Imagery, ...], Halo()]
    previous: Network | None

    def progress(self) -> tuple[int, int]:
        """Return how many steps are done, and how many there are."""
        return self.length if self.summary else steps_done(self.checkpoint), self.length

    def device(self) -> str:
        """Return the device's name. Refuse a device, MPI or first weights that cannot be had."""
        from ...models.device import Device

        job, device = self.job, Device.choose(self.job.device)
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
        if not self.previous:
            self._require_first_weights()

    def finish(self, progress: Progress, strategy: "Strategy | None" = None) -> None:
        """Train what is left, and write the bundle and the summary.

        Args:
            progress: Told of each step.
            strategy: Given to a process that is one of several ranks. Without it, this process
                trains alone, or starts the job's ranks.
        """

        def on_step(step: int) -> None:
            progress(self.title, step, self.length)

        if self.job.ranks > 1 and strategy is None:
            mpi.launch(self.scope.folder, self.job, self.stem, on_step)
        else:
            self._train(on_step, strategy)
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

    def _train(self, on_step: Callable[[int], None], strategy: "Strategy | None") -> None:
        from ...models.distributed.strategy import Strategy
        from ...models.networks.factory import save
        from ...models.training.loop import train
        from ...models.training.validation import validate

        job, number, strategy = self.job, self.scope.round_number, strategy or Strategy()
        if not (crops := crop_sampler(self.targets, self.recipe, "weight")):
            raise InputError(
                "Nothing is left to learn from: the labels lie where the imagery has no data, or "
                "on the tenth kept for validation. Give a larger area, or "
                "`--init BUNDLE --steps 0`."
            )
        device = strategy.choose_device(job.device, cpu_count())
        network, steps, seed = device.place(self.first_network()), self.length, job.seed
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
