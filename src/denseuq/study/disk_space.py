"""This module estimates from a study's plan what it will write. docs/cluster.md gives the method."""

import math
import os
from collections import Counter
from collections.abc import Collection
from functools import cache

import torch

from denseuq.config.recipe import NetworkSettings
from denseuq.config.run import RunSettings
from denseuq.data.catalogue import catalogue
from denseuq.networks.network import Network, fetch_encoder
from denseuq.study.graph import Graph
from denseuq.study.job import Job
from denseuq.study.resources import FRAME, images_in, maps_budget, maps_gb
from denseuq.tasks.registry import task_of

# Guesses.
STATISTICS_BYTES = 6000
GALLERY_BYTES_PER_PIXEL = 20
UNKNOWN_ARCHIVE_BYTES = 10**10
SNAPSHOTS = 6


def bytes_by_kind(graph: Graph, jobs: Collection[Job]) -> Counter[str]:
    """Return the bytes that these jobs write, under `data`, `archives`, `cache`, `temporary` and `kept`."""
    total = Counter[str]()
    archives: dict[str, int] = {}
    maps: list[int] = []
    for job in jobs:
        if job.stage == "download":
            total["data"] += catalogue().sets[job.name].pairs * catalogue().sets[job.name].pair_bytes
            remotes = (remote for remote in catalogue().remotes(job.name) if not remote.file.endswith(".txt"))
            archives |= {remote.file: remote.bytes or UNKNOWN_ARCHIVE_BYTES for remote in remotes}
        elif job.stage in ("prepare", "superpixels", "encode"):
            total["cache"] += cached_bytes(graph, job)
        elif job.stage == "train":
            total["kept"] += _run_bytes(RunSettings(**job.params))
        elif job.stage == "evaluate":
            size = graph.settings(*(job.labels[key] for key in ("task", "variant", "method", "seed"))).network.size
            gallery = graph.params.scoring.gallery * GALLERY_BYTES_PER_PIXEL * math.prod(size or (320, 320))
            total["kept"] += images_in(graph, job) * STATISTICS_BYTES + gallery
            maps.append(maps_gb(graph, job))
    total["archives"] = sum(archives.values())
    at_once = sorted(maps, reverse=True)[: None if graph.params.cluster else os.cpu_count()]
    total["temporary"] = 10**9 * max([min(maps_budget(graph.params), sum(at_once)), *maps])
    return total


def cached_bytes(graph: Graph, job: Job) -> int:
    """Return the size of the cache that a `prepare`, `superpixels` or `encode` job writes."""
    task = job.labels["task"]
    dataset = job.labels["dataset"]
    is_continuous = task_of(task).likelihood == "gaussian"
    if job.stage == "encode":
        network = graph.params.setup(graph.params.recipe, task, graph.arms[task][job.labels["variant"]].variant).network
        per_image = len(job.params["views"]) * _feature_bytes(network)
    elif job.stage == "prepare":
        # Three colours, and a mask, a depth of two bytes, or three more colours.
        channels = task_of(task, graph.labels(task, dataset)).channels
        per_image = math.prod(job.params["size"] or FRAME) * (3 + (max(channels, 2) if is_continuous else 1))
    else:  # targets at their own size, of which only masks compress well
        per_image = round(math.prod(FRAME) * (2 if is_continuous else 0.1))
    return images_in(graph, job) * per_image


@cache
def _network(settings: NetworkSettings) -> Network:
    identity = fetch_encoder(settings) if settings.encoder.kind == "pretrained" else None
    return Network(settings, identity, outputs=1 if settings.size else 3).eval()


@cache
@torch.no_grad()
def _feature_bytes(settings: NetworkSettings) -> int:
    assert settings.size
    return sum(level.nbytes for level in _network(settings).trunk.encode(torch.zeros(1, 3, *settings.size)))


def weight_draws(run: RunSettings) -> int:
    """Return how many times a run draws its weights for one image."""
    weights = run.method.weights
    counts = (getattr(weights, key) for key in ("draws", "members", "masks") if hasattr(weights, key))
    return SNAPSHOTS if run.method.kinds["weights"] in ("snapshots", "views") else next(counts, 1)


def _run_bytes(run: RunSettings) -> int:
    """Return the size of the weights that a training stores."""
    network = _network(run.network)
    kind = run.method.kinds["weights"]
    copies = weight_draws(run) if kind in ("snapshots", "members") else 1
    decoders = weight_draws(run) if kind == "decoders" else 1
    return (copies + run.method.snapshots) * (_trained_bytes(network.trunk) + decoders * _trained_bytes(network.heads))


def _trained_bytes(module: torch.nn.Module) -> int:
    return sum(weights.nbytes for weights in module.parameters() if weights.requires_grad)
