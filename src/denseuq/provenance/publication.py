"""Which of a study's records are published, and the commit whose code gives their results."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Self

from pydantic import Field

from denseuq.config.section import Section
from denseuq.provenance.hashing import digest_of
from denseuq.provenance.record import Record

FORMAT, VERSION = "denseuq-publication", 1


class Publication(Section):
    # By commit and then by job, a hash of the record. A job that runs again no longer matches it.
    commits: dict[str, dict[str, str]] = Field(default_factory=dict)

    @property
    def jobs(self) -> set[str]:
        return {job for pinned in self.commits.values() for job in pinned}

    def commits_of(self, records: Iterable[Record]) -> dict[str, str]:
        """By job, for those of `records` that are still as they were published."""
        return {
            record.job: commit
            for record in records
            for commit, pinned in self.commits.items()
            if record.job in pinned and pinned[record.job] == _hash(record)
        }

    def renewed(self, records: Collection[Record], commit: str) -> Self:
        """Of just these records. Those that are not pinned yet are pinned to `commit`."""
        commits: dict[str, dict[str, str]] = {}
        earlier = self.commits_of(records)
        for record in records:
            commits.setdefault(earlier.get(record.job, commit), {})[record.job] = _hash(record)
        return self.model_copy(update={"commits": commits})

    def save(self, path: Path) -> None:
        self.store(path, FORMAT, VERSION)


def _hash(record: Record) -> str:
    """Keeping a result does not unpublish it, and nor does a field that a later release adds."""
    return digest_of(record.model_dump(mode="json", exclude={"accepted"}, exclude_defaults=True))


def read_publication(path: Path) -> Publication:
    return Publication.read_stored(path, FORMAT, VERSION) if path.exists() else Publication()
