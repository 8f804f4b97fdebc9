"""Running one job, and recording what it did."""

import logging
import os
import sys
import time
from importlib import import_module
from pathlib import Path
from typing import Any

from denseuq.errors import InputError
from denseuq.files import remove, remove_partial
from denseuq.provenance.environment import cpu_name, git_state, now, package_versions
from denseuq.provenance.hashing import Content, Hasher
from denseuq.provenance.record import Record, RecordedInput, RecordedOutput
from denseuq.provenance.sources import affects_results
from denseuq.study.freshness import identity, sources_of, why_stale
from denseuq.study.graph import Graph
from denseuq.study.job import Input, Job, Site, Work
from denseuq.study.layout import Layout
from denseuq.study.tracking.entries import experiment_name, run_name

log = logging.getLogger(__name__)


def run_job(job: Job, graph: Graph, hasher: Hasher, site: Site) -> None:
    layout = graph.layout
    started, git, sources = time.monotonic(), git_state(), sources_of(job)
    inputs = {role: _describe_input(used, layout, hasher) for role, used in job.inputs.items()}
    identities = {role: used.identity for role, used in inputs.items()}
    # A cache that is merely rebuilt stays what it was, also under code changes that the user accepted.
    previous = layout.record(job.id)
    same = previous if not job.kept and why_stale(job, previous, identities) is None else None
    paths = {role: used.path for role, used in job.inputs.items()}
    work = Work(
        job.params,
        job.labels,
        paths,
        job.outputs,
        same.identity if same else identity(job, identities),
        site,
    )
    if same and same.pretrained:
        work.facts["pretrained"] = same.pretrained

    log.debug("%s on %d threads, with %s", job.id, site.threads, job.params)
    for path in job.outputs.values():
        remove(path)
        remove_partial(path)
    loaded = set(sys.modules)
    import_module(f"denseuq.study.stages.{job.stage}").run(work)
    if unlisted := [name for name in sys.modules.keys() - loaded if affects_results(name) and name not in sources.code]:
        raise RuntimeError(f"{job.id} ran {unlisted}, so edits there would go unnoticed: add them to its plugins")
    seconds = round(time.monotonic() - started, 2)

    record = Record(
        job=job.id,
        identity=work.identity,
        labels=job.labels,
        params=job.params,
        sources=sources.code,
        inputs=inputs,
        outputs={role: _describe_output(path, hasher) for role, path in job.outputs.items()},
        kept=job.kept,
        finished=now(),
        seconds=seconds,
        threads=site.threads,
        packages=package_versions(),
        cpu=cpu_name(),
        git=git,
        slurm_job_id=os.environ.get("SLURM_JOB_ID"),
        accepted=same.accepted if same else [],
        **_inherited(job, work, layout) | work.facts,
    )
    record.save(layout.record_path(job.id))
    if job.stage == "train":  # only now, so that a kill just before the record costs minutes and not the training
        remove(site.checkpoints / work.run_id)
        remove(site.live)
    log.debug("done in %.1f s", record.seconds)


def _inherited(job: Job, work: Work, layout: Layout) -> dict[str, Any]:
    """The pretrained weights and the MLflow run that the jobs of one run share."""
    if "method" not in job.labels:
        return {}
    producers = [record for used in job.inputs.values() if used.producer and (record := layout.record(used.producer))]
    facts = {key: getattr(p, key) for p in producers for key in ("pretrained", "mlflow") if getattr(p, key)}
    if job.stage == "train":
        names = {"experiment": experiment_name(layout.study), "run_name": run_name(job.labels)}
        facts["mlflow"] = names | {"run_id": work.run_id}
    return facts


def _content(path: Path, hasher: Hasher) -> Content:
    content = hasher.content(path)
    if content is None:
        raise InputError(f"{path}: is missing; run snakemake again to make it")
    return content


def _relative(path: Path) -> str:
    return Path(os.path.relpath(path)).as_posix()


def _describe_input(used: Input, layout: Layout, hasher: Hasher) -> RecordedInput:
    sha256 = _content(used.path, hasher).sha256
    producer = layout.record(used.producer) if used.producer else None
    if producer and sha256 not in (output.sha256 for output in producer.outputs.values()):
        raise InputError(
            f"{used.path}: is not what {producer.job} wrote; restore or delete it, and run snakemake again"
        )
    known_as = producer.identity_of(used.path) if producer else None
    return RecordedInput(path=_relative(used.path), sha256=sha256, identity=known_as or sha256, producer=used.producer)


def _describe_output(path: Path, hasher: Hasher) -> RecordedOutput:
    content = _content(path, hasher)
    # A data set's files are too many to list; its one hash still covers them all.
    files = None if any("/" in name for name in content.files or ()) else content.files
    return RecordedOutput(path=_relative(path), sha256=content.sha256, files=files)
