"""An image's .npz, as `denseuq predict` writes it and as `denseuq score` reads it from any model."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from denseuq.config.labels import Labels, Window
from denseuq.data.pixels import MOST_VALUES
from denseuq.errors import FileError, check_format
from denseuq.metrics.uncertainty_scores import JUDGED_MAPS
from denseuq.tasks.registry import task_of
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import MOST_SAMPLES, ROUNDING, UNNAMED, Maker

FORMAT, VERSION = "denseuq-prediction", 1
LARGEST_ARRAY_BYTES = 4 * MOST_VALUES + 1000


class Arrays(NamedTuple):
    planes: dict[str, np.ndarray]
    scale: float | None = None  # of its variances
    window: Window | None = None  # through which the model saw images of more than 8 bits
    samples: np.ndarray | None = None  # whole answers, along the first axis


def is_arrays(path: Path) -> bool:
    return path.suffix.lower() == ".npz"


def write_arrays(path: Path, arrays: Arrays, task: str | None, maker: Maker) -> None:
    scale = {"scale": np.array(arrays.scale, np.float32)} if arrays.scale else {}
    samples = {} if arrays.samples is None else {"samples": arrays.samples}
    known = {"task": task, "seen": maker.has_seen, "unfamiliar": maker.is_unfamiliar, "window": arrays.window}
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


def read_arrays(path: Path, task: Task, with_samples: bool = False) -> Arrays:
    try:
        with np.load(path) as stored:
            if any(entry.file_size > LARGEST_ARRAY_BYTES for entry in stored.zip.infolist()):
                raise ValueError(f"an array unpacks to over {LARGEST_ARRAY_BYTES / 1e9:.1f} GB")
            header = json.loads(stored.zip.comment) if FORMAT.encode() in stored.zip.comment else None
            planes = {key: stored[key].astype(np.float32) for key in ("mean", *JUDGED_MAPS) if key in stored}
            # Another program's `mask` may mean anything, such as the pixels that are valid.
            planes |= {"mask": stored["mask"].astype(np.float32)} if header and "mask" in stored else {}
            samples = stored["samples"].astype(np.float32) if with_samples and "samples" in stored else None
            scale = float(stored["scale"].item()) if "scale" in stored else None
    except (OSError, ValueError, TypeError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise FileError(path, "not a readable .npz of numbers", str(error)) from error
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


def _check_planes(path: Path, planes: dict[str, np.ndarray]) -> None:
    if "mean" not in planes:
        raise FileError(path, "has no array called `mean`; store the prediction under that name")
    for key, plane in planes.items():
        if plane.shape not in (planes["mean"].shape, planes["mean"].shape[:2]) or not plane.size:
            raise FileError(path, f"`{key}` must be shaped like `mean`", f"{plane.shape} and {planes['mean'].shape}")
        if not np.isfinite(plane).all():
            raise FileError(path, f"`{key}` must be finite, and holds NaN or an infinity")
        if key != "mean" and plane.min() < -ROUNDING:
            raise FileError(path, f"`{key}` is negative; store entropies or variances, not their logarithms")
