"""This module says which of a prediction's maps are stored, and with how many digits.

The commands clear the last bits of each value, whereas `Maps.save` keeps all digits. No pixel changes its class, its
side of 0.5, its bin of the ECE or its 8-bit level, and a map that is zero stays zero. A case's size, its expected Dice
and their bounds stay exactly the same.

Array | How far a stored value may be off:
    A map: By 0.2% of itself, so `total` is the sum of its parts only to those digits.
    The probabilities in `mean`: By 0.2% of the distance to 0 or to 1, whichever is nearer, and at most by 6.2e-5.
    A `mask` of probabilities, and colours: By 3.1e-5.
    Depths: Not at all.
    `lower` and `upper`: By 0.004% of themselves, and only outwards.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from denseuq.errors import InputError, unknown
from denseuq.metrics.calibration import BINS
from denseuq.metrics.uncertainty_scores import MAPS
from denseuq.planes import pixelwise
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import Maps, planes_of
from denseuq.uncertainty.rounding import rounded, rounded_evenly, rounded_outwards, rounded_probabilities

PREDICTED = ("mean", "mask")  # which are always stored
# These have no unit. No score reads the last two, which so need only the fewest digits.
OWN_SCALES = {"novelty": 1, "relative": 16, "relative_shape": 16}


@dataclass(frozen=True)
class ChosenMaps:
    """These are the maps that `--maps` names. Without it, all are chosen.

    `--maps` stores only the maps that it names, beside `mean` and any `mask`, samples and sets. The panel and
    `review.csv` still draw on all maps.

    Without | This changes:
        Any map: `score` leaves out that map's scores.
        `total`, or a part of it that is not zero: `Maps.load` refuses the file, and `numpy.load` still opens it.
        `epistemic` or `latent`, if it is not zero: `decompose` refuses the file as a member.
        `epistemic`, for masks: The expected Dice and the intervals of size and Dice rest on the probabilities alone. A
            guarantee of those serves only files that agree in this with its own.
        `total`, for depth and deblurring: There are no scores of intervals, and a guarantee gives intervals that read
            no variance.
    """

    names: Collection[str] | None = None

    @classmethod
    def of(cls, option: str | None, known: Collection[str] = (*PREDICTED, *MAPS)) -> "ChosenMaps":
        """Return the maps in a list with commas, or raise if one has no known name."""
        if option is None:
            return cls()
        names = [name.strip() for name in option.split(",")]
        for name in names:
            if name not in known:
                raise InputError(f"--maps: {unknown('map', name, known)}")
        return cls(names)

    def require_among(self, maps: Maps[np.ndarray]) -> None:
        """Raise if a map is named that these maps do not have."""
        there = planes_of(maps)
        for name in self.names or ():
            if name not in there:
                raise InputError(f"--maps: these predictions have no `{name}`; choose from {', '.join(there)}")

    def __contains__(self, name: str) -> bool:
        return self.names is None or name in self.names or name not in MAPS

    def lost_from(self, maps: Maps[np.ndarray]) -> list[str]:
        """Return the names of the maps that are left out although they are not zero."""
        return [name for name, plane in planes_of(maps).items() if name not in self and plane.any()]


def is_rounded(name: str, plane: np.ndarray, task: Task) -> bool:
    """Return whether an array is stored with fewer digits. Depths are not, since their scores turn on exact ratios."""
    is_depth = task.likelihood == "gaussian" and task.channels == 1
    return plane.dtype == np.float32 and name != "scale" and not (is_depth and name in ("mean", "samples"))


def as_stored(
    name: str, plane: np.ndarray, task: Task, scale: float | None = None, edges: Sequence[np.ndarray] = ()
) -> np.ndarray:
    """Return an array, or some of its rows, with the digits that are stored. Doing so again changes nothing.

    `scale` is the variance that counts as wholly uncertain. No value of a prediction passes any of the `edges`.
    """
    if not is_rounded(name, plane, task):
        return plane
    if name in ("lower", "upper"):
        return pixelwise(partial(rounded_outwards, are_upper=name == "upper"), plane)
    if name in MAPS:
        return pixelwise(partial(rounded, scale=OWN_SCALES.get(name, scale or 1)), plane)
    # Nothing takes the logarithm of a mask or a colour, so their small values need no more digits than others.
    shorten = _rounded_within_bins if name == "mean" and task.likelihood != "gaussian" else rounded_evenly

    def with_the_same_answers(values: np.ndarray) -> np.ndarray:
        short = shorten(values)
        # Accuracy is scored on the picture's greys, colours or classes.
        changed = task.scoring.to_image(short) != task.scoring.to_image(values)
        for edge in edges:
            changed |= ((short >= edge) != (values >= edge)).reshape(*changed.shape, -1).any(-1)
        short[changed] = values[changed]
        return short

    return pixelwise(with_the_same_answers, plane)


def _rounded_within_bins(p: np.ndarray) -> np.ndarray:
    """Round probabilities, except those that would leave their bin of the ECE."""
    short = rounded_probabilities(p)
    before, after = (np.multiply(each, BINS, dtype=np.float64).astype(np.int8) for each in (p, short))
    return np.where(before == after, short, p)


def edges_of_the_set(maps: Maps[np.ndarray]) -> list[np.ndarray]:
    """Return each class's least probability within the set, and the least above all outside it.

    Any threshold that gave the set lies between them, so it gives the same set from the stored probabilities.
    """
    if maps.covered is None:
        return []
    axes = tuple(range(maps.origin.axes))
    highest_outside = maps.mean.max(axes, where=~maps.covered, initial=-np.inf)
    return [maps.mean.min(axes, where=maps.covered, initial=np.inf), np.nextafter(highest_outside, np.inf)]
