"""denseuq keep: let results stand although the code behind them has changed, if rehearsals bear that out."""

import sys
import tempfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from denseuq.errors import InputError, Stopped, unknown
from denseuq.provenance.environment import computes_as_it_did, git_state, now
from denseuq.provenance.fingerprint import differences
from denseuq.provenance.hashing import Hasher, digest_of
from denseuq.provenance.record import Acceptance, Record
from denseuq.study.audit import Audit
from denseuq.study.freshness import Freshness, first_few, sources_of
from denseuq.study.graph import Graph
from denseuq.study.job import Job
from denseuq.study.layout import HASH_MEMO, SUMMARIES
from denseuq.study.rehearsal import Rehearsals
from denseuq.work import progress


@dataclass
class Outcome:
    kept: dict[str, bool] = field(default_factory=dict)  # by job: whether it was checked
    refused: dict[str, str] = field(default_factory=dict)  # by job: why
    left: list[str] = field(default_factory=list)  # they rest on a refused job, or on other settings or data


def keep(study: str, stages: Collection[str], reason: str) -> Outcome:
    """It holds for the code as it is now, and never covers changed settings or data."""
    if not reason.strip():
        raise InputError("--reason: say why the change does not affect the results")
    sys.path.insert(0, str(Path.cwd()))  # where jobs find plugins
    hasher, git, outcome = Hasher(HASH_MEMO), git_state(), Outcome()
    audit = Audit(study, hasher)
    graph = audit.graph
    # The planned ones too: features that took an hour may have no result resting on them yet.
    graph.jobs |= {name: job for name, job in audit.planned().items() if name not in graph.jobs}
    stale_anyway = Freshness(graph, hasher, check_files=False, check_code=False).reasons
    jobs, fallen = _with_all_they_rest_on(graph, stages), set[str]()
    from_elsewhere = _made_elsewhere(jobs, audit.records)
    with tempfile.TemporaryDirectory() as scratch:
        rehearsals = Rehearsals(graph, Path(scratch))
        for job in progress(jobs, "checking", len(jobs)):
            record, sources = audit.records.get(job.id), sources_of(job)
            if job.needs & fallen:
                fallen.add(job.id)
            if record is None or record.covers(sources):
                continue
            checked = record.fingerprint is not None
            if job.id in fallen or (checked and job.id in stale_anyway):
                outcome.left.append(job.id)
            elif checked and (objection := _objection(job, record, rehearsals, job.id not in from_elsewhere)):
                outcome.refused[job.id] = objection
                fallen.add(job.id)
            else:
                code, changed = digest_of(sources.code), record.changed_sources(sources)
                entry = Acceptance(code=code, changed=changed, reason=reason, time=now(), git=git, checked=checked)
                record.model_copy(update={"accepted": [*record.accepted, entry]}).save(graph.layout.record_path(job.id))
                outcome.kept[job.id] = checked
    return outcome


def _with_all_they_rest_on(graph: Graph, stages: Collection[str]) -> list[Job]:
    """The jobs of these stages, or of all. A result stands only if all that it was made from stands too."""
    known = {job.stage for job in graph.jobs.values()} - {"download", *SUMMARIES}
    for stage in set(stages) - known:
        raise unknown("stage", stage, known)
    chosen = graph.with_all_they_need(job.id for job in graph.jobs.values() if job.stage in (stages or known))
    return [job for job in graph.jobs.values() if job.id in chosen and job.stage in known]


def _made_elsewhere(jobs: list[Job], records: Mapping[str, Record]) -> set[str]:
    """Those that another kind of machine made, or that rest on what one made."""
    found: set[str] = set()
    for job in jobs:
        if job.needs & found or (job.id in records and not computes_as_it_did(records[job.id])):
            found.add(job.id)
    return found


def _objection(job: Job, record: Record, rehearsals: Rehearsals, same_machine: bool) -> str | None:
    rehearsals.discard_other_methods(job)
    try:
        changed = differences(record.fingerprint or {}, rehearsals.fingerprint(job), same_machine=same_machine)
    except Stopped:
        raise
    except Exception as error:  # the new code may fail in any way
        return f"it could not be checked: {error}"
    return f"the new code gives other values of {first_few(changed)}" if changed else None
