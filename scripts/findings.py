"""Draw the figure of docs/findings.md from the published tables: python scripts/findings.py"""

from pathlib import Path

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from denseuq.report.plots import COLOURS, STYLE

ROOT = Path(__file__).parents[1]
BLACK, BLUE, ORANGE, *_ = COLOURS
# Each panel is drawn from this table and test set.
ERRORS = {
    "Salient objects": ("laptop/tables/uncertainty_sod", "DUTS-TE"),
    "Street scenes": ("camvid/tables/uncertainty_multiclass", "CamVid-test"),
    "Lung nodules": ("lidc/tables/uncertainty_binary", "LIDC-test"),
}
SHOWN = ("base", "md", "laplace", "ensemble", "cvae", "mixture")
MAPS = {"total": BLACK, "epistemic": BLUE, "control: predicted edge": ORANGE}


def published(table: str) -> pd.DataFrame:
    """Return a table, in which the rows of LIDC's shorter training are named by their method alone."""
    rows = pd.read_csv(ROOT / "results" / f"{table}.csv")
    return rows.assign(method=rows["method"].str.replace(r" on unet.*", "", regex=True))


def dots(
    axes: Axes, rows: pd.DataFrame, column: str, methods: list[str], label: str, colour: str, shift: float
) -> None:
    """Draw a dot for each row, with its interval, on the line of its method."""
    places = [methods.index(method) + shift for method in rows["method"]]
    axes.hlines(places, rows[f"{column} low"], rows[f"{column} high"], colour, linewidth=1)
    axes.plot(rows[column], places, "o", color=colour, markersize=4, label=label)
    axes.set(yticks=range(len(methods)), yticklabels=methods, ylim=(len(methods) - 0.5, -0.5))


def errors() -> Figure:
    figure = Figure((7.5, 2.9), layout="constrained")
    for axes, (title, (table, test_set)) in zip(figure.subplots(1, len(ERRORS)), ERRORS.items(), strict=True):
        rows = published(table)
        rows = rows[(rows["data set"] == test_set) & rows["method"].isin(SHOWN)]
        methods = list(rows["method"].unique())
        for shift, (name, colour) in zip((-0.2, 0, 0.2), MAPS.items(), strict=True):
            dots(axes, rows[rows["map"] == name], "error AP ↑", methods, name, colour, shift)
        axes.set(title=title, xlabel="error AP (higher is better)", xlim=(0, 0.5))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=len(MAPS))
    return figure


if __name__ == "__main__":
    with matplotlib.rc_context(STYLE):
        errors().savefig(ROOT / "docs/figures/errors.svg", metadata={"Date": None, "Creator": None})
