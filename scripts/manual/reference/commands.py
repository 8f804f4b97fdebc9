"""This page holds the help text of each command."""

from collections.abc import Iterator

import typer

from denseuq.cli import JOBS, app

from .markdown import fenced

WIDTH = 100  # so that the page does not depend on the terminal


def blocks() -> Iterator[str]:
    yield "`denseuq COMMAND --help` prints the same text. A command that fails exits with a status other than 0."
    commands = typer.main.get_group(app).commands
    for job, names in JOBS.items():
        yield f"## {job}"
        for name in names:
            command = commands[name]
            context = command.context_class(command, info_name=f"denseuq {name}", terminal_width=WIDTH)
            yield f"### {name}"
            yield fenced(command.get_help(context), "text")
