"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

import io
import json
import os
import shlex
import shutil
import signal
import sys
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from ..core.errors import InputError, MapmendError, explain
from ..core.memory import collect_seldom
from ..core.secrets import redact
from . import options
from .help import Commands
from .hpc import commands as hpc
from .progress import reporting

FOLDER = click.Path(path_type=Path)


@click.group(
    cls=Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="`mapmend COMMAND --help` gives a command's options, with examples.",
)
@click.version_option(package_name="mapmend")
def cli() -> None:
    """Turn aerial imagery and an imperfect map into a better map of buildings and roads."""


@cli.command(examples=["", "--out runs/trial"])
@options.option("--out", "DIR", "The run folder. [runs/demo]", type=FOLDER, default="runs/demo")
@options.verbose
def demo(out: Path) -> None:
    """Mend the map of a generated town. It downloads nothing."""
    from .demo.mend_town import demo

    with reporting(out) as progress:
        demo(out, progress)
    _say_how_to_see(out)


@cli.command(examples=["samples"])
@click.argument("folder", type=FOLDER, metavar="DIR")
def samples(folder: Path) -> None:
    """Write the generated photos and maps that the tutorials use."""
    from .demo.samples import write_samples

    with reporting():
        write_samples(folder)


@cli.command(
    examples=[
        "--imagery photos/ --labels buildings.gpkg --out runs/town",
        '--area "Glendale, CA" --imagery naip --labels osm --out runs/glendale',
    ]
)
@options.together(options.job, options.verbose)
def run(out: Path, config: Path | None, replace: bool, **settings: Any) -> None:
    """Mend a map from a photo, and list what is new, gone, misplaced or reshaped."""
    from ..dags import commands

    with reporting(out) as progress:
        commands.run(options.make_job(config, settings), out, progress=progress, replace=replace)
    _say_how_to_see(out)


@cli.command(
    examples=[
        "before.tif after.tif --labels buildings.gpkg --out runs/storm",
        'naip:2018 naip:2022 --area "Glendale, CA" --labels osm --out runs/growth',
    ]
)
@click.argument("earlier")
@click.argument("later")
@options.together(options.but_the_imagery, options.verbose)
def compare(
    earlier: str, later: str, out: Path, config: Path | None, replace: bool, **settings: Any
) -> None:
    """Say what changed between two photos.

    Each is a file, folder, glob, URL or naip:YEAR. The labels belong to about the earlier date.
    """
    from ..dags import commands

    job = options.make_job(config, settings | {"imagery": earlier, "later": later})
    with reporting(out) as progress:
        commands.run(job, out, progress=progress, replace=replace)
    _say_how_to_see(out)


@cli.command(examples=["--config job.toml --out runs/town"])
@options.together(options.source, options.later, options.but_the_imagery, options.verbose)
def plan(out: Path, config: Path | None, replace: bool, **settings: Any) -> None:
    """Check and record a job, and say how much disk and time it will take."""
    from ..dags import commands

    with reporting():
        commands.plan(options.make_job(config, settings), out, replace)
    click.echo(f"To do it, run: {_command('resume', out)}")


def _stage(name: str, purpose: str, example: str, *decorators: options.Decorator) -> None:
    """Add a command that calls the function of its name on a planned run folder."""

    @cli.command(name, help=purpose, examples=["runs/town", f"runs/town {example}"])
    @click.argument("folder", type=FOLDER, metavar="DIR")
    @options.together(*decorators, options.verbose)
    def stage(folder: Path, **settings: Any) -> None:
        from ..dags import commands

        with reporting(folder if name == "resume" else None) as progress:
            getattr(commands, name)(folder, progress, **options.given(settings))
        if name == "resume":
            _say_how_to_see(folder)


