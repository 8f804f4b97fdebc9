"""`denseuq doctor` looks for what would stop a study: its data, weights, disk space, torch and cluster."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import torch

from denseuq.config.loading import parse_assignments
from denseuq.config.run import RunSettings
from denseuq.config.section import merged
from denseuq.config.study import Cluster
from denseuq.config.yaml_reading import read_mapping
from denseuq.data.catalogue import catalogue, official_pairs
from denseuq.data.download import gigabytes
from denseuq.data.findings import messages
from denseuq.data.layouts import find_pairs
from denseuq.engine.cuda import why_unusable
from denseuq.engine.device import Device
from denseuq.errors import InputError
from denseuq.networks.network import fetch_encoder
from denseuq.study.allocation import seconds
from denseuq.study.disk_space import bytes_by_kind, cached_bytes
from denseuq.study.graph import Graph
from denseuq.study.layout import PARAMS_FILE
from denseuq.study.plan import plan_runs
from denseuq.study.request import require_inputs
from denseuq.study.resources import site_request
from denseuq.study.settings import load_settings
from denseuq.work import grouped

TRIAL_MINUTES = 5
TRAINING_GB = 16  # as in workflow/rules/train.smk
FLAGS = {
    "slurm_account": "--account",
    "slurm_partition": "--partition",
    "constraint": "--constraint",
    "qos": "--qos",
    "gres": "--gres",
}


class Check(NamedTuple):
    status: Literal["ok", "warning", "problem"]
    text: str


def doctor(study: str | None, profile: Path | None, assignments: list[str], wait_seconds: int) -> Iterator[Check]:
    """Yield the outcome of each check as soon as it is known."""
    if not PARAMS_FILE.exists():
        raise InputError(f"{PARAMS_FILE}: not found. Run this in a checkout, or in a folder that `denseuq init` made")
    config = merged(read_mapping(profile / "site.yaml") if profile else {}, parse_assignments(assignments))
    graph = plan_runs(*load_settings(PARAMS_FILE, config | ({"study": study} if study else {})))
    if not graph.params.cluster:  # a login node needs no GPU
        yield check_torch()
    yield from check_data(graph)
    weights = list(check_weights(graph))
    yield from weights
    if all(check.status == "ok" for check in weights):  # the estimate builds the networks
        yield from check_disks(graph)
    if graph.params.cluster:
        yield from check_site(graph, graph.params.cluster, wait_seconds)


def check_torch() -> Check:
    cause = why_unusable()
    if not cause:
        return Check("ok", f"torch {torch.__version__} computes on {Device.best()}")
    if shutil.which("nvidia-smi"):
        return Check("problem", f"this machine's GPU cannot be used: {cause}")
    return Check("ok", f"there is no NVIDIA driver, so torch {torch.__version__} computes on the CPU")


def check_data(graph: Graph) -> Iterator[Check]:
    """Check that each set's files are there and paired. It does not read them, as `denseuq check` does."""
    for name, job in {job.labels["dataset"]: job for job in graph.jobs.values() if job.stage == "prepare"}.items():
        raw = job.inputs["data"]
        if raw.producer:
            continue
        if raw.download:
            yield Check("warning", f"{name} is not under {graph.params.data}, and will be downloaded")
            continue
        try:
            require_inputs(graph, [job.id])
            known = catalogue().sets.get(name) if name not in graph.params.datasets else None
            listing = raw.path / ((known and known.listing) or "")
            suffix = graph.labels(job.labels["task"], name).mask_suffix
            pairs, findings = find_pairs(listing if listing.exists() else raw.path, suffix)
        except InputError as error:
            yield Check("problem", str(error))
            continue
        if findings.problems:
            yield Check("problem", f"{name}: {messages(findings.problems)[0]}")
        elif known and len(pairs) < min(known.pairs, job.params["limit"] or known.pairs):
            yield Check("warning", f"{name} has only {len(pairs):,} of its {official_pairs(name):,} pairs")
        else:
            yield Check("ok", f"{name} has {len(pairs):,} pairs")


def check_weights(graph: Graph) -> Iterator[Check]:
    """Check that each pretrained encoder is at hand, and download it if need be."""
    networks = (RunSettings(**job.params).network for job in graph.jobs.values() if job.stage == "train")
    for name, network in {each.pretrained.name: each for each in networks if each.pretrained}.items():
        try:
            fetch_encoder(network)
        except (InputError, OSError) as error:
            yield Check("problem", str(error))
        else:
            yield Check("ok", f"the weights of {name} are at hand")


def check_disks(graph: Graph) -> Iterator[Check]:
    """Check that each disk has room for what the unfinished jobs will write."""
    unfinished = [job for job in graph.jobs.values() if not all(path.exists() for path in job.outputs.values())]
    sizes = bytes_by_kind(graph, unfinished)
    layout = graph.layout
    folders = {"data": graph.params.data, "kept": layout.results}
    places = {kind: _nearest_existing(folders.get(kind, layout.cache)) for kind in sizes}
    for kinds in grouped(sizes, lambda kind: places[kind].stat().st_dev).values():
        needed = sum(sizes[kind] for kind in kinds)
        free = shutil.disk_usage(places[kinds[0]]).free
        text = (
            f"{places[kinds[0]]} has {gigabytes(free)} free, and the study will write about {gigabytes(needed)} there"
        )
        yield Check("ok", text) if needed <= free else Check("problem", f"{text}. Make room, or move `data` or `cache`")


