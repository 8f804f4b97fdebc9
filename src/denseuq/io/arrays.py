"""An image's .npz, as `denseuq predict` writes it and as `denseuq score` reads it from any model.

A prediction is a `<stem>.npz`. Its arrays have the image's size, and are float32 unless this table says otherwise. A
volume's axes are z, y and x, and any classes come last.

Array | It is there:
    `mean`, `total`, `aleatoric`, `epistemic`, `latent`: Always, unless `--maps` leaves a map out.
    `mask`, `noise`, `novelty`: If the run has them. For classes, `mask` holds class numbers.
    `relative`, `relative_shape`: For depth.
    `scale`: For depth and deblurring. It is one number, the variance that counts as wholly uncertain.
    `samples`: With `--samples`. Masks are booleans, and classes are their numbers.
    `covered`, or `lower` and `upper`: With `--guarantee`. `covered` is boolean.
    `valid`: If the image has pixels without data. The other arrays mean nothing where it is false.

The comment of the zip archive is JSON. It gives the format, version, task, model, any window and any `class_names`, and
whether the model has `seen` the image or finds it `unfamiliar`. Version 2 adds the number of spatial `axes`, any
`geometry`, digests of the source and of the `scans` that were written with it, and the maps that were `left_out`.
"""

import json
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from denseuq.arguments import as_path
from denseuq.config.labels import Labels, Window
from denseuq.data.geometry import Geometry, geometry_from
from denseuq.errors import FileError, InputError, check_format
from denseuq.files import atomic
from denseuq.io.deflating import Entry, write_npz
from denseuq.io.npz import Npz, reading
from denseuq.io.sources import LEFT_OUT_NOTE, header_of, source_in
from denseuq.io.storage import ChosenMaps, as_stored, edges_of_the_set, is_rounded
from denseuq.io.unbatching import as_array, each_image, task_for
from denseuq.metrics.uncertainty_scores import JUDGED_MAPS
from denseuq.planes import OnDemand
from denseuq.tasks.registry import task_of
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import ALWAYS_THERE, SETS, Maps, Origin, Planes, PredictionSource, planes_of, sets_of

FORMAT, VERSION = "denseuq-prediction", 2
LONGEST_HEADER = 2**16 - 1  # bytes, as for any comment of a zip archive
# These are read only from our own files. Another program's `mask` may mean anything, such as the pixels that are valid.
OUR_PLANES = ("mask", "relative", "relative_shape")


class Arrays(NamedTuple):
    planes: Planes
    source: PredictionSource = PredictionSource()
    task: str | None = None
    scale: float | None = None  # the variance that counts as wholly uncertain
    window: Window | None = None  # through which the model saw images of more than 8 bits
    samples: np.ndarray | None = None  # whole answers, along the first axis
    geometry: Geometry | None = None
    valid: np.ndarray | None = None  # where the image has data, unless that is everywhere
    axes: int = 2  # in space, as far as the file says
    left_out: Sequence[str] = ()  # the maps that were not zero, and that `--maps` did not name


def is_arrays(path: Path) -> bool:
    return path.suffix.lower() == ".npz"


def write_maps(path: Path, maps: Maps[Any], samples: np.ndarray | None = None) -> None:
    """Write the maps with all their digits, and their sets, any samples, and what is known of their origin."""
    # With all its digits, a map would shrink by only a tenth.
    entries = {
        name: Entry(array, is_deflated=array.dtype.kind != "f" or not array.any())
        for name, array in _arrays_of(maps, samples).items()
    }
    write_npz(path, entries, header_for(maps, {}))


def write_rounded(path: Path, maps: Maps[np.ndarray], samples: np.ndarray | None, chosen: ChosenMaps) -> None:
    """Do as `write_maps` does, but for only the chosen maps, and with the digits that a prediction is stored in."""
    arrays = _arrays_of(maps, samples)
    entries = {name: _rounded_entry(name, array, maps) for name, array in arrays.items() if name in chosen}
    write_npz(path, entries, header_for(maps, {}))


