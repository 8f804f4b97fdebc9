"""`denseuq verify` checks a study's files against its records, and `denseuq publish` pins a study that passes."""

import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from denseuq.errors import InputError
from denseuq.provenance.environment import committed_json, git_state, run_git
from denseuq.provenance.hashing import Content, Hasher, files_below
from denseuq.provenance.publication import Publication, committed_publications
from denseuq.provenance.record import SOURCES_FOLDER, DamagedSources, Record, RecordedOutput
from denseuq.study.audit import Audit
from denseuq.study.freshness import code_has_moved_on, first_few
from denseuq.study.layout import STAGES, History, Layout
from denseuq.study.readme import has_its_inputs, is_generated, read_notes, readme_text, without_latex, write_readme
from denseuq.study.recomputing import compare_page, compare_tables
from denseuq.work import grouped

# What a study is published without.
UNPUBLISHED = ("runs", "maps", "figures", "plots", "report.html")


@dataclass
class Verdict:
    intact: int = 0
    recomputed: int = 0
    problems: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def verify(study: str, *, publishing: bool = False) -> Verdict:
    """Check a study's files and pins, and recompute its tables.

    When `publishing`, earlier results may have been deleted, but none may rest on one that has been replaced. The
    page is then not checked, since it is about to be written again.
    """
    verdict = Verdict()
    with tempfile.TemporaryDirectory() as scratch:
        try:
            # A memo of its own: every byte is read, but only once.
            audit = Audit(study, Hasher(Path(scratch, "hashes")))
        except DamagedSources as damage:
            return Verdict(problems=[str(damage)])
        for record in audit.records.values():
            _check_outputs(record, audit, verdict)
            _check_inputs(record, audit, verdict)
        if publishing:
            verdict.problems += _superseded(audit)
        else:
            verdict.unchecked += _superseded(audit)
            withdrawn = audit.publication.jobs - audit.records.keys()
            verdict.problems += [f"missing: {audit.layout.record_path(job)}" for job in withdrawn]
        _check_for_unrecorded(audit, verdict)
        _check_pins(audit, verdict)
        verdict.problems += [f"out of date: {_place(audit.records[job])} ({why})" for job, why in audit.stale.items()]
        verdict.notes += _notes(audit)
        _recompute(audit, Path(scratch, "recomputed"), verdict, with_the_page=not publishing)
    verdict.problems = sorted(set(verdict.problems))
    verdict.unchecked = sorted(set(verdict.unchecked))
    return verdict


def publish(study: str) -> str:
    """Pin a study to the commit that is checked out, and return that. Results that were pinned stay with theirs."""
    git = git_state()
    layout = Layout(study)
    if git is None or git.dirty:
        raise InputError("a study is pinned to a commit; commit the code and params.yaml to Git first")
    if problems := verify(study, publishing=True).problems:
        raise InputError(f"{layout.results} cannot be published; its first problem is {problems[0]}")
    read_notes(study)  # so that a slip in them stops this before anything is pinned
    history = History(layout)
    records = [*history.earlier, *history.latest.values()]
    publication = layout.publication().renewed(records, git.commit)
    publication.save(layout.publication_path)
    for record in history.earlier:
        if not publication.commit_of(record):  # a rebuild at the same commit has taken its place
            layout.earlier_record_path(record.job, git.commit).unlink()
    needed = {record.sources_name for record in records}
    for path in (layout.provenance / SOURCES_FOLDER).glob("*.json"):
        if path.stem not in needed:
            path.unlink()
    write_readme(layout)
    return git.commit


def _place(record: Record) -> str:
    """Return how a message names a job's result."""
    return next(iter(record.outputs.values())).path if record.kept else record.job


