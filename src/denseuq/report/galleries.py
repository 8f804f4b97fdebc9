"""The few test images whose maps a study keeps."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from denseuq.data.images import Size, resize
from denseuq.data.store import Store
from denseuq.data.target import Target
from denseuq.tasks.registry import task_described
from denseuq.tasks.scoring import Legend
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import planes_of, unpack_maps
from denseuq.work import grouped


@dataclass(frozen=True)
class Gallery:
    about: dict[str, Any]
    items: dict[str, dict[str, np.ndarray]]
    outdated: bool

    @cached_property
    def task(self) -> Task:
        return task_described(self.about)

    @property
    def legend(self) -> Legend:
        classes, gaps = self.task.scoring.legend(), any(not self.truth(name).labelled.all() for name in self.items)
        return [*classes, ("no label", (0, 0, 0))] if classes and gaps else classes

    def truth(self, name: str) -> Target:
        return self.task.targets.unpack(self.items[name])

    def shown(self, name: str, size: Size) -> dict[str, np.ndarray]:
        """An image's maps at that size, with its prediction as a picture under `mean`."""
        maps = unpack_maps(self.items[name])
        maps = replace(maps, total=self.items[name].get("total", maps.total))  # another tool's may have no parts
        planes = planes_of(self.task.scoring.with_relative_maps(maps, None))
        planes["mean"] = self.task.scoring.to_display(planes.pop("mask", planes["mean"]), self.truth(name).values[0])
        return {kind: resize(plane, size) for kind, plane in planes.items()}


def read_galleries(files: Mapping[str, Path], params: Mapping[str, Any]) -> dict[tuple[str, str, str], list[Gallery]]:
    """By task, data set and variant: one for each method, from its lowest seed that is up to date."""
    galleries = [_read(path, job in params["outdated"]) for job, path in files.items()]
    galleries.sort(key=lambda g: (params["methods"].index(g.about["method"]), g.outdated, g.about["seed"]))
    groups = grouped(galleries, lambda g: (g.about["task"], g.about["dataset"], g.about["variant"]))
    return {
        key: [runs[0] for runs in grouped(group, lambda g: g.about["method"]).values()] for key, group in groups.items()
    }


def _read(path: Path, outdated: bool) -> Gallery:
    with Store(path, "gallery") as store:
        return Gallery(store.header["about"], {name: store[place] for place, name in enumerate(store.names)}, outdated)
