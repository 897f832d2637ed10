"""Fills the page of commands with each command's own help, when MkDocs builds the site."""

from typing import Any

import click

from mapmend.cli.main import cli

MARK = "<!-- commands -->"


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Return a page's Markdown with the help in place of `MARK`."""
    program, sections = click.Context(cli, info_name="mapmend", terminal_width=100), []
    for name in (name for names in cli.SECTIONS.values() for name in names):
        context = click.Context(cli.commands[name], program, name)
        sections.append(f"## {name}\n\n```text\n{context.get_help()}\n```")
    return markdown.replace(MARK, "\n\n".join(sections))