def _rounded_entry(name: str, array: np.ndarray, maps: Maps[np.ndarray]) -> Entry:
    origin = maps.origin
    if not is_rounded(name, array, origin.task):
        return Entry(array, is_deflated=array.dtype.kind != "f")
    edges = edges_of_the_set(maps) if name == "mean" else []
    change = partial(as_stored, name, task=origin.task, scale=origin.scale, edges=edges)
    # Like values then lie together, which saves a fifth.
    has_each_class = name == "mean" and origin.task.likelihood == "categorical"
    return Entry(array, change=change, prefers_columns=has_each_class) if array.any() else Entry(array)


def _arrays_of(maps: Maps[Any], samples: np.ndarray | None) -> dict[str, np.ndarray]:
    """Return all that an .npz holds of these maps, with floats in float32."""
    origin = maps.origin
    arrays = {name: as_array(plane) for name, plane in (planes_of(maps) | sets_of(maps)).items()}
    arrays = {name: a.astype(np.float32, copy=False) if a.dtype.kind == "f" else a for name, a in arrays.items()}
    if origin.scale:
        arrays["scale"] = np.array(origin.scale, np.float32)
    if samples is not None:
        arrays["samples"] = samples
    if origin.valid is not None:
        arrays["valid"] = origin.valid
    return arrays


def add_notes(path: Path, maps: Maps[Any], notes: Mapping[str, object]) -> None:
    """Add notes to the header of the file that these maps have just been written to."""
    with zipfile.ZipFile(path, "a") as archive:
        archive.comment = header_for(maps, notes)


def header_for(maps: Maps[Any], notes: Mapping[str, object]) -> bytes:
    """Return the header of an .npz, which holds the origin of its maps and these notes."""
    # It is the archive's comment, so that every entry stays an array of numbers.
    origin = maps.origin
    known = {"task": origin.task and origin.task.name, "window": origin.window, **notes}
    header = {"format": FORMAT, "version": VERSION, **header_of(maps.source), "axes": origin.axes}
    header |= {key: value for key, value in known.items() if value}
    whole = json.dumps(header | {"geometry": origin.geometry.plain()} if origin.geometry else header).encode()
    # Thousands of control points do not fit. The GeoTIFFs beside the file still have them.
    return whole if len(whole) <= LONGEST_HEADER else json.dumps(header).encode()


def save_maps(maps: Maps[Any], path: object) -> None:
    """Do what `Maps.save` describes."""
    file = as_path(path, "path")
    if not is_arrays(file) or file.is_dir():
        raise InputError(f"{file}: name a file that ends in .npz; for a picture, use maps.plot().savefig(path)")
    if isinstance(maps.total, list):
        raise InputError("these images differ in size; save each by itself, as in maps[0].save(path)")
    if maps.origin.axes > 2 and not maps.is_batch:  # `decompose` leaves the classes where a module put them
        (own,) = each_image(maps, task_for(maps, maps.origin.task))
        maps = replace(own, **sets_of(maps)).with_origin(maps.origin)
    with atomic(file) as unfinished:
        write_maps(unfinished, maps, None if maps.is_batch else maps.samples)


