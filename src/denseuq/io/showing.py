"""What `Maps.plot` and `Maps.save` do."""

import io
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from denseuq.arguments import as_path
from denseuq.data.checking import of_like_shape
from denseuq.errors import InputError
from denseuq.files import atomic
from denseuq.io.arrays import Arrays, is_arrays, write_arrays
from denseuq.io.pictures import each_of, pictures_of
from denseuq.io.unbatching import as_array, each_image, task_for
from denseuq.report.canvas import Grid
from denseuq.report.panels import panel
from denseuq.uncertainty.maps import Maps, Origin, PredictionSource, planes_of, sets_of

MOST_ROWS, DPI = 8, 150


class Panel(Figure):
    def _repr_png_(self) -> bytes:
        """A notebook shows it, also where pyplot was never imported."""
        self.savefig(file := io.BytesIO(), format="png")
        return file.getvalue()


def plot(maps: Maps[Any], image: object) -> Figure:
    pixels = grid_of(maps, image).drawn()
    figure = Panel(figsize=(pixels.shape[1] / DPI, pixels.shape[0] / DPI), dpi=DPI)
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    axes.imshow(pixels, interpolation="none")
    return figure


def grid_of(maps: Maps[Any], image: object = None) -> Grid:
    origin = maps.origin or Origin()
    each = [maps[row] for row in range(min(len(maps), MOST_ROWS))] if maps.is_batch else [maps]
    if not each:
        raise InputError("these are the maps of no image; check the slice that picked them")
    task = task_for(each[0], origin.task)
    images: list[np.ndarray | None] = [*origin.images[:MOST_ROWS]] or [None] * len(each)
    if image is not None:
        given, count = each_of(image), len(maps) if maps.is_batch else 1
        if len(given) != count:
            raise InputError(
                f"these are the maps of {count} images, and you gave {len(given)}; pick one, as in maps[0]"
            )
        images = [picture.pixels for picture in islice(pictures_of(given, origin.window, floats=True), MOST_ROWS)]
    rows = []
    for pixels, own in zip(images, each, strict=True):
        (planes,) = each_image(own, task)
        if pixels is not None and not of_like_shape(pixels.shape[:2], planes.total.shape):
            raise InputError(f"the image is shaped {pixels.shape[:2]} and its maps {planes.total.shape}; give its own")
        rows.append((pixels, replace(planes, **sets_of(own))))
    return panel(rows, task.scoring)


def save(maps: Maps[Any], path: object) -> None:
    file, origin = as_path(path, "path"), maps.origin or Origin()
    if not is_arrays(file) or file.is_dir():
        raise InputError(f"{file}: name a file that ends in .npz; for a picture, use maps.plot().savefig(path)")
    if isinstance(maps.total, list):
        raise InputError("these images differ in size; save each by itself, as in maps[0].save(path)")
    planes = {name: as_array(plane) for name, plane in (planes_of(maps) | sets_of(maps)).items()}
    planes = {name: plane.astype(np.float32) if plane.dtype.kind == "f" else plane for name, plane in planes.items()}
    maker = PredictionSource(origin.model, class_names=origin.class_names) if maps.is_batch else maps.maker
    with atomic(file) as partial:
        write_arrays(partial, Arrays(planes, origin.scale, origin.window), origin.task and origin.task.name, maker)
