"""The runner runs one job, and records what it did."""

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
from denseuq.provenance.sources import Sources, affects_results
from denseuq.study.freshness import identity, sources_of, why_stale
from denseuq.study.graph import Graph
from denseuq.study.job import Input, Job, Site, Work
from denseuq.study.layout import SUMMARIES, Layout, read_manifest
from denseuq.study.tracking.entries import experiment_name, run_name

log = logging.getLogger(__name__)


def run_job(job: Job, graph: Graph, hasher: Hasher, site: Site) -> None:
    """Run a job's stage, and write its record."""
    layout = graph.layout
    started = time.monotonic()
    git = git_state()
    sources = sources_of(job)
    inputs = {role: _describe_input(used, layout, hasher) for role, used in job.inputs.items()}
    identities = {role: used.identity for role, used in inputs.items()}
    previous = layout.record(job.id)
    # A cache that is merely rebuilt stays what it was, also under code changes that the user accepted.
    rebuilt = previous if not job.kept and why_stale(job, previous, identities) is None else None
    paths = {role: used.path for role, used in job.inputs.items()}
    work = Work(
        job.params, job.labels, paths, job.outputs, rebuilt.identity if rebuilt else identity(job, identities), site
    )
    if previous and previous.pretrained and (rebuilt or job.id in graph.publication.jobs) and not job.kept:
        work.facts["pretrained"] = previous.pretrained

    log.debug("%s on %d threads, with %s", job.id, site.threads, job.params)
    _run_stage(job, work, sources)
    if job.stage == "prepare" and (manifest := graph.published(f"manifest/{job.name}")):
        _require_the_published_images(work, manifest, same_bytes=bool(graph.own_folder(job.labels["dataset"])))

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
        seconds=round(time.monotonic() - started, 2),
        threads=site.threads,
        packages=package_versions(),
        cpu=cpu_name(),
        git=git,
        slurm_job_id=os.environ.get("SLURM_JOB_ID"),
        accepted=rebuilt.accepted if rebuilt else [],
        **_inherited(job, work, layout) | work.facts,
    )
    commit = previous and graph.publication.commit_of(previous)
    if previous and commit and job.stage not in SUMMARIES:  # the published results were made from that build
        previous.save(layout.earlier_record_path(job.id, commit))
    record.save(layout.record_path(job.id))
    if job.stage == "train":  # only now, so that a kill just before the record costs minutes and not the training
        remove(site.checkpoints / work.run_id)
        remove(site.live)
    log.debug("done in %.1f s", record.seconds)


def _run_stage(job: Job, work: Work, sources: Sources) -> None:
    """Replace the job's outputs, and raise if the stage loads code that `sources` does not cover."""
    for path in job.outputs.values():
        remove(path)
        remove_partial(path)
    loaded = set(sys.modules)
    import_module(f"denseuq.study.stages.{job.stage}").run(work)
    unlisted = [name for name in sys.modules.keys() - loaded if affects_results(name) and name not in sources.code]
    if unlisted:
        raise RuntimeError(f"{job.id} ran {unlisted}, so edits there would go unnoticed: add them to its plugins")


def _require_the_published_images(work: Work, manifest: Job, *, same_bytes: bool) -> None:
    """Raise if a set that was just prepared has other images, or another split, than its published manifest lists.

    Files that we generate or convert may be compressed in another way here, so they need not have the `same_bytes`.
    """
    from denseuq.study.stages.manifest import manifest_rows  # which only this stage has to load

    path = manifest.outputs["manifest"]
    published = read_manifest(path)
    found = manifest_rows(work, work.outputs["prepared"], manifest.params["validation_fraction"])
    if found == published:
        return
    if same_bytes or [row[:2] for row in found] != [row[:2] for row in published]:
        raise InputError(
            f"{work.inputs['data']}: gives other images or another split than {path} lists, so new results would not "
            f"compare with the published ones. To run the study afresh, delete {path.parents[2] / 'published.json'}"
        )
    log.warning("%s has the images that %s lists, but some have other bytes", work.inputs["data"], path)


def _inherited(job: Job, work: Work, layout: Layout) -> dict[str, Any]:
    """Return the pretrained weights and the MLflow run that the jobs of one run share."""
    if "method" not in job.labels:
        return {}
    producers = filter(None, (layout.record(used.producer) for used in job.inputs.values() if used.producer))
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
    """Return an input as the record holds it, and raise if it is not what its producer wrote."""
    sha256 = _content(used.path, hasher).sha256
    producer = layout.record(used.producer) if used.producer else None
    if producer and not producer.wrote(sha256):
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
