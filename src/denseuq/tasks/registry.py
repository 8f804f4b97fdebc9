"""The tasks by name. A new one needs a package like those here, and a line in `TASKS`."""

from collections.abc import Mapping, Sequence
from pkgutil import resolve_name
from typing import Any

import numpy as np

from denseuq.config.labels import Labels
from denseuq.errors import unknown
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import entropy_bits, sums_to_one

TASKS = {
    "binary": "denseuq.tasks.binary:Binary",
    "multiclass": "denseuq.tasks.multiclass:Multiclass",
    "sod": "denseuq.tasks.saliency:Saliency",
    "cod": "denseuq.tasks.saliency:Saliency",
    "depth": "denseuq.tasks.depth:Depth",
    "deblur": "denseuq.tasks.deblurring:Deblurring",
}
# The one whose network `denseuq bench` times.
TIMED = "sod"
# The one that reads a plain mask, such as those that mark unknown objects.
MASKS = "binary"
# The one that reads a probability for each class, as nnU-Net stores them.
CLASSES = "multiclass"


def known_task(name: str) -> str:
    if not isinstance(name, str) or name not in TASKS:
        raise unknown("task", str(name), TASKS)
    return name


def task_of(name: str, labels: Labels | None = None) -> Task:
    return resolve_name(TASKS[known_task(name)])(name, labels or Labels())


def task_resembling(mean: np.ndarray, total: np.ndarray) -> Task:
    """Return the task whose predictions these look like, for maps that do not know their own."""
    channels = mean.size // total.size
    is_a_share = bool(mean.min() >= 0 and mean.max() <= 1)
    if channels == 1:
        is_entropy = is_a_share and mean.shape == total.shape and np.allclose(total, entropy_bits(mean), atol=0.05)
        return task_of("binary" if is_entropy else "depth")
    is_softmax = is_a_share and any(sums_to_one(mean, axis) for axis in range(mean.ndim))
    return task_of("multiclass" if is_softmax else "deblur").with_channels(channels)


def task_described(about: Mapping[str, Any]) -> Task:
    """Return the task that is named in the header of a study's statistics or gallery."""
    return task_of(about["task"], Labels(**about.get("labels", {})))


def with_class_names(about: Mapping[str, Any], class_names: Sequence[str] | None) -> dict[str, Any]:
    """Return such a header with a model's classes, by which its predictions and its scores are numbered."""
    labels = about.get("labels", {})
    if not class_names or list(class_names) == labels.get("class_names"):
        return dict(about)
    kept = {} if "class_names" in labels else labels
    return {**about, "labels": kept | {"class_names": list(class_names), "num_classes": len(class_names)}}
