"""A panel shows two or three other answers, each by how it differs from the prediction.

Stored samples serve where there are some. Otherwise masks and classes have the level sets of their probabilities, and
a regression has none: the variance of each pixel does not say which pixels err together.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from denseuq.report.canvas import Cell, scale_top
from denseuq.tasks.scoring import ColourBar, Legend, Scoring
from denseuq.uncertainty.level_sets import level_sets
from denseuq.uncertainty.maps import probability_of

SAMPLES_SHOWN, LEVELS_SHOWN = 3, 2
LEVELS = 5  # which cut at 0.1, 0.3, 0.5, 0.7 and 0.9
SURE = 1 - 0.5 / LEVELS
DARK = 64  # of 255, which no dimmed colour reaches
BLUE, WHITE, ORANGE = (60, 130, 240), (255, 255, 255), (245, 150, 40)
MASK_LEGEND: Legend = (("as predicted", WHITE), ("added", ORANGE), ("dropped", BLUE))
# For a pixel that is in neither, only in the prediction, only in the other answer, and in both.
MASK_COLOURS = np.array([(0, 0, 0), BLUE, ORANGE, WHITE], np.uint8)
DIVERGING = np.stack([np.interp(range(255), (0, 127, 254), ends) for ends in zip(BLUE, WHITE, ORANGE, strict=True)], 1)


class Answers(NamedTuple):
    """What one view holds of the prediction and its rivals, at the pixels of a thumbnail."""

    prediction: np.ndarray
    mean: np.ndarray
    samples: np.ndarray | None
    valid: np.ndarray


def alternative_cells(views: Sequence[Answers], scoring: Scoring) -> list[list[Cell]]:
    """Return the cells of each view of one case. A column shows the same answer in all of them."""
    has_samples = views[0].samples is not None
    if scoring.task.likelihood == "gaussian":
        return _differences(views, scoring) if has_samples else [[] for _ in views]
    predicted = [_segments(view.prediction, scoring) for view in views]
    others = [_other_segments(view, scoring) for view in views]
    is_mask = scoring.task.likelihood == "bernoulli"
    if is_mask and not has_samples:
        titles = {0: "smaller answer", 1: "larger answer"}
    else:
        most = SAMPLES_SHOWN if has_samples else LEVELS_SHOWN
        chosen = most_different(_joined(predicted, views), _joined(others, views), most)
        titles = {
            number: f"sample {number + 1}" if has_samples else f"other answer {place}"
            for place, number in enumerate(chosen, 1)
        }
    return [
        [
            _mask_cell(title, answers[number], own, view.valid)
            if is_mask
            else _class_cell(title, answers[number], own, view.valid, scoring)
            for number, title in titles.items()
        ]
        for view, own, answers in zip(views, predicted, others, strict=True)
    ]


def explanation(scoring: Scoring, has_samples: bool) -> str:
    """Return the sentence that tells a reader what the other answers are."""
    if scoring.task.likelihood == "gaussian":
        if has_samples:
            return "A change is a sample less the prediction. Samples hold none of the noise of single pixels."
        return "To see other answers, predict with --samples."
    if scoring.task.likelihood == "categorical":
        return "The other answers are bright where they give another class than the prediction, in that class's colour."
    if has_samples:
        return "The coloured samples are those that differ most from the prediction and from each other."
    return (
        f"The smaller answer is where the probability is above {SURE:.0%}, and the larger where above {1 - SURE:.0%}."
    )


def most_different(prediction: np.ndarray, answers: np.ndarray, most: int) -> list[int]:
    """Return the numbers of some answers, each the farthest from the prediction and from those before it."""
    chosen: list[int] = []
    distances = _distances(answers, prediction)
    while len(chosen) < most and distances.any():
        chosen.append(int(distances.argmax()))
        distances = np.minimum(distances, _distances(answers, answers[chosen[-1]]))
    return chosen


def _distances(answers: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.array([np.count_nonzero(answer != other) for answer in answers])


def _joined(each: Sequence[np.ndarray], views: Sequence[Answers]) -> np.ndarray:
    """Return the pixels of all views along one last axis, with 0 where there is no data."""
    parts = [(own * view.valid).reshape(*own.shape[:-2], -1) for own, view in zip(each, views, strict=True)]
    return np.concatenate(parts, -1)


def _segments(values: np.ndarray, scoring: Scoring) -> np.ndarray:
    segments = scoring.segments(values)
    assert segments is not None
    return segments


def _other_segments(view: Answers, scoring: Scoring) -> np.ndarray:
    if view.samples is not None:
        return np.stack([_segments(sample, scoring) for sample in view.samples])
    if scoring.task.likelihood == "bernoulli":
        return np.stack([view.mean > SURE, view.mean > 1 - SURE])
    return class_level_sets(view.mean, scoring, LEVELS)


def class_level_sets(mean: np.ndarray, scoring: Scoring, count: int) -> np.ndarray:
    """Return the level sets of the classes' probabilities, which are worked out only where they can differ."""
    likeliest = _segments(mean, scoring)
    answers = np.repeat(likeliest[None], count, 0)
    # No level set leaves a class that is likelier than the highest threshold, and most pixels have one.
    is_open = probability_of(likeliest, mean) <= 1 - 0.5 / count
    if is_open.any():
        answers[:, is_open] = level_sets([mean[is_open]], "categorical", count)
    return answers


