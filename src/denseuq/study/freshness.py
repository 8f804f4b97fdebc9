"""Which jobs are due. Records are compared with settings, code and content; clocks play no part."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from denseuq.provenance.hashing import Hasher, digest_of
from denseuq.provenance.record import Record
from denseuq.provenance.sources import source_hashes
from denseuq.study.graph import Graph
from denseuq.study.job import Job


def sources_of(job: Job) -> dict[str, str]:
    return source_hashes([f"denseuq.study.stages.{job.stage}", *job.plugins])


def identity(job: Job, inputs: Mapping[str, str | None]) -> str:
    return digest_of([job.id, job.params, sources_of(job), inputs])


def why_outdated(job: Job, record: Record | None, inputs: Mapping[str, str | None]) -> str | None:
    """`inputs` holds the identity of each input, or None for one that is about to be made again."""
    if record is None:
        return "it has not run"
    if record.params != job.params:
        return f"settings changed: {_first_few(_differences(record.params, job.params))}"
    if not record.covers(sources_of(job)):
        return f"code changed: {_first_few(record.changed_sources(sources_of(job)))}"
    if changed := list(_differences({role: used.identity for role, used in record.inputs.items()}, inputs)):
        return f"inputs changed: {_first_few(changed)}"
    return None


class Freshness:
    """`reasons` names each job that is outdated or, with `check_files`, whose kept outputs are not intact."""

    def __init__(
        self,
        graph: Graph,
        hasher: Hasher,
        *,
        check_files: bool,
        forced: Callable[[Job], bool] = lambda _: False,
        arriving: Collection[str] = (),
    ) -> None:
        """`arriving` holds the downloads that are going to run."""
        self.jobs, self._hasher, self._arriving = graph.jobs, hasher, arriving
        self._records = {name: graph.layout.record(name) for name in self.jobs}
        self._contents: dict[Path, str | None] = {}
        self._foreseen: dict[str, str | None] = {}
        self.reasons: dict[str, str] = {}
        for job in self.jobs.values():
            if job.stage == "download":  # it is in the graph because its data is absent, and is due once that is needed
                continue
            inputs = {role: self._expected(job, role) for role in job.inputs}
            reason = "it was asked for" if forced(job) else why_outdated(job, self._records[job.id], inputs)
            if reason is None and check_files and job.kept and not self._intact(job):
                reason = "an output is missing or was edited"
                if job.stage == "generate" and (record := self._records[job.id]):  # it draws the same scenes again
                    self._foreseen[job.id] = record.outputs["folder"].sha256
            if reason:
                self.reasons[job.id] = reason
            # What a cache will be is known before it is rebuilt, so undoing a change outdates nothing after it.
            if reason and not job.kept and not forced(job) and None not in inputs.values():
                self._foreseen[job.id] = identity(job, inputs)

    def due(self, wanted: Collection[str] = ()) -> dict[str, str]:
        """`reasons`, and the caches that are gone although a due job, or a `wanted` one, needs them."""
        due = dict(self.reasons)
        needed = set(wanted)
        for job in reversed(self.jobs.values()):
            if job.id in needed and job.stage == "download":
                due[job.id] = "its data is not here"
            elif job.id in needed and job.id not in due and not self._intact(job):
                due[job.id] = "its output is needed again"
            if job.id in due:
                needed |= {name for used in job.inputs.values() for name in (used.producer, used.download) if name}
        return due

    def _expected(self, job: Job, role: str) -> str | None:
        used, own = job.inputs[role], self._records[job.id]
        if used.producer in self.reasons:
            return self._foreseen.get(used.producer)
        if record := self._records.get(used.producer or ""):
            return record.identity_of(used.path)
        if used.download and used.download in self._arriving:  # as it came last time, if it came that way
            earlier = self._records[used.download]
            return earlier.downloaded["sha256"] if earlier and earlier.downloaded else None
        # Raw data that is not on this machine cannot have changed.
        return self._sha256(used.path) or (own.inputs[role].identity if own and role in own.inputs else None)

    def _sha256(self, path: Path) -> str | None:
        if path not in self._contents:
            content = self._hasher.content(path)
            self._contents[path] = content.sha256 if content else None
        return self._contents[path]

    def _intact(self, job: Job) -> bool:
        record = self._records[job.id]
        return record is not None and all(
            role in record.outputs and self._sha256(path) == record.outputs[role].sha256
            for role, path in job.outputs.items()
        )


def _differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    for key in sorted(old.keys() | new.keys()):
        if isinstance(old.get(key), dict) and isinstance(new.get(key), dict):
            yield from (f"{key}.{inner}" for inner in _differences(old[key], new[key]))
        elif key not in old or key not in new or old[key] != new[key]:
            yield key


def _first_few(items: Iterable[str]) -> str:
    names = list(items)
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
