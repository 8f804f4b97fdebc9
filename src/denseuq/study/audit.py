"""A study as its records describe it, set against today's settings and code."""

from collections.abc import Iterator
from pathlib import Path

from denseuq.config.loading import load_params
from denseuq.errors import InputError
from denseuq.provenance.hashing import Hasher
from denseuq.provenance.record import Record
from denseuq.study.freshness import Freshness
from denseuq.study.layout import PARAMS_FILE, SUMMARIES, Layout
from denseuq.study.plan import add_summaries, plan_recorded


def chosen_study(study: str | None) -> str:
    if not PARAMS_FILE.exists():
        raise InputError(f"no {PARAMS_FILE} here; run this in the folder that holds the Snakefile")
    return load_params(PARAMS_FILE, {"study": study} if study else {}).study


class Audit:
    def __init__(self, study: str, hasher: Hasher) -> None:
        self.layout = Layout(study)
        every = {record.job: record for record in self.layout.records()}
        if not every:
            raise InputError(f"{self.layout.results}: holds no provenance records; run the study first")
        # A record that no summary rests on, and whose files the user has deleted, describes nothing.
        self.records: dict[str, Record] = {}
        for record in every.values():
            if record.stage in SUMMARIES or (
                record.kept and any(Path(o.path).exists() for o in record.outputs.values())
            ):
                self.records |= {found.job: found for found in _with_ancestors(record, every)}

        runs = [record for record in self.records.values() if record.stage in ("train", "evaluate")]
        kept_maps = any(record.stage == "decompose" and record.kept for record in self.records.values())
        self.graph = plan_recorded(load_params(PARAMS_FILE, {"study": study, "keep_maps": kept_maps}), runs)
        add_summaries(self.graph, hasher)
        reasons = Freshness(self.graph, hasher, check_files=False).reasons
        self.outdated = {name: reason for name, reason in reasons.items() if name in self.records} | {
            record.job: f"{PARAMS_FILE} no longer has this run" for record in runs if record.job not in self.graph.jobs
        }


def _with_ancestors(record: Record, every: dict[str, Record]) -> Iterator[Record]:
    yield record
    for used in record.inputs.values():
        if used.producer in every:
            yield from _with_ancestors(every[used.producer], every)