def _notes(audit: Audit) -> Iterator[str]:
    """Yield what a reader should know, although it is no problem."""
    for commit, jobs in grouped(audit.published, audit.published.__getitem__).items():
        records = [audit.records[job] for job in jobs]
        yield f"published at commit {commit} (jobs: {len(jobs)})"
        if ran_at := sorted({record.git.commit[:7] for record in records if record.git} - {commit[:7]}):
            yield f"  its jobs ran at {', '.join(ran_at)}, and were current or kept at that commit"
        if moved := sum(map(code_has_moved_on, records)):
            yield f"  the code has moved on since (jobs: {moved})"
    if 0 < len(audit.published) < len(audit.records):
        yield f"not published, and so held to today's code (jobs: {len(audit.records) - len(audit.published)})"
    rebuilt = {record.job for record in audit.history.earlier}
    if unpinned := sorted((audit.publication.jobs & audit.records.keys()) - audit.published.keys() - rebuilt):
        yield f"changed since they were published: {first_few(unpinned)}"
    reasons = Counter(record.accepted[-1].reason for record in audit.records.values() if record.accepted)
    for reason, count in reasons.items():
        yield f"kept on purpose after a code change (jobs: {count}): {reason}"
    for names in grouped(audit.not_run(), lambda name: name.partition("/")[0]).values():
        yield f"not run: {first_few(names)}"


def _superseded(audit: Audit) -> Iterator[str]:
    """Yield the published results whose weights, or other kept input, have been made again with other bytes."""
    for job in audit.published:
        for used in audit.records[job].inputs.values():
            latest = audit.records.get(used.producer or "")
            if latest and latest.kept and not audit.history.producer_of(used):
                yield f"superseded: {_place(audit.records[job])} was made from an earlier {used.path}"


def _check_pins(audit: Audit, verdict: Verdict) -> None:
    """Check that Git knows each pinned commit, and that no pinned record was rewritten."""
    path = audit.layout.publication_path
    if not audit.publication.commits:
        return
    for record in audit.history.earlier:
        if not audit.publication.commit_of(record):
            verdict.problems.append(f"edited: the published record of {record.job}")
    committed = dict(committed_publications(path))
    named = {record.git.commit for record in audit.records.values() if record.git}
    named |= {commit for publication in (audit.publication, *committed.values()) for commit in publication.commits}
    known = {commit for commit in named if run_git("cat-file", "-e", f"{commit}^{{commit}}") is not None}
    # A repository that knows none of them was started from a copy of the files.
    has_the_history = bool(known) and run_git("rev-parse", "--is-shallow-repository") == "false"
    for commit in audit.publication.commits.keys() - known:
        if has_the_history or not re.fullmatch(r"(?!0+$)[0-9a-f]{40,64}", commit):
            verdict.problems.append(f"no such commit: {commit}, which {path} names")
    if not has_the_history:
        verdict.unchecked.append(f"not checked: the commits and the history of {path}, which Git does not have here")
    verdict.problems += _rewritten(audit, committed)


def _rewritten(audit: Audit, committed: Mapping[str, Publication]) -> Iterator[str]:
    """Yield the records that were committed with another hash, although their job has not run again since."""
    for commit, earlier in committed.items():
        for job in audit.records.keys() & audit.publication.jobs_pinned_otherwise_in(earlier):
            path = audit.layout.record_path(job)
            if committed_json(commit, path).get("finished") == audit.records[job].finished:
                yield f"rewritten: {path} is not as it was published in {commit[:7]}"


def _check_outputs(record: Record, audit: Audit, verdict: Verdict) -> None:
    """Check that the results of a job are as it wrote them."""
    if not record.kept:
        return
    for output in record.outputs.values():
        path = Path(output.path)
        content = audit.content(path)
        whole = Path(*path.parts[:3])  # such as results/<study>/runs
        is_left_out_of_git = path.parts[0] == "data" or whole.name in UNPUBLISHED
        lacks_only_latex = content and output.files and content.files == without_latex(output.files)
        if content and content.sha256 == output.sha256:
            verdict.intact += 1
        elif lacks_only_latex and record.job in audit.published:
            verdict.intact += 1
            verdict.unchecked.append(f"not on this machine: the LaTeX files in {output.path}")
        elif content:
            verdict.problems += _differences(output, content)
        elif not whole.exists() and (is_left_out_of_git or whole.name == "statistics"):
            verdict.unchecked.append(f"not on this machine: {whole.as_posix()}")
        elif record.job in audit.published and is_left_out_of_git:
            verdict.unchecked.append(f"not on this machine: the published part of {whole.as_posix()}")
        else:
            verdict.problems.append(f"missing: {output.path}")


