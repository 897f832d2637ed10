"""The commands for a shared cluster."""

from pathlib import Path
from typing import Any

import click
from click import option

from .. import options
from ..progress import reporting


@click.command()
@click.argument("folder", type=options.PATH, metavar="DIR")
@option("--nodes", type=options.COUNT, metavar="N", help="To train on. [1]")
@option("--gpus", type=options.COUNT, metavar="N", help="Of each training node; a rank for each.")
@option("--cpus", type=options.COUNT, metavar="N", help="Of each node. [the job's workers, or 8]")
@option("--sbatch", multiple=True, metavar="OPTION", help="Such as --time=4:00:00. Repeats.")
@option("--train-sbatch", multiple=True, metavar="OPTION", help="For training only. Repeats.")
@option("--scheduler", metavar="ADDRESS", help="Tile, mend and export on this Dask cluster.")
@option("--dry-run", is_flag=True, help="Write the scripts to DIR/slurm, and submit nothing.")
def submit(folder: Path, scheduler: str | None, dry_run: bool, **resources: Any) -> None:
    """Queue what is left of a planned job on Slurm."""
    from .submit import Resources, submit

    with reporting():
        submit(folder, Resources(**options.given(resources)), scheduler, dry_run)


@click.command()
@click.argument("folder", type=options.PATH, metavar="[DIR]", default=".")
@options.device
def doctor(folder: Path, **settings: Any) -> None:
    """Try GDAL, the device, MPI and a folder; also under mpiexec or srun."""
    from .doctor import doctor

    with reporting():
        doctor(folder, **options.given(settings))
