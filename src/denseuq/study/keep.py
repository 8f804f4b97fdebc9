"""`denseuq keep` records the decision that results stand although the code behind them has changed."""

import os
from collections.abc import Collection
from dataclasses import dataclass

from denseuq.errors import InputError, unknown
from denseuq.provenance.environment import git_state, now
from denseuq.provenance.hashing import Hasher, digest_of
from denseuq.provenance.record import Acceptance
from denseuq.provenance.sources import source_file
from denseuq.study.audit import Audit
from denseuq.study.freshness import sources_of
from denseuq.study.graph import Graph
from denseuq.study.job import Job
from denseuq.study.layout import HASH_MEMO, SUMMARIES


@dataclass(frozen=True)
class Kept:
    jobs: list[str]
    changed_files: list[str]  # a module that no longer has a file goes by its name


def keep(study: str, stages: Collection[str], reason: str) -> Kept:
    """Let the results of these stages, or of all, stand under the code as it is now.

    That never covers changed settings or data.
    """
    if not reason.strip():
        raise InputError("--reason: say why the change does not affect the results")
    audit = Audit(study, Hasher(HASH_MEMO))
    graph = audit.graph
    # The planned jobs count too: features that took an hour may have no result resting on them yet.
    graph.jobs |= {name: job for name, job in audit.planned().items() if name not in graph.jobs}
    git = git_state()
    kept_jobs = []
    changed_modules: set[str] = set()
    for job in _jobs_behind(graph, stages):
        record = audit.records.get(job.id)
        sources = sources_of(job)
        if record is None or record.covers(sources):
            continue
        changed = record.changed_sources(sources)
        decision = Acceptance(code=digest_of(sources.code), changed=changed, reason=reason, time=now(), git=git)
        record.model_copy(update={"accepted": [*record.accepted, decision]}).save(graph.layout.record_path(job.id))
        kept_jobs.append(job.id)
        changed_modules.update(changed)
    return Kept(kept_jobs, sorted(map(_file_name, changed_modules)))


def _jobs_behind(graph: Graph, stages: Collection[str]) -> list[Job]:
    """Return the jobs of these stages, or of all, with all that their results were made from."""
    # A download is never stale, and the summaries are quick to write again.
    keepable = {job.stage for job in graph.jobs.values()} - {"download", *SUMMARIES}
    for stage in set(stages) - keepable:
        raise unknown("stage", stage, keepable)
    asked_for = [job.id for job in graph.jobs.values() if job.stage in (stages or keepable)]
    chosen = graph.with_all_they_need(asked_for)
    return [job for job in graph.jobs.values() if job.id in chosen and job.stage in keepable]


def _file_name(module: str) -> str:
    path = source_file(module)
    return os.path.relpath(path) if path else module
