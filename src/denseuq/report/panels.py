"""An image beside its prediction and its maps: the picture that `denseuq predict` writes."""

from collections.abc import Sequence

import cv2
import numpy as np

from denseuq.data.images import resize
from denseuq.report.canvas import CELL, Cell, Grid, coloured
from denseuq.tasks.scoring import Scoring
from denseuq.tasks.sets import Sets
from denseuq.uncertainty.maps import Maps, planes_of, prediction_in, sets_of

OUTLINE = (0, 255, 255)
TITLES = {kind: kind for kind in ("relative", "total", "aleatoric", "epistemic", "latent")}
TITLES |= {"noise": "noise head", "novelty": "novelty"}
OWN_SCALES = {"relative": 0.4, "novelty": 1.5}
CAPTIONS = {
    "relative": f"The relative map runs from dark blue at 0 to yellow at {OWN_SCALES['relative']:.0%} of the depth.",
    "novelty": f"Novelty runs from dark blue at 0 to yellow at {OWN_SCALES['novelty']}; above 1 it is unusual.",
}


def thumbnail(pixels: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """`pixels` with the proportions of `shape`, at about the size of a cell."""
    scale = CELL / max(shape[:2])
    return resize(pixels, (max(1, round(shape[0] * scale)), max(1, round(shape[1] * scale))))


def outlined(pixels: np.ndarray, segments: np.ndarray | None) -> np.ndarray:
    """A thumbnail with the borders between `segments`, in a bright line on a dark one so that it shows anywhere."""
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
    return Grid([*rows, *further_rows], scoring.unit, caption, legend, title_every_row=bool(further_rows))


def _cells(image: np.ndarray | None, maps: Maps[np.ndarray], kinds: list[str], scoring: Scoring) -> list[Cell]:
    predicted, size = prediction_in(planes_of(maps)), maps.total.shape
    cells = [] if image is None else [Cell("image", outlined(thumbnail(image, size), scoring.segments(predicted)))]
    cells.append(Cell("prediction", thumbnail(scoring.to_display(predicted, predicted), size)))
    if sets := sets_of(maps):
        pictures = _sets_of_the_task(scoring).pictures(sets, predicted)
        cells += [Cell(title, thumbnail(picture, size)) for title, picture in pictures.items()]
    for kind in kinds:
        plane = thumbnail(getattr(maps, kind), size)
        shown = coloured(plane / OWN_SCALES[kind], cv2.COLORMAP_CIVIDIS) if kind in OWN_SCALES else plane
        cells.append(Cell(TITLES[kind], shown))
    return cells


def _sets_of_the_task(scoring: Scoring) -> Sets:
    """All of a task's rules are drawn alike."""
    return next(iter(scoring.task.sets.values()))
