"""An audit sets a study's records against today's settings and code."""

from denseuq.config.loading import load_params
from denseuq.errors import InputError
from denseuq.provenance.hashing import Hasher
from denseuq.study.freshness import Freshness
from denseuq.study.graph import Graph
from denseuq.study.job import Job
from denseuq.study.layout import MEASUREMENTS, PARAMS_FILE, SUMMARIES, History, Layout
from denseuq.study.plan import add_summaries, plan_recorded, plan_runs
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
