"""Each Snakemake rule runs one job with: python -m denseuq.study JOB --config JSON --threads N."""

import argparse
import atexit
import gc
import json
import logging
import math
import os
import sys
import time
from contextlib import ExitStack
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from denseuq.allocator import keep_freed_memory
from denseuq.data.stream import StreamWriter
from denseuq.errors import InputError, OutOfTime, Stopped
from denseuq.files import remove, remove_partial
from denseuq.provenance.environment import cpu_name, git_state, now, package_versions
from denseuq.provenance.hashing import Content
from denseuq.provenance.record import Record, RecordedInput, RecordedOutput
from denseuq.provenance.sources import Sources, affects_results
from denseuq.study.allocation import requeue, require_gpu, time_to_stop
from denseuq.study.freshness import identity, sources_of, why_stale
from denseuq.study.gpus import share_of_a_gpu
from denseuq.study.graph import Graph
from denseuq.study.job import Input, Job, Site, Work
from denseuq.study.layout import HASHER, SUMMARIES, Layout, read_manifest
from denseuq.study.locking import marked_as_running
from denseuq.study.plan import OF_A_RUN, add_summaries, find_job, plan_runs
from denseuq.study.resources import needs_gpu
from denseuq.study.settings import load_settings, params_file
from denseuq.study.tracking import experiment_name, run_name
from denseuq.work import usable_cores

log = logging.getLogger("denseuq")
RESUMING = ("train", "decompose", "evaluate")  # the stages that save and stop ahead of a time limit


class _Identity(NamedTuple):
    value: str
    rebuilt: Record | None  # the record of a cache that is merely rebuilt


def _identity_of(job: Job, graph: Graph) -> _Identity:
    """Return the identity that a job is going to have. A stream's is known before its own job has ended."""
    inputs = {
        role: _identity_of(graph.jobs[str(used.producer)], graph).value
        if used.is_stream
        else _describe_input(used, graph.layout).identity
        for role, used in job.inputs.items()
    }
    previous = graph.layout.record(job.id)
    # A cache that is merely rebuilt stays what it was, also under code changes that the user accepted.
    if previous and not job.kept and why_stale(job, previous, inputs) is None:
        return _Identity(previous.identity, previous)
    return _Identity(identity(job, inputs), None)


def _end_of_the_stream(job: Job, graph: Graph) -> Job:
    """Return the job that stores something of what this one makes, which is itself unless its output is a stream."""
    if not job.streams:
        return job
    return _end_of_the_stream(next(other for other in graph.jobs.values() if job.id in other.needs), graph)


def _run_and_record(job: Job, graph: Graph, site: Site) -> None:
    """Run a job's stage, and write its record."""
    layout = graph.layout
    started = time.monotonic()
    git = git_state()
    sources = sources_of(job)
    inputs = {role: _describe_input(used, layout) for role, used in job.inputs.items() if not used.is_stream}
    own_identity, rebuilt = _identity_of(job, graph)
    previous = layout.record(job.id)
    last = _end_of_the_stream(job, graph)
    progress = layout.progress(own_identity if last is job else _identity_of(last, graph).value)
    stream = StreamWriter(*job.outputs.values()) if job.streams else None
    paths = {role: used.path for role, used in job.inputs.items()}
    work = Work(job.params, job.labels, paths, job.outputs, own_identity, site, progress, stream)
    work.reads_a_stream = any(used.is_stream for used in job.inputs.values())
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
        inputs={role: inputs.get(role) or _describe_stream(used, layout) for role, used in job.inputs.items()},
        outputs={role: _describe_output(path, stream) for role, path in job.outputs.items()},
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
    # Only now, so that the next job finds this record, and a kill just before it costs minutes and not the whole job.
    if stream:
        stream.finish()
    else:
        remove(progress)
    if job.stage == "train":
        remove(site.live)
    log.debug("done in %.1f s", record.seconds)


def _run_stage(job: Job, work: Work, sources: Sources) -> None:
    """Replace the job's outputs, and raise if the stage loads code that `sources` does not cover."""
    for path in () if job.streams else job.outputs.values():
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


def _content(path: Path) -> Content:
    content = HASHER.content(path)
    if content is None:
        raise InputError(f"{path}: is missing; run snakemake again to make it")
    return content


def _relative(path: Path) -> str:
    return Path(os.path.relpath(path)).as_posix()


