"""A job is one unit of work. It is planned as a `Job`, and handed to its stage as `Work`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from denseuq.data.stream import StreamWriter

TEMPORARY = ("infer", "decompose")  # the stages whose output is a stream, unless it is kept


@dataclass(frozen=True)
class Input:
    path: Path
    producer: str | None = None  # a job's id; None for raw data
    download: str | None = None  # the job that fetches raw data which is not here yet
    is_stream: bool = False


@dataclass(frozen=True)
class Job:
    stage: str
    name: str
    labels: dict[str, Any]
    # All the settings that the stage may read, as JSON values. A change to them makes the job stale.
    params: dict[str, Any]
    inputs: dict[str, Input]
    outputs: dict[str, Path]
    kept: bool
    # Modules that the stage imports by name, which following its import statements would miss.
    plugins: tuple[str, ...] = ()

    @property
    def id(self) -> str:
        return f"{self.stage}/{self.name}"

    @property
    def streams(self) -> bool:
        """Return whether its output goes straight to the next job, and so can be read only once."""
        return self.stage in TEMPORARY and not self.kept

    @property
    def needs(self) -> set[str]:
        """Return the jobs that make or fetch its inputs."""
        return {name for used in self.inputs.values() for name in (used.producer, used.download) if name}

    def output(self, role: str) -> Input:
        """Return one of its outputs, as another job's input."""
        return Input(self.outputs[role], self.id, is_stream=self.streams)


@dataclass(frozen=True)
class Site:
    """The site says how a job is run on this machine."""

    threads: int
    checkpoint_seconds: float
    deadline: float  # on the clock of time.monotonic
    live: Path  # where a training reports its progress
    node_scratch: str | None = None
    # It waits for room on a GPU, and returns the bytes that the job may use there, or None for all.
    take_gpu: Callable[[], int | None] = lambda: None


@dataclass
class Work:
    """This is all that a stage's `run` receives."""

    params: dict[str, Any]
    labels: dict[str, Any]
    inputs: dict[str, Path]
    outputs: dict[str, Path]
    identity: str
    site: Site
    # Where the job saves what it has done so far. The jobs along a stream have that of the last one.
    progress: Path
    stream: "StreamWriter | None" = None  # its output, if that is one
    reads_a_stream: bool = False
    # For the provenance record. The stage adds to them; those of a cache that is only rebuilt are already here.
    facts: dict[str, Any] = field(default_factory=dict)

    @property
    def run_id(self) -> str:
        """Return the ID of a training, which is the same wherever its settings, code and data are the same."""
        return self.identity[:12]
