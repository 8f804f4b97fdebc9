"""The facts behind a study's page all come from files that Git holds."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from denseuq.provenance.record import Record
from denseuq.report.results import Result


@dataclass(frozen=True)
class Facts:
    params: Mapping[str, Any]  # of the job that wrote the tables
    results: list[Result]  # without their scores
    records: list[Record]  # of all jobs but the summaries
    commits: list[str]  # to which the results are pinned
    splits: Mapping[tuple[str, str], Mapping[str, int]]  # by task and data set, the images on each side of the split
    tables: Path
    notes: list[str]  # in Markdown, by the study's author

    @property
    def name(self) -> str:
        return str(self.params["study"])

    @property
    def plain(self) -> list[Result]:
        """Return the results on the test sets as they are, which leaves out those of the experiments."""
        return [r for r in self.results if r.plain and not r.experiment]

    def records_of(self, *stages: str) -> list[Record]:
        return [record for record in self.records if record.stage in stages]


def listed(texts: Iterable[str]) -> str:
    """Return the distinct texts as a list in words, such as "a, b and c"."""
    *others, last = dict.fromkeys(texts)
    return f"{', '.join(others)} and {last}" if others else last


def named(names: Iterable[str]) -> str:
    """Return the distinct names as a list in words, each set as code."""
    return listed(f"`{name}`" for name in names)
