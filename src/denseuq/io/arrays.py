"""An image's .npz, as `denseuq predict` writes it and as `denseuq score` reads it from any model."""

import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.npyio import NpzFile

from denseuq.config.labels import Labels, Window
from denseuq.data.pixels import MOST_VALUES
from denseuq.errors import FileError, check_format
from denseuq.metrics.uncertainty_scores import JUDGED_MAPS
from denseuq.planes import OnDemand
from denseuq.tasks.registry import task_of
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import MOST_SAMPLES, ROUNDING, UNNAMED, Planes, PredictionSource
from denseuq.work import safe_on_threads

FORMAT, VERSION = "denseuq-prediction", 1
LARGEST_ARRAY_BYTES = 4 * MOST_VALUES + 1000


class Arrays(NamedTuple):
    planes: Planes
    scale: float | None = None  # of its variances
    window: Window | None = None  # through which the model saw images of more than 8 bits
    samples: np.ndarray | None = None  # whole answers, along the first axis


def is_arrays(path: Path) -> bool:
    return path.suffix.lower() == ".npz"


def write_arrays(path: Path, arrays: Arrays, task: str | None, maker: PredictionSource) -> None:
    scale = {"scale": np.array(arrays.scale, np.float32)} if arrays.scale else {}
    samples = {} if arrays.samples is None else {"samples": arrays.samples}
    known: dict[str, object] = {
        "task": task,
        "seen": maker.has_seen,
        "unfamiliar": maker.is_unfamiliar,
        "window": arrays.window,
    }
    known["class_names"] = maker.class_names
    header = {"format": FORMAT, "version": VERSION, "model": maker.model or UNNAMED}
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in {**arrays.planes, **scale, **samples}.items():
            entry = zipfile.ZipInfo(f"{name}.npy")
            # Deflating a map would take longer than the network did, and save only a tenth.
            entry.compress_type = (
                zipfile.ZIP_STORED if array.dtype.kind == "f" and array.any() else zipfile.ZIP_DEFLATED
            )
            with archive.open(entry, "w", force_zip64=True) as file:
                np.lib.format.write_array(file, array, allow_pickle=False)
        # As the archive's comment, so that every entry stays an array of numbers.
        archive.comment = json.dumps(header | {k: v for k, v in known.items() if v is not None}).encode()


@contextmanager
def _opened(path: Path) -> Iterator[NpzFile]:
    try:
        with np.load(path) as stored:
            if any(entry.file_size > LARGEST_ARRAY_BYTES for entry in stored.zip.infolist()):
                raise ValueError(f"an array unpacks to over {LARGEST_ARRAY_BYTES / 1e9:.1f} GB")
            yield stored
    except (OSError, ValueError, TypeError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise FileError(path, "not a readable .npz of numbers", str(error)) from error


@safe_on_threads
def _plane(path: Path, name: str) -> np.ndarray:
    with _opened(path) as stored:
        return stored[name].astype(np.float32, copy=False)


@safe_on_threads
def read_arrays(path: Path, task: Task, with_samples: bool = False) -> Arrays:
    with _opened(path) as stored:
        assert stored.zip
        header = json.loads(stored.zip.comment) if FORMAT.encode() in stored.zip.comment else None
        # Another program's `mask` may mean anything, such as the pixels that are valid.
        names = [name for name in ("mean", *JUDGED_MAPS, *["mask"] * bool(header)) if name in stored]
        samples = stored["samples"].astype(np.float32) if with_samples and "samples" in stored else None
        scale = float(stored["scale"].item()) if "scale" in stored else None
    planes = OnDemand({name: partial(_plane, path, name) for name in names})
    if header:
        check_format(path, header, FORMAT, VERSION)
        if task_of(made_for := header.get("task", task.name)).parts.objective != task.parts.objective:
            raise FileError(path, f"is a prediction for {made_for}, not {task.name}; give --task {made_for}")
    _check_planes(path, planes)
    if scale is not None and not 0 < scale < np.inf:
        raise FileError(path, "`scale` must be a positive variance")
    if samples is not None and (samples.shape[1:3] != planes["mean"].shape[:2] or not 0 < len(samples) <= MOST_SAMPLES):
        shape = f"(samples, height, width), with at most {MOST_SAMPLES} samples of the size of `mean`"
        raise FileError(path, f"`samples` must be shaped {shape}", f"{samples.shape} and {planes['mean'].shape}")
    return Arrays(planes, scale, Labels.read({"window": (header or {}).get("window")}, path).window, samples)


def _check_planes(path: Path, planes: Planes) -> None:
    if "mean" not in planes:
        raise FileError(path, "has no array called `mean`; store the prediction under that name")
    shape = planes["mean"].shape
    for key, plane in planes.items():
        if plane.shape not in (shape, shape[:2]) or not plane.size:
            raise FileError(path, f"`{key}` must be shaped like `mean`", f"{plane.shape} and {shape}")
        if not np.isfinite(plane).all():
            raise FileError(path, f"`{key}` must be finite, and holds NaN or an infinity")
        if key != "mean" and plane.min() < -ROUNDING:
            raise FileError(path, f"`{key}` is negative; store entropies or variances, not their logarithms")
