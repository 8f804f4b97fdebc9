"""Titled pictures are laid out in rows, with colour bars, a legend and a caption.

Pillow draws them, since importing Matplotlib takes longer than a whole prediction.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from denseuq.data.images import Size
from denseuq.files import atomic
from denseuq.tasks.scoring import ColourBar, Legend

COLOURS = cv2.COLORMAP_INFERNO
# These are in pixels.
CELL = 240
TITLED_CELL = 180  # the height of a cell where every row has titles
GAP = 6
TITLE = 40
BAR, BAR_WIDTH = 130, 18  # the colour bar with its labels, and without
LINE = 24
STRIP = 10  # the height of a cell's own colour bar
LEGEND_ENTRY = 180
LARGE, SMALL = 18, 15  # fonts

TICKS = (0, 0.05, 0.2, 0.5, 1)
MOST_ENTRIES = 24
LONGEST_NAME = 16


@dataclass(frozen=True)
class Cell:
    title: str
    pixels: np.ndarray | None  # uint8 is shown as it is, and floats on the grid's shared scale
    note: str = ""  # in place of pixels
    bar: ColourBar | None = None  # below the pixels
    remark: str = ""  # in place of a bar

    @property
    def foot(self) -> int:
        """Return the height of what stands below the pixels."""
        if self.bar:
            return STRIP + 2 * LINE - GAP
        return LINE if self.remark else 0


@dataclass(frozen=True)
class Grid:
    """Rows of cells, where any floats share one square-root colour scale. The first cell of a row gives its height."""

    rows: Sequence[Sequence[Cell]]
    scale_label: str = ""
    caption: str = ""
    legend: Legend = ()
    title_every_row: bool = False

    def save(self, path: Path) -> None:
        _, png = cv2.imencode(".png", cv2.cvtColor(self.drawn(), cv2.COLOR_RGB2BGR))  # in half of Pillow's time
        with atomic(path) as unfinished:
            unfinished.write_bytes(png.data)

    def drawn(self) -> np.ndarray:
        """Return the whole picture as RGB."""
        pictures = [cell.pixels for row in self.rows for cell in row if cell.pixels is not None]
        maps = [picture for picture in pictures if picture.dtype != np.uint8]
        maximum = scale_top(maps)
        heights = [TITLED_CELL if self.title_every_row else _height_of(row[0]) for row in self.rows]
        between_rows = TITLE if self.title_every_row else GAP
        feet = [max(cell.foot for cell in row) for row in self.rows]
        cells_height = sum(heights) + sum(feet) + between_rows * (len(heights) - 1)
        cells_width = max(map(len, self.rows)) * (CELL + GAP) + GAP
        lines = self.caption.splitlines()
        line_widths = [_lettering(line, "ls", SMALL)[0].width + 2 * GAP for line in lines]
        width = max([cells_width + (BAR if maps else 0), *line_widths])
        legend = commonest(self.legend, pictures)
        per_line = width // LEGEND_ENTRY
        legend_lines = [legend[start : start + per_line] for start in range(0, len(legend), per_line)]
        height = TITLE + cells_height + LINE * (len(legend_lines) + len(lines)) + 3 * GAP
        canvas = Image.new("RGB", (width, height), "white")
        top = TITLE
        for row, row_height, foot in zip(self.rows, heights, feet, strict=True):
            for left, cell in zip(range(GAP, cells_width, CELL + GAP), row, strict=False):
                if top == TITLE or self.title_every_row:
                    _write(canvas, " ".join(cell.title.split()), left + CELL // 2, top - 10, "ms", LARGE)
                _draw_cell(canvas, cell, left, top, row_height, maximum)
            top += row_height + foot + between_rows
        if maps:
            is_clipped = any(plane.max() > maximum * 1.001 for plane in maps)
            _draw_bar(canvas, cells_width + GAP, cells_height, maximum, self.scale_label, is_clipped)
        baselines = iter(range(TITLE + cells_height + GAP + LINE, height, LINE))
        for entries in legend_lines:
            _draw_entries(canvas, entries, next(baselines))
        for line in lines:
            _write(canvas, line, GAP, next(baselines), "ls")
        return np.asarray(canvas)


def scaled(shape: Sequence[int], factor: float) -> Size:
    """Return the first two sides of a shape times that factor, each at least one pixel."""
    return max(1, round(shape[0] * factor)), max(1, round(shape[1] * factor))


def scale_top(maps: Sequence[np.ndarray]) -> float:
    """Return the top of one scale for all of `maps`: a round number just above nearly all their values."""
    peak = max((float(np.quantile(plane, 0.999)) for plane in maps), default=0)
    if peak <= 0:
        return 1.0
    decade = 10 ** np.floor(np.log10(peak))
    return float(next(step for step in (1, 2, 3, 5, 10) if step * decade >= peak * 0.999) * decade)


def coloured(shares: np.ndarray, colours: int = COLOURS) -> np.ndarray:
    """Return a plane of values from 0 to 1 as RGB."""
    return cv2.applyColorMap(np.rint(shares.clip(0, 1) * 255).astype(np.uint8), colours)[..., ::-1]


def commonest(legend: Legend, pictures: Sequence[np.ndarray]) -> Legend:
    """Return the legend or, if it has very many classes, those that cover most of the pictures."""
    if len(legend) <= MOST_ENTRIES:
        return legend
    weights = np.array([2**16, 2**8, 1])
    codes = np.concatenate([(picture @ weights).ravel() for picture in pictures if picture.shape[2:] == (3,)])
    pixels = {entry: np.count_nonzero(codes == weights @ entry[1]) for entry in legend}
    largest = sorted(legend, key=pixels.__getitem__)[-MOST_ENTRIES:]
    return [entry for entry in legend if entry in largest and pixels[entry]]


def _height_of(cell: Cell) -> int:
    shape = (1, 1) if cell.pixels is None else cell.pixels.shape
    return round(CELL * min(max(shape[0] / shape[1], 0.5), 1.4))


def _draw_cell(canvas: Image.Image, cell: Cell, left: int, top: int, height: int, maximum: float) -> None:
    pixels = cell.pixels
    if pixels is None:
        _write(canvas, cell.note, left + CELL // 2, top + height // 2, "mm", colour="grey")
        return
    # On a linear scale, one method's strong map would leave the faint maps of the others black.
    picture = Image.fromarray(pixels if pixels.dtype == np.uint8 else coloured(np.sqrt(pixels.clip(0) / maximum)))
    across, down = scaled(picture.size, min(CELL / picture.width, height / picture.height))
    corner = left + (CELL - across) // 2, top + (height - down) // 2
    canvas.paste(picture.resize((across, down), Image.Resampling.HAMMING), corner)
    if cell.bar:
        _draw_own_bar(canvas, cell.bar, left + 2 * GAP, top + height + GAP)
    elif cell.remark:
        _write(canvas, cell.remark, left + CELL // 2, top + height + LINE - 4, "ms")


def _draw_own_bar(canvas: Image.Image, bar: ColourBar, left: int, top: int) -> None:
    draw = ImageDraw.Draw(canvas)
    width = CELL - 4 * GAP
    bottom = top + STRIP
    canvas.paste(Image.fromarray(bar.colours).resize((width, STRIP), Image.Resampling.NEAREST), (left, top))
    draw.rectangle((left - 1, top - 1, left + width, bottom), outline="grey")
    for place, number in bar.ticks.items():
        across = left + round(place * (width - 1))
        draw.line((across, bottom, across, bottom + 3), "black")
        anchor = {0.0: "ls", 1.0: "rs"}.get(place, "ms")
        _write(canvas, number, across, bottom + SMALL + 2, anchor)
    _write(canvas, bar.label, left + width // 2, bottom + 2 * SMALL + GAP, "ms")


def _draw_bar(canvas: Image.Image, left: int, height: int, maximum: float, label: str, is_clipped: bool) -> None:
    draw = ImageDraw.Draw(canvas)
    right = left + BAR_WIDTH
    canvas.paste(Image.fromarray(coloured(np.linspace([1] * BAR_WIDTH, 0, height))), (left, TITLE))
    draw.rectangle((left, TITLE, right, TITLE + height), outline="black")
    for share in TICKS:
        level = TITLE + round(height * (1 - share**0.5))
        draw.line((right, level, right + 4, level), "black")
        number = f"{maximum:g}+" if is_clipped and share == 1 else f"{share * maximum:g}"
        _write(canvas, number, right + GAP, level, "lm")
    upright = Image.new("RGB", (height + TITLE, LINE), "white")
    _write(upright, label, upright.width // 2, LINE // 2, "mm")
    canvas.paste(upright.rotate(90, expand=True), (left + BAR - LINE - 2 * GAP, TITLE // 2))


def _draw_entries(canvas: Image.Image, entries: Legend, baseline: int) -> None:
    draw = ImageDraw.Draw(canvas)
    for number, (name, colour) in enumerate(entries):
        left = GAP + number * LEGEND_ENTRY
        text = " ".join(name.split())
        draw.rectangle((left, baseline - SMALL + 2, left + SMALL, baseline + 2), colour, "grey")
        shortened = text if len(text) <= LONGEST_NAME else f"{text[: LONGEST_NAME - 1]}…"
        _write(canvas, shortened, left + SMALL + GAP, baseline, "ls")


def _write(
    canvas: Image.Image, text: str, across: int, down: int, anchor: str, size: int = SMALL, colour: str = "black"
) -> None:
    letters, left, top = _lettering(text, anchor, size)
    canvas.paste(colour, (across + left, down + top), letters)


@lru_cache(512)
def _lettering(text: str, anchor: str, size: int) -> tuple[Image.Image, int, int]:
    """Return a text as a mask, and its corner's offset from the anchor. Texts draw slowly, and panels repeat them."""
    left, top, right, bottom = map(int, _font(size).getbbox(text, anchor=anchor))
    letters = Image.new("L", (right - left, bottom - top))
    ImageDraw.Draw(letters).text((-left, -top), text, 255, _font(size), anchor)
    return letters, left, top


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """Return the font that comes with Matplotlib, since Pillow's own has few letters."""
    spec = find_spec("matplotlib")
    assert spec and spec.origin
    return ImageFont.truetype(Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)
