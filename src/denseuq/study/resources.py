"""This module works out what a rule asks of the machine or the cluster."""

import math

from denseuq.config.study import Cluster
from denseuq.study.job import Job
from denseuq.study.layout import SUMMARIES

NAMES = ("mem_mb", "runtime", "slurm_account", "slurm_partition", "constraint", "qos", "gpu", "gpu_model", "gres")
# profiles/slurm puts several of these in one allocation, side by side as far as the cores allow.
PREPARING_GROUP = ("prepare", "superpixels")
PREPARED_TOGETHER = 4


def needs_gpu(job: Job) -> bool:
    """Return whether a job runs a network."""
    if job.stage == "withhold":
        return "run" in job.inputs
    # A run that is put together from others only copies files.
    return job.stage in ("encode", "train", "calibrate", "infer", "probe") and "prepared" in job.inputs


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


def is_streaming(job: Job) -> bool:
    """Return whether a job runs side by side with the others along a stream, in one allocation."""
    return job.streams or any(used.is_stream for used in job.inputs.values())


def cluster_resources(
    site: Cluster, job: Job, memory_gb: int, minutes: int | None, side_by_side: int = 1, attempt: int = 1
) -> dict[str, str | int | None]:
    """Return a job's resources on the cluster. Each further attempt asks for twice the time.

    `minutes` of None is all that the site allows. `side_by_side` is how many of the widest jobs the cores hold.
    """
    # Snakemake adds up the times of the jobs that follow one another in an allocation.
    in_a_row = {
        **dict.fromkeys(SUMMARIES, len(SUMMARIES)),
        **dict.fromkeys(PREPARING_GROUP, math.ceil(PREPARED_TOGETHER / side_by_side)),
    }
    allowed = max(site.time_limit_minutes // in_a_row.get(job.stage, 1), 1)
    with_gpu = site.gpu and needs_gpu(job)
    return site_request(site, on_gpu_node=with_gpu or (site.gpu and is_streaming(job)), with_gpu=with_gpu) | {
        "mem_mb": round(memory_gb * 1000 * site.memory_factor),
        "runtime": min(minutes * 2 ** (attempt - 1), allowed) if minutes else allowed,
    }
