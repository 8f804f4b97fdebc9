"""Failures that the user can cure. The command line prints these without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A file, setting or argument is wrong. The message names it and the cure.

    Examples:
        >>> denseuq.wrap(my_net, task="binray", method="md")
        Traceback (most recent call last):
        denseuq.errors.InputError: unknown task 'binray': did you mean 'binary'?
    """


class FileError(InputError):
    """The `mistake` reads alike for every file that has it, so that many can share one message."""

    def __init__(self, source: object, mistake: str, detail: str = "") -> None:
        super().__init__(source, mistake, detail)
        self.mistake, self.example = mistake, f"{source} ({detail})" if detail else str(source)

    def __str__(self) -> str:
        return f"{self.example}: {self.mistake}"


class Stopped(Exception):
    """A training was asked to stop, and has saved a checkpoint."""


class OutOfTime(Stopped):
    """It stopped itself, ahead of a time limit."""


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    choices = sorted(known)
    nearest = get_close_matches(name, choices, n=1)
    hint = f"did you mean '{nearest[0]}'?" if nearest else f"choose from {', '.join(choices)}"
    return InputError(f"unknown {kind} '{name}': {hint if choices else 'there are none to choose from'}")


def check_format(source: object, header: object, name: str, version: int) -> None:
    """Refuse a stored file of another kind, or of a version newer than this code reads."""
    if (
        not isinstance(header, dict)
        or header.get("format") != name
        or not isinstance(found := header.get("version"), int)
    ):
        raise InputError(f"{source}: not a {name} file")
    if found > version:
        raise InputError(
            f"{source}: written as {name} version {found}, but this release reads up to {version}; upgrade denseuq"
        )
