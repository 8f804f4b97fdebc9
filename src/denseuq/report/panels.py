"""A panel is the picture that `denseuq predict` writes: a prediction beside its maps and other answers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np

from denseuq.data.images import resize
from denseuq.data.target import Target
from denseuq.report.alternatives import MASK_LEGEND, Answers, alternative_cells, explanation, percent
from denseuq.report.canvas import CELL, Cell, Grid, scaled
from denseuq.report.scales import TITLES, USUAL_NOVELTY, further_maps, in_shown_unit, scale_of
from denseuq.report.slices import View, views_of
from denseuq.tasks.scoring import Scoring
from denseuq.tasks.sets import Sets
from denseuq.uncertainty.maps import Maps, planes_of, prediction_in, sets_of

OUTLINE = (0, 255, 255)
MAPS = ("relative", "total", "aleatoric", "epistemic", "latent", "noise", "novelty")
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
    samples: np.ndarray | None = None,
) -> Grid:
    """Lay out a row for each image and its maps, or three for a volume. `samples` replace those of the maps."""
    every = [_with_samples(maps, maps.samples if samples is None else samples, scoring) for _, maps in shown]
    cases = [views_of(image, maps) for (image, _), maps in zip(shown, every, strict=True)]
    rows = [row for views in cases for row in _rows(views, scoring)]
    has_titles = bool(further_rows) or len({tuple(cell.title for cell in row) for row in rows}) > 1
    legend = MASK_LEGEND if scoring.task.likelihood == "bernoulli" else scoring.legend()
    caption = "\n".join(filter(None, _captions(every, scoring)))
    return Grid([*rows, *further_rows], caption=caption, legend=legend, title_every_row=has_titles)


def _with_samples(maps: Maps[np.ndarray], samples: np.ndarray | None, scoring: Scoring) -> Maps[np.ndarray]:
    """Return a copy of the maps with these samples, unless those are another program's and have another form."""
    kept = [samples] if samples is not None and _are_answers(samples, maps, scoring) else []
    return replace(maps).with_origin(replace(maps.origin, samples=kept))


def _are_answers(samples: np.ndarray, maps: Maps[np.ndarray], scoring: Scoring) -> bool:
    if not samples.size:
        return False
    if scoring.task.likelihood == "gaussian":
        return samples.shape[1:] == maps.mean.shape and samples.dtype.kind == "f"
    types = "biu" if scoring.task.likelihood == "bernoulli" else "iu"
    has_the_form = samples.shape[1:] == maps.total.shape and samples.dtype.kind in types
    return has_the_form and 0 <= samples.min() <= samples.max() < max(scoring.task.channels, 2)


def _captions(every: Sequence[Maps[np.ndarray]], scoring: Scoring) -> Iterator[str]:
    first = every[0]
    if first.total.any():
        share = _epistemic_share(first) if len(every) == 1 else 0
        of_what = "variance" if scoring.task.likelihood == "gaussian" else "entropy"
        split = f" Of its {of_what}, {percent(share)} is epistemic and the rest aleatoric." if share else ""
        yield f"The total map is bright where the prediction is uncertain.{split}"
    yield explanation(scoring, first.samples is not None)
    if sets_of(first):
        yield _sets_of_the_task(scoring).caption
    if unfamiliar := [str(number) for number, maps in enumerate(every, 1) if maps.is_unfamiliar]:
        which = "The image as a whole is" if len(every) == 1 else f"As whole images, {', '.join(unfamiliar)} are"
        yield f"{which} unfamiliar."


def _epistemic_share(maps: Maps[np.ndarray]) -> float:
    """Return the epistemic share of the total, which is all that a fainter copy of the total map would show."""
    valid = True if maps.origin.valid is None else maps.origin.valid
    epistemic = maps.epistemic.sum(where=valid)
    return float(epistemic / maps.total.sum(where=valid)) if epistemic > 0 else 0


