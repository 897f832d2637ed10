"""Options that commands share. Their defaults and limits are the job's."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..core.status import Status
from .help import GROUPS, OTHER, Option
from .progress import VERBOSE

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


def _remember_verbose(context: click.Context, _: click.Parameter, is_verbose: bool) -> None:
    context.meta[VERBOSE] = is_verbose


def option(name: str, metavar: str | None, text: str, *names: str, **settings: Any) -> Decorator:
    """Return an option with its help text, which ends with any default in brackets."""
    return click.option(name, *names, metavar=metavar, help=text, cls=Option, **settings)


def flag(name: str, text: str, *names: str, **settings: Any) -> Decorator:
    """Return an option that takes no value."""
    return option(name, None, text, *names, is_flag=True, **settings)


def choice(name: str, choices: str, text: str, *names: str, **settings: Any) -> Decorator:
    """Return an option that takes one of some words, which its `text` names."""
    return option(name, "NAME", text, *names, type=click.Choice(choices.split()), **settings)


INPUTS, OUTPUT, CHANGES, TRAINING, MACHINES = ({"group": group} for group in GROUPS[:5])
PATH, COUNT = click.Path(path_type=Path), click.IntRange(1)
FORMATS = (
    "geojson gpkg parquet pmtiles qgis csv mended-gpkg mended-gdb edits-gpkg edits-gdb osm editor "
    "maproulette grid"
)
repeated, number = partial(option, multiple=True), partial(option, type=int)

as_json = flag("--json", "Print one JSON object, for other programs.", "as_json")
verbose = flag(
    "--verbose",
    "Print every stage and block, as run.log has them.",
    "-v",
    expose_value=False,
    callback=_remember_verbose,
    group=OTHER,
)
out = option(
    "--out",
    "DIR",
    "The run folder, which gets the map, the model and the report. The same command resumes in it.",
    type=PATH,
    required=True,
    **OUTPUT,
)
replace = flag(
    "--replace",
    "Let this job replace another job's trained models or reviewed map in the run folder.",
    **OUTPUT,
)

source = repeated(
    "--imagery",
    "SRC",
    "The aerial photo: a file, folder, glob, URL or service, or `naip` for the US. It may end in "
    "its date, as in `flight.tif:2024`. Repeats.",
    **INPUTS,
)
later = repeated(
    "--later", "SRC", "A later photo of the same place, to plan a `compare`. Repeats.", **INPUTS
)
reading = together(
    option(
        "--area",
        "AREA",
        "Where to work: a place name, a file of polygons, or W,S,E,N in degrees. [all the imagery]",
        **INPUTS,
    ),
    option(
        "--bands",
        "R,G,B[,NIR]",
        "The numbers of the imagery's red, green, blue and near-infrared bands, from 1. "
        "[as the files say]",
        **INPUTS,
    ),
    option(
        "--nodata",
        "VALUE",
        "The value of the imagery's pixels that have no data. [as the files say]",
        type=float,
        **INPUTS,
    ),
    number("--year", "YEAR", "The year of the NAIP flight to use. [the newest]", **INPUTS),
)
labels = together(
    repeated(
        "--labels",
        "SRC",
        "The map to mend: a file, folder, glob, URL, service or PostGIS table of buildings or "
        "roads, or `osm` for OpenStreetMap. Repeats.",
        **INPUTS,
    ),
    repeated(
        "--class",
        "NAME=SRC",
        "Also map a class of your own, from examples such as `parking=lots.gpkg`. Repeats.",
        "classes",
        callback=_classes,
        **INPUTS,
    ),
    repeated(
        "--layer",
        "NAME",
        "Read only this layer of the labels. Repeats. [those that hold buildings or roads]",
        **INPUTS,
    ),
    option(
        "--id-column",
        "NAME",
        "The column that identifies each of your features. [the layer's own key]",
        **INPUTS,
    ),
    option(
        "--config",
        "FILE",
        "Read the settings from this TOML job file. Options override it.",
        type=PATH,
        **INPUTS,
    ),
)
changes = together(
    choice(
        "--trust",
        "photo map",
        "Which source has the right positions. `photo` moves your features onto the imagery, and "
        "`map` keeps them where they are. [photo]",
        **CHANGES,
    ),
    option(
        "--move/--no-move",
        None,
        "Apply each feature's offset to the imagery, or only report it. [move]",
        default=None,
        **CHANGES,
    ),
    option(
        "--add-above",
        "P",
        "Add a missing feature from this confidence, between 0 and 1. Higher values give a shorter "
        "and surer list. [0.4]",
        type=float,
        **CHANGES,
    ),
    option(
        "--reshape/--no-reshape",
        None,
        "Give buildings their proposed new outlines without a review. [no-reshape]",
        default=None,
        **CHANGES,
    ),
    option(
        "--review-from",
        "DIR",
        "Keep rejecting the changes that were rejected in this earlier run.",
        **CHANGES,
    ),
)
training = together(
    choice(
        "--preset",
        "quick default best",
        "Trade time against accuracy: quick, default or best. [default]",
        **TRAINING,
    ),
    number(
        "--rounds",
        "N",
        "Train and mend at most so many times. With 0, the map is what the model sees. [3]",
        **TRAINING,
    ),
    number(
        "--steps",
        "N",
        "Train on so many minibatches a round. With 0, the `--init` model is used as it is. "
        "[from the area and the ranks]",
        **TRAINING,
    ),
    option(
        "--resolution",
        "METRES",
        "The pixel size to work at, from 0.1 to 5. [from the imagery and the labels]",
        type=float,
        **TRAINING,
    ),
    option(
        "--train-area",
        "AREA",
        "Learn only from the labels in this area. [where the labels look complete]",
        **TRAINING,
    ),
    number(
        "--sample-blocks",
        "N",
        "Learn from only so many blocks, and keep no other pixels on disk. [all, if they fit]",
        **TRAINING,
    ),
    option(
        "--init", "BUNDLE", "Start from this trained model: a run's `model` folder.", **TRAINING
    ),
    option(
        "--learn-from", "DIR", "Also learn from the decisions of this run's review.", **TRAINING
    ),
    choice(
        "--model",
        "unet cyclegan",
        "The kind of network: unet or cyclegan. [unet, or that of `--init`]",
        **TRAINING,
    ),
    option(
        "--paired/--unpaired",
        None,
        "With `--unpaired`, adapt the `--init` model to this imagery without any labels, by "
        "training it on its own map. [paired: learn from the labels]",
        default=None,
        **TRAINING,
    ),
    option(
        "--encoder-weights",
        "FILE",
        "The encoder's first weights: `imagenet`, which is downloaded once, `none`, or a "
        "safetensors file. [imagenet]",
        **TRAINING,
    ),
    number("--seed", "N", "The seed of training's random numbers. [0]", **TRAINING),
)

device = choice(
    "--device",
    "auto cpu cuda mps",
    "What runs the network: cpu, cuda for NVIDIA's and AMD's GPUs, mps for Apple's, or auto for a "
    "GPU if there is one. [auto]",
    **MACHINES,
)
precision = choice(
    "--precision",
    "auto float32",
    "The number type to predict in: float32, or auto for the device's fastest. [auto]",
    **MACHINES,
)
block_size = number(
    "--block-size",
    "PIXELS",
    "The side of the squares that the work is cut into: a multiple of 512. [2048]",
    **MACHINES,
)
cluster = together(
    number(
        "--workers",
        "N",
        "Tile, predict and mend in so many processes here. [one a core]",
        **MACHINES,
    ),
    option(
        "--scheduler",
        "ADDRESS",
        "Tile, predict and mend on the Dask cluster at this address instead.",
        **MACHINES,
    ),
    number(
        "--connections",
        "N",
        "Keep at most so many connections open to remote imagery. [64]",
        **MACHINES,
    ),
)
ranks = together(
    number("--ranks", "N", "Train in so many MPI processes on this machine. [1]", **MACHINES),
    option(
        "--strategy",
        "NAME",
        "How ranks share what they learn: adpsgd, rand, d1d, hadpsgd, sync, gtc, bmuf or two-tier. "
        "[adpsgd]",
        **MACHINES,
    ),
    number(
        "--node-size",
        "N",
        "Count so many ranks as one node, for hadpsgd, two-tier and rings. [those of a machine]",
        **MACHINES,
    ),
    choice(
        "--allreduce",
        "mpi rings",
        "How all ranks average: by mpi's own method, or by rings in and across nodes. [mpi]",
        **MACHINES,
    ),
)

opting_in = together(
    flag(
        "--unreviewed",
        "Also take the additions and misplaced buildings that nobody has reviewed.",
        **CHANGES,
    ),
    flag(
        "--routine",
        "Also move the features that only lie off the imagery together with their neighbours.",
        **CHANGES,
    ),
)
export = together(
    choice(
        "--format",
        FORMATS,
        f"Write this format into DIR/exports: {', '.join(FORMATS.split())}. Repeats.",
        "formats",
        multiple=True,
        **OUTPUT,
    ),
    option("--crs", "CRS", "The CRS of the formats gpkg, parquet and qgis. [EPSG:4326]", **OUTPUT),
    flag(
        "--annotate",
        "Add columns for status, confidence and review to the formats mended-* and edits-*.",
        **OUTPUT,
    ),
    repeated(
        "--column",
        "NAME",
        "Publish this column of yours in the format pmtiles. Repeats. [none]",
        "columns",
        **OUTPUT,
    ),
    option(
        "--credit", "TEXT", "Call your imagery this in the formats for others. [no name]", **OUTPUT
    ),
    option("--by", "FILE", "Total the format csv by these polygons, such as parcels.", **OUTPUT),
    option("--by-id", "COLUMN", "The column that names each polygon of `--by`.", **OUTPUT),
    choice("--units", "m ft", "The unit of areas and lengths in csv: m or ft. [m]", **OUTPUT),
    choice(
        "--status",
        " ".join(Status),
        f"Export only the features with this status: {', '.join(Status)}. Repeats.",
        "statuses",
        multiple=True,
        **CHANGES,
    ),
    option(
        "--min-confidence",
        "P",
        "Export only the features with at least this confidence.",
        type=click.FloatRange(0, 1),
        **CHANGES,
    ),
    opting_in,
)
search = together(
    option("--trials", "N", "Try at most so many networks. [14]", type=COUNT, **TRAINING),
    option("--steps", "N", "Train each on so many minibatches. [200]", type=COUNT, **TRAINING),
    option(
        "--max-cost",
        "X",
        "Allow a network so many times the arithmetic of the job's own. [1]",
        type=float,
        **TRAINING,
    ),
    option(
        "--proxy", "AREA", "Try the networks on this smaller area. [the training area]", **TRAINING
    ),
)
server = together(
    option(
        "--port",
        "N",
        "Listen on this port, or with 0 on any free one. [8000]",
        type=click.IntRange(0, 65535),
        default=8000,
    ),
    option(
        "--host",
        "ADDRESS",
        "Listen on this address. 0.0.0.0 lets your network in. [127.0.0.1: this machine only]",
        default="127.0.0.1",
    ),
    option(
        "--open/--no-open",
        None,
        "Open the page in a browser. [on a desktop]",
        "browse",
        default=None,
    ),
)
but_the_imagery = together(
    labels, reading, out, replace, changes, training, device, precision, cluster, ranks, block_size
)
job = together(source, but_the_imagery)
