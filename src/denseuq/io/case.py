"""A prediction beside its target, which is what scores, calibrators and guarantees are made from."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from denseuq.data.target import Target
from denseuq.uncertainty.maps import Planes, PredictionSource


class Case(NamedTuple):
    name: str
    planes: Planes  # `mean` and any maps, at any size
    target: Target
    source: PredictionSource = PredictionSource()
    scale: float | None = None  # the variance that counts as wholly uncertain
    samples: np.ndarray | None = None  # whole answers, along the first axis
    read_image: Callable[[], np.ndarray] | None = None  # called only if a score needs the image
    regions: np.ndarray | None = None  # those that PAvPU counts, if they were found beforehand
    group: str | None = None
    # Whether names or a declared mapping have settled that the target numbers its classes as the prediction does.
    has_known_numbering: bool = False
    file: Path | None = None  # of the prediction

    @property
    def title(self) -> str:
        """Return what a warning calls this case, wherever its prediction came from."""
        return f"image {self.name}" if self.name.isdecimal() else self.name

    @property
    def place(self) -> object:
        """Return what an error calls this case, which is the file to mend if there is one."""
        return self.file or self.title
