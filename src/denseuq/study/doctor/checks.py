"""`denseuq doctor` looks for what would stop a study: its data, weights, disk space, torch and cluster."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import torch

from denseuq.config.loading import parse_assignments
from denseuq.config.run import RunSettings
from denseuq.config.section import merged
from denseuq.config.yaml_reading import parse_yaml
from denseuq.data.catalogue import catalogue, official_pairs
from denseuq.data.download import gigabytes
from denseuq.data.findings import messages
from denseuq.data.layouts import find_pairs
from denseuq.engine.cuda import why_unusable
from denseuq.engine.device import Device
from denseuq.errors import InputError
from denseuq.networks.network import fetch_encoder
from denseuq.study.disk_space import bytes_by_kind
from denseuq.study.doctor import Check
from denseuq.study.doctor.site import check_site
from denseuq.study.graph import Graph
from denseuq.study.layout import PARAMS_FILE
from denseuq.study.plan import plan_runs
from denseuq.study.request import require_inputs
from denseuq.study.settings import load_settings
from denseuq.work import grouped


def doctor(study: str | None, profile: Path | None, assignments: list[str], wait_seconds: int) -> Iterator[Check]:
    """Yield the outcome of each check as soon as it is known."""
    if not PARAMS_FILE.exists():
        raise InputError(f"{PARAMS_FILE}: not found. Run this in a checkout, or in a folder that `denseuq init` made")
    config = merged(_site_settings(profile) if profile else {}, parse_assignments(assignments))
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


def _site_settings(profile: Path) -> dict[str, object]:
    file = profile / "site.yaml"
    settings = parse_yaml(file.read_bytes(), file)
    if not isinstance(settings, dict):
        raise InputError(f"{file}: expected 'key: value' lines")
    return settings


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
