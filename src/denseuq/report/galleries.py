"""A gallery holds the few test images whose maps a run keeps.

`maps/.../<set>.gallery.npz` holds the maps of a few images, with each `image` and its `target`. It has `labelled` where
the target has gaps, `graded` if it holds votes, and `samples` beside several annotators. Its `mean` of classes holds
their numbers. It keeps only the middle of a deblurred image, and of a volume the axial slice with most of the truth.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from denseuq.data.images import Size, resize
from denseuq.data.store import Store
from denseuq.data.target import Target
from denseuq.report.families import Place
from denseuq.report.frames import Frame
from denseuq.report.layers import predicted_layers, true_layers
from denseuq.report.viewer import Chunks, ViewerSet, part_of, viewer_data
from denseuq.tasks.registry import task_described
from denseuq.tasks.scoring import Legend
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import planes_of, unpack_maps
from denseuq.work import grouped

CHOSEN = "These test images were chosen by a hash of their names."
# The report holds every method's maps of each image, at about 3 bytes a pixel. So a larger study gets smaller pictures.
PIXELS_IN_ALL = 2**22
FEWEST_PIXELS, MOST_PIXELS = 2**14, 2**16  # of one picture


@dataclass(frozen=True)
class Gallery:
    about: dict[str, Any]  # the run and the test set
    items: dict[str, dict[str, np.ndarray]]  # by name: the image, its target and its maps
    outdated: bool

    @cached_property
    def task(self) -> Task:
        return task_described(self.about)

    @property
    def title(self) -> str:
        return f"{self.about['method']} (outdated)" if self.outdated else str(self.about["method"])

    @property
    def legend(self) -> Legend:
        classes = self.task.scoring.legend()
        has_gaps = any(not self.truth(name).labelled.all() for name in self.items)
        return [*classes, ("no label", (0, 0, 0))] if classes and has_gaps else classes

    def truth(self, name: str) -> Target:
        return self.task.targets.unpack(self.items[name])

    def stored_planes(self, name: str) -> dict[str, np.ndarray]:
        return planes_of(self.task.scoring.with_relative_maps(unpack_maps(self.items[name]), None))

    def planes(self, name: str, size: Size) -> dict[str, np.ndarray]:
        """Return an image's maps at that size, with its prediction as a picture under `mean`."""
        planes = self.stored_planes(name)
        planes["mean"] = self.task.scoring.to_display(planes.pop("mask", planes["mean"]), self.truth(name).values[0])
        return {kind: resize(plane, size) for kind, plane in planes.items()}


def read_galleries(files: Mapping[str, Path], params: Mapping[str, Any]) -> dict[Place, list[Gallery]]:
    """Return one gallery for each method on each test set, from its lowest seed that is up to date."""
    galleries = [_read(path, job in params["outdated"]) for job, path in files.items()]
    galleries.sort(key=lambda g: (params["methods"].index(g.about["method"]), g.outdated, g.about["seed"]))
    firsts = [seeds[0] for seeds in grouped(galleries, lambda g: (_place(g), g.about["method"])).values()]
    return grouped(firsts, _place)


def gallery_viewer(sets: list[list[Gallery]]) -> dict[str, Any]:
    """Return what the report's viewer shows. Each of `sets` holds the galleries of one network on one test set."""
    chunks = Chunks()
    pictures = sum(len(gallery.items) for galleries in sets for gallery in galleries)
    pixels = min(max(PIXELS_IN_ALL // max(pictures, 1), FEWEST_PIXELS), MOST_PIXELS)
    return viewer_data([_viewer_set(galleries, chunks, pixels) for galleries in sets], chunks, CHOSEN)


def _viewer_set(galleries: list[Gallery], chunks: Chunks, pixels: int) -> ViewerSet:
    recent = most_recent(galleries)
    task = recent.task
    shown = ViewerSet("{dataset} ({task}, {variant})".format_map(recent.about), task, chunks)
    for name, item in recent.items.items():
        truth = recent.truth(name)
        frame = Frame.of(truth.size, most_pixels=pixels)
        shown.add_case(name, frame, part_of(frame, true_layers(task, truth), item["image"]))
        for gallery in (gallery for gallery in galleries if name in gallery.items):
            planes = gallery.stored_planes(name)
            shown.add_model(name, gallery.title, part_of(frame, predicted_layers(task, planes)))
    return shown


def most_recent(galleries: list[Gallery]) -> Gallery:
    """Return the first gallery that is up to date, if any is. Its images are the ones to show."""
    return min(galleries, key=lambda gallery: gallery.outdated)


def _place(gallery: Gallery) -> Place:
    return Place(gallery.about["task"], gallery.about["variant"], gallery.about["dataset"])


def _read(path: Path, outdated: bool) -> Gallery:
    with Store(path, "gallery") as store:
        return Gallery(store.header["about"], {name: store[index] for index, name in enumerate(store.names)}, outdated)
