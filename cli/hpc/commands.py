"""The commands for a shared cluster."""

from pathlib import Path
from typing import Any

import click

from .. import options
from ..help import Command
from ..options import COUNT, flag, option, repeated
from ..progress import reporting


@click.command(
    cls=Command,
    examples=["/shared/runs/county --nodes 4 --gpus 4 --cpus 32 --sbatch=--time=4:00:00"],
)
@click.argument("folder", type=options.PATH, metavar="DIR")
@option("--nodes", "N", "Train on so many nodes. The other stages take one. [1]", type=COUNT)
@option("--gpus", "N", "Train and predict on so many GPUs of each node. [none]", type=COUNT)
@option("--cpus", "N", "Ask for so many CPUs of each node. [the job's workers, or 8]", type=COUNT)
@repeated("--sbatch", "OPTION", "Give every job this option of sbatch, like --mem=64G. Repeats.")
@repeated("--train-sbatch", "OPTION", "Give this only to jobs that train or have GPUs. Repeats.")
@option("--scheduler", "ADDRESS", "Tile, mend and export on the Dask cluster at this address.")
@flag("--dry-run", "Write the scripts to DIR/slurm, and submit nothing.")
def submit(folder: Path, scheduler: str | None, dry_run: bool, **resources: Any) -> None:
    """Queue what is left of a planned job on Slurm."""
    from .submit import Resources, submit

    with reporting():
        submit(folder, Resources(**options.given(resources)), scheduler, dry_run)


@click.command(cls=Command, examples=["", "/shared/runs --device cuda"])
@click.argument("folder", type=options.PATH, metavar="[DIR]", default=".")
@options.device
def doctor(folder: Path, **settings: Any) -> None:
    """Check that GDAL, the device, MPI and a folder work, also under mpiexec or srun."""
    from .doctor import doctor

    with reporting():
        doctor(folder, **options.given(settings))
