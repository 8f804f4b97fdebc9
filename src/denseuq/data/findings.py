"""Findings are what reading a folder brings to light. The same mistake in many files becomes one message."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from denseuq.errors import FileError, InputError

log = logging.getLogger(__name__)
EXAMPLES = 3


@dataclass
class Findings:
    problems: list[InputError] = field(default_factory=list)
    warnings: list[InputError] = field(default_factory=list)
    read_as: list[str] = field(default_factory=list)  # a line for each thing that was settled

    def problem(self, source: object, mistake: str, detail: str = "") -> None:
        self.problems.append(FileError(source, mistake, detail))

    def warn(self, source: object, mistake: str, detail: str = "") -> None:
        self.warnings.append(FileError(source, mistake, detail))

    def include(self, other: "Findings") -> None:
        self.problems += other.problems
        self.warnings += other.warnings
        self.read_as += other.read_as

    @contextmanager
    def noting(self) -> Iterator[None]:
        """Turn bad input that ends the block into a problem."""
        try:
            yield
        except InputError as error:
            self.problems.append(error.with_traceback(None))  # its frames would keep the file's pixels alive

    def require_none(self) -> None:
        if self.problems:
            raise InputError("\n".join(messages(self.problems)))

    def report(self) -> None:
        """Log what has been found since the last report, and stop at any problem."""
        for line in dict.fromkeys(self.read_as):
            log.info(readable(line))
        for message in messages(self.warnings):
            log.warning(message)
        self.read_as = []
        self.warnings = []
        self.require_none()


def messages(errors: Iterable[InputError]) -> list[str]:
    """Return one message for each kind of mistake, with a few of the files that have it."""
    alike: dict[str, dict[str, None]] = {}
    for error in errors:
        mistake, example = (error.mistake, error.example) if isinstance(error, FileError) else (str(error), "")
        alike.setdefault(mistake, {})[example] = None
    return [readable(_message(mistake, sorted(examples))) for mistake, examples in alike.items()]


def _message(mistake: str, examples: list[str]) -> str:
    if len(examples) == 1:
        return f"{examples[0]}: {mistake}" if examples[0] else mistake
    namely = "such as" if len(examples) > EXAMPLES else "namely"
    return f"each of {len(examples)} files, {namely} {', '.join(examples[:EXAMPLES])}: {mistake}"


def readable(name: str) -> str:
    """Return a file name as valid text, even if its bytes are not UTF-8."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
