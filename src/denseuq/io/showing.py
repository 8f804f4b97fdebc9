"""The picture that `Maps.plot` draws."""

import io
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from denseuq.data.images import Size, have_like_shape
from denseuq.data.reader import ImageReader
from denseuq.errors import InputError
from denseuq.io.pictures import each_of, pictures_of
from denseuq.io.unbatching import each_image, task_for
from denseuq.report.canvas import Grid
from denseuq.report.panels import panel
from denseuq.uncertainty.maps import Maps, sets_of

MOST_ROWS, DPI = 8, 150


class Panel(Figure):
    def _repr_png_(self) -> bytes:
        """Return the figure as a PNG, so that a notebook shows it also where pyplot was never imported."""
        file = io.BytesIO()
        self.savefig(file, format="png")
        return file.getvalue()


def plot(maps: Maps[Any], image: object) -> Figure:
    """Do what `Maps.plot` describes."""
    pixels = grid_of(maps, image).drawn()
    figure = Panel(figsize=(pixels.shape[1] / DPI, pixels.shape[0] / DPI), dpi=DPI)
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    axes.imshow(pixels, interpolation="none")
    return figure


def grid_of(maps: Maps[Any], image: object = None) -> Grid:
    """Return a row of pictures for each of the first images, beside `image` or the one that was predicted."""
    origin = maps.origin
    count = len(maps) if maps.is_batch else 1
    if not count:
        raise InputError("these are the maps of no image; check the slice that picked them")
    each = [maps[row] for row in range(min(count, MOST_ROWS))] if maps.is_batch else [maps]
    task = task_for(each[0], origin.task)
    images: list[np.ndarray | None] = [*origin.images[:MOST_ROWS]] or [None] * len(each)
    if image is not None:
        given = each_of(image)
        if len(given) != count:
            raise InputError(
                f"these are the maps of {count} images, and you gave {len(given)}; pick one, as in maps[0]"
            )
        reader = ImageReader(origin.window, is_for_a_module=True, is_wrapped=True)
        images = [picture.pixels for picture in islice(pictures_of(given, reader), MOST_ROWS)]
    rows = []
    for pixels, own in zip(images, each, strict=True):
        (planes,) = each_image(own, task)
        if pixels is not None and not _fits(pixels.shape[:-1], planes.total.shape):
            raise InputError(f"the image is shaped {pixels.shape[:-1]} and its maps {planes.total.shape}; give its own")
        rows.append((pixels, replace(planes, **sets_of(own)).with_origin(planes.origin)))
    return panel(rows, task.scoring)


def _fits(image: Size, maps: Size) -> bool:
    return have_like_shape(image, maps) if len(image) == len(maps) == 2 else image == maps
