"""denseuq keep: let results stand although the code behind them has changed, and record that decision."""

from collections.abc import Collection

from denseuq.errors import InputError, unknown
from denseuq.provenance.environment import git_state, now
from denseuq.provenance.hashing import Hasher, digest_of
from denseuq.provenance.record import Acceptance
from denseuq.study.audit import Audit
from denseuq.study.freshness import sources_of
from denseuq.study.layout import HASH_MEMO, SUMMARIES


def keep(study: str, stages: Collection[str], reason: str) -> list[str]:
    """The jobs that were kept. It holds for the code as it is now, and never covers changed settings or data."""
    if not reason.strip():
        raise InputError("--reason: say why the change does not affect the results")
    audit, git, kept = Audit(study, Hasher(HASH_MEMO)), git_state(), []
    # The planned ones too: features that took an hour may have no result resting on them yet.
    jobs = [job for job in (audit.graph.jobs | audit.planned()).values() if job.stage != "download"]
    known = {job.stage for job in jobs} - set(SUMMARIES)
    for stage in set(stages) - known:
        raise unknown("stage", stage, known)
    # A result stands only if all that it was made from stands too.
    chosen = {job.id for job in jobs if job.stage in (stages or known)}
    for job in reversed(jobs):
        if job.id not in chosen:
            continue
        chosen |= {used.producer for used in job.inputs.values() if used.producer}
        record, sources = audit.records.get(job.id), sources_of(job)
        if record and not record.covers(sources):
            changed = record.changed_sources(sources)
            entry = Acceptance(code=digest_of(sources), changed=changed, reason=reason, time=now(), git=git)
            record.model_copy(update={"accepted": [*record.accepted, entry]}).save(audit.layout.record_path(job.id))
            kept.append(job.id)
    return kept[::-1]
