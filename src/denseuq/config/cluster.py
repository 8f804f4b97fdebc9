"""What differs from one SLURM site to the next."""

from typing import Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from denseuq.config.section import Section


class Cluster(Section):
    account: str | None = None
    partition: str | None = None
    gpu_partition: str | None = None
    constraint: str | None = None
    gpu_constraint: str | None = None
    qos: str | None = None
    gpu_qos: str | None = None
    time_limit_minutes: PositiveInt
    gpu: bool = True
    gpu_model: str | None = Field(default=None, pattern=r"^[\w.]+$")
    gres: str | None = Field(default=None, pattern=r"^\w+(:[\w.]+)?(:\d+)?$")  # in place of --gpus
    memory_factor: PositiveFloat = 1
    maps_gb: PositiveInt = 500
    node_scratch: str | None = None  # its variables are read inside each job

    @model_validator(mode="after")
    def _asks_for_a_gpu_in_one_way(self) -> Self:
        if self.gres and self.gpu_model:
            raise ValueError(f"give gres or gpu_model, not both; gres can name a model, as in gpu:{self.gpu_model}:1")
        return self
