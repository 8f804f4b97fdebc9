"""Estimate a study's disk space, files and GPU hours from its plan: python scripts/estimate.py paper

docs/cluster.md explains the method. Nothing is trained, and only the pretrained encoder's description is fetched.
"""

import math
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from denseuq.config.loading import load_study
from denseuq.config.recipe import NetworkSettings
from denseuq.config.run import RunSettings
from denseuq.data.catalogue import catalogue
from denseuq.networks.network import Network, fetch_encoder
from denseuq.study.graph import Graph
from denseuq.study.job import Job
from denseuq.study.layout import PARAMS_FILE
from denseuq.study.plan import plan_runs
from denseuq.study.resources import FRAME, maps_gb

# Assumptions.
FLOPS = 150e12  # sustained in bfloat16: 15% of an H100's peak
MAPS_BUDGET_GB = 30  # as in profiles/default
STATISTICS_BYTES, REFERENCE_BYTES_PER_PIXEL = 6e3, {"depth": 1.5, "deblur": 2}  # and else 0.1
UNKNOWN_ARCHIVE_BYTES = 10e9  # HIDE's


@dataclass(frozen=True)
class Cost:
    """Operations per pixel of one forward pass, and bytes of weights."""

    trunk: float
    bind: float
    decode: float
    trunk_bytes: int
    head_bytes: int


@cache
def cost_of(settings: NetworkSettings) -> Cost:
    identity, side = fetch_encoder(settings) if settings.encoder.kind == "pretrained" else None, 64

    def counted(function: Callable[..., Any], argument: Any) -> tuple[Any, float]:
        with FlopCounterMode(display=False) as counter:
            return function(argument), counter.get_total_flops() / side**2

    with torch.no_grad():
        network = Network(settings, identity, outputs=1 if settings.size else 3).eval()
        features, trunk = counted(network.trunk, torch.zeros(1, 3, side, side))
        decoder, bind = counted(network.heads[0].bind, features)
        _, decode = counted(decoder, None)
    return Cost(
        trunk, bind, decode, *(4 * sum(w.numel() for w in part.parameters()) for part in (network.trunk, network.heads))
    )


def draws_of(run: RunSettings) -> tuple[int, int, int]:
    """Passes through the trunk, weight draws, and latent draws of each."""
    weights = run.method.kinds["weights"]
    count = next(
        (getattr(run.method.weights, key) for key in ("draws", "members", "masks") if hasattr(run.method.weights, key)),
        1,
    )
    count = 6 if weights in ("snapshots", "views") else count
    return 1 if run.method.trains else count, count, run.method.latent.draws if run.method.latent else 1


def sampling(run: RunSettings) -> float:
    cost, (trunks, weights, latents) = cost_of(run.network), draws_of(run)
    return trunks * cost.trunk + weights * (cost.bind + latents * cost.decode)


def training(run: RunSettings) -> float:
    """A backward pass costs two forward ones, or one if only z needs a gradient. Critics are too small to count."""
    cost, kinds = cost_of(run.network), run.method.kinds
    head = cost.bind + cost.decode
    if kinds.get("taught") == "distilled":
        return sampling(run) + cost.trunk + head
    if run.method.refinement and run.method.refinement.start == "cold":
        return cost.trunk + head
    step = 3 * (cost.trunk + head * (draws_of(run)[1] if kinds["weights"] == "decoders" else 1))
    step += (2 * getattr(run.method.latent, "steps", 0) + bool(run.method.refinement)) * cost.decode
    return step + (cost.trunk + 3 * head if run.method.taught else 0)


def pairs(job: Job) -> int:
    return catalogue().sets[job.labels["dataset"]].pairs


def tally(graph: Graph) -> Counter[str]:
    total: Any = Counter()
    for job in graph.jobs.values():
        total["result files"] += 1 + job.kept * (2 if job.stage in ("train", "evaluate") else 1)
        task = job.labels.get("task")
        if job.stage == "download":
            rate = catalogue().sets[job.name].pair_bytes
            total.update({"data GB": pairs(job) * rate / 1e9, "data files": 2 * pairs(job)})
        elif job.stage == "prepare":
            pixels = pairs(job) * math.prod(job.params["size"] or FRAME)
            total["cache GB"] += pixels * {"depth": 5, "deblur": 6}.get(task, 4) / 1e9
        elif job.stage == "superpixels":
            total["cache GB"] += pairs(job) * math.prod(FRAME) * REFERENCE_BYTES_PER_PIXEL.get(task, 0.1) / 1e9
        elif job.stage in ("train", "infer"):
            run = graph.settings(*(job.labels[key] for key in ("task", "variant", "method", "seed")))
            total.update(of_training(run, graph) if job.stage == "train" else of_scoring(run, job, graph))
    downloads = [job.name for job in graph.jobs.values() if job.stage == "download"]
    archives = {r.file: r.bytes for name in downloads for r in catalogue().remotes(name) if not r.file.endswith(".txt")}
    total["archives GB"] = sum(size or UNKNOWN_ARCHIVE_BYTES for size in archives.values()) / 1e9
    total["temporary GB"] = max(MAPS_BUDGET_GB, *(maps_gb(graph, j) for j in graph.jobs.values() if j.stage == "infer"))
    total["peak GB"] = sum(value for name, value in total.items() if name.endswith("GB"))
    return total


def of_training(run: RunSettings, graph: Graph) -> dict[str, float]:
    cost, (trunks, weights, _), kinds = cost_of(run.network), draws_of(run), run.method.kinds
    heads = weights if kinds["weights"] == "decoders" else 1
    networks = (1 if kinds["weights"] == "views" else trunks) + run.method.snapshots
    images = catalogue().sets[graph.arms[run.task][run.network.label].train].pairs
    epochs = math.ceil(run.training.epochs * (run.method.epoch_share or 1)) * run.method.trains
    seen = images * epochs
    if run.method.of and run.training.follow_up_steps:
        seen = min(seen, run.training.follow_up_steps * run.training.batch_size)
    pixels = seen * math.prod(run.training.patch or run.network.size)
    return {
        "kept GB": networks * (cost.trunk_bytes + heads * cost.head_bytes) / 1e9,
        f"GPU hours, {run.task}": pixels * training(run) / FLOPS / 3600,
    }


def of_scoring(run: RunSettings, job: Job, graph: Graph) -> dict[str, float]:
    pixels, teacher_draws = (
        math.prod(run.network.size or FRAME),
        2 if run.method.kinds.get("taught") == "distilled" else 1,
    )
    gallery = graph.params.scoring.gallery * 20 * math.prod(run.network.size or (320, 320))
    return {
        "kept GB": (pairs(job) * STATISTICS_BYTES + gallery) / 1e9,
        f"GPU hours, {run.task}": pairs(job) * pixels * teacher_draws * sampling(run) / FLOPS / 3600,
    }


if __name__ == "__main__":
    # With data that is not there, every download is planned.
    plan = plan_runs(*load_study(PARAMS_FILE, {"study": sys.argv[1], "data": "/nowhere"}))
    print(f"{'jobs':<20}{len(plan.jobs):>10,}")
    for name, value in sorted(tally(plan).items()):
        print(f"{name:<20}{value:>10,.0f}")
