"""denseuq verify: are a study's files what its records say, and do its tables follow from them?"""

import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from denseuq.provenance.hashing import Content, Hasher, files_below
from denseuq.provenance.record import Record, RecordedOutput
from denseuq.study.audit import Audit
from denseuq.study.freshness import first_few, other_settings_or_data
from denseuq.study.layout import STAGES, Layout
from denseuq.study.recomputing import first_other_line, first_other_number, recomputed
from denseuq.work import grouped

# What a study is published without.
UNPUBLISHED = ("runs", "maps", "figures", "report.html")


@dataclass
class Verdict:
    intact: int = 0
    recomputed: int = 0
    problems: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def verify(study: str, *, publishing: bool = False) -> Verdict:
    """When `publishing`, earlier results may have been deleted, but none may rest on one that has been replaced."""
    verdict = Verdict()
    with tempfile.TemporaryDirectory() as scratch:
        # A memo of its own: every byte is read, but only once.
        hasher = Hasher(Path(scratch, "hashes"))
        audit = Audit(study, hasher)
        for record in audit.records.values():
            _check_outputs(record, audit, hasher, verdict)
            _check_inputs(record, audit, hasher, verdict)
        withdrawn = () if publishing else audit.layout.publication().jobs - audit.records.keys()
        verdict.problems += [f"missing: {audit.layout.record_path(job)}" for job in withdrawn]
        if publishing:
            verdict.problems += _superseded(audit)
        else:
            verdict.unchecked += _superseded(audit)
        _check_for_unrecorded(audit, verdict)
        verdict.problems += [f"out of date: {_place(audit.records[job])} ({why})" for job, why in audit.stale.items()]
        verdict.notes += _publication_notes(audit)
        _note_what_was_kept(audit, verdict)
        by_task = grouped(audit.not_run(), lambda name: name.partition("/")[0])
        verdict.notes += [f"not run: {first_few(names)}" for names in by_task.values()]
        _recompute(audit, hasher, Path(scratch, "recomputed"), verdict)
    verdict.problems, verdict.unchecked = sorted(set(verdict.problems)), sorted(set(verdict.unchecked))
    return verdict


def _place(record: Record) -> str:
    return next(iter(record.outputs.values())).path if record.kept else record.job


def _publication_notes(audit: Audit) -> Iterator[str]:
    unlike_today = other_settings_or_data(audit.graph)
    for commit, count in Counter(audit.published.values()).items():
        jobs = [job for job, pinned_to in audit.published.items() if pinned_to == commit]
        ran_at = sorted({git.commit[:7] for job in jobs if (git := audit.records[job].git) and git.commit != commit})
        yield f"published at commit {commit} (jobs: {count})"
        if ran_at:
            yield f"  its jobs ran at {', '.join(ran_at)}, and were current or kept at that commit"
        if moved := sum(map(audit.code_has_moved_on, jobs)):
            yield f"  the code has moved on since (jobs: {moved})"
        if other := sum(job in unlike_today or job not in audit.graph.jobs for job in jobs):
            yield f"  the settings or the data have moved on since (jobs: {other})"
    if audit.published and (since := len(audit.records) - len(audit.published)):
        yield f"not published, and so held to today's code (jobs: {since})"
    if unpinned := sorted(audit.layout.publication().jobs & audit.records.keys() - audit.published.keys()):
        yield f"changed since they were published: {first_few(unpinned)}"


def _superseded(audit: Audit) -> Iterator[str]:
    """Published results whose weights, or other kept input, have been made again with other bytes."""
    for record in map(audit.records.__getitem__, audit.published):
        for used in record.inputs.values():
            producer = audit.records.get(used.producer or "")
            if producer and producer.kept and all(used.sha256 != made.sha256 for made in producer.outputs.values()):
                yield f"superseded: {_place(record)} was made from an earlier {used.path}"


def _note_what_was_kept(audit: Audit, verdict: Verdict) -> None:
    reasons = Counter(record.accepted[-1].reason for record in audit.records.values() if record.accepted)
    for reason, count in reasons.items():
        verdict.notes.append(f"kept on purpose after a code change (jobs: {count}): {reason}")


