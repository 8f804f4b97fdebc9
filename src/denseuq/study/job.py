"""One unit of work, as planned and as handed to its stage."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Input:
    path: Path
    producer: str | None = None  # a job's id; None for raw data


@dataclass(frozen=True)
class Job:
    stage: str
    name: str
    labels: dict[str, Any]
    # All the settings that the stage may read, as JSON values. A change to them makes the job due.
    params: dict[str, Any]
    inputs: dict[str, Input]
    outputs: dict[str, Path]
    kept: bool
    # Modules that the stage imports by name, which following its import statements would miss.
    plugins: tuple[str, ...] = ()

    @property
    def id(self) -> str:
        return f"{self.stage}/{self.name}"

    def output(self, role: str) -> Input:
        return Input(self.outputs[role], self.id)


@dataclass
class Work:
    """What a stage's `run` receives."""

    params: dict[str, Any]
    labels: dict[str, Any]
    inputs: dict[str, Path]
    outputs: dict[str, Path]
    identity: str
    threads: int
    # Filled in by the stage, for the provenance record.
    facts: dict[str, Any] = field(default_factory=dict)
