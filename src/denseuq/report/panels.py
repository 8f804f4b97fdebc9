"""A panel is the picture that `denseuq predict` writes: an image beside its prediction, maps and samples."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from denseuq.data.images import resize
from denseuq.data.target import Target
from denseuq.report.canvas import CELL, Cell, Grid, coloured, scaled
from denseuq.report.slices import View, views_of
from denseuq.tasks.scoring import Scoring
from denseuq.tasks.sets import Sets
from denseuq.uncertainty.maps import Maps, planes_of, prediction_in, sets_of

OUTLINE = (0, 255, 255)
TITLES = {kind: kind for kind in ("relative", "total", "aleatoric", "epistemic", "latent")}
TITLES |= {"noise": "noise head", "novelty": "novelty"}
# These maps have other units than the rest, and so a fixed scale of their own, up to this value.
OWN_SCALES = {"relative": 0.4, "novelty": 1.5}
CAPTIONS = {
    "relative": f"The relative map runs from dark blue at 0 to yellow at {OWN_SCALES['relative']:.0%} of the depth.",
    "novelty": f"Novelty runs from dark blue at 0 to yellow at {OWN_SCALES['novelty']}; above 1 it is unusual.",
}
PER_ROW = 8
MOST_SHOWN = 16


def thumbnail(pixels: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Return `pixels` with the proportions of `shape`, at about the size of a cell."""
    return resize(pixels, scaled(shape, CELL / max(shape[:2])))


def outlined(pixels: np.ndarray, segments: np.ndarray | None) -> np.ndarray:
    """Draw the borders between `segments` on a thumbnail, as a bright line on a dark one, which shows anywhere."""
    if segments is None:
        return pixels
    classes = resize(segments.astype(np.int32), pixels.shape[:2], nearest=True)
    square = np.ones((3, 3), np.uint8)
    border = cv2.morphologyEx(classes.astype(np.float32), cv2.MORPH_GRADIENT, square) > 0
    drawn = np.where(cv2.dilate(border.view(np.uint8), square)[..., None], pixels // 3, pixels)
    drawn[border] = OUTLINE
    return drawn


def panel(
    shown: Sequence[tuple[np.ndarray | None, Maps[np.ndarray]]],
    scoring: Scoring,
    further_rows: Sequence[Sequence[Cell]] = (),
) -> Grid:
    """Lay out a row for each image and its maps, or three for a volume. A map that is zero in all is left out."""
    every = [maps for _, maps in shown]
    views = [view for image, maps in shown for view in views_of(image, maps)]
    kinds = [kind for kind in TITLES if any(np.any(getattr(view.maps, kind)) for view in views)]
    rows = [_cells(view, kinds, scoring) for view in views]
    captions = [CAPTIONS[kind] for kind in kinds if kind in CAPTIONS]
    if sets_of(every[0]):
        captions += filter(None, [_sets_of_the_task(scoring).caption])
    unfamiliar = [str(row) for row, maps in enumerate(every, 1) if maps.is_unfamiliar]
    if unfamiliar:
        where = "The image as a whole is" if len(every) == 1 else f"As whole images, rows {', '.join(unfamiliar)} are"
        captions.append(f"{where} unfamiliar.")
    caption = "\n".join(captions)
    has_titles = bool(further_rows) or any(view.title for view in views)
    return Grid([*rows, *further_rows], scoring.unit, caption, scoring.legend(), title_every_row=has_titles)


def _cells(view: View, kinds: list[str], scoring: Scoring) -> list[Cell]:
    _, image, maps = view
    predicted = prediction_in(planes_of(maps))
    size = maps.total.shape
    cells = [] if image is None else [Cell("image", outlined(thumbnail(image, size), scoring.segments(predicted)))]
    cells.append(Cell("prediction", thumbnail(view.blanked(scoring.to_display(predicted, predicted)), size)))
    if sets := sets_of(maps):
        pictures = _sets_of_the_task(scoring).pictures(sets, predicted)
        cells += [Cell(title, thumbnail(view.blanked(picture), size)) for title, picture in pictures.items()]
    for kind in kinds:
        plane = thumbnail(view.blanked(getattr(maps, kind)), size)
        shown = coloured(plane / OWN_SCALES[kind], cv2.COLORMAP_CIVIDIS) if kind in OWN_SCALES else plane
        cells.append(Cell(TITLES[kind], shown))
    return [replace(cells[0], title=view.title), *cells[1:]] if view.title else cells


def _sets_of_the_task(scoring: Scoring) -> Sets:
    """Return any of the task's rules for prediction sets, since all of them are drawn alike."""
    return next(iter(scoring.task.sets.values()))


def sample_cells(samples: np.ndarray, scoring: Scoring, like: np.ndarray) -> list[Cell]:
    pictures = (thumbnail(scoring.to_display(sample, like), sample.shape) for sample in samples[:MOST_SHOWN])
    return [Cell(f"sample {number}", picture) for number, picture in enumerate(pictures, 1)]


def annotator_cells(target: Target, scoring: Scoring) -> list[Cell]:
    pictures = (thumbnail(scoring.target_display(own), target.size) for own in target.each()[:MOST_SHOWN])
    return [Cell(f"annotator {number}", picture) for number, picture in enumerate(pictures, 1)]


def in_rows(cells: Sequence[Cell], length: int = PER_ROW) -> list[Sequence[Cell]]:
    return [cells[start : start + length] for start in range(0, len(cells), length)]
