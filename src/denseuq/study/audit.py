"""An audit sets a study's records against today's settings and code, and `denseuq keep` overrules a change of code."""

import os
from collections.abc import Collection
from functools import cache

from denseuq.config.loading import load_params
from denseuq.errors import InputError, unknown
from denseuq.provenance.environment import git_state, now
from denseuq.provenance.hashing import Hasher, digest_of
from denseuq.provenance.record import Acceptance
from denseuq.provenance.sources import source_file
from denseuq.study.freshness import Freshness, sources_of
from denseuq.study.graph import Graph
from denseuq.study.job import Job
from denseuq.study.layout import HASHER, MEASUREMENTS, PARAMS_FILE, SUMMARIES, History, Layout
from denseuq.study.plan import add_summaries, plan_recorded, plan_runs
from denseuq.study.readme import write_readme
from denseuq.study.settings import load_settings


def chosen_study(study: str | None) -> str:
    """Return the study that was named, or else the one that params.yaml names."""
    if not PARAMS_FILE.exists():
        raise InputError(f"no {PARAMS_FILE} here; run this in the folder that holds the Snakefile")
    return load_params(PARAMS_FILE, {"study": study} if study else {}).study


class Audit:
    """Its `published` gives the commit of each job that is pinned to one, and `stale` why each stale job is so."""

    def __init__(self, study: str, hasher: Hasher) -> None:
        self.layout = Layout(study)
        self.content = cache(hasher.content)
        self.history = History(self.layout)
        self.records = self.history.latest
        if not self.records:
            raise InputError(f"{self.layout.results}: holds no provenance records; run the study first")
        self.publication = self.layout.publication()
        commits = {job: self.publication.commit_of(record) for job, record in self.records.items()}
        self.published = {job: commit for job, commit in commits.items() if commit}
        unpublished = [record for job, record in self.records.items() if job not in self.published]
        if any(record.stage in MEASUREMENTS for record in unpublished):
            # Published tables do not hold that result.
            self.published = {job: commit for job, commit in self.published.items() if not job.startswith(SUMMARIES)}

        kept_maps = any(record.stage == "decompose" and record.kept for record in self.records.values())
        params, self._selection = load_settings(PARAMS_FILE, {"study": study, "keep_maps": kept_maps})
        runs = [record for record in unpublished if record.stage in ("train", *MEASUREMENTS)]
        self.graph = plan_recorded(params, runs)
        summaries = Graph(params)
        figures = self.records.get("figures/all")
        add_summaries(summaries, hasher, pictured=figures.inputs if figures else ())
        self.graph.jobs |= {name: job for name, job in summaries.jobs.items() if name not in self.published}

        reasons = Freshness(self.graph, hasher, check_files=False).reasons
        self.stale = {name: reason for name, reason in reasons.items() if name in self.records}
        dropped = (record.job for record in runs if record.job not in self.graph.jobs)
        self.stale |= dict.fromkeys(dropped, f"{PARAMS_FILE} no longer has this run")

    def planned(self) -> dict[str, Job]:
        """Return the jobs that params.yaml asks for, less those that are published."""
        return plan_runs(self.graph.params, self._selection).jobs

    def not_run(self) -> list[str]:
        """Return the evaluations that params.yaml asks for and that have no record."""
        return [job.name for job in self.planned().values() if job.stage == "evaluate" and job.id not in self.records]


def keep(study: str, stages: Collection[str], reason: str) -> tuple[list[str], list[str]]:
    """Let the results of these stages, or of all, stand under the code as it is now.

    That never covers changed settings or data. Return the jobs that were kept, and the files that had changed.
    """
    if not reason.strip():
        raise InputError("--reason: say why the change does not affect the results")
    audit = Audit(study, HASHER)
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
    write_readme(graph.layout)
    return kept_jobs, sorted(map(_file_name, changed_modules))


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
    """Return a module's file, or its name if it no longer has one."""
    path = source_file(module)
    return os.path.relpath(path) if path else module
