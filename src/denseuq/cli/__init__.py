"""Argument parsing. Each command imports its own module, so that --help and the light commands start fast."""

import atexit
import gc
import logging
import sys
import warnings
from importlib.metadata import version
from io import TextIOWrapper
from typing import Annotated, Any

import typer
from typer import Option
from typer.core import TyperGroup

from denseuq.allocator import keep_freed_memory
from denseuq.cli import cases, labels, predicting, scoring, studies, training
from denseuq.errors import InputError, Stopped

LONGEST_SUMMARY = 100
JOBS = {
    "Get maps": ("predict", "decompose"),
    "Act on them": ("review", "measure", "conformalize", "score"),
    "Train on your data": ("check", "train", "label-issues", "suggest"),
    "Time and deploy a model": ("bench", "export"),
    "Run a study": ("init", "doctor", "track", "keep", "publish"),
    "Audit a study": ("lineage", "verify"),
}


class _CommandsByJob(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """List the commands under the job that each does, with their summaries in one column."""
        width = max(map(len, self.commands))
        for job, names in JOBS.items():
            rows = [(name.ljust(width), self.commands[name].get_short_help_str(LONGEST_SUMMARY)) for name in names]
            with formatter.section(job):
                formatter.write_dl(rows)


app = typer.Typer(
    cls=_CommandsByJob,
    help="Per-pixel aleatoric and epistemic uncertainty.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in predicting, cases, scoring, training, labels, studies:
    app.add_typer(module.app)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"denseuq {version('denseuq')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, Option("--version", callback=_print_version, help="Print the release and stop.")] = False,
) -> None: ...


def main() -> None:
    keep_freed_memory()
    atexit.register(gc.freeze)  # Python's last search for cycles would take a fifth of a short command
    if isinstance(sys.stdout, TextIOWrapper):  # a name of a file or a class must not end a command
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.filterwarnings("ignore", module="PIL")  # of odd metadata, and of sizes that have their own limit here
    logging.basicConfig(format="%(message)s")
    logging.getLogger("denseuq").setLevel(logging.INFO)
    try:
        app(prog_name="denseuq")
    except (InputError, OSError, Stopped) as error:
        sys.exit("\n".join(f"error: {line}" for line in str(error).splitlines()))
    except MemoryError:
        sys.exit("error: there is not enough free memory; give smaller or fewer images")
