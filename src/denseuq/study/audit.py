"""A study as its records describe it, set against today's settings and code."""

from denseuq.config.loading import load_params, load_study
from denseuq.errors import InputError
from denseuq.provenance.hashing import Hasher
from denseuq.study.freshness import Freshness
from denseuq.study.job import Job
from denseuq.study.layout import MEASUREMENTS, PARAMS_FILE, Layout
from denseuq.study.plan import add_summaries, plan_recorded, plan_runs


def chosen_study(study: str | None) -> str:
    if not PARAMS_FILE.exists():
        raise InputError(f"no {PARAMS_FILE} here; run this in the folder that holds the Snakefile")
    return load_params(PARAMS_FILE, {"study": study} if study else {}).study


class Audit:
    def __init__(self, study: str, hasher: Hasher) -> None:
        self.layout = Layout(study)
        self.records = {record.job: record for record in self.layout.records()}
        if not self.records:
            raise InputError(f"{self.layout.results}: holds no provenance records; run the study first")
        runs = [record for record in self.records.values() if record.stage in ("train", *MEASUREMENTS)]
        kept_maps = any(record.stage == "decompose" and record.kept for record in self.records.values())
        self.graph = plan_recorded(load_params(PARAMS_FILE, {"study": study, "keep_maps": kept_maps}), runs)
        figures = self.records.get("figures/all")
        add_summaries(self.graph, hasher, pictured=figures.inputs if figures else ())
        reasons = Freshness(self.graph, hasher, check_files=False).reasons
        self.outdated = {name: reason for name, reason in reasons.items() if name in self.records} | {
            record.job: f"{PARAMS_FILE} no longer has this run" for record in runs if record.job not in self.graph.jobs
        }

    def planned(self) -> dict[str, Job]:
        return plan_runs(*load_study(PARAMS_FILE, {"study": self.layout.study})).jobs

    def not_run(self) -> list[str]:
        """The evaluations that params.yaml asks for and that have no record."""
        return [job.name for job in self.planned().values() if job.stage == "evaluate" and job.id not in self.records]
