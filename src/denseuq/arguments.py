"""Checks of what the public functions are given. Each returns its argument in one type, or raises an `InputError`."""

import os
from collections.abc import Callable
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

from denseuq.config.labels import Labels
from denseuq.errors import InputError
from denseuq.tasks.registry import task_of
from denseuq.tasks.task import Task

if TYPE_CHECKING:
    import torch

MOST_DRAWS = 10_000

Place = str | os.PathLike[str]


def as_path(value: object, name: str) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{name} must be a path, not {type(value).__name__}")
    return Path(value)


def as_text(value: object, name: str) -> str:
    if not isinstance(value, str):
        raise InputError(f"{name} must be a name in quotes, not {type(value).__name__}")
    return value


def as_whole_number(value: object, name: str, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most}, not {value!r}")
    return int(value)


def as_seed(value: object) -> int:
    return as_whole_number(value, "seed", -(2**63), 2**64 - 1)


def as_draws(value: object) -> int | None:
    return None if value is None else as_whole_number(value, "draws", 1, MOST_DRAWS)


def as_choice(value: object, name: str) -> bool | None:
    if value is not None and not isinstance(value, bool):
        raise InputError(f"{name} must be True, False or None, not {type(value).__name__}")
    return value


def as_read(value: object) -> Callable[[Any], Any] | None:
    if value is not None and not callable(value):
        raise InputError('read must be a function of the output, as in read=lambda out: out["masks"]')
    return value


def as_task(name: object, **labels: object) -> Task:
    return task_of(name, Labels.read(labels, "options"))  # type: ignore[arg-type]


def as_device(value: object) -> "torch.device":
    import torch  # only now, since scoring and int8 need none

    try:
        return torch.empty(0, device=torch.device(value)).device  # type: ignore[call-overload]
    except (RuntimeError, TypeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f'device {value!r} cannot be used ({cause}); give one such as "cpu" or "cuda"') from None