on_dask = options.together(options.device, options.cluster)
_stage("tile", "Cut a planned job's imagery and labels into blocks.", "--workers 8", on_dask)
_stage(
    "train",
    "Train a planned job's next round, also under mpiexec or srun.",
    "--ranks 4",
    options.device,
    options.ranks,
)
_stage("mend", "Predict with a job's newest model, and mend its map.", "--workers 8", on_dask)
_stage(
    "resume",
    "Do what is left of a planned or interrupted job.",
    "--device cpu",
    on_dask,
    options.ranks,
)
_stage(
    "search",
    "Find the U-Net that suits a planned job, and write DIR/search.toml.",
    "--proxy centre.geojson",
    options.search,
    on_dask,
)


@cli.command(
    examples=[
        "runs/town --format qgis --format osm",
        "runs/town --format csv --by parcels.gpkg --by-id APN --units ft",
    ]
)
@click.argument("folder", type=FOLDER, metavar="DIR")
@options.together(options.export, on_dask, options.verbose)
def export(folder: Path, **settings: Any) -> None:
    """Write a run's map as it is reviewed, and other formats of it into DIR/exports."""
    from ..dags import commands
    from ..results.writers.formats import ExportOptions

    wanted = ExportOptions(**{one.name: settings.pop(one.name) for one in fields(ExportOptions)})
    with reporting() as progress:
        commands.export(folder, progress, wanted, **options.given(settings))


@cli.command(examples=["runs/town buildings.gpkg --dry-run", "runs/town postgresql://ann@db/gis"])
@click.argument("folder", type=FOLDER, metavar="RUN")
@click.argument("target")
@options.flag("--dry-run", "Say what would be done, and change nothing.", **options.CHANGES)
@options.together(options.opting_in, on_dask, options.verbose)
def apply(
    folder: Path, target: str, dry_run: bool, unreviewed: bool, routine: bool, **settings: Any
) -> None:
    """Make the accepted edits in your own GeoPackage or PostGIS database.

    Rows that have changed since the run are left as they are, and named.
    """
    from ..dags import commands
    from ..results.apply.applying import ApplyOptions

    with reporting() as progress:
        wanted = ApplyOptions(dry_run, unreviewed, routine)
        commands.apply(folder, target, progress, wanted, **options.given(settings))


@cli.command(examples=["runs/town", "runs/town --host 0.0.0.0 --port 8080"])
@click.argument("folder", type=FOLDER, metavar="DIR")
@options.server
def serve(folder: Path, port: int, host: str, browse: bool | None) -> None:
    """Show a run in the browser, and review its changes."""
    from ..preview.serve import serve

    def ready(url: str) -> None:
        click.echo(f"The map of {folder} is at {url} until you press Ctrl-C.")
        _open(url, browse)

    with suppress(KeyboardInterrupt):
        serve(folder, host, port, ready)


@cli.command(
    examples=["--imagery drone.tif --out village", "--imagery photos/ --class pools --out pools"]
)
@options.together(options.source, options.reading)
@options.option(
    "--out",
    "DIR",
    "The folder that gets the labels and their job file.",
    type=FOLDER,
    required=True,
    **options.OUTPUT,
)
@options.option(
    "--class",
    "NAME",
    "Draw examples of this class of your own. [buildings and roads]",
    "own",
    **options.OUTPUT,
)
@options.server
def draw(
    out: Path, own: str | None, port: int, host: str, browse: bool | None, **settings: Any
) -> None:
    """Draw the first labels over the imagery, in the browser."""
    from ..preview.drawing.draw import draw

    def ready(url: str, command: str) -> None:
        click.echo(f"Draw at {url} until you press Ctrl-C. Each shape is saved in {out}.")
        click.echo(f"Then map the rest with: {command}")
        _open(url, browse)

    with suppress(KeyboardInterrupt), reporting():
        draw(options.make_job(None, settings), out, own, host, port, ready)


