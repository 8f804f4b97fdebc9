"""These settings differ from one SLURM site to the next."""

from typing import Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from denseuq.config.section import Section


class Cluster(Section):
    account: str | None = None
    """The account to charge, if not your default."""
    partition: str | None = None
    """The partition, if not the site's default."""
    gpu_partition: str | None = None
    """Replaces `partition` for jobs with a GPU."""
    constraint: str | None = None
    """A constraint on the nodes, such as `avx512`."""
    gpu_constraint: str | None = None
    """Replaces `constraint` for jobs with a GPU."""
    qos: str | None = None
    """The quality of service to ask for."""
    gpu_qos: str | None = None
    """Replaces `qos` for jobs with a GPU."""
    time_limit_minutes: PositiveInt
    """The longest job that the site allows. A longer training continues over several jobs."""
    gpu: bool = True
    """If false, everything runs on CPUs."""
    gpu_model: str | None = Field(default=None, pattern=r"^[\w.]+$")
    """The kind of GPU to ask for, such as `a100`."""
    gres: str | None = Field(default=None, pattern=r"^\w+(:[\w.]+)?(:\d+)?$")
    """For a site that takes `--gres` and not `--gpus`, such as `gpu:1` or `gpu:a100:1`."""
    memory_factor: PositiveFloat = 1
    """Multiplies the memory that each job asks for."""
    maps_gb: PositiveInt = 500
    """The gigabytes of temporary maps that may be in the cache at once."""
    node_scratch: str | None = None
    """A folder on each node's own disk, such as `$TMPDIR`, to which a training copies its images."""

    @model_validator(mode="after")
    def _check_gpu_request(self) -> Self:
        if self.gres and self.gpu_model:
            raise ValueError(f"give gres or gpu_model, not both; gres can name a model, as in gpu:{self.gpu_model}:1")
        return self
