"""A study as its records describe it, set against today's settings and code."""

from denseuq.config.loading import load_params, load_study
from denseuq.errors import InputError
from denseuq.provenance.hashing import Hasher
from denseuq.study.freshness import Freshness, sources_of
from denseuq.study.graph import Graph
from denseuq.study.job import Job
from denseuq.study.layout import MEASUREMENTS, PARAMS_FILE, SUMMARIES, Layout
from denseuq.study.plan import add_summaries, plan_recorded, plan_runs


def chosen_study(study: str | None) -> str:
    if not PARAMS_FILE.exists():
        raise InputError(f"no {PARAMS_FILE} here; run this in the folder that holds the Snakefile")
    return load_params(PARAMS_FILE, {"study": study} if study else {}).study


class Audit:
    """`published` gives the commit of each job that is pinned to one, and `stale` the reason of each that is stale."""

    def __init__(self, study: str, hasher: Hasher) -> None:
        self.layout = Layout(study)
        self.records = {record.job: record for record in self.layout.records()}
        if not self.records:
            raise InputError(f"{self.layout.results}: holds no provenance records; run the study first")
        self.published = self.layout.publication().commits_of(self.records.values())
        runs = [record for record in self.records.values() if record.stage in ("train", *MEASUREMENTS)]
        if any(record.job not in self.published for record in runs if record.stage in MEASUREMENTS):
            # Published tables do not hold that result.
            self.published = {job: commit for job, commit in self.published.items() if not job.startswith(SUMMARIES)}

        kept_maps = any(record.stage == "decompose" and record.kept for record in self.records.values())
        params = load_params(PARAMS_FILE, {"study": study, "keep_maps": kept_maps})
        self.graph, summaries, figures = plan_recorded(params, runs), Graph(params), self.records.get("figures/all")
        add_summaries(summaries, hasher, pictured=figures.inputs if figures else ())
        self.graph.jobs |= summaries.jobs
        reasons = Freshness(self.graph, hasher, check_files=False, published=self.published).reasons
        dropped = (record.job for record in runs if record.job not in self.graph.jobs | self.published)
        self.stale = {name: reason for name, reason in reasons.items() if name in self.records}
        self.stale |= dict.fromkeys(dropped, f"{PARAMS_FILE} no longer has this run")

    def code_has_moved_on(self, job: str) -> bool:
        return job in self.graph.jobs and not self.records[job].covers(sources_of(self.graph.jobs[job]))

    def planned(self) -> dict[str, Job]:
        return plan_runs(*load_study(PARAMS_FILE, {"study": self.layout.study})).jobs

    def not_run(self) -> list[str]:
        """The evaluations that params.yaml asks for and that have no record."""
        return [job.name for job in self.planned().values() if job.stage == "evaluate" and job.id not in self.records]
