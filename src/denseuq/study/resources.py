"""This module works out what a rule asks of the machine or the cluster."""

import math

from denseuq.config.params import Params
from denseuq.config.study import Cluster
from denseuq.data.catalogue import official_pairs
from denseuq.study.graph import Graph
from denseuq.study.job import Job
from denseuq.study.layout import SUMMARIES
from denseuq.tasks.registry import task_of

NAMES = ("mem_mb", "runtime", "slurm_account", "slurm_partition", "constraint", "qos", "gpu", "gpu_model", "gres")
LOCAL_MAPS_GB = 30
# profiles/slurm runs these one after another in one allocation.
SCORING_GROUP = ("infer", "decompose", "evaluate")
# It also puts several of these in one, side by side as far as the cores allow.
PREPARING_GROUP = ("prepare", "superpixels")
PREPARED_TOGETHER = 4
FRAME = (720, 1280)  # GoPro's and HIDE's, for a network that has no size of its own


def needs_gpu(job: Job) -> bool:
    """Return whether a job runs a network."""
    if job.stage == "withhold":
        return "run" in job.inputs
    # A run that is put together from others only copies files.
    return job.stage in ("encode", "train", "calibrate", "infer", "probe") and "prepared" in job.inputs


def images_in(graph: Graph, job: Job) -> int:
    """Return the number of a benchmark's images that the job reads. Any other set counts as none."""
    dataset = job.labels["dataset"]
    limit = graph.study.limit.train if graph.trains_on(job.labels["task"], dataset) else graph.study.limit.test
    pairs = official_pairs(dataset) or 0
    return min(pairs, limit or pairs)


def maps_budget(params: Params) -> int:
    """Return the gigabytes of temporary maps that may be on disk at once."""
    return params.cluster.maps_gb if params.cluster else LOCAL_MAPS_GB


def maps_gb(graph: Graph, job: Job) -> int:
    """Return the gigabytes that scoring a run on a benchmark needs: float32 planes, as moments and again as maps."""
    run = graph.settings(*(job.labels[key] for key in ("task", "variant", "method", "seed")))
    method = run.method
    channels = task_of(run.task, run.labels).channels
    spreads = 1 + (method.kinds["weights"] != "point") + bool(method.latent or method.refinement) + bool(method.noise)
    planes = channels + spreads + run.network.has_features  # the last is the novelty
    return round(2 * 4 * planes * images_in(graph, job) * math.prod(run.network.size or FRAME) / 1e9)


def site_request(site: Cluster, *, on_gpu_node: bool, with_gpu: bool) -> dict[str, str | int | None]:
    """Return what a job asks of SLURM. A value of None leaves the choice to the site."""
    return {
        "slurm_account": site.account,
        "slurm_partition": (site.gpu_partition if on_gpu_node else None) or site.partition,
        "constraint": (site.gpu_constraint if on_gpu_node else None) or site.constraint,
        "qos": (site.gpu_qos if on_gpu_node else None) or site.qos,
        "gpu": 1 if with_gpu and not site.gres else None,
        "gpu_model": site.gpu_model if with_gpu else None,
        "gres": site.gres if with_gpu else None,
    }


def cluster_resources(
    site: Cluster, job: Job, memory_gb: int, minutes: int | None, side_by_side: int = 1
) -> dict[str, str | int | None]:
    """Return a job's resources on the cluster.

    `minutes` of None is all that the site allows. `side_by_side` is how many of the widest jobs the cores hold.
    """
    # Snakemake adds up the times of the jobs that follow one another in an allocation.
    in_a_row = {
        **dict.fromkeys(SCORING_GROUP, len(SCORING_GROUP)),
        **dict.fromkeys(SUMMARIES, len(SUMMARIES)),
        **dict.fromkeys(PREPARING_GROUP, math.ceil(PREPARED_TOGETHER / side_by_side)),
    }
    allowed = max(site.time_limit_minutes // in_a_row.get(job.stage, 1), 1)
    with_gpu = site.gpu and needs_gpu(job)
    return site_request(site, on_gpu_node=with_gpu or (site.gpu and job.stage in SCORING_GROUP), with_gpu=with_gpu) | {
        "mem_mb": round(memory_gb * 1000 * site.memory_factor),
        "runtime": min(minutes or allowed, allowed),
    }
