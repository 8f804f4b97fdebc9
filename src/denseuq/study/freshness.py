"""Which jobs are stale. Records are compared with settings, code and content; clocks play no part."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from denseuq.provenance.hashing import Hasher, digest_of
from denseuq.provenance.record import Record
from denseuq.provenance.sources import Sources, source_hashes
from denseuq.study.graph import Graph
from denseuq.study.job import Job


def sources_of(job: Job) -> Sources:
    return source_hashes([f"denseuq.study.stages.{job.stage}", *job.plugins])


def identity(job: Job, inputs: Mapping[str, str | None]) -> str:
    return digest_of([job.id, job.params, sources_of(job).code, inputs])


def why_stale(job: Job, record: Record | None, inputs: Mapping[str, str | None]) -> str | None:
    """`inputs` holds the identity of each input, or None for one that is about to be made again."""
    if record is None:
        return "it has not run"
    if reason := _why_settings_differ(job, record):
        return reason
    if not record.covers(sources_of(job)):
        return f"code changed: {first_few(record.changed_sources(sources_of(job)))}"
    if changed := list(_differences({role: used.identity for role, used in record.inputs.items()}, inputs)):
        return f"inputs changed: {first_few(changed)}"
    return None


def other_settings_or_data(graph: Graph) -> set[str]:
    """The jobs whose results rest on other settings than today's, or on other images than the latest results do."""
    records, found = {name: record for name in graph.jobs if (record := graph.layout.record(name))}, set[str]()
    images: dict[str | None, str] = {
        r.job: r.outputs["prepared"].sha256 for r in records.values() if r.stage == "prepare"
    }
    for name, record in records.items():
        job = graph.jobs[name]
        other_images = any(used.sha256 != images.get(used.producer, used.sha256) for used in record.inputs.values())
        if job.stage != "download" and (other_images or job.needs & found or _why_settings_differ(job, record)):
            found.add(name)
    return found


def _why_settings_differ(job: Job, record: Record) -> str | None:
    changed = list(_differences(_with_new_defaults(record.params, job.params, job.chosen), job.params))
    return f"settings changed: {first_few(changed)}" if changed else None


def _with_new_defaults(recorded: Any, today: Any, chosen: Any) -> Any:
    """An option that did not exist yet was, in effect, at its default."""
    if isinstance(recorded, list) and isinstance(today, list) and len(recorded) == len(today):
        return list(map(_with_new_defaults, recorded, today, chosen or [None] * len(today)))
    if not (isinstance(recorded, dict) and isinstance(today, dict)):
        return recorded
    chosen = chosen or {}
    known = {key: _with_new_defaults(value, today.get(key), chosen.get(key)) for key, value in recorded.items()}
    return {key: value for key, value in today.items() if key not in chosen} | known


class Freshness:
    """`reasons` names each job that is stale or, with `check_files`, whose kept outputs are not intact."""

    def __init__(
        self,
        graph: Graph,
        hasher: Hasher,
        *,
        check_files: bool,
        forced: Callable[[Job], str | None] = lambda _: None,
        arriving: Collection[str] = (),
        published: Collection[str] = (),
    ) -> None:
        """`forced` gives any reason to run a job regardless, and `arriving` holds the downloads that are going to run.

        A `published` job belongs to its commit, and is never stale.
        """
        self.jobs, self._hasher, self._arriving = graph.jobs, hasher, arriving
        self._records = {name: graph.layout.record(name) for name in self.jobs}
        self._contents: dict[Path, str | None] = {}
        self._foreseen: dict[str, str | None] = {}
        self.reasons: dict[str, str] = {}
        for job in self.jobs.values():
            # A download is in the graph because its data is absent, and runs once that is needed.
            if job.stage == "download" or job.id in published:
                continue
            inputs = {role: self._expected(job, role) for role in job.inputs}
            record, why_forced = self._records[job.id], forced(job)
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
        """The stale jobs `within` these, and the caches that are gone although they, or `wanted` jobs, need them."""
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


def first_few(items: Iterable[str]) -> str:
    names = list(items)
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
