"""Grids of images and maps: the paper's Figs. 3-16, and the picture that `denseuq predict` writes."""

import io
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from scipy.ndimage import binary_dilation, maximum_filter, minimum_filter

from denseuq.data.images import resize
from denseuq.files import atomic
from denseuq.report.legend import commonest, draw_legend, legend_inches
from denseuq.tasks.scoring import Legend, Scoring
from denseuq.tasks.sets import Sets
from denseuq.uncertainty.maps import Maps, planes_of, prediction_in, sets_of

COLOURS = "inferno"
CELL_INCHES, GAP, TITLE, BAR, CAPTION_LINE = 1.6, 0.04, 0.3, 0.95, 0.17
CELL_PIXELS = 320
OUTLINE = (0, 255, 255)
TITLES = {kind: kind for kind in ("relative", "total", "aleatoric", "epistemic", "latent")}
TITLES |= {"noise": "noise head", "novelty": "novelty"}
OWN_SCALES = {"relative": 0.4, "novelty": 1.5}
CAPTIONS = {
    "relative": f"The relative map runs from dark blue at 0 to yellow at {OWN_SCALES['relative']:.0%} of the depth.",
    "novelty": f"Novelty runs from dark blue at 0 to yellow at {OWN_SCALES['novelty']}; above 1 it is unusual.",
}


@dataclass(frozen=True)
class Cell:
    title: str
    pixels: np.ndarray | None  # uint8 is shown as it is, and floats on the colour scale
    note: str = ""  # in place of pixels


def scale_top(maps: Sequence[np.ndarray]) -> float:
    """The top of one scale for all of `maps`: a round number just above nearly all their values."""
    peak = max((float(np.quantile(plane, 0.999)) for plane in maps), default=0)
    if peak <= 0:
        return 1.0
    decade = 10 ** np.floor(np.log10(peak))
    return float(next(step for step in (1, 2, 3, 5, 10) if step * decade >= peak * 0.999) * decade)


class Panel(Figure):
    def _repr_png_(self) -> bytes:
        """A notebook shows it, also where pyplot was never imported."""
        self.savefig(file := io.BytesIO(), format="png")
        return file.getvalue()


def draw_grid(
    path: Path,
    rows: Sequence[Sequence[Cell]],
    scale_label: str,
    caption: str = "",
    legend: Legend = (),
    *,
    title_every_row: bool = False,
) -> None:
    save_figure(grid(rows, scale_label, caption, legend, title_every_row=title_every_row), path)


def save_figure(figure: Figure, path: Path) -> None:
    # A file's name may hold letters that the font lacks.
    with atomic(path) as partial, warnings.catch_warnings(action="ignore", category=UserWarning):
        figure.savefig(partial, format="png", metadata={"Software": None}, pil_kwargs={"compress_level": 3})


def grid(
    rows: Sequence[Sequence[Cell]], scale_label: str, caption: str, legend: Legend, *, title_every_row: bool
) -> Panel:
    """The first cell of a row gives the shape of the rest. All maps share one square-root colour scale."""
    maps = [c.pixels for row in rows for c in row if c.pixels is not None and c.pixels.dtype != np.uint8]
    highest = scale_top(maps)
    # On a linear scale, one method's strong map would leave the faint maps of the others black.
    norm = PowerNorm(0.5, 0, highest)
    shapes = [row[0].pixels.shape for row in rows if row[0].pixels is not None]
    heights = [CELL_INCHES * min(max(shape[0] / shape[1], 0.5), 1.4) for shape in shapes]
    legend = commonest(legend, [c.pixels for row in rows for c in row if c.pixels is not None])
    width = max(map(len, rows)) * (CELL_INCHES + GAP) + BAR
    above_caption = GAP + (CAPTION_LINE * (caption.count("\n") + 1.5) if caption else 0)
    bottom = above_caption + legend_inches(legend, width)
    between = TITLE if title_every_row else GAP
    heights = [0.75 * CELL_INCHES] * len(rows) if title_every_row else heights
    body = sum(heights) + between * (len(rows) - 1)
    height = TITLE + body + bottom
    figure = Panel(figsize=(width, height), dpi=130)

    top = height - TITLE
    for row, row_height in zip(rows, heights, strict=True):
        for column, cell in enumerate(row):
            left = GAP + column * (CELL_INCHES + GAP)
            axes = figure.add_axes(
                (left / width, (top - row_height) / height, CELL_INCHES / width, row_height / height)
            )
            axes.set_axis_off()
            if row is rows[0] or title_every_row:
                figure.text(
                    (left + CELL_INCHES / 2) / width,
                    (top + 0.08) / height,
                    cell.title,
                    ha="center",
                    parse_math=False,
                )
            if cell.pixels is None:
                axes.text(0.5, 0.5, cell.note, ha="center", va="center", fontsize=8, color="grey")
            elif cell.pixels.dtype == np.uint8:
                axes.imshow(cell.pixels, cmap="grey", vmin=0, vmax=255)
            else:
                axes.imshow(cell.pixels, cmap=COLOURS, norm=norm)
        top -= row_height + between
    bar = figure.add_axes(((width - BAR + 0.1) / width, (bottom + 0.05) / height, 0.13 / width, (body - 0.05) / height))
    clipped = any(plane.max() > highest * 1.001 for plane in maps)
    figure.colorbar(
        ScalarMappable(norm, COLOURS),
        bar,
        label=scale_label,
        ticks=highest * np.array([0, 0.05, 0.2, 0.5, 1]),
        format="%g",
        extend="max" if clipped else "neither",
    )
    draw_legend(figure, legend, above_caption)
    figure.text(GAP / width, GAP / height, caption, fontsize=8.5, va="bottom", parse_math=False)
    bar.set_visible(bool(maps))
    return figure