def _describe_input(used: Input, layout: Layout) -> RecordedInput:
    """Return an input as the record holds it, and raise if it is not what its producer wrote."""
    sha256 = _content(used.path).sha256
    producer = layout.record(used.producer) if used.producer else None
    if producer and not producer.wrote(sha256):
        raise InputError(
            f"{used.path}: is not what {producer.job} wrote; restore or delete it, and run snakemake again"
        )
    known_as = producer.identity_of(used.path) if producer else None
    return RecordedInput(path=_relative(used.path), sha256=sha256, identity=known_as or sha256, producer=used.producer)


def _describe_stream(used: Input, layout: Layout) -> RecordedInput:
    """Return a stream that has been read to its end, as its producer's record describes it."""
    producer = layout.record(str(used.producer))
    assert producer
    (written,) = producer.outputs.values()
    return RecordedInput(path=written.path, sha256=written.sha256, identity=producer.identity, producer=producer.job)


def _describe_output(path: Path, stream: StreamWriter | None) -> RecordedOutput:
    if stream:
        return RecordedOutput(path=_relative(path), sha256=stream.sha256)
    content = _content(path)
    # A data set's files are too many to list; its one hash still covers them all.
    files = None if any("/" in name for name in content.files or ()) else content.files
    return RecordedOutput(path=_relative(path), sha256=content.sha256, files=files)


def _log_to(path: Path) -> None:
    """Send everything to the job's log. The terminal gets warnings and errors, beside the progress bars."""
    path.parent.mkdir(parents=True, exist_ok=True)
    file = logging.FileHandler(path, encoding="utf-8", errors="backslashreplace")
    file.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    terminal = logging.StreamHandler()
    terminal.setLevel(logging.WARNING)
    logging.basicConfig(handlers=[file, terminal], format="%(message)s")
    logging.captureWarnings(True)
    log.setLevel(logging.DEBUG)


def _run(name: str, config: dict[str, Any], threads: int, gpu_mb: int | None, results: str) -> None:
    """Plan and run one job. For a summary, `results` says which results it takes."""
    params, selection = load_settings(params_file(), config)
    # A run's job is described by its name alone, and planning the whole study takes longer than many of them.
    is_planned = results == "chosen" and name.partition("/")[0] not in OF_A_RUN
    graph = plan_runs(params, selection) if is_planned else Graph(params)
    layout = graph.layout
    _log_to(layout.log(name))
    if name.startswith(SUMMARIES):
        add_summaries(graph, HASHER, finished_only=results == "finished")
    job = find_job(graph, name)
    submitted_to = params.cluster if "SLURM_JOB_ID" in os.environ else None
    if needs_gpu(job) and submitted_to and submitted_to.gpu:
        require_gpu()
    with ExitStack() as held:
        if not submitted_to:
            held.enter_context(marked_as_running())
        site = Site(
            threads,
            params.checkpoint_minutes * 60,
            time_to_stop() if params.cluster and job.stage in RESUMING else math.inf,
            layout.live(job.name),
            node_scratch=params.cluster.node_scratch if params.cluster else None,
            take_gpu=cache(lambda: None if submitted_to else held.enter_context(share_of_a_gpu(gpu_mb))),
        )
        _run_and_record(job, graph, site)


def main() -> int:
    """Run the job that the command line names, and return the exit status."""
    # Importing torch makes a million lasting objects. Searching them for garbage costs a small job a second.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    keep_freed_memory()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job")
    parser.add_argument("--config", type=json.loads, default={})
    parser.add_argument("--threads", type=int, default=1, help="0 for those that the whole stream shares")
    parser.add_argument("--gpu-mb", type=int, help="its share of a GPU's memory, by default all")
    parser.add_argument("--results", choices=("chosen", "recorded", "finished"), default="chosen", help="to summarise")
    arguments = parser.parse_args()
    try:
        _run(arguments.job, arguments.config, arguments.threads or usable_cores(), arguments.gpu_mb, arguments.results)
    except OutOfTime as stop:
        log.warning("%s is near its time limit: %s", arguments.job, stop)
        requeue()
    except BrokenPipeError:
        log.error("%s stopped, since the job that reads its stream has; see that job's log", arguments.job)
    except (InputError, OSError, Stopped) as error:
        log.error("error in %s: %s", arguments.job, error)
    except KeyboardInterrupt:
        log.error("%s was interrupted", arguments.job)
    except Exception:
        log.exception("%s failed", arguments.job)
    else:
        return 0
    return 1
