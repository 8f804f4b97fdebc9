"""Each task says here which of its scores the report shows, and under which headings."""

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
PROBABILITIES = {"ece": Column("ECE ↓", decimals=4), "nll": Column("NLL ↓"), "brier": Column("Brier ↓", decimals=4)}
INTERVALS = {
    "nll": Column("NLL ↓"),
    "crps": Column("CRPS ↓", decimals=4),
    **{f"coverage_{percent}": Column(f"within the {percent}% interval") for percent in (50, 90, 95)},
    "squared_z": Column("mean squared z", decimals=2),
}


class Reporting:
    """What the tables, plots and figures need to know of a task."""

    title: str
    headline: tuple[str, str]  # among `accuracy`
    accuracy: Columns
    calibration: Columns
    reliability_axes: tuple[str, str]
    note = ""
    gain_on_the_input = ""  # among `accuracy`, where the input could pass for a prediction
    per_class: Columns = MappingProxyType({})
    # These give the number of the paper's table, and that of its first figure, for each family of methods.
    paper_tables: Mapping[str, int] = MappingProxyType({})
    paper_figures: Mapping[str, int] = MappingProxyType({})

    def __init__(self, task: Task) -> None:
        self.task = task

    @property
    def headline_columns(self) -> Columns:
        return {name: self.accuracy[name] for name in self.headline}

    @property
    def main_accuracy(self) -> Columns:
        """Return the first headline score alone, which stands for accuracy where there is room for only one."""
        return {self.headline[0]: self.accuracy[self.headline[0]]}