def _check_inputs(record: Record, audit: Audit, verdict: Verdict) -> None:
    """Check that each input of a job has a record or, if it is raw data, is as the job read it."""
    for used in record.inputs.values():
        if used.producer:
            if used.producer not in audit.records:
                verdict.problems.append(f"missing: {audit.layout.record_path(used.producer)}")
            continue
        raw = audit.content(Path(used.path))
        if raw is None:
            verdict.unchecked.append(f"not on this machine: {used.path}")
        elif raw.sha256 != used.sha256 and record.job in audit.published:
            verdict.unchecked.append(f"not on this machine: {used.path} as the published study read it")
        elif raw.sha256 != used.sha256:
            verdict.problems.append(f"edited: {used.path} (the data that {record.job} read)")


def _differences(output: RecordedOutput, content: Content) -> Iterator[str]:
    """Yield the files of an output that are not as its record says."""
    if output.files is None or content.files is None:
        yield f"edited: {output.path}"
        return
    for name in output.files | content.files:
        if name not in content.files:
            yield f"missing: {output.path}/{name}"
        elif name not in output.files:
            yield f"added: {output.path}/{name}"
        elif output.files[name] != content.files[name]:
            yield f"edited: {output.path}/{name}"


def _check_for_unrecorded(audit: Audit, verdict: Verdict) -> None:
    """Look for files that lie where jobs write, and that no record vouches for."""
    results = audit.layout.results
    patterns = [path for stage in STAGES for path in audit.layout.outputs(stage).values()]
    places = {path.parts[2] for path in patterns if path.is_relative_to(results)}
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


def _recompute(audit: Audit, scratch: Path, verdict: Verdict, *, with_the_page: bool) -> None:
    """Check that the tables follow from the statistics, and the page from the tables."""
    record = audit.records.get("tables/all")
    if record is None:
        verdict.problems.append(f"missing: {audit.layout.record_path('tables/all')}")
        return
    if record.job in audit.stale:
        verdict.unchecked.append("not recomputed: the tables, since they are out of date")
        return
    if not has_its_inputs(record, audit.content):
        verdict.unchecked.append("not recomputed: the tables, since their statistics are absent or have changed")
        return
    for stored, found in compare_tables(record, audit.layout.results, scratch, code_has_moved_on(record)):
        if found.wrong_line:
            verdict.problems.append(f"wrong: {stored}, line {found.wrong_line}; the statistics give: {found.expected}")
        elif found.reworded:
            verdict.unchecked.append(
                f"not recomputed: some of {stored}, which today's code writes in another way (lines: {found.reworded})"
            )
        else:
            verdict.recomputed += 1
    # The page quotes the tables and the manifests, so it can be written only if they are intact.
    if with_the_page and not verdict.problems:
        _check_the_page(audit.layout, verdict)


def _check_the_page(layout: Layout, verdict: Verdict) -> None:
    """Check that the study's page, if it has one, quotes the tables as they are."""
    if not is_generated(layout.readme):
        return
    found = compare_page(layout.readme, readme_text(layout))
    if found.wrong_line:
        verdict.problems.append(f"wrong: {layout.readme}, line {found.wrong_line}; the tables give: {found.expected}")
    elif found.reworded:
        verdict.unchecked.append(
            f"not recomputed: some of {layout.readme}, which today's code and notes write in another way "
            f"(lines: {found.reworded})"
        )
