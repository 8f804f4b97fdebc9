"""A publication says which of a study's records are published, and which commit gives their results.

A published study has this as `published.json`.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self

from pydantic import Field

from denseuq.config.section import Section
from denseuq.provenance.environment import committed_json, run_git
from denseuq.provenance.hashing import digest_of
from denseuq.provenance.record import Record

FORMAT = "denseuq-publication"
VERSION = 1


class Publication(Section):
    commits: dict[str, dict[str, str]] = Field(default_factory=dict)
    """By commit and then by job, a hash of the record. A job that runs again no longer matches it."""

    @property
    def jobs(self) -> set[str]:
        return {job for pinned in self.commits.values() for job in pinned}

    def commit_of(self, record: Record) -> str | None:
        """Return the commit that a record is pinned to, or None if it is not as it was published."""
        for commit, pinned in self.commits.items():
            if record.job in pinned and pinned[record.job] == _hash(record):
                return commit
        return None

    def renewed(self, records: Iterable[Record], commit: str) -> Self:
        """Return the publication of just these records. Those that are not pinned yet are pinned to `commit`."""
        commits: dict[str, dict[str, str]] = {}
        for record in records:
            commits.setdefault(self.commit_of(record) or commit, {})[record.job] = _hash(record)
        return self.model_copy(update={"commits": commits})

    def jobs_pinned_otherwise_in(self, earlier: "Publication") -> Iterator[str]:
        """Yield the jobs for which the two publications pin different records to the same commit."""
        for commit, pinned in self.commits.items():
            before = earlier.commits.get(commit, {})
            yield from (job for job, digest in pinned.items() if before.get(job, digest) != digest)

    def save(self, path: Path) -> None:
        self.store(path, FORMAT, VERSION)


def _hash(record: Record) -> str:
    """Return a record's hash. Keeping a result does not change it, and nor does a field that a later release adds."""
    return digest_of(record.model_dump(mode="json", exclude={"accepted"}, exclude_defaults=True))


def read_publication(path: Path) -> Publication:
    """Return the publication in this file, or an empty one if there is no such file."""
    return Publication.read_stored(path, FORMAT, VERSION) if path.exists() else Publication()


def committed_publications(path: Path) -> Iterator[tuple[str, Publication]]:
    """Yield each commit that wrote this file, with the publication that it holds."""
    for commit in (run_git("log", "--format=%H", "--", str(path)) or "").split():
        yield commit, Publication(commits=committed_json(commit, path).get("commits", {}))