@cli.command(examples=["runs/town/model --imagery next_town.tif --out runs/next"])
@click.argument("bundle", type=FOLDER)
@options.together(options.source, options.reading, options.out, options.replace)
@options.together(on_dask, options.precision, options.block_size, options.verbose)
def predict(bundle: Path, out: Path, **settings: Any) -> None:
    """Map what a trained model sees in imagery. BUNDLE is a run's `model` folder."""
    from ..dags import commands

    with reporting(out) as progress:
        commands.predict(bundle, out, progress=progress, **options.given(settings))
    _say_how_to_see(out)


@cli.command(examples=["runs/town"])
@click.argument("folder", type=FOLDER, metavar="DIR")
@options.as_json
def status(folder: Path, as_json: bool) -> None:
    """Show how far a job has come."""
    from ..core.folder import RunFolder

    if not (state := RunFolder(folder).stored_status()):
        from ..dags import status

        state = status(folder)
    lines = ["{stage:36}{done:>8,} of {total:,}".format(**row) for row in state["stages"]]
    lines.append(f"Finished: {state['stopped']}." if state["finished"] else "Not finished.")
    if state["stale_exports"]:
        lines.append(
            f"Stale until `export --format` renews them: {', '.join(state['stale_exports'])}."
        )
    if state["state"] == "running":
        lines.append("A command is at work in the folder.")
    elif state["command"]:
        lines.append(f"Next: {state['command']}")
    click.echo(json.dumps(state) if as_json else "\n".join(lines))


@cli.command(examples=["runs/town survey.gpkg --area checked.geojson"])
@click.argument("predicted")
@click.argument("truth")
@options.option("--area", "AREA", "Score only in this place, file of polygons or W,S,E,N.")
@options.option("--class", "NAME", "Score this class of your own. [buildings and roads]", "own")
@options.flag("--pixels", "Also score a run's model pixel by pixel, as papers do.")
@options.as_json
def evaluate(predicted: str, truth: str, as_json: bool, **choices: Any) -> None:
    """Score one map against another: vector files or run folders."""
    from ..dags import evaluate

    scores = evaluate(predicted, truth, **choices)
    lines = [
        f"{layer:11}" + "  ".join(f"{name} {round(value, 3)}" for name, value in figures.items())
        for layer, figures in scores.items()
    ]
    click.echo(json.dumps(scores) if as_json else "\n".join(lines))


cli.add_command(hpc.submit)
cli.add_command(hpc.doctor)


def _open(url: str, browse: bool | None) -> None:
    if _is_at_a_desktop() if browse is None else browse:
        click.launch(url)


def _is_at_a_desktop() -> bool:
    has_display = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys()
    return bool(has_display) and sys.stdout.isatty()


def _say_how_to_see(folder: Path) -> None:
    click.echo(f"To see it, open its report.html, or run: {_command('serve', folder)}")


def _command(name: str, folder: Path) -> str:
    """Return a command on a run folder, as it can be typed here."""
    return shlex.join(["mapmend" if shutil.which("mapmend") else sys.argv[0], name, str(folder)])


def main() -> None:
    """Run a command. Exit 2 for bad usage or input and 1 for a failed run, each with one line."""
    collect_seldom()
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")  # a failed download gets our own one line
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # its encoding may be ASCII
    signal.signal(signal.SIGTERM, _interrupt)
    try:
        sys.exit(cli.main(standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "mapmend"
        _fail(2, f"{error.format_message()} See `{command} --help`.")
    except (click.Abort, KeyboardInterrupt):
        _fail(130, "Interrupted. The same command resumes.")
    except SystemExit as error:
        if error.code == 128 + signal.SIGTERM:
            _fail(error.code, "Terminated. The same command resumes.")
        raise
    except MapmendError as error:
        _fail(2 if isinstance(error, InputError) else 1, str(error))
    except Exception as error:
        _fail(1, explain(error))


def _interrupt(number: int, _: object) -> None:
    sys.exit(128 + number)


def _fail(code: int, message: str) -> None:
    click.echo(f"mapmend: {' '.join(redact(message).splitlines())}", err=True)
    sys.exit(code)
