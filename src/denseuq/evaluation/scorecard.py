"""A scorecard puts the few most useful scores first, each with its interval and beside its best control.

`denseuq score` prints about {SHORT_LIST} scores, and those of each guarantee beside its promise. Each stands beside the
best of its controls that does not read the truth. The verdict is `ahead` or `behind` if the interval of their
difference leaves out zero, which it can do even where the control lies within the score's own interval.
"""

from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np

from denseuq.evaluation.scores import Scores, interval_of
from denseuq.metrics.uncertainty_scores import ORACLE

SHORT_LIST = 8  # beside the scores of any guarantees
HIGHER, LOWER = "higher", "lower"
ARROWS = {"↑": HIGHER, "↓": LOWER}
ACCURATE, GUARANTEED = "Is it accurate?", "Is the guarantee kept, and at what cost?"
# These are the questions in order of use, with the patterns of their scores and which values are better. A score
# takes the first pattern that it matches. Each task's own scores of accuracy come before all these.
QUESTIONS: dict[str, dict[str, str]] = {
    ACCURATE: {"case_dice": HIGHER, "precision": HIGHER, "recall": HIGHER, "iou_class_*": HIGHER},
    "Is it calibrated?": {
        **dict.fromkeys(("ece", "brier"), LOWER),
        **{f"coverage_{percent}": f"near {percent / 100}" for percent in (90, 50, 95)},
        **dict.fromkeys(("squared_z", "overconfidence"), "near 1"),
        **dict.fromkeys(("crps", "nll", "ace"), LOWER),
    },
    "Does the map find wrong pixels?": {
        **dict.fromkeys(("error_ap*", "error_auroc*"), HIGHER),
        **dict.fromkeys(("ause*", "aurc*"), LOWER),
        **dict.fromkeys(("precision_*", "pavpu*", "p_accurate_certain*", "p_accurate_gain*", "p_uncertain_*"), HIGHER),
    },
    "Does it find the bad cases?": {
        **dict.fromkeys(("image_aurc*", "case_aurc*", "expected_dice_error"), LOWER),
        "expected_dice": "",
        "size_width_90*": LOWER,
        "size_hardest_90*": HIGHER,
        **dict.fromkeys(("dice_low_90*", "dice_hardest_90*"), HIGHER),
    },
    "Are its objects real?": {
        "object_recall": HIGHER,
        "false_objects": LOWER,
        "object_auroc*": HIGHER,
        "object_ece": LOWER,
    },
    "Does it differ as the annotators do?": {"ged*": LOWER, "hm_iou*": HIGHER, "annotator_correlation*": HIGHER},
    GUARANTEED: {
        **dict.fromkeys(("risk*", "set_size"), LOWER),
        **dict.fromkeys(("size_coverage*", "function_coverage*"), HIGHER),
        **dict.fromkeys(("size_width*", "function_width*"), LOWER),
        **dict.fromkeys(("dice_coverage*", "dice_low*"), HIGHER),
        **dict.fromkeys(("missed_objects", "false_objects_kept"), LOWER),
    },
    "What are the maps like?": {"*": ""},
}
COUNTS = ("n", "aligned")  # which are no scores
GAPS = ("ece", "object_ece")
# A hard mask has these too, and they then only restate its accuracy.
OF_PROBABILITIES = ("ece", "brier", "expected_dice_error")
# The controls of these maps' scores are named without the map.
MAP_ENDINGS = ("_relative", "_total")
PROMISE = "promise"


class Topic(NamedTuple):
    question: str
    pattern: str
    better: str


class Control(NamedTuple):
    kind: str  # the ending of its name, such as "edge"
    value: float
    verdict: str = ""  # "ahead", "behind" or "unclear", if the score's lead has an interval


class Row(NamedTuple):
    question: str
    name: str
    value: float
    interval: tuple[float, float] | None
    better: str
    control: Control | None = None


class Scorecard:
    """A scorecard resamples the cases once, and gives each score as a row."""

    def __init__(self, scores: Scores) -> None:
        self._scores = scores
        self._units = scores.cases.units
        self._replicates = scores.cases.replicates()
        self._reporting = scores.cases.task.reporting
        own = {name: ARROWS.get(column.label[-1], "") for name, column in self._reporting.accuracy.items()}
        first = dict.fromkeys(self._reporting.first_accuracy(has_volumes=scores.cases.has_volumes), "")
        questions = QUESTIONS | {ACCURATE: first | own | QUESTIONS[ACCURATE]}
        self._topics = [Topic(question, *each) for question, patterns in questions.items() for each in patterns.items()]
        names = (name for name in scores if name not in COUNTS)
        self._names = sorted(names, key=lambda name: self._topics.index(self._topic_of(name)))

    def first(self) -> list[Row]:
        """Return the rows of the most useful scores, and those of every guarantee, each beside any control."""
        return [self._row(name)._replace(control=self._control_of(name)) for name in self._first_names()]

    def rest(self) -> list[Row]:
        """Return the rows of all other scores. A control has a row of its own here."""
        first = self._first_names()
        return [self._row(name) for name in self._names if name not in first]

    def _first_names(self) -> list[str]:
        is_hard = self._scores.get("expected_dice") == 1
        useful = self._reporting.most_useful(has_volumes=self._scores.cases.has_volumes)
        present = [name for name in useful if name in self._scores and not (is_hard and name in OF_PROBABILITIES)]
        promised = [name for name in self._names if self._topic_of(name).question == GUARANTEED]
        guaranteed = [name for name in promised if "_control_" not in name]
        return [name for name in self._names if name in present[:SHORT_LIST] or name in guaranteed]

    def _topic_of(self, name: str) -> Topic:
        return next(topic for topic in self._topics if fnmatchcase(name, topic.pattern))

    def _row(self, name: str) -> Row:
        question, _, better = self._topic_of(name)
        interval = interval_of(self._replicates[name], self._units, is_a_gap=name in GAPS)
        return Row(question, name, self._scores[name], interval, better)

    def _control_of(self, name: str) -> Control | None:
        """Return what was promised of a score, or else its best control that does not rank by the truth."""
        if (promised := self._promised(name)) is not None:
            return Control(PROMISE, promised)
        stem = next((name.removesuffix(ending) for ending in MAP_ENDINGS if name.endswith(ending)), name)
        rivals = [key for key in self._replicates if key.startswith(f"{stem}_control_") and not key.endswith(ORACLE)]
        if not rivals:
            return None
        sign = 1 if self._topic_of(name).better == HIGHER else -1
        best = max(rivals, key=lambda key: sign * self._replicates[key][0])
        lead = sign * (self._replicates[name] - self._replicates[best])
        return Control(best.rpartition("_")[2], float(self._replicates[best][0]), self._verdict_on(lead))

    def _verdict_on(self, lead: np.ndarray) -> str:
        if not (interval := interval_of(lead, self._units)):
            return ""
        low, high = interval
        return "ahead" if low > 0 else "behind" if high < 0 else "unclear"

    def _promised(self, name: str) -> float | None:
        alphas = {guarantee.of: guarantee.alpha for guarantee in self._scores.cases.guarantees}
        if name.startswith("risk"):
            return alphas["pixels"]
        if name == "missed_objects":
            return alphas["objects"]
        return next((1 - alpha for of, alpha in alphas.items() if name == f"{of}_coverage"), None)
