"""Each task says here which of its scores the report and `denseuq score` show, and under which headings."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType

from denseuq.tasks.task import Task


@dataclass(frozen=True)
class Column:
    label: str
    group: str = ""
    decimals: int = 3

    @property
    def title(self) -> str:
        return f"{self.group} {self.label}".strip()


Columns = Mapping[str, Column]  # by score
PROBABILITIES = {
    "ece": Column("ECE ↓", decimals=4),
    "ace": Column("ACE ↓"),
    "nll": Column("NLL ↓"),
    "brier": Column("Brier ↓", decimals=4),
}
INTERVALS = {
    "nll": Column("NLL ↓"),
    "crps": Column("CRPS ↓", decimals=4),
    **{f"coverage_{percent}": Column(f"within the {percent}% interval") for percent in (50, 90, 95)},
    "squared_z": Column("mean squared z", decimals=2),
}

# After accuracy, these are the scores of most use, with the most useful first.
OF_SEGMENTATIONS = (
    *("ece", "brier", "error_ap", "image_aurc", "ged", "annotator_correlation_total"),
    *("error_auroc", "expected_dice_error", "hm_iou", "object_recall", "false_objects"),
)
OF_VARIANCES = ("coverage_90", "squared_z", "error_ap", "error_auroc", "ause")


class Reporting:
    """What the tables, plots and figures need to know of a task."""

    title: str
    headline: tuple[str, str]  # among `accuracy`
    accuracy: Columns
    calibration: Columns
    reliability_axes: tuple[str, str]
    note = ""
    useful_scores: tuple[str, ...] = OF_VARIANCES  # beside those of accuracy
    own_controls: Mapping[str, str] = MappingProxyType({})  # what each is, by the ending of its scores
    gain_on_the_input = ""  # among `accuracy`, where the input could pass for a prediction
    per_class: Columns = MappingProxyType({})
    # These give the number of the paper's table, and that of its first figure, for each family of methods.
    paper_tables: Mapping[str, int] = MappingProxyType({})
    paper_figures: Mapping[str, int] = MappingProxyType({})

    def __init__(self, task: Task) -> None:
        self.task = task

    def first_accuracy(self, *, has_volumes: bool) -> tuple[str, ...]:
        """Return the scores of accuracy that `denseuq score` always prints."""
        return ("case_dice", self.headline[0]) if has_volumes else self.headline

    def most_useful(self, *, has_volumes: bool) -> list[str]:
        """Return the scores from which `denseuq score` prints the first few that the predictions define."""
        return list(dict.fromkeys([*self.first_accuracy(has_volumes=has_volumes), *self.useful_scores, *self.accuracy]))

    @property
    def headline_columns(self) -> Columns:
        return {name: self.accuracy[name] for name in self.headline}

    @property
    def main_accuracy(self) -> Columns:
        """Return the first headline score alone, which stands for accuracy where there is room for only one."""
        return {self.headline[0]: self.accuracy[self.headline[0]]}
