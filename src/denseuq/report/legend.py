"""The legend of classes under a grid of pictures."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from denseuq.tasks.scoring import Legend

MOST_ENTRIES, LONGEST_NAME = 24, 16
ENTRY_INCHES, LINE_INCHES = 1.3, 0.22


def commonest(legend: Legend, pictures: Sequence[np.ndarray]) -> Legend:
    """Of very many classes, those that cover most of the pictures."""
    if len(legend) <= MOST_ENTRIES:
        return legend
    weights = np.array([2**16, 2**8, 1])
    codes = np.concatenate([(picture @ weights).ravel() for picture in pictures if picture.shape[2:] == (3,)])
    pixels = {entry: np.count_nonzero(codes == weights @ entry[1]) for entry in legend}
    largest = sorted(legend, key=pixels.__getitem__)[-MOST_ENTRIES:]
    return [entry for entry in legend if entry in largest and pixels[entry]]


def legend_inches(legend: Legend, width: float) -> float:
    return LINE_INCHES * -(-len(legend) // _columns(width))


def draw_legend(figure: Figure, legend: Legend, bottom: float) -> None:
    """`bottom` is in inches."""
    if not legend:
        return
    width, height = figure.get_size_inches()
    handles = [Patch(facecolor=np.array(colour) / 255, edgecolor="grey", linewidth=0.5) for _, colour in legend]
    drawn = figure.legend(
        handles,
        [name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 1]}…" for name, _ in legend],
        loc=(0, bottom / height),
        ncols=_columns(width),
        frameon=False,
        fontsize=8.5,
        borderpad=0.2,
        handlelength=1,
        columnspacing=1.2,
    )
    for text in drawn.get_texts():
        text.set_parse_math(False)


def _columns(width: float) -> int:
    return max(int(width / ENTRY_INCHES), 1)
