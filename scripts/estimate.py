"""Estimate a study's disk space, files and GPU hours from its plan: python scripts/estimate.py paper

docs/cluster.md explains the method. Nothing is trained, and only the pretrained encoder's description is fetched.
"""

import math
import sys
from collections import defaultdict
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
from denseuq.study.disk_space import bytes_by_kind, weight_draws
from denseuq.study.graph import Graph
from denseuq.study.job import Job
from denseuq.study.layout import PARAMS_FILE
from denseuq.study.plan import plan_runs
from denseuq.study.resources import FRAME

FLOPS = 150e12  # sustained in bfloat16: 15% of an H100's peak


@dataclass(frozen=True)
class Cost:
    """These are the operations per pixel of one forward pass."""

    trunk: float
    bind: float
    decode: float


@cache
def cost_of(settings: NetworkSettings) -> Cost:
    identity = fetch_encoder(settings) if settings.encoder.kind == "pretrained" else None
    side = 64

    def counted(function: Callable[..., Any], argument: Any) -> tuple[Any, float]:
        with FlopCounterMode(display=False) as counter:
            return function(argument), counter.get_total_flops() / side**2

    with torch.no_grad():
        network = Network(settings, identity, outputs=1 if settings.size else 3).eval()
        features, trunk = counted(network.trunk, torch.zeros(1, 3, side, side))
        decoder, bind = counted(network.heads[0].bind, features)
        _, decode = counted(decoder, None)
    return Cost(trunk, bind, decode)


def draws_of(run: RunSettings) -> tuple[int, int, int]:
    """Return the numbers of passes through the trunk, of weight draws, and of the latent draws of each."""
    count = weight_draws(run)
    return 1 if run.method.trains else count, count, run.method.latent.draws if run.method.latent else 1


def sampling(run: RunSettings) -> float:
    cost = cost_of(run.network)
    trunks, weights, latents = draws_of(run)
    return trunks * cost.trunk + weights * (cost.bind + latents * cost.decode)


def training(run: RunSettings) -> float:
    """Return the cost of training on one image, without the critics, which are too small to count.

    A backward pass costs two forward ones, or one if only z needs a gradient.
    """
    cost = cost_of(run.network)
    kinds = run.method.kinds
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


def tally(graph: Graph) -> dict[str, float]:
    total = defaultdict[str, float](float)
    for job in graph.jobs.values():
        total["result files"] += 1 + job.kept * (2 if job.stage in ("train", "evaluate") else 1)
        if job.stage == "download":
            total["data files"] += 2 * pairs(job)
        elif job.stage in ("train", "infer"):
            run = graph.settings(*(job.labels[key] for key in ("task", "variant", "method", "seed")))
            operations = of_training(run, graph) if job.stage == "train" else of_scoring(run, job)
            total[f"GPU hours, {run.task}"] += operations / FLOPS / 3600
    sizes = bytes_by_kind(graph, graph.jobs.values())
    return total | {f"{kind} GB": size / 1e9 for kind, size in {**sizes, "peak": sizes.total()}.items()}


def of_training(run: RunSettings, graph: Graph) -> float:
    images = catalogue().sets[graph.arms[run.task][run.network.label].train].pairs
    seen = images * math.ceil(run.training.epochs * (run.method.epoch_share or 1)) * run.method.trains
    if run.method.of and run.training.follow_up_steps:
        seen = min(seen, run.training.follow_up_steps * run.training.batch_size)
    return seen * math.prod(run.training.patch or run.network.size) * training(run)


def of_scoring(run: RunSettings, job: Job) -> float:
    teacher_draws = 2 if run.method.kinds.get("taught") == "distilled" else 1
    return pairs(job) * math.prod(run.network.size or FRAME) * teacher_draws * sampling(run)


if __name__ == "__main__":
    # With data that is not there, every download is planned.
    plan = plan_runs(*load_study(PARAMS_FILE, {"study": sys.argv[1], "data": "/nowhere"}))
    print(f"{'jobs':<20}{len(plan.jobs):>10,}")
    for name, value in sorted(tally(plan).items()):
        print(f"{name:<20}{value:>10,.0f}")
