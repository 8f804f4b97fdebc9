"""Failures that the user can cure. The command line prints these without a traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """A file, setting or argument is wrong. The message names it and the cure.

    Examples:
        >>> denseuq.wrap(my_net, task="binray", method="md")
        Traceback (most recent call last):
        denseuq.errors.InputError: unknown task 'binray': did you mean 'binary'?
    """


class FileError(InputError):
    """A mistake in one file. Its words are the same for every file that has it, so that many can share a message."""

    def __init__(self, source: object, mistake: str, detail: str = "") -> None:
        super().__init__(source, mistake, detail)
        self.source = source
        self.mistake = mistake
        self.detail = detail

    @property
    def example(self) -> str:
        return f"{self.source} ({self.detail})" if self.detail else str(self.source)

    def __str__(self) -> str:
        return f"{self.example}: {self.mistake}"


class Stopped(Exception):
    """A job was asked to stop, and has saved a checkpoint."""


class OutOfTime(Stopped):
    """A job stopped itself, ahead of a time limit."""


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """Return the error for a name that is not among the known ones, with the nearest of those as a hint."""
    choices = sorted(known)
    nearest = get_close_matches(name, choices, n=1) or get_close_matches(name.lower(), choices, n=1)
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


@contextmanager
def blaming(place: object) -> Iterator[None]:
    """Name this file or image in any error of the block that names none, and in any lack of memory."""
    try:
        yield
    except FileError as error:
        if error.source:
            raise
        raise FileError(place, error.mistake, error.detail) from None
    except InputError as error:
        raise FileError(place, str(error)) from None
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise FileError(
            place, "is too large for the memory that is free; scale it down, or cut it into parts"
        ) from None


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether an error is a lack of memory, which torch, OpenCV and ONNX Runtime tell only by their words."""
    phrases = "can't allocate memory", "out of memory", "insufficient memory", "failed to allocate", "bad_alloc"
    return isinstance(error, MemoryError) or any(phrase in str(error).lower() for phrase in phrases)
