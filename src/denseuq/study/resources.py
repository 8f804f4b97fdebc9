"""What a rule asks of a cluster."""

from typing import Any

from denseuq.config.cluster import Cluster
from denseuq.study.job import Job

NAMES = ("mem_mb", "runtime", "slurm_account", "slurm_partition", "gpu")
# profiles/slurm runs these one after another in one allocation.
SCORING_GROUP = ("infer", "decompose", "evaluate")


def needs_gpu(job: Job) -> bool:
    # A run that is put together from others only copies files.
    return job.stage in ("encode", "train", "infer") and "prepared" in job.inputs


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
