"""What differs from one SLURM site to the next."""

from pydantic import PositiveFloat, PositiveInt

from denseuq.config.section import Section


class Cluster(Section):
    account: str | None = None
    partition: str | None = None
    gpu_partition: str | None = None
    time_limit_minutes: PositiveInt
    gpu: bool = True
    memory_factor: PositiveFloat = 1