def thumbnail(pixels: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """`pixels` with the proportions of `shape`, at about the size of a cell."""
    scale = CELL_PIXELS / max(shape[:2])
    return resize(pixels, (max(1, round(shape[0] * scale)), max(1, round(shape[1] * scale))))


def outlined(pixels: np.ndarray, segments: np.ndarray | None) -> np.ndarray:
    """A thumbnail with the borders between `segments`, in a bright line on a dark one so that it shows anywhere."""
    if segments is None:
        return pixels
    classes = resize(segments.astype(np.int32), pixels.shape[:2], nearest=True)
    border = maximum_filter(classes, 3) != minimum_filter(classes, 3)
    drawn = np.where(binary_dilation(border)[..., None], pixels // 3, pixels)
    drawn[border] = OUTLINE
    return drawn


def panel(
    shown: Sequence[tuple[np.ndarray | None, Maps[np.ndarray]]],
    scoring: Scoring,
    further_rows: Sequence[Sequence[Cell]] = (),
) -> Panel:
    """A row for each image and its maps. Those that are zero in all rows are left out."""
    every = [maps for _, maps in shown]
    kinds = [kind for kind in TITLES if any(np.any(getattr(maps, kind)) for maps in every)]
    rows = [_cells(image, maps, kinds, scoring) for image, maps in shown]
    captions = [CAPTIONS[kind] for kind in kinds if kind in CAPTIONS]
    if sets_of(every[0]):
        captions += filter(None, [_sets_of_the_task(scoring).caption])
    unfamiliar = [str(row) for row, maps in enumerate(every, 1) if maps.is_unfamiliar]
    if unfamiliar:
        where = "The image as a whole is" if len(rows) == 1 else f"As whole images, rows {', '.join(unfamiliar)} are"
        captions.append(f"{where} unfamiliar.")
    caption, legend = "\n".join(captions), scoring.legend()
    return grid([*rows, *further_rows], scoring.unit, caption, legend, title_every_row=bool(further_rows))


def _cells(image: np.ndarray | None, maps: Maps[np.ndarray], kinds: list[str], scoring: Scoring) -> list[Cell]:
    predicted, size = prediction_in(planes_of(maps)), maps.total.shape
    cells = [] if image is None else [Cell("image", outlined(thumbnail(image, size), scoring.segments(predicted)))]
    cells.append(Cell("prediction", thumbnail(scoring.to_display(predicted, predicted), size)))
    if sets := sets_of(maps):
        pictures = _sets_of_the_task(scoring).pictures(sets, predicted)
        cells += [Cell(title, thumbnail(picture, size)) for title, picture in pictures.items()]
    for kind in kinds:
        plane = thumbnail(getattr(maps, kind), size)
        cells.append(Cell(TITLES[kind], _on_its_own_scale(plane, OWN_SCALES[kind]) if kind in OWN_SCALES else plane))
    return cells


def _sets_of_the_task(scoring: Scoring) -> Sets:
    """All of a task's rules are drawn alike."""
    return next(iter(scoring.task.sets.values()))


def _on_its_own_scale(plane: np.ndarray, top: float) -> np.ndarray:
    return colormaps["cividis"](plane / top, bytes=True)[..., :3]
