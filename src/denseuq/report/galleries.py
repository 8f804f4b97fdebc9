"""The few test images whose maps a study keeps."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from denseuq.data.store import Store
from denseuq.report.results import grouped


@dataclass(frozen=True)
class Gallery:
    about: dict[str, Any]
    items: dict[str, dict[str, np.ndarray]]
    outdated: bool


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
