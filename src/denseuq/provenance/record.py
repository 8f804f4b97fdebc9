"""Every job leaves a record of what it did. Its paths are relative to the project's folder.

A study keeps a JSON record of each job under `provenance/`. Version 2 hashes the code's syntax tree in place of its
text. In version 3, `sources` names a file in `provenance/sources/`, of the format `{SOURCES_FORMAT}` and version 1,
which holds a hash of each module that the job ran. `provenance/<rule>@<commit>/` holds the published records of caches
that have been rebuilt since.
"""

import json
import os
from pathlib import Path
from typing import Any

from pydantic import Field, model_validator

from denseuq.config.section import Section, stored_values
from denseuq.errors import InputError, check_format
from denseuq.files import read_json, write_json, write_text
from denseuq.provenance.hashing import digest_of
from denseuq.provenance.sources import Sources

FORMAT = "denseuq-provenance"
VERSION = 3
SOURCES_FORMAT = "denseuq-sources"
SOURCES_FOLDER = "sources"


class DamagedSources(InputError):
    """The source hashes that a record refers to are missing or were edited."""


class GitState(Section):
    commit: str
    dirty: bool

    def __str__(self) -> str:
        return f"{self.commit[:10]} with uncommitted changes" if self.dirty else self.commit[:10]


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
    """This is a user's decision that a result stands although the code behind it has changed."""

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
    job: str
    """The stage and the name, with a slash between them."""
    identity: str
    labels: dict[str, str | int]
    """The task, variant, method, seed and data set, where they apply."""
    params: dict[str, Any]
    """The settings that the job read."""
    sources: dict[str, str]
    """A hash of each module that it ran. On disk, this is the name of the file that many records share."""
    inputs: dict[str, RecordedInput]
    """The path, the hash and the producer of each input."""
    outputs: dict[str, RecordedOutput]
    """The path and the hash of each output."""
    kept: bool
    """False for caches and temporary files."""
    finished: str
    seconds: float
    threads: int
    packages: dict[str, str]
    device: str = "cpu"
    cpu: str | None = None
    git: GitState | None = None
    slurm_job_id: str | None = None
    resumed_at_step: int | None = None
    """The step or the image at which it resumed. `seconds`, and a stream's hash, then cover only the last attempt."""
    seconds_per_image: float | None = None
    """The time of sampling alone."""
    pretrained: dict[str, str] | None = None
    downloaded: dict[str, Any] | None = None
    """The folder's `sha256`, and the `archives` behind it."""
    mlflow: dict[str, str] | None = None
    fingerprint: dict[str, list[float]] | None = None
    """This is left from version 2, and only counts towards the record's hash."""
    accepted: list[Acceptance] = Field(default_factory=list)
    """Each decision by `denseuq keep` that the result stands although its code has changed."""

    @property
    def stage(self) -> str:
        return self.job.partition("/")[0]

    def identity_of(self, path: Path | str) -> str | None:
        """Return what tells one version of this output from another, or None if the job has no such output.

        A kept output is known by its content. A cache is known by how it was made, so that rebuilding it, perhaps on
        other hardware, outdates nothing.
        """
        if not self.kept:
            return self.identity
        # By file name alone, since keep_maps moves a file between the results and the cache.
        return next((o.sha256 for o in self.outputs.values() if Path(o.path).name == Path(path).name), None)

    def wrote(self, sha256: str) -> bool:
        """Return whether one of the job's outputs had this hash."""
        return any(output.sha256 == sha256 for output in self.outputs.values())

    def covers(self, sources: Sources) -> bool:
        """Return whether the job ran this code, or was kept under it."""
        if not self.changed_sources(sources):
            return True
        today = digest_of(sources.code), digest_of(sources.text)
        return any(entry.code in today for entry in self.accepted)

    def changed_sources(self, sources: Sources) -> list[str]:
        """Return the modules that were edited, added or removed since the job ran."""
        names = sorted(sources.code | self.sources)
        return [
            name for name in names if self.sources.get(name, "") not in (sources.code.get(name), sources.text.get(name))
        ]

    @property
    def sources_name(self) -> str:
        """Return the name under which its source hashes are stored."""
        return _name_of(self.sources)

    def save(self, path: Path) -> None:
        """Write the record, after the set of source hashes that it refers to."""
        shared = {"format": SOURCES_FORMAT, "version": 1, "sources": self.sources}
        write_json(_sources_path(path, self.job, self.sources_name), shared)
        values = {"format": FORMAT, "version": VERSION, **self.plain(), "sources": self.sources_name}
        write_text(path, _a_line_for_each_key(values))


def _a_line_for_each_key(values: dict[str, Any]) -> str:
    """Return JSON that is not indented any deeper. Git holds many records, and indenting adds a fifth to each."""
    encoder = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    lines = [f"{encoder.encode(key)}: {encoder.encode(value)}" for key, value in values.items()]
    return "{\n" + ",\n".join(lines) + "\n}\n"


def read_record(path: Path) -> Record | None:
    """Return the record in this file, or None if there is no such file."""
    if not path.exists():
        return None
    values = stored_values(path, FORMAT, VERSION)
    if isinstance(values.get("sources"), str):  # before version 3, each record held its own
        values["sources"] = _read_sources(_sources_path(path, str(values.get("job")), values["sources"]), path)
    return Record.read(values, path)


def _name_of(sources: object) -> str:
    return digest_of(sources)[:16]


def _sources_path(record_path: Path, job: str, name: str) -> Path:
    """Return the place of a set of source hashes. A record lies one folder deeper for each slash in its job."""
    provenance = record_path.parent.joinpath(*[".."] * job.count("/"))
    return Path(os.path.normpath(provenance), SOURCES_FOLDER, f"{name}.json")


def _read_sources(path: Path, record_path: Path) -> object:
    """Return a stored set of source hashes, and raise if it is missing or does not match its name."""
    cure = f"which holds the source hashes of {record_path}; restore it, or delete that record"
    if not path.exists():
        raise DamagedSources(f"missing: {path}, {cure}")
    stored = read_json(path)
    check_format(path, stored, SOURCES_FORMAT, 1)
    if _name_of(stored.get("sources")) != path.stem:
        raise DamagedSources(f"edited: {path}, {cure}")
    return stored["sources"]
