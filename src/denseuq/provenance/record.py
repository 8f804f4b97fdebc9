"""The record that every job leaves. Its paths are relative to the project's folder."""

from pathlib import Path
from typing import Any

from pydantic import Field, model_validator

from denseuq.config.section import Section
from denseuq.provenance.hashing import digest_of
from denseuq.provenance.sources import Sources

FORMAT, VERSION = "denseuq-provenance", 2


class GitState(Section):
    commit: str
    dirty: bool


class RecordedInput(Section):
    path: str
    sha256: str
    # What freshness compares: see Record.identity_of.
    identity: str
    producer: str | None = None


class RecordedOutput(Section):
    path: str
    sha256: str
    files: dict[str, str] | None = None


class Acceptance(Section):
    """A user's decision that a result stands although the code behind it has changed."""

    code: str
    changed: list[str]
    reason: str
    time: str
    git: GitState | None = None

    @model_validator(mode="before")
    @classmethod
    def _drop_the_check(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Leave out `checked`, which only version 2 stored."""
        return {key: value for key, value in values.items() if key != "checked"}


class Record(Section):
    job: str  # stage/name
    identity: str
    labels: dict[str, str | int]  # task, variant, method, seed and data set, where they apply
    params: dict[str, Any]
    sources: dict[str, str]
    inputs: dict[str, RecordedInput]
    outputs: dict[str, RecordedOutput]
    kept: bool  # false for caches and temporary files
    finished: str
    seconds: float
    threads: int
    packages: dict[str, str]
    device: str = "cpu"
    cpu: str | None = None
    git: GitState | None = None
    slurm_job_id: str | None = None
    resumed_at_step: int | None = None  # `seconds` then covers only the last attempt
    seconds_per_image: float | None = None  # of sampling alone
    pretrained: dict[str, str] | None = None
    downloaded: dict[str, Any] | None = None  # the folder's `sha256`, and the `archives` behind it
    mlflow: dict[str, str] | None = None
    fingerprint: dict[str, list[float]] | None = None  # only in version 2, whose publication hashes cover it
    accepted: list[Acceptance] = Field(default_factory=list)

    @property
    def stage(self) -> str:
        return self.job.partition("/")[0]

    def identity_of(self, path: Path | str) -> str | None:
        """A kept output is known by its content. A cache is known by how it was made, so that rebuilding
        it, perhaps on other hardware, outdates nothing."""
        if not self.kept:
            return self.identity
        # By file name alone, since keep_maps moves a file between the results and the cache.
        return next((o.sha256 for o in self.outputs.values() if Path(o.path).name == Path(path).name), None)

    def covers(self, sources: Sources) -> bool:
        if not self.changed_sources(sources):
            return True
        today = digest_of(sources.code), digest_of(sources.text)
        return any(entry.code in today for entry in self.accepted)

    def changed_sources(self, sources: Sources) -> list[str]:
        names = sorted(sources.code | self.sources)
        return [
            name for name in names if self.sources.get(name, "") not in (sources.code.get(name), sources.text.get(name))
        ]

    def save(self, path: Path) -> None:
        self.store(path, FORMAT, VERSION)


def read_record(path: Path) -> Record | None:
    if not path.exists():
        return None
    return Record.read_stored(path, FORMAT, VERSION)
