"""A job is stale if its record differs from today's settings, code or content. Clocks play no part."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from denseuq.config.method import migrated_method
from denseuq.config.run import RunSettings
from denseuq.config.study import Scenes
from denseuq.errors import InputError
from denseuq.provenance.hashing import Hasher, digest_of
from denseuq.provenance.record import Record
from denseuq.provenance.sources import Sources, source_hashes
from denseuq.study.graph import Graph
from denseuq.study.job import Job


def sources_of(job: Job) -> Sources:
    """Return the hashes of the code that a job runs today."""
    return source_hashes([f"denseuq.study.stages.{job.stage}", *job.plugins])


def code_has_moved_on(record: Record) -> bool:
    """Return whether any of the code that a finished job ran has changed since."""
    return not record.covers(source_hashes([f"denseuq.study.stages.{record.stage}", *record.sources]))


def identity(job: Job, inputs: Mapping[str, str | None]) -> str:
    """Return a hash of all that decides a job's result."""
    return digest_of([job.id, job.params, sources_of(job).code, inputs])


def why_stale(job: Job, record: Record | None, inputs: Mapping[str, str | None]) -> str | None:
    """Return why a job must run, or None if its record is current.

    `inputs` holds the identity of each input, or None for one that is about to be made again.
    """
    if record is None:
        return "it has not run"
    if changed := first_few(_differences(_migrated_params(record), job.params)):
        return f"settings changed: {changed}"
    sources = sources_of(job)
    if not record.covers(sources):
        return f"code changed: {first_few(record.changed_sources(sources))}"
    if changed := first_few(_differences({role: used.identity for role, used in record.inputs.items()}, inputs)):
        return f"inputs changed: {changed}"
    return None


def _migrated_params(record: Record) -> dict[str, Any]:
    """Return a record's settings as today's code reads them: migrated, and with defaults for any other new key."""
    with suppress(InputError):  # settings that are no longer valid have certainly changed
        if record.stage == "train":
            migrated = record.params | {"method": migrated_method(record.params["method"])}
            return RunSettings.read(migrated, record.job).plain()
        if record.stage == "generate":
            return Scenes.read(record.params, record.job).plain()
    return record.params


class Freshness:
    """Its `reasons` name each job that is stale or, with `check_files`, whose kept outputs are not intact."""

    def __init__(
        self,
        graph: Graph,
        hasher: Hasher,
        *,
        check_files: bool,
        forced: Callable[[Job], str | None] = lambda _: None,
        arriving: Collection[str] = (),
    ) -> None:
        """Judge each job of the graph.

        `forced` gives any reason to run a job regardless, and `arriving` holds the downloads that are going to run.
        """
        self.jobs = graph.jobs
        self._content = cache(hasher.content)
        self._arriving = arriving
        self._records = {name: graph.layout.record(name) for name in self.jobs}
        self._foreseen: dict[str, str | None] = {}  # the identity that a stale job's output is going to have
        self.reasons: dict[str, str] = {}
        for job in self.jobs.values():
            # A download is in the graph because its data is absent, and runs once that is needed.
            if job.stage == "download":
                continue
            inputs = {role: self._expected(job, role) for role in job.inputs}
            record = self._records[job.id]
            why_forced = forced(job)
            reason = why_forced or why_stale(job, record, inputs)
            if reason is None and check_files and job.kept and not self._intact(job):
                reason = "an output is missing or was edited"
                if job.stage == "generate" and record:  # it draws the same scenes again
                    self._foreseen[job.id] = record.outputs["folder"].sha256
            if reason:
                self.reasons[job.id] = reason
            # What a cache will be is known before it is rebuilt, so undoing a change outdates nothing after it.
            if reason and not job.kept and not why_forced and None not in inputs.values():
                self._foreseen[job.id] = identity(job, inputs)

    def to_run(self, within: Collection[str], wanted: Collection[str]) -> dict[str, str]:
        """Return why each job has to run: the stale ones `within` these, and lost caches that are needed."""
        found = {name: reason for name, reason in self.reasons.items() if name in within}
        needed = set(wanted)
        for job in reversed(self.jobs.values()):
            if job.id in needed and job.stage == "download":
                found[job.id] = "its data is not here"
            elif job.id in needed and job.id not in found and not self._intact(job):
                found[job.id] = "its output is needed again"
            if job.id in found:
                needed |= job.needs
        return found

    def _expected(self, job: Job, role: str) -> str | None:
        """Return the identity that an input will have when the job runs, or None if that is unknown."""
        used = job.inputs[role]
        own = self._records[job.id]
        if used.producer in self.reasons:
            return self._foreseen.get(used.producer)
        if record := self._records.get(used.producer or ""):
            return record.identity_of(used.path)
        if used.download and used.download in self._arriving:  # as it came last time, if it came that way
            earlier = self._records[used.download]
            return earlier.downloaded["sha256"] if earlier and earlier.downloaded else None
        # Raw data or a published result that is not on this machine cannot have changed.
        return self._sha256(used.path) or (own.inputs[role].identity if own and role in own.inputs else None)

    def _sha256(self, path: Path) -> str | None:
        content = self._content(path)
        return content.sha256 if content else None

    def _intact(self, job: Job) -> bool:
        """Return whether all of a job's outputs are as its record says. A stream is gone once it has been read."""
        record = self._records[job.id]
        if job.streams:
            return False
        return record is not None and all(
            role in record.outputs and self._sha256(path) == record.outputs[role].sha256
            for role, path in job.outputs.items()
        )


def _differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    """Yield the dotted path of each value that differs."""
    for key in sorted(old.keys() | new.keys()):
        if isinstance(old.get(key), dict) and isinstance(new.get(key), dict):
            yield from (f"{key}.{inner}" for inner in _differences(old[key], new[key]))
        elif key not in old or key not in new or old[key] != new[key]:
            yield key


def first_few(items: Iterable[str]) -> str:
    """Return the first three items as text, and the number of the others."""
    names = list(items)
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