def _rows(views: Sequence[View], scoring: Scoring) -> list[list[Cell]]:
    """Return a row for each view of one case. They have the same columns and scales."""
    images = [image_cell(view, scoring) for view in views]
    kinds = [kind for kind in MAPS if kind == "total" or any(np.any(getattr(view.maps, kind)) for view in views)]
    planes = {kind: shown_planes(views, kind, scoring) for kind in kinds}
    joined = {kind: np.concatenate(each, None) for kind, each in planes.items()}
    leading = [kind for kind in ("relative", "total") if kind in joined and joined[kind].any()]
    further = further_maps(joined)
    columns = {kind: map_cells(views, kind, planes[kind], scoring) for kind in leading + further}
    alternatives = alternative_cells(list(map(_answers, views)), scoring)
    rows = []
    for number, (view, image) in enumerate(zip(views, images, strict=True)):
        cells = [image] if image else []
        # An outline says all that a picture of a mask would.
        if not image or scoring.task.likelihood != "bernoulli":
            cells.append(prediction_cell(view, scoring))
        cells += _set_cells(view, scoring)
        cells += [columns[kind][number] for kind in leading]
        cells += alternatives[number]
        cells += [columns[kind][number] for kind in further]
        rows.append([replace(cells[0], title=view.title or cells[0].title), *cells[1:]])
    return rows


def image_cell(view: View, scoring: Scoring) -> Cell | None:
    """Return the view's image under any predicted outline, or None if it has no image."""
    if view.image is None:
        return None
    segments = scoring.segments(view.picked(_prediction_of(view)))
    title = "image" if segments is None else "predicted outline"
    return Cell(title, outlined(resize(view.image, view.size), segments))


def prediction_cell(view: View, scoring: Scoring) -> Cell:
    predicted = _prediction_of(view)
    return Cell("prediction", view.blended(scoring.to_display(predicted, predicted)), bar=scoring.colour_bar(predicted))


def _set_cells(view: View, scoring: Scoring) -> list[Cell]:
    if not (sets := sets_of(view.maps)):
        return []
    pictures = _sets_of_the_task(scoring).pictures(sets, _prediction_of(view))
    bar = scoring.colour_bar(_prediction_of(view))  # the ends of an interval are drawn as the prediction is
    return [Cell(title, view.blended(own), bar=bar) for title, own in pictures.items()]


def shown_planes(views: Sequence[View], kind: str, scoring: Scoring) -> list[np.ndarray]:
    """Return a thumbnail of one map for each view, in the unit of its scale."""
    return [in_shown_unit(kind, view.blended(getattr(view.maps, kind)), scoring) for view in views]


def map_cells(views: Sequence[View], kind: str, planes: Sequence[np.ndarray], scoring: Scoring) -> list[Cell]:
    """Return the cells for one case's `shown_planes`. Where novelty is usual, the image shows through in grey."""
    scale = scale_of(kind, planes, scoring)
    cells = []
    for view, plane in zip(views, planes, strict=True):
        picture = scale.picture(plane)
        if kind == "novelty":
            grey = 0 if view.image is None else view.picked(view.image)[..., 1:2] // 32 * 16
            picture = np.where(plane[..., None] > USUAL_NOVELTY, picture, grey)
        cells.append(Cell(TITLES.get(kind, kind), picture, bar=scale.bar()))
    return cells


def _answers(view: View) -> Answers:
    maps = view.maps
    prediction = view.picked(_prediction_of(view))
    samples = None if maps.samples is None else np.stack([view.picked(sample) for sample in maps.samples])
    valid = np.ones(prediction.shape[:2], bool) if maps.origin.valid is None else view.picked(maps.origin.valid)
    return Answers(prediction, prediction if maps.mask is None else view.picked(maps.mean), samples, valid)


def _prediction_of(view: View) -> np.ndarray:
    return prediction_in(planes_of(view.maps))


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
