"""An image's .npz, as `denseuq predict` writes it and as `denseuq score` reads it from any model."""

import json
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from denseuq.data.images import MOST_PIXELS
from denseuq.errors import InputError, check_format
from denseuq.metrics.uncertainty_scores import JUDGED_MAPS
from denseuq.tasks.registry import task_of
from denseuq.tasks.task import Task

FORMAT, VERSION = "denseuq-prediction", 1
# How far below zero a map may be that was computed as a difference.
ROUNDING = 1e-3
MOST_VALUES = 3 * MOST_PIXELS
LARGEST_ARRAY_BYTES = 4 * MOST_VALUES + 1000


def write_arrays(path: Path, planes: Mapping[str, np.ndarray], scale: float | None, task: str, model: str) -> None:
    np.savez_compressed(path, allow_pickle=False, **planes, **({"scale": np.float32(scale)} if scale else {}))
    # As the archive's comment, so that every entry stays an array of numbers.
    with zipfile.ZipFile(path, "a") as archive:
        archive.comment = json.dumps({"format": FORMAT, "version": VERSION, "task": task, "model": model}).encode()


def read_arrays(path: Path, task: Task) -> tuple[dict[str, np.ndarray], float | None]:
    """The maps, and any scale of their variances."""
    try:
        with np.load(path) as stored:
            if any(entry.file_size > LARGEST_ARRAY_BYTES for entry in stored.zip.infolist()):
                raise ValueError(f"an array unpacks to over {LARGEST_ARRAY_BYTES / 1e9:.1f} GB")
            header = json.loads(stored.zip.comment) if FORMAT.encode() in stored.zip.comment else None
            planes = {key: stored[key].astype(np.float32) for key in ("mean", *JUDGED_MAPS) if key in stored}
            scale = float(stored["scale"].item()) if "scale" in stored else None
    except (ValueError, TypeError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: not a readable .npz of numbers ({error})") from error
    if header:
        check_format(path, header, FORMAT, VERSION)
        if task_of(made_for := header.get("task", task.name)).parts.objective != task.parts.objective:
            raise InputError(f"{path}: is a prediction for {made_for}, not {task.name}; give --task {made_for}")
    _check_planes(path, planes)
    if scale is not None and not 0 < scale < np.inf:
        raise InputError(f"{path}: `scale` must be a positive variance")
    return planes, scale


def _check_planes(path: Path, planes: dict[str, np.ndarray]) -> None:
    if "mean" not in planes:
        raise InputError(f"{path}: has no array called `mean`; store the prediction under that name")
    for key, plane in planes.items():
        if (
            plane.shape not in (planes["mean"].shape, planes["mean"].shape[:2])
            or not plane.size
            or not np.isfinite(plane).all()
        ):
            raise InputError(f"{path}: `{key}` must be finite, and shaped like `mean` {planes['mean'].shape}")
        if key != "mean" and plane.min() < -ROUNDING:
            raise InputError(f"{path}: `{key}` is negative; store entropies or variances, not their logarithms")