def _mask_cell(title: str, answer: np.ndarray, predicted: np.ndarray, valid: np.ndarray) -> Cell:
    codes = (2 * answer.view(np.uint8) + predicted) * valid
    _, dropped, added, kept = np.bincount(codes.ravel(), minlength=4)
    if area := dropped + kept:
        changes = [f"{verb} {percent(count / area)}" for verb, count in (("adds", added), ("drops", dropped)) if count]
        remark = f"{', '.join(changes)} of the area" if len(changes) == 1 else ", ".join(changes)
    else:
        remark = "none is predicted here" if added else ""
    return Cell(title, MASK_COLOURS.take(codes, 0), remark=remark or "as predicted")


def _class_cell(title: str, answer: np.ndarray, predicted: np.ndarray, valid: np.ndarray, scoring: Scoring) -> Cell:
    is_changed = (answer != predicted) & valid
    colours = scoring.to_display(answer, answer)
    picture = colours // 4
    # A change to a dark class would not show without a rim.
    needs_a_rim = is_changed & (cv2.cvtColor(colours, cv2.COLOR_RGB2GRAY) < DARK)
    picture[cv2.dilate(needs_a_rim.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)] = WHITE
    picture[is_changed] = colours[is_changed]
    picture[~valid] = 0
    changed = np.count_nonzero(is_changed)
    remark = f"changes {percent(changed / np.count_nonzero(valid))} of the pixels" if changed else "as predicted"
    return Cell(title, picture, remark=remark)


def _differences(views: Sequence[Answers], scoring: Scoring) -> list[list[Cell]]:
    """Return the first samples less the prediction, on one scale. The channels of a colour are averaged."""
    differences = [
        [np.atleast_3d(sample - view.prediction).mean(2) * view.valid for sample in view.samples[:SAMPLES_SHOWN]]
        for view in views
        if view.samples is not None
    ]
    top = scale_top([np.abs(plane) for planes in differences for plane in planes])
    colours = DIVERGING.round().astype(np.uint8)
    bar = ColourBar(colours[None], {0: f"{-top:g}", 0.5: "0", 1: f"+{top:g}"}, f"change ({scoring.deviation_unit})")
    return [
        [
            Cell(
                f"change in sample {number}",
                colours[np.rint(127 * (plane / top).clip(-1, 1)).astype(int) + 127],
                bar=bar,
            )
            for number, plane in enumerate(planes, 1)
        ]
        for planes in differences
    ]


def percent(share: float) -> str:
    return "<1%" if 0 < share < 0.01 else f"{share:.0%}"
