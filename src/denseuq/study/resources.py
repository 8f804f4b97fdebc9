"""What a rule asks of the machine or the cluster."""

import math
from typing import Any

from denseuq.config.cluster import Cluster
from denseuq.data.catalogue import official_pairs
from denseuq.study.graph import Graph
from denseuq.study.job import Job
from denseuq.tasks.registry import task_of

NAMES = ("mem_mb", "runtime", "slurm_account", "slurm_partition", "gpu")
# profiles/slurm runs these one after another in one allocation.
SCORING_GROUP = ("infer", "decompose", "evaluate")
FRAME = (720, 1280)  # GoPro's and HIDE's, for a network that has no size of its own


def needs_gpu(job: Job) -> bool:
    # A run that is put together from others only copies files.
    return job.stage in ("encode", "train", "calibrate", "infer", "probe") and "prepared" in job.inputs


def maps_gb(graph: Graph, job: Job) -> int:
    """The temporary files of scoring one run on a benchmark: its float32 planes, as moments and again as maps."""
    run = graph.settings(*(job.labels[key] for key in ("task", "variant", "method", "seed")))
    images = min(official_pairs(job.labels["dataset"]) or 0, graph.study.limit.test or math.inf)
    method, channels = run.method, task_of(run.task, run.labels).channels
    spreads = 1 + (method.kinds["weights"] != "point") + bool(method.latent or method.refinement) + bool(method.noise)
    planes = channels + spreads + bool(run.network.decoder)  # the last is the novelty
    return round(2 * 4 * planes * images * math.prod(run.network.size or FRAME) / 1e9)


def cluster_resources(site: Cluster, job: Job, memory_gb: int, minutes: int | None) -> dict[str, Any]:
    """`minutes` of None is all that the site allows. A value of None leaves the choice to the site."""
    grouped = job.stage in SCORING_GROUP
    allowed = max(site.time_limit_minutes // (len(SCORING_GROUP) if grouped else 1), 1)
    on_gpu_node = site.gpu and (grouped or needs_gpu(job))
    return {
        "mem_mb": round(memory_gb * 1000 * site.memory_factor),
        "runtime": min(minutes or allowed, allowed),
        "slurm_account": site.account,
        "slurm_partition": (site.gpu_partition if on_gpu_node else None) or site.partition,
        "gpu": 1 if site.gpu and needs_gpu(job) else None,
    }
