"""denseuq verify: are a study's files what its records say, and do its tables follow from them?"""

import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

from denseuq.provenance.hashing import Content, Hasher
from denseuq.provenance.record import Record, RecordedOutput
from denseuq.study.audit import Audit
from denseuq.study.stages.tables import write_summary


@dataclass
class Verdict:
    intact: int = 0
    recomputed: int = 0
    problems: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def verify(study: str) -> Verdict:
    verdict = Verdict()
    with tempfile.TemporaryDirectory() as scratch:
        # A memo of its own: every byte is read, but only once.
        hasher = Hasher(Path(scratch, "hashes"))
        audit = Audit(study, hasher)
        for record in audit.records.values():
            _check_files(record, audit, hasher, verdict)
        kept = Counter(record.accepted[-1].reason for record in audit.records.values() if record.accepted)
        verdict.notes += [f"kept on purpose after a code change (jobs: {n}): {reason}" for reason, n in kept.items()]
        verdict.problems += [
            f"out of date: {_place(audit.records[job])} ({why})" for job, why in audit.outdated.items()
        ]
        verdict.notes += [f"not run: {name}" for name in audit.not_run()]
        _recompute(audit, hasher, Path(scratch), verdict)
    verdict.problems, verdict.unchecked = sorted(set(verdict.problems)), sorted(set(verdict.unchecked))
    return verdict


def _place(record: Record) -> str:
    return next(iter(record.outputs.values())).path if record.kept else record.job


def _check_files(record: Record, audit: Audit, hasher: Hasher, verdict: Verdict) -> None:
    for output in record.outputs.values() if record.kept else ():
        content = hasher.content(Path(output.path))
        if content is None and (whole := _absent_whole(Path(output.path))):
            verdict.unchecked.append(f"not on this machine: {whole.as_posix()}")
        elif content is None:
            verdict.problems.append(f"missing: {output.path}")
        elif content.sha256 != output.sha256:
            verdict.problems += _differences(output, content)
        else:
            verdict.intact += 1
    for used in record.inputs.values():
        if used.producer and used.producer not in audit.records:
            verdict.problems.append(f"missing: {audit.layout.record_path(used.producer)}")
        elif used.producer is None and (raw := hasher.content(Path(used.path))) is None:
            verdict.unchecked.append(f"not on this machine: {used.path}")
        elif used.producer is None and raw and raw.sha256 != used.sha256:
            verdict.problems.append(f"edited: {used.path} (the data that {record.job} read)")


def _absent_whole(path: Path) -> Path | None:
    """The folder or page that `path` belongs to, if that is absent and is among what Git may lack."""
    whole = Path(*path.parts[:3])
    optional = path.parts[0] == "data" or whole.name in ("runs", "maps", "statistics", "figures", "report.html")
    return whole if optional and not whole.exists() else None


def _differences(output: RecordedOutput, content: Content) -> Iterator[str]:
    if output.files is None or content.files is None:
        yield f"edited: {output.path}"
        return
    for name in output.files | content.files:
        if output.files.get(name) != content.files.get(name):
            what = "missing" if name not in content.files else "edited" if name in output.files else "added"
            yield f"{what}: {output.path}/{name}"


def _recompute(audit: Audit, hasher: Hasher, scratch: Path, verdict: Verdict) -> None:
    record = audit.records.get("tables/all")
    if record is None:
        verdict.problems.append(f"missing: {audit.layout.record_path('tables/all')}")
        return
    if record.job in audit.outdated:
        verdict.unchecked.append("not recomputed: the tables, since they are out of date")
        return
    contents = {used.sha256: hasher.content(Path(used.path)) for used in record.inputs.values()}
    if any(content is None or content.sha256 != sha256 for sha256, content in contents.items()):
        verdict.unchecked.append("not recomputed: the tables, since their statistics are absent or have changed")
        return
    folder = scratch / "recomputed"
    outputs = {role: folder / Path(output.path).name for role, output in record.outputs.items()}
    write_summary({role: Path(used.path) for role, used in record.inputs.items()}, record.params, outputs)
    for fresh in (path for path in folder.rglob("*") if path.is_file()):
        stored = audit.layout.results / fresh.relative_to(folder)
        if stored.exists():
            lines = zip_longest(fresh.read_bytes().splitlines(), stored.read_bytes().splitlines(), fillvalue=b"")
            wrong = next(((number, ours) for number, (ours, theirs) in enumerate(lines, 1) if ours != theirs), None)
            verdict.recomputed += wrong is None
            if wrong:
                verdict.problems.append(f"wrong: {stored}, line {wrong[0]}; the statistics give: {wrong[1].decode()}")