def load_maps(path: object) -> Maps[np.ndarray]:
    """Do what `Maps.load` describes."""
    file = as_path(path, "path")
    arrays = read_arrays(file, with_samples=True)
    if lacking := [name for name in arrays.left_out if name in ALWAYS_THERE]:
        cure = "open it with numpy.load, or write it again with all maps"
        raise FileError(file, f"was written with --maps, which left out {', '.join(lacking)}; {cure}")
    if "total" not in arrays.planes:
        raise FileError(file, "has no array called `total`; denseuq.decompose makes the maps of bare probabilities")
    planes = {name: np.require(plane, requirements="W") for name, plane in arrays.planes.items()}
    total = planes["total"]
    if any(planes[name].shape != total.shape for name in planes.keys() & {"aleatoric", "epistemic"}):
        raise FileError(file, "`aleatoric` and `epistemic` must be shaped like `total`")
    planes.setdefault("epistemic", total - planes.get("aleatoric", total))
    planes.setdefault("aleatoric", total - planes["epistemic"])
    planes.setdefault("latent", np.zeros_like(total))
    maps = Maps(**planes, **(read_sets(file) if arrays.task else {}))
    task = task_of(arrays.task, Labels(class_names=arrays.source.class_names)) if arrays.task else None
    origin = Origin(task, arrays.scale, arrays.window, geometry=arrays.geometry, valid=arrays.valid, axes=arrays.axes)
    rows = len(total) if len(total.shape) > arrays.axes else 1
    samples = () if arrays.samples is None else [arrays.samples]
    return maps.with_origin(replace(origin, sources=[arrays.source] * rows, samples=samples))


def read_arrays(path: Path, task: Task | None = None, with_samples: bool = False) -> Arrays:
    """Open a prediction, whose planes are read when they are used. One of ours must be for this `task`."""
    return arrays_in(Npz(path), task, with_samples)


def arrays_in(stored: Npz, task: Task | None, with_samples: bool) -> Arrays:
    """Do as `read_arrays` does, for an .npz whose directory has been read."""
    path = stored.path
    with reading(path):
        header = json.loads(stored.comment) if FORMAT.encode() in stored.comment else {}
    names = [name for name in ("mean", *JUDGED_MAPS, *(OUR_PLANES if header else ())) if name in stored]
    samples = stored.array("samples") if with_samples and "samples" in stored else None
    scale = _scale_in(stored)
    valid = stored.array("valid").astype(bool) if header and "valid" in stored else None
    if header:
        check_format(path, header, FORMAT, VERSION)
    made_for = header.get("task")
    if task and made_for and task_of(made_for).parts.objective != task.parts.objective:
        raise FileError(path, f"is a prediction for {made_for}, not {task.name}; give --task {made_for}")
    if "mean" not in names:
        raise FileError(path, "has no array called `mean`; store the prediction under that name")
    planes = OnDemand({name: partial(_plane_from, stored.reader_of(name), path, name) for name in names})
    window = Labels.read({"window": header.get("window")}, path).window
    geometry = _geometry_in(header, path)
    axes = header.get("axes", 2)
    left_out = header.get(LEFT_OUT_NOTE, ())
    return Arrays(planes, source_in(header), made_for, scale, window, samples, geometry, valid, axes, left_out)


def _scale_in(stored: Npz) -> float | None:
    if "scale" not in stored:
        return None
    scale = stored.array("scale")
    with reading(stored.path):
        return float(scale.item())


def _geometry_in(header: Mapping[str, Any], path: Path) -> Geometry | None:
    try:
        return geometry_from(header["geometry"]) if "geometry" in header else None
    except (LookupError, TypeError, AttributeError):
        raise FileError(path, "the geometry in its header is damaged; write the file again") from None


def read_plane(path: Path, name: str) -> np.ndarray:
    """Return one array of an .npz in float32, unless it is a mask of class numbers."""
    return _plane_from(partial(Npz(path).array, name), path, name)


def _plane_from(read: Callable[[], np.ndarray], path: Path, name: str) -> np.ndarray:
    plane = read()
    if plane.dtype.kind not in "biuf":
        raise FileError(path, "not a readable .npz of numbers", f"`{name}` holds {plane.dtype}")
    holds_classes = name == "mask" and plane.dtype.kind in "iu"
    return plane if holds_classes else plane.astype(np.float32, copy=False)


def read_sets(path: Path) -> dict[str, np.ndarray]:
    """Return the sets of a guarantee that one of our predictions holds."""
    stored = Npz(path)
    return {name: stored.array(name) for name in SETS if name in stored}