def _check_outputs(record: Record, audit: Audit, hasher: Hasher, verdict: Verdict) -> None:
    for output in record.outputs.values() if record.kept else ():
        path = Path(output.path)
        content, whole = hasher.content(path), Path(*path.parts[:3])
        if content and content.sha256 == output.sha256:
            verdict.intact += 1
        elif content:
            verdict.problems += _differences(output, content)
        elif not whole.exists() and (path.parts[0] == "data" or whole.name in (*UNPUBLISHED, "statistics")):
            verdict.unchecked.append(f"not on this machine: {whole.as_posix()}")
        elif record.job in audit.published and (path.parts[0] == "data" or whole.name in UNPUBLISHED):
            verdict.unchecked.append(f"not on this machine: the published part of {whole.as_posix()}")
        else:
            verdict.problems.append(f"missing: {output.path}")


def _check_inputs(record: Record, audit: Audit, hasher: Hasher, verdict: Verdict) -> None:
    for used in record.inputs.values():
        if used.producer:
            if used.producer not in audit.records:
                verdict.problems.append(f"missing: {audit.layout.record_path(used.producer)}")
        elif (raw := hasher.content(Path(used.path))) is None:
            verdict.unchecked.append(f"not on this machine: {used.path}")
        elif raw.sha256 != used.sha256 and record.job in audit.published:
            verdict.unchecked.append(f"not on this machine: {used.path} as the published study read it")
        elif raw.sha256 != used.sha256:
            verdict.problems.append(f"edited: {used.path} (the data that {record.job} read)")


def _differences(output: RecordedOutput, content: Content) -> Iterator[str]:
    if output.files is None or content.files is None:
        yield f"edited: {output.path}"
        return
    for name in output.files | content.files:
        if output.files.get(name) != content.files.get(name):
            what = "missing" if name not in content.files else "edited" if name in output.files else "added"
            yield f"{what}: {output.path}/{name}"


def _check_for_unrecorded(audit: Audit, verdict: Verdict) -> None:
    """Files that lie where jobs write, and that no record vouches for."""
    results, patterns = audit.layout.results, Layout(audit.layout.study).outputs
    places = {path.parts[2] for stage in STAGES for path in patterns(stage).values() if path.is_relative_to(results)}
    recorded = {Path(output.path) for record in audit.records.values() for output in record.outputs.values()}
    # A run without keep_maps takes over the record, and leaves the maps that an earlier run kept.
    keeping = Layout(audit.layout.study, keep_maps=True)
    left = {keeping.outputs(*job.split("/", 1))["maps"] for job in audit.records if job.startswith("decompose/")}
    for path in files_below(results).values():
        if path.parts[2] not in places or not recorded.isdisjoint([path, *path.parents]):
            continue
        if path in left:
            verdict.unchecked.append(f"left by an earlier run with keep_maps: {path.as_posix()}")
        else:
            verdict.problems.append(f"no record: {path.as_posix()}")


def _recompute(audit: Audit, hasher: Hasher, scratch: Path, verdict: Verdict) -> None:
    record = audit.records.get("tables/all")
    if record is None:
        verdict.problems.append(f"missing: {audit.layout.record_path('tables/all')}")
        return
    if record.job in audit.stale:
        verdict.unchecked.append("not recomputed: the tables, since they are out of date")
        return
    contents = {used.sha256: hasher.content(Path(used.path)) for used in record.inputs.values()}
    if any(content is None or content.sha256 != sha256 for sha256, content in contents.items()):
        verdict.unchecked.append("not recomputed: the tables, since their statistics are absent or have changed")
        return
    # Later code must give every published number, but may word and lay out the tables in its own way.
    later_code, metrics = audit.code_has_moved_on(record.job), Path(record.outputs["metrics"].path)
    for stored, fresh in recomputed(record, audit.layout.results, scratch):
        wrong = (first_other_number if later_code and stored == metrics else first_other_line)(stored, fresh)
        if wrong is None:
            verdict.recomputed += 1
        elif later_code and stored != metrics:
            verdict.unchecked.append(f"not recomputed: {stored}, which today's code writes in another way")
        else:
            verdict.problems.append(f"wrong: {stored}, line {wrong[0]}; the statistics give: {wrong[1]}")
