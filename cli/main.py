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
from .hpc import commands as hpc
from .progress import reporting

FOLDER = click.Path(path_type=Path)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="mapmend")
def cli() -> None:
    """Turn aerial imagery and an imperfect map into a better map of buildings and roads."""


@cli.command()
@click.option(
    "--out",
    type=FOLDER,
    default="runs/demo",
    metavar="DIR",
    show_default=True,
    help="The run folder.",
)
def demo(out: Path) -> None:
    """Mend the map of a generated town. Downloads nothing."""
    from .demo.mend_town import demo

    with reporting() as progress:
        demo(out, progress)
    _say_how_to_see(out)


@cli.command()
@options.job
def run(out: Path, config: Path | None, replace: bool, **settings: Any) -> None:
    """Do a whole job, or what is left of it."""
    from ..dags import commands

    with reporting() as progress:
        commands.run(options.make_job(config, settings), out, progress=progress, replace=replace)
    _say_how_to_see(out)


@cli.command()
@click.argument("earlier")
@click.argument("later")
@options.but_the_imagery
def compare(
    earlier: str, later: str, out: Path, config: Path | None, replace: bool, **settings: Any
) -> None:
    """Say what changed between two photos.

    Each is a file, folder, glob, URL or naip:YEAR. The labels belong to about the earlier date.
    """
    from ..dags import commands

    job = options.make_job(config, settings | {"imagery": earlier, "later": later})
    with reporting() as progress:
        commands.run(job, out, progress=progress, replace=replace)
    _say_how_to_see(out)


@cli.command()
@options.together(options.job, options.later)
def plan(out: Path, config: Path | None, replace: bool, **settings: Any) -> None:
    """Check and record a job, and say what it will take."""
    from ..dags import commands

    with reporting():
        commands.plan(options.make_job(config, settings), out, replace)


def _stage(name: str, purpose: str, *decorators: options.Decorator) -> None:
    """Add a command that calls the function of its name on a planned run folder."""

    @cli.command(name, help=purpose)
    @click.argument("folder", type=FOLDER, metavar="DIR")
    @options.together(*decorators)
    def stage(folder: Path, **settings: Any) -> None:
        from ..dags import commands

        with reporting() as progress:
            getattr(commands, name)(folder, progress, **options.given(settings))


_stage(
    "tile", "Put a planned job's imagery and labels onto the grid.", options.device, options.cluster
)
_stage("train", "Train the next round; also under mpiexec or srun.", options.device, options.ranks)
_stage("mend", "Predict with the newest model, and mend the map.", options.device, options.cluster)
_stage(
    "resume",
    "Do what is left of a planned or interrupted job.",
    options.device,
    options.ranks,
    options.cluster,
)
_stage(
    "search",
    "Find the U-Net that suits a planned job, and write DIR/search.toml.",
    options.search,
    options.device,
    options.cluster,
)


@cli.command()
@click.argument("folder", type=FOLDER, metavar="DIR")
@options.together(options.export, options.device, options.cluster)
def export(folder: Path, **settings: Any) -> None:
    """Write the map as reviewed, and other formats of it into DIR/exports."""
    from ..dags import commands
    from ..results.writers.formats import ExportOptions

    wanted = ExportOptions(**{one.name: settings.pop(one.name) for one in fields(ExportOptions)})
    with reporting() as progress:
        commands.export(folder, progress, wanted, **options.given(settings))


@cli.command()
@click.argument("folder", type=FOLDER, metavar="RUN")
@click.argument("target")
@click.option("--dry-run", is_flag=True, help="Say what would be done, and change nothing.")
@options.together(options.opting_in, options.device, options.cluster)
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


@cli.command()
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


@cli.command()
@options.imagery
@click.option("--out", type=FOLDER, required=True, metavar="DIR", help="The drawing's folder.")
@click.option("--class", "own", metavar="NAME", help="A class of your own. [buildings and roads]")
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


@cli.command()
@click.argument("bundle", type=FOLDER)
@options.together(options.place, options.block_size, options.device, options.precision)
@options.together(options.cluster, options.replace)
def predict(bundle: Path, out: Path, **settings: Any) -> None:
    """Map what a trained model sees in imagery."""
    from ..dags import commands

    with reporting() as progress:
        commands.predict(bundle, out, progress=progress, **options.given(settings))
    _say_how_to_see(out)


@cli.command()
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


@cli.command()
@click.argument("predicted")
@click.argument("truth")
@click.option("--area", metavar="AREA", help="Score only in this place, vector file or W,S,E,N.")
@click.option("--class", "own", metavar="NAME", help="Score this class of your own.")
@click.option("--pixels", is_flag=True, help="Also score a run's model by pixel, as papers do.")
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
    program = "mapmend" if shutil.which("mapmend") else sys.argv[0]
    command = shlex.join([program, "serve", str(folder)])
    click.echo(f"To see it, open its report.html, or run: {command}")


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
