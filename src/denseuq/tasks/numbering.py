"""Whether a model and its targets give the classes the same numbers, by their names or by where they fall.

If a model and its targets both name their classes, the two are matched by name, whatever their order, case or
underscores. The scores then use the model's numbers, and a class that the model lacks is a problem. Without names or a
mapping, predictions are refused if they clearly number the classes in another way.
"""

import math
import threading
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from denseuq.data.contents import plain_name
from denseuq.data.target import Target
from denseuq.errors import InputError
from denseuq.uncertainty.maps import Planes, prediction_in

SAMPLED_PIXELS = 128**2  # of each image
FEWEST_PIXELS = 16  # a class with fewer says nothing of its number
LARGEST_OWN_SHARE = 0.1  # of a class that has moved to another number
MOST_LISTED = 4

Confusion = Counter[tuple[int, int]]  # how many pixels have each pair of classes


def numbers_among(names: Sequence[str], model_names: Sequence[str]) -> np.ndarray:
    """Return the model's number for each of these classes, or raise if the model lacks one of them."""
    if list(names) == list(model_names):
        return np.arange(len(names))
    known = [plain_name(name) for name in model_names]
    if lacking := [name for name in names if known.count(plain_name(name)) != 1]:
        raise InputError(
            f"the model has no one class called {_listed(lacking)}; its classes are {_listed(model_names, 12)}. "
            "If they are the same classes under other names, give the model's names as class_names in dataset.yaml, "
            "in the order of the targets' numbers"
        )
    return np.array([known.index(plain_name(name)) for name in names])


def _listed(items: Sequence[str], most: int = MOST_LISTED) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")


def holds_class_numbers(prediction: np.ndarray) -> bool:
    """Return whether a prediction is a map of class numbers. Probabilities are floats, with a last axis of classes."""
    return prediction.dtype.kind != "f" or prediction.ndim == 2


def renumbered_planes(planes: Planes, numbers: np.ndarray) -> dict[str, np.ndarray]:
    """Return a prediction in which class n has become class `numbers[n]`."""
    renumbered = dict(planes)
    for name in {"mean", "mask"} & planes.keys():
        plane = planes[name]
        renumbered[name] = numbers[plane.astype(int)] if holds_class_numbers(plane) else plane[..., np.argsort(numbers)]
    return renumbered


def confusion_of(first: np.ndarray, second: np.ndarray) -> Confusion:
    """Count the pixels that have each pair of classes in two labellings."""
    codes, counts = np.unique(first.astype(np.int64) << 32 | second.astype(np.uint32), return_counts=True)
    pairs = zip((codes >> 32).tolist(), (codes & 0xFFFFFFFF).tolist(), strict=True)
    return Counter(dict(zip(pairs, counts.tolist(), strict=True)))


def moved_classes(confusion: Confusion) -> dict[int, int]:
    """Return each class of the first labelling that the second draws under another number, with that number."""
    in_first = Counter[int]()
    in_second = Counter[int]()
    for (first, second), count in confusion.items():
        in_first[first] += count
        in_second[second] += count
    moved = {}
    for (first, second), count in sorted(confusion.items()):
        overlap = count / (in_first[first] + in_second[second] - count)
        has_left = confusion[first, first] < LARGEST_OWN_SHARE * in_first[first]
        if count >= FEWEST_PIXELS and overlap > 0.5 and has_left:
            moved[first] = second
    return moved


class NumberingCheck:
    """This check gathers where each true class is predicted, and refuses a set whose two numberings disagree."""

    def __init__(self) -> None:
        self._confusion = Confusion()
        self._lock = threading.Lock()

    def add(self, planes: Planes, target: Target) -> None:
        """Count a grid of one image's pixels. Several threads may call it at once."""
        axes = len(target.size)
        step = math.ceil((math.prod(target.size) / SAMPLED_PIXELS) ** (1 / axes))
        true, labelled = (plane[(slice(None, None, step),) * axes] for plane in target.each()[0].only())
        prediction = prediction_in(planes)
        places = (
            ((np.arange(0, side, step) + 0.5) * own / side).astype(int)
            for side, own in zip(target.size, prediction.shape, strict=False)
        )
        sampled = prediction[np.ix_(*places)]
        predicted = sampled.argmax(-1) if sampled.ndim > axes else sampled
        counted = confusion_of(true[labelled], predicted[labelled])
        with self._lock:
            self._confusion.update(counted)

    def counts(self) -> list[tuple[int, int, int]]:
        """Return each true class and predicted class so far, with their number of pixels."""
        with self._lock:
            return [(*classes, count) for classes, count in self._confusion.items()]

    def add_counts(self, counts: Iterable[Sequence[int]]) -> None:
        """Take over what another check's `counts` gave."""
        self._confusion.update({(true, predicted): count for true, predicted, count in counts})

    def require_agreement(self) -> None:
        """Raise if the true classes are drawn well, but under other numbers."""
        moved = moved_classes(self._confusion)
        classes = len({true for true, _ in self._confusion})
        # A model may take trucks for buses, but not also buses for something else.
        is_a_chain = not moved.keys().isdisjoint(moved.values())
        if is_a_chain or (len(moved) >= 3 and 2 * len(moved) > classes):
            pairs = [f"{true}: {predicted}" for true, predicted in moved.items()]
            falls = [f"true class {true} is predicted as {predicted}" for true, predicted in moved.items()]
            raise InputError(
                f"the targets and the predictions number the classes differently: {_listed(falls)}. Give each stored "
                f"value its class in the targets' dataset.yaml, as in `class_mapping: {{{', '.join(pairs[:12])}}}`. "
                "If the model really confuses them, map each value to itself"
            )