def _nearest_existing(folder: Path) -> Path:
    return next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())


def check_site(graph: Graph, site: Cluster, wait_seconds: int) -> Iterator[Check]:
    """Check the site's settings against SLURM and, if they are accepted, run a tiny job."""
    if not shutil.which("sbatch"):
        yield Check("problem", "sbatch is not on the PATH. Run this on the cluster's login node")
        return
    if "SLURM_CONF" in os.environ:
        cure = "If jobs cannot reach SLURM without it, see the page on clusters in denseuq's manual"
        yield Check("warning", f"SLURM_CONF is set, and Snakemake removes it inside each job. {cure}")
    yield from _check_memory(graph, site)
    requests = [_check_request(site, graph.study.threads, with_gpu) for with_gpu in sorted({False, site.gpu})]
    yield from requests
    if all(check.status == "ok" for check in requests):
        yield _trial(site, graph.layout.cache, wait_seconds)


def _check_memory(graph: Graph, site: Cluster) -> Iterator[Check]:
    """Warn of each training set that does not fit into a training's memory."""
    for job in graph.jobs.values():
        if job.stage == "prepare" and graph.trains_on(job.labels["task"], job.labels["dataset"]):
            size = cached_bytes(graph, job)
            if size > TRAINING_GB * 1e9 * site.memory_factor and not site.node_scratch:
                yield Check(
                    "warning",
                    f"{job.labels['dataset']} takes {gigabytes(size)}, more than a training's memory, so every epoch "
                    "would read it from the shared disk. Set cluster.node_scratch",
                )


def _sbatch(site: Cluster, with_gpu: bool, minutes: int, threads: int) -> list[str]:
    """Return the start of a command that asks for what a training does."""
    asked = site_request(site, on_gpu_node=with_gpu, with_gpu=with_gpu)
    flags = [f"{flag}={asked[name]}" for name, flag in FLAGS.items() if asked[name]]
    if asked["gpu"]:
        flags.append(f"--gpus={site.gpu_model}:1" if site.gpu_model else "--gpus=1")
    memory = round(TRAINING_GB * 1000 * site.memory_factor)
    return ["sbatch", "--job-name=denseuq-doctor", f"--time={minutes}", f"--mem={memory}", f"-c{threads}", *flags]


def _run(*command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, check=False)


def _check_request(site: Cluster, threads: int, with_gpu: bool) -> Check:
    """Check that SLURM accepts a job and its time. It would queue one that asks for too much, and never start it."""
    command = _sbatch(site, with_gpu, site.time_limit_minutes, min(threads, os.cpu_count() or 1))
    shown = shlex.join(command[2:])
    answer = _run(*command, "--test-only", "--wrap=true")
    if answer.returncode:
        return Check(
            "problem", f"SLURM refuses {shown}: {' '.join(answer.stderr.split())}. Correct the site's settings"
        )
    partition = answer.stderr.rpartition(" in partition ")[2].strip()
    limit = seconds(
        _run("sinfo", "--noheader", "--summarize", f"--partition={partition}", "--format=%l").stdout.strip()
    )
    if limit < 60 * site.time_limit_minutes:
        return Check("problem", f"{partition} allows {limit // 60} minutes. Lower cluster.time_limit_minutes to that")
    return Check("ok", f"SLURM accepts {shown}")


def _trial(site: Cluster, cache: Path, wait_seconds: int) -> Check:
    """Submit a job that trains one step, and check that it succeeds."""
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as folder:
        log = Path(folder, "log")
        done = Path(folder, "done")
        step = [sys.executable, "-m", "denseuq.study.doctor.trial", str(done), site.model_dump_json()]
        command = _sbatch(site, site.gpu, min(TRIAL_MINUTES, site.time_limit_minutes), 1)
        submitted = _run(*command, "--parsable", f"--output={log}", f"--wrap={shlex.join(step)}")
        if submitted.returncode:
            return Check("problem", f"SLURM refuses the trial job: {submitted.stderr.strip()}")
        job = submitted.stdout.strip().partition(";")[0]
        if not _ends_within(job, wait_seconds):
            return Check("warning", f"the trial job had not ended after {wait_seconds} s. Give a longer --wait")
        # Listing a folder refreshes what a network file system remembers of it.
        written = list(Path(folder).iterdir())
        if done in written:
            return Check("ok", done.read_text("utf-8"))
        if log not in written:
            return Check("problem", f"the trial job wrote nothing. Every node must see {cache.resolve()}")
        last = log.read_text("utf-8", "replace").strip().rpartition("\n")[2]
        return Check("problem", f"the trial job failed: {last}")


def _ends_within(job: str, wait_seconds: int) -> bool:
    """Return whether a SLURM job ends in this time, and cancel it if not."""
    end = time.monotonic() + wait_seconds
    try:
        while _run("squeue", "--noheader", f"--jobs={job}").stdout.strip():
            if time.monotonic() > end:
                return False
            time.sleep(2)
    finally:
        _run("scancel", "--quiet", job)
    return True
