"""This module estimates from a study's plan what it will write. docs/cluster.md gives the method."""

import math
from collections import Counter
from collections.abc import Collection
from functools import cache

import torch

from denseuq.config.recipe import NetworkSettings
from denseuq.config.run import RunSettings
from denseuq.data.catalogue import catalogue, official_pairs
from denseuq.networks.network import Network, fetch_encoder
from denseuq.study.graph import Graph
from denseuq.study.job import Job
from denseuq.tasks.registry import task_of

# Guesses.
STATISTICS_BYTES = 6000
GALLERY_BYTES_PER_PIXEL = 20
UNKNOWN_ARCHIVE_BYTES = 10**10
SNAPSHOTS = 6
FRAME = (720, 1280)  # GoPro's and HIDE's, for a network that has no size of its own


def bytes_by_kind(graph: Graph, jobs: Collection[Job]) -> Counter[str]:
    """Return the bytes that these jobs write, under `data`, `archives`, `cache` and `kept`."""
    total = Counter[str]()
    archives: dict[str, int] = {}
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
        elif job.stage == "decompose" and job.kept:
            total["kept"] += maps_bytes(graph, job)
    total["archives"] = sum(archives.values())
    return total


def images_in(graph: Graph, job: Job) -> int:
    """Return the number of a benchmark's images that the job reads. Any other set counts as none."""
    dataset = job.labels["dataset"]
    limit = graph.study.limit.train if graph.trains_on(job.labels["task"], dataset) else graph.study.limit.test
    pairs = official_pairs(dataset) or 0
    return min(pairs, limit or pairs)


def maps_bytes(graph: Graph, job: Job) -> int:
    """Return the size of a run's maps on a benchmark, as float32 planes."""
    run = graph.settings(*(job.labels[key] for key in ("task", "variant", "method", "seed")))
    method = run.method
    channels = task_of(run.task, run.labels).channels
    spreads = 1 + (method.kinds["weights"] != "point") + bool(method.latent or method.refinement) + bool(method.noise)
    planes = channels + spreads + run.network.has_features  # the last is the novelty
    return 4 * planes * images_in(graph, job) * math.prod(run.network.size or FRAME)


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
    identity = None if settings.encoder.kind == "midas" else fetch_encoder(settings)  # MiDaS is built without one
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
