"""Each map of a panel or a review sheet gets its colours, its scale and its unit from here."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from denseuq.report.canvas import COLOURS, coloured, scale_top
from denseuq.tasks.scoring import ColourBar, Scoring

TITLES = {"noise": "noise head"}
USUAL_NOVELTY, HIGHEST_NOVELTY = 1, 1.5
DEVIATION = "deviation ({})"
RELATIVE = ("relative", "relative_shape")
LARGEST_RELATIVE = 40  # per cent
# A map adds something if it departs by this share of the total's peak, on this share of the uncertain pixels.
VISIBLE = 0.1
FEWEST = 0.02


@dataclass(frozen=True)
class Scale:
    """A scale gives each value a colour. Values beyond its ends get the colours of the ends."""

    unit: str
    top: float
    bottom: float = 0
    is_square_root: bool = False
    is_open: bool = True  # if values may lie above the top
    colours: int = COLOURS
    wording: str = "{}"  # of the bar's label, around the unit

    def picture(self, values: np.ndarray) -> np.ndarray:
        return coloured(self._places(values), self.colours)

    def bar(self) -> ColourBar:
        """Return the colour bar, with a number at each end and round ones between."""
        between = [float(f"{self.top * share:.1g}") for share in (0.1, 0.4)]
        values = [self.bottom, *(between if self.is_square_root else [(self.bottom + self.top) / 2]), self.top]
        numbers = [f"{value:.3g}" for value in values]
        numbers[-1] += "+" if self.is_open else ""
        ticks = dict(zip(self._places(np.array(values)).tolist(), numbers, strict=True))
        return ColourBar(coloured(np.linspace(0, 1, 256)[None], self.colours), ticks, self.wording.format(self.unit))

    def _places(self, values: np.ndarray) -> np.ndarray:
        shares = ((values - self.bottom) / (self.top - self.bottom)).clip(0, 1)
        return np.sqrt(shares) if self.is_square_root else shares


def in_shown_unit(kind: str, plane: np.ndarray, scoring: Scoring) -> np.ndarray:
    """Return a stored map in the unit of its scale, which turns a variance into a standard deviation."""
    if kind in RELATIVE:
        return 100 * plane
    is_a_variance = scoring.task.likelihood == "gaussian" and kind not in ("noise", "novelty")
    return np.sqrt(plane.clip(0)) if is_a_variance else plane


def scale_of(kind: str, planes: Sequence[np.ndarray], scoring: Scoring) -> Scale:
    """Return the scale for one case's views of a map, which are in the shown unit.

    A scale is the same for all cases wherever the map has a natural range, so that a sure prediction looks dark.
    """
    if kind in RELATIVE:
        return Scale("% of the depth", LARGEST_RELATIVE, wording=DEVIATION)
    if kind == "novelty":
        return Scale(
            "", HIGHEST_NOVELTY, USUAL_NOVELTY, colours=cv2.COLORMAP_SPRING, wording="unusual above 1 (no unit)"
        )
    if kind == "noise":
        return Scale("", _top_of(planes), wording="no unit")
    if scoring.task.likelihood == "gaussian":
        return Scale(scoring.deviation_unit, _top_of(planes), wording=DEVIATION)
    most_bits = math.log2(max(scoring.task.channels, 2))
    top = most_bits if kind == "total" else min(_top_of(planes), most_bits)
    return Scale(scoring.unit, top, is_square_root=True, is_open=top < most_bits)


def _top_of(planes: Sequence[np.ndarray]) -> float:
    """Return a round top that ignores the empty background, since a small object would else lie above it."""
    return scale_top([plane[plane >= plane.max() / 100] for plane in planes if plane.max() > 0])


def further_maps(planes: Mapping[str, np.ndarray]) -> list[str]:
    """Return the names of the maps that add something to `total`, from maps in their shown units.

    Of `aleatoric` and `epistemic` only the smaller can, since the other is the rest. A missing map is zero.
    """
    total = planes["total"]
    smaller = min("epistemic", "aleatoric", key=lambda kind: np.sum(planes.get(kind, 0)))
    shown = {"total": total}
    for kind in smaller, "latent", "noise":
        if kind not in planes or not planes[kind].any():
            continue
        plane = planes[kind]
        if kind == "noise" and total.any():  # it has no unit, so only its pattern can be compared
            plane = plane * (total.sum() / plane.sum())
        if all(_departs(plane, other, total) for other in shown.values()):
            shown[kind] = plane
    is_unusual = "novelty" in planes and planes["novelty"].max() > USUAL_NOVELTY
    return list(shown)[1:] + (["novelty"] if is_unusual else [])


def _departs(plane: np.ndarray, other: np.ndarray, total: np.ndarray) -> bool:
    """Return whether a map is visibly more than a fainter or stronger copy of another."""
    copy = other * (plane.sum() / other.sum()) if other.any() else other
    least = VISIBLE * total.max()
    return bool(np.count_nonzero(np.abs(plane - copy) > least) >= FEWEST * np.count_nonzero(total >= least))
