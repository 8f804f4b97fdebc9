"""What is particular to a task: its targets, its loss and its scoring protocol. No task names a method.

A family of tasks is a package with the three modules described here. They are imported on demand, so that
scoring needs no torch and editing a score does not outdate a training.
"""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from denseuq.config.run import TASK_FAMILIES, known_task

if TYPE_CHECKING:
    import numpy as np
    from torch import Tensor

    from denseuq.data.images import Size
    from denseuq.metrics.statistics import Sums
    from denseuq.uncertainty.draws import Draw, Measure
    from denseuq.uncertainty.maps import Maps


class Targets(Protocol):
    def read_target(self, path: Path) -> np.ndarray: ...


class Objective(Protocol):
    OUTPUT_CHANNELS: int
    MEASURE: Measure

    def target_tensor(self, stored: Tensor) -> Tensor:
        """A batch of stored targets as (batch, channels, height, width) floats."""

    def to_target(self, output: Tensor) -> Tensor:
        """A raw output in the range of the targets, for a discriminator or an energy to compare with them."""

    def pixel_loss(self, output: Tensor, target: Tensor) -> Tensor:
        """The negative log-likelihood of each pixel."""

    def loss(
        self,
        outputs: list[Tensor],
        target: Tensor,
        pixel_loss: Callable[[Tensor, Tensor], Tensor] = ...,
        structure_weight: float = ...,
    ) -> Tensor:
        """The per-pixel term, which a noise head may replace, and the task's structural terms."""

    def prediction(self, output: Tensor, variance: Tensor | None = None) -> Draw:
        """`variance` is that of Gaussian noise on the raw output."""


class Scoring(Protocol):
    UNIT: str

    def resize_maps(self, maps: Maps[np.ndarray], size: Size) -> Maps[np.ndarray]: ...

    def to_image(self, mean: np.ndarray) -> np.ndarray:
        """A prediction, encoded as the task's targets are."""

    def read_prediction(self, path: Path) -> np.ndarray: ...

    def measure_image(
        self,
        name: str,
        planes: dict[str, np.ndarray],
        target: np.ndarray,
        regions: np.ndarray | None,
        thresholds: tuple[float, float] | None,
    ) -> dict[str, Any]: ...

    def summarise(self, sums: Sums) -> dict[str, np.ndarray]: ...


def module_name(task: str, part: str) -> str:
    return f"denseuq.tasks.{TASK_FAMILIES[known_task(task)]}.{part}"


def targets_of(task: str) -> Targets:
    return import_module(module_name(task, "targets"))


def objective_of(task: str) -> Objective:
    return import_module(module_name(task, "objective"))


def scoring_of(task: str) -> Scoring:
    return import_module(module_name(task, "scoring"))
