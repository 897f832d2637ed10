"""Help with its options and commands in groups, and with examples."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, ClassVar

import click

OTHER = "Other options"
GROUPS = "Inputs", "Output", "What to change", "Training", "Machines", "Options", OTHER
"""The headings of a command's options, in order."""


class Option(click.Option):
    """An option that is listed under a heading of `GROUPS`."""

    def __init__(self, *names: Any, group: str = "Options", **settings: Any) -> None:
        super().__init__(*names, **settings)
        self.group = group


class Command(click.Command):
    """A command whose help groups its options, and ends with the command lines in `examples`."""

    def __init__(self, *names: Any, examples: Sequence[str], **settings: Any) -> None:
        super().__init__(*names, **settings)
        self.examples = examples

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write a section for each group of options."""
        rows = defaultdict(list)
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (row := parameter.get_help_record(ctx)):
                rows[getattr(parameter, "group", OTHER)].append(row)
        for group in filter(rows.get, GROUPS):
            with formatter.section(group):
                formatter.write_dl(rows[group], col_max=26)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write the examples, each on one line, so that it can be copied."""
        with formatter.section("Examples"):
            for example in self.examples:
                formatter.write(f"  mapmend {self.name} {example}".rstrip() + "\n")


class Commands(click.Group):
    """The program, whose help lists its commands by what they are for."""

    command_class = Command
    SECTIONS: ClassVar = {
        "Try it": ("demo", "samples"),
        "Make a map": ("run", "compare", "predict", "draw"),
        "Review it, and take it home": ("serve", "export", "apply", "evaluate"),
        "Run a job in stages": ("plan", "tile", "train", "mend", "resume", "status", "search"),
        "On a cluster": ("submit", "doctor"),
    }

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write a section for each purpose."""
        for title, names in self.SECTIONS.items():
            rows = [(name.ljust(8), self.commands[name].get_short_help_str(88)) for name in names]
            with formatter.section(title):
                formatter.write_dl(rows)
