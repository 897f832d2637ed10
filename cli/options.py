"""Options that commands share. Their defaults and limits are the job's."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click import option

from ..core.status import Status

if TYPE_CHECKING:
    from ..dags import Job

Decorator = Callable[[Any], Any]


def together(*decorators: Decorator) -> Decorator:
    """Return one decorator that adds several options, in the order given."""

    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def given(settings: dict[str, Any]) -> dict[str, Any]:
    """Return the options that the user gave. The others are left to the job file or the default."""
    return {name: value for name, value in settings.items() if value not in (None, ())}


def make_job(config: Path | None, settings: dict[str, Any]) -> "Job":
    """Return the job that the options describe, on top of the job file `config` if there is one."""
    from ..dags import Job

    return Job.load(config, **given(settings)) if config else Job(**given(settings))


def _classes(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> dict | None:
    """Return `NAME=SRC` arguments as each name's sources."""
    classes: dict[str, list[str]] = {}
    for name, _sign, source in (value.partition("=") for value in values):
        if not source:
            raise click.BadParameter("Give a name and its labels, like `parking=lots.gpkg`.")
        classes.setdefault(name, []).append(source)
    return classes or None


SOURCE = "A file, folder, glob, URL or service, or `{}`. Repeats."
STRATEGIES = "adpsgd, rand, d1d, hadpsgd, sync, gtc, bmuf or two-tier"
PATH = click.Path(path_type=Path)
as_json = option("--json", "as_json", is_flag=True, help="Print one JSON object.")
block_size = option("--block-size", type=int, metavar="PX", help="A multiple of 512. [2048]")
device = option("--device", type=click.Choice(["auto", "cpu", "cuda", "mps"]), help="[auto]")
precision = option(
    "--precision", type=click.Choice(["auto", "float32"]), help="Of predicting. [auto: the fastest]"
)
cluster = together(
    option("--workers", type=int, metavar="N", help="Local workers. [by the cores and the area]"),
    option("--scheduler", metavar="ADDRESS", help="Use this Dask cluster instead."),
    option("--connections", type=int, metavar="N", help="The most to remote imagery. [64]"),
)
ranks = together(
    option("--ranks", type=int, metavar="N", help="MPI processes to train with, here. [1]"),
    option("--strategy", metavar="NAME", help=f"How ranks train: {STRATEGIES}. [adpsgd]"),
    option("--node-size", type=int, metavar="N", help="Ranks that count as a node. [a machine's]"),
    option("--allreduce", type=click.Choice(["mpi", "rings"]), help="[mpi]"),
)
FORMATS = click.Choice(
    [
        *("geojson", "gpkg", "parquet", "pmtiles", "qgis", "csv"),
        *("mended-gpkg", "mended-gdb", "edits-gpkg", "edits-gdb"),
        *("osm", "editor", "maproulette", "grid"),
    ]
)
STATUSES = click.Choice([status.value for status in Status])
opting_in = together(
    option("--unreviewed", is_flag=True, help="Take undecided additions and misplaced ones too."),
    option("--routine", is_flag=True, help="Take routine moves too."),
)
export = together(
    option("--format", "formats", type=FORMATS, multiple=True, help="Repeats."),
    option("--crs", metavar="CRS", help="Of gpkg, parquet and qgis. [EPSG:4326]"),
    option("--status", "statuses", type=STATUSES, multiple=True, help="Only these. Repeats."),
    option("--min-confidence", type=click.FloatRange(0, 1), metavar="P", help="Only this sure."),
    opting_in,
    option("--annotate", is_flag=True, help="Add status columns to mended-* and edits-*."),
    option(
        "--column", "columns", multiple=True, metavar="NAME", help="Of yours, in pmtiles. Repeats."
    ),
    option("--credit", metavar="TEXT", help="Your imagery's public name. [none]"),
    option("--by", metavar="FILE", help="Polygons, such as parcels, to total the csv by."),
    option("--by-id", metavar="COLUMN", help="The column that names each of those polygons."),
    option("--units", type=click.Choice(["m", "ft"]), help="Of the csv's areas and lengths. [m]"),
)
COUNT = click.IntRange(1)
search = together(
    option("--trials", type=COUNT, metavar="N", help="The most networks to try. [14]"),
    option("--steps", type=COUNT, metavar="N", help="Minibatches a trial. [200]"),
    option("--max-cost", type=float, metavar="X", help="Times the job's own network's. [1]"),
    option("--proxy", metavar="AREA", help="Try them on this small area. [the training area]"),
)
server = together(
    option("--port", type=click.IntRange(0, 65535), default=8000, metavar="N", help="[8000]"),
    option("--host", default="127.0.0.1", metavar="H", help="[127.0.0.1: this machine only]"),
    option("--open/--no-open", "browse", default=None, help="Open a browser. [on a desktop]"),
)
source = option(
    "--imagery",
    multiple=True,
    metavar="SRC",
    help=f"{SOURCE.format('naip')} Any may end in its date, like `:2018`.",
)
reading = together(
    option("--area", metavar="AREA", help="A place, vector file or W,S,E,N. [all the imagery]"),
    option("--bands", metavar="R,G,B[,NIR]", help="The imagery's bands, from 1. [as it says]"),
    option("--nodata", type=float, metavar="VALUE", help="Of pixels without data. [as it says]"),
    option("--year", type=int, metavar="Y", help="Of NAIP. [the newest for each part]"),
)
imagery = together(source, reading)
out = option("--out", type=PATH, required=True, metavar="DIR", help="The run folder.")
replace = option(
    "--replace",
    is_flag=True,
    help="Let this job replace the models or the reviewed map of another in DIR.",
)
place = together(imagery, out)
but_the_imagery = together(
    reading,
    out,
    replace,
    option("--labels", multiple=True, metavar="SRC", help=SOURCE.format("osm")),
    option(
        "--class",
        "classes",
        multiple=True,
        metavar="NAME=SRC",
        callback=_classes,
        help="Labels of a class of your own. Repeats.",
    ),
    option("--layer", multiple=True, metavar="NAME", help="Read only this layer. Repeats."),
    option("--id-column", metavar="NAME", help="The labels' key. [the layer's own]"),
    option(
        "--train-area", metavar="AREA", help="Learn only from the labels here. [the mapped ground]"
    ),
    option(
        "--sample-blocks",
        type=int,
        metavar="N",
        help="Learn from so many blocks, and stream the area. [64, if it is too large to keep]",
    ),
    option("--config", type=PATH, metavar="FILE", help="A TOML job file; options override it."),
    option("--resolution", type=float, metavar="M", help="Metres a pixel. [from the data]"),
    option("--preset", type=click.Choice(["quick", "default", "best"]), help="[default]"),
    option("--steps", type=int, metavar="N", help="Minibatches a round. [from the area]"),
    option("--rounds", type=int, metavar="N", help="The most rounds of mending; 0 for none. [3]"),
    option("--move/--no-move", default=None, help="Apply the offsets, or only report them. [move]"),
    option("--trust", type=click.Choice(["photo", "map"]), help="Which is in place. [photo]"),
    option("--add-above", type=float, metavar="P", help="The confidence of an addition. [0.4]"),
    option("--reshape/--no-reshape", default=None, help="Take the new outlines unreviewed. [no]"),
    option("--seed", type=int, metavar="N", help="[0]"),
    option("--model", type=click.Choice(["unet", "cyclegan"]), help="[unet, or the bundle's]"),
    option("--paired/--unpaired", default=None, help="How a CycleGAN learns. [paired]"),
    option("--init", metavar="BUNDLE", help="Start from this trained model."),
    option("--learn-from", metavar="DIR", help="Learn also what was reviewed in this run."),
    option("--review-from", metavar="DIR", help="Carry this earlier run's rejections over."),
    option("--encoder-weights", metavar="FILE", help="imagenet, none or a file. [imagenet]"),
    block_size,
    device,
    precision,
    ranks,
    cluster,
)
job = together(source, but_the_imagery)
later = option("--later", multiple=True, metavar="SRC", help="A later photo, to plan `compare`.")
