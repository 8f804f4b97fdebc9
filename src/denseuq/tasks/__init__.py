"""What is particular to a task: its targets, its loss and its scoring protocol. No task names a method.

A family of tasks is a package with the three modules described here. They are imported on demand, so that
scoring needs no torch and editing a score does not outdate a training.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from denseuq.config.run import TASK_FAMILIES, known_task
from denseuq.errors import InputError

if TYPE_CHECKING:
    import numpy as np
    from torch import Tensor

    from denseuq.calibration.stored import Calibration
    from denseuq.data.images import Size
    from denseuq.metrics.statistics import Sums
    from denseuq.uncertainty.draws import Draw, Measure
    from denseuq.uncertainty.maps import Maps


class Targets(Protocol):
    def read_target(self, path: Path) -> np.ndarray: ...


class Objective(Protocol):
    OUTPUT_CHANNELS: int
    MEASURE: Measure
    # `mask`, `sparse` (0 is missing) or `picture` (of the same scene as the image), for augmentation.
    TARGET_KIND: str
    # A trained network's loss, and a change in a raw output that matters little, each relative to masks'.
    LOSS_SCALE: float
    LANGEVIN_UNIT: float

    def target_tensor(self, stored: Tensor) -> Tensor:
        """A batch of stored targets as (batch, channels, height, width) floats."""

    def to_target(self, output: Tensor) -> Tensor:
        """A raw output as a picture in [0, 1], for a discriminator or an energy."""

    def pictured(self, target: Tensor) -> Tensor:
        """A target as such a picture, with no gaps."""

    def pixel_loss(self, output: Tensor, target: Tensor) -> Tensor:
        """The loss of each pixel."""

    def loss(
        self,
        output: Tensor,
        target: Tensor,
        pixel_loss: Callable[[Tensor, Tensor], Tensor] = ...,
        structure_weight: float = ...,
    ) -> Tensor:
        """The per-pixel term, which a noise head may replace, and the task's structural terms."""

    def prediction(self, output: Tensor, variance: Tensor | None = None) -> Draw:
        """`variance` is that of Gaussian noise on the raw output."""


class Regression(Objective, Protocol):
    """An objective whose measure is the variance."""

    TYPICAL_ERROR: float  # of a raw output
    PIXEL_WEIGHT: float  # the slope of `pixel_loss` at that error

    def residual(self, output: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """The error of a raw output, and whether the target is known there."""

    def to_output(self, value: Tensor) -> Tensor:
        """The raw output that predicts `value`."""


@dataclass(frozen=True)
class ScoringOptions:
    """How a test set is scored."""

    thresholds: tuple[float, float] | None = None  # PAvPU's, if they are fixed
    protocol: str | None = None  # a benchmark's own
    colour_bound: float = 0.05
    # The variance that counts as wholly uncertain. Without one, a regression has no PAvPU.
    scale: float | None = None
    calibration: Calibration | None = None  # each of its calibrators is scored too
    # For experiments with many conditions: fewer accuracy scores, and `image_scores` besides.
    brief: bool = False


class Scoring(Protocol):
    UNIT: str
    PROTOCOLS: tuple[str, ...]
    REVIEW_SCORE: str  # among `image_scores`, where too few validation images could choose one
    ACCURACY: str  # the score that leads the tables, and a per-image statistic under brief options

    def resize_maps(self, maps: Maps[np.ndarray], size: Size) -> Maps[np.ndarray]: ...

    def to_image(self, mean: np.ndarray) -> np.ndarray:
        """A prediction, encoded as the task's targets are."""

    def to_display(self, values: np.ndarray, like: np.ndarray) -> np.ndarray:
        """A prediction or a target as uint8, on a scale that suits `like`."""

    def read_prediction(self, path: Path) -> np.ndarray: ...

    def measure_image(
        self,
        name: str,
        planes: dict[str, np.ndarray],
        target: np.ndarray,
        regions: np.ndarray | None,
        options: ScoringOptions,
    ) -> dict[str, Any]:
        """`planes` holds `mean`, any maps, and perhaps the `input`. Maps are judged if there are `regions`."""

    def image_scores(self, planes: dict[str, np.ndarray]) -> dict[str, float]:
        """Each map pooled to one number, in several ways, and a control that reads only the prediction."""

    def summarise(self, sums: Sums) -> dict[str, np.ndarray]: ...


def module_name(task: str, part: str) -> str:
    return f"denseuq.tasks.{TASK_FAMILIES[known_task(task)]}.{part}"


def targets_of(task: str) -> Targets:
    return import_module(module_name(task, "targets"))


def with_scale(function: Callable[..., Any], task: str, depth_scale: float | None) -> Callable[..., Any]:
    """A task's `read_target`, `read_prediction` or `to_image`, for files with `depth_scale` units per metre."""
    if depth_scale is None:
        return function
    if task != "depth":
        raise InputError(f"a depth scale means nothing for {task}; leave it out")
    if not 0 < depth_scale < float("inf"):
        raise InputError(f"a depth scale is the stored value of one metre, such as 1000 or 256, not {depth_scale}")
    return partial(function, scale=depth_scale)


def objective_of(task: str) -> Objective:
    return import_module(module_name(task, "objective"))


def scoring_of(task: str) -> Scoring:
    return import_module(module_name(task, "scoring"))
