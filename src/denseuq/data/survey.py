"""A look at every file of a folder, from which its encoding is settled."""

import os
from collections.abc import Callable, Sequence
from typing import TypeVar

from denseuq.data.findings import Findings
from denseuq.data.sources import Source, pixel_count
from denseuq.work import map_within, progress

File = TypeVar("File", bound=Source)
Summary = TypeVar("Summary")
THREADS = min(os.cpu_count() or 1, 8)


def survey(files: Sequence[File], summarise: Callable[[File], Summary], findings: Findings) -> list[Summary]:
    """A summary of each file that can be read. The others become problems."""

    def attempt(file: File) -> list[Summary]:
        with findings.noting():
            return [summarise(file)]
        return []

    attempts = progress(map_within(attempt, files, THREADS, pixel_count), "surveying", len(files))
    return [summary for found in attempts for summary in found]
