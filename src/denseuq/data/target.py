"""A target holds what is known of the truth of one image."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy

from denseuq.data.geometry import Geometry, upright
from denseuq.errors import InputError
from denseuq.planes import changed


@dataclass(frozen=True)
class Target:
    """A target has values for each annotator. Voids, missing depths and gaps between scribbles are not `labelled`."""

    values: np.ndarray  # (annotators, height, width), with a last axis for colours. They are 0 where not labelled
    labelled: np.ndarray  # (annotators, height, width) bool. A volume has (z, y, x) in place of the last two
    geometry: Geometry | None = None
    graded: bool = False  # whether a mask's greys are declared to be shares of votes, and not merely soft edges

    @classmethod
    def of(cls, values: np.ndarray, labelled: np.ndarray | None = None) -> Self:
        """Return the target of one annotator, who by default labelled every pixel of a picture."""
        return cls(values[None], (np.ones(values.shape[:2], bool) if labelled is None else labelled)[None])

    @classmethod
    def blank(cls, size: tuple[int, ...], dtype: np.dtype) -> Self:
        """Return the target of an unlabelled image."""
        return cls.of(np.zeros(size, dtype), np.zeros(size, bool))

    @property
    def size(self) -> tuple[int, ...]:
        return self.labelled.shape[1:]

    @property
    def annotators(self) -> int:
        return len(self.labelled)

    @property
    def is_sparse(self) -> bool:
        """Return whether most pixels have no label, as with scribbles."""
        return bool(self.labelled.any(0).mean() < 0.5)

    def each(self) -> list["Target"]:
        """Return a target for each annotator who labelled a pixel, or else the first annotator's."""
        rows = np.flatnonzero(self.labelled.reshape(self.annotators, -1).any(1)) if self.annotators > 1 else ()
        each = (slice(row, row + 1) for row in (rows if len(rows) else [0]))
        return [replace(self, values=self.values[one], labelled=self.labelled[one]) for one in each]

    def within(self, valid: np.ndarray | None) -> "Target":
        """Return the target without labels where its image has no data."""
        if valid is None:
            return self
        labelled = self.labelled & valid
        kept = np.expand_dims(labelled, tuple(range(labelled.ndim, self.values.ndim)))
        return replace(self, values=self.values * kept, labelled=labelled)

    def upright(self) -> "Target":
        """Return a volume's target in the orientation in which networks see it, and any other as it is."""
        if not self.geometry:
            return self
        values, labelled = ([upright(row, self.geometry) for row in rows] for rows in (self.values, self.labelled))
        return Target(np.stack(values), np.stack(labelled), graded=self.graded)

    def only(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the values and the labelled pixels of the only annotator, or raise if there are several."""
        if self.annotators > 1:
            raise InputError(f"this score needs one annotator, and the target has {self.annotators}")
        return self.values[0], self.labelled[0]


def filled_from_labelled(planes: Mapping[str, np.ndarray], labelled: np.ndarray) -> Mapping[str, np.ndarray]:
    """Give each pixel without a label the values of the nearest one that has a label.

    Then nothing can depend on what was predicted there, not even a score that reads a pixel's neighbours.
    """
    if labelled.all():
        return planes
    if not labelled.any():
        return changed(planes, np.zeros_like)
    gaps = ~labelled
    nearest = scipy.ndimage.distance_transform_edt(gaps, return_distances=False, return_indices=True)
    places = tuple(each[gaps] for each in nearest)

    def filled(plane: np.ndarray) -> np.ndarray:
        whole = plane.copy(order="K")
        whole[gaps] = plane[places]
        return whole

    return changed(planes, filled)
