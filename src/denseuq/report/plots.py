"""Reliability, sparsification, quality against cost, and shift, as SVG. None shows an image of a data set."""

import io
from collections.abc import Iterator
from dataclasses import dataclass

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from denseuq.metrics.intervals import COVERAGES
from denseuq.metrics.ranking import precision_curve, sparsification
from denseuq.report.columns import OF_A_MAP
from denseuq.report.results import Result, grouped, over_seeds

# Okabe and Ito's, which readers of any colour vision can tell apart.
COLOURS = ("#000000", "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7")
FAINT = "#c8c8c8"
# The first of these that a study has get a colour. The rest are grey.
FAVOURED = ("base", "md", "de", "cvae", "bcvae", "distilled")
STYLE = {
    **{"svg.fonttype": "none", "svg.hashsalt": "denseuq", "text.parse_math": False, "font.size": 9},
    **{"axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False, "axes.titlesize": 10},
    "font.sans-serif": ["DejaVu Sans", "Arial"],  # every label repeats the list, and the default has ten
}


@dataclass(frozen=True)
class Plot:
    name: str
    caption: str
    svg: str


def plots_of(results: list[Result], subject: str) -> list[Plot]:
    """Of one network on one test set. `subject` is the method whose calibrators are shown, if it has been run."""
    with mpl.rc_context(STYLE):  # type: ignore[arg-type]
        return [Plot(name, caption, _svg(figure)) for name, caption, figure in _figures(results, subject)]


def _figures(results: list[Result], subject: str) -> Iterator[tuple[str, str, Figure]]:
    methods = grouped((r for r in results if r.plain), lambda r: r.method)
    if methods:
        shown = subject if subject in methods else next(iter(methods))
        calibrators = grouped(
            (r for r in results if (r.method, r.condition) == (shown, "clean")), lambda r: r.calibrator
        )
        figure, (left, middle, right) = _canvas(1, 3, 3.5)
        _reliability(left, methods, "Reliability of the methods")
        _reliability(middle, {name or "none": runs for name, runs in calibrators.items()}, f"Calibrators of {shown}")
        _sparsification(right, methods)
        caption = (
            "A calibrated curve follows the diagonal. A useful map lowers the error as fast as the true error does."
        )
        yield "reliability", caption, figure
        if results[0].reporting.per_class:
            caption = "The share of pixels that are right as the most uncertain are dropped, for each first seed."
            yield "precision", caption, _precision(methods)
    if timed := {name: runs for name, runs in methods.items() if runs[0].seconds}:
        caption = (
            "Bars are 95% intervals. The time is that of sampling in this study's own jobs, "
            "which may have shared the machine. "
            "It leaves out a frozen encoder's cached features, which tta cannot use."
        )
        yield "cost", caption, _cost(timed)
    shifted = grouped((r for r in results if r.experiment == "shift"), lambda r: r.method)
    shown = subject if subject in shifted else next(iter(shifted), "")
    if kinds := [r.condition.removesuffix("-1") for r in shifted.get(shown, ()) if r.condition.endswith("-1")]:
        kinds = [kind for kind in dict.fromkeys(kinds) if not kind.startswith("shifted")]
        yield "shift", f"{shown} on corrupted images, with and without each calibrator.", _shift(shifted[shown], kinds)


def _canvas(rows: int, columns: int, height: float) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(11, height), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def _svg(figure: Figure) -> str:
    figure.savefig(text := io.StringIO(), format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()


def _lines(axes: Axes, curves: dict[str, tuple[np.ndarray, np.ndarray]], marker: str = "") -> None:
    favoured = list(curves) if len(curves) <= len(COLOURS) else [name for name in FAVOURED if name in curves]
    for number, name in enumerate(name for name in curves if name not in favoured):
        axes.plot(*curves[name], color=FAINT, linewidth=0.7, label=None if number else "other methods")
    for name, colour in zip(favoured, COLOURS, strict=False):
        axes.plot(*curves[name], color=colour, linewidth=1.3, marker=marker, markersize=3, label=name)


def _reliability(axes: Axes, groups: dict[str, list[Result]], title: str) -> None:
    first, curves = next(iter(groups.values()))[0], {}
    intervals = first.of_task.likelihood == "gaussian"
    for name, runs in groups.items():
        if not intervals:
            count, predicted, observed = sum(r.sums["reliability"] for r in runs)  # type: ignore[misc]
            curves[name] = predicted[count > 0] / count[count > 0], observed[count > 0] / count[count > 0]
        else:
            covered = [np.mean([r.replicates[f"coverage_{percent}"][0] for r in runs]) for percent in COVERAGES]
            curves[name] = np.array(COVERAGES) / 100, np.array(covered)
    axes.plot(*[(0.4 if intervals else 0, 1)] * 2, ":", color="grey")
    _lines(axes, curves, "o")
    labels = first.reporting.reliability_axes
    axes.set(title=title, xlabel=labels[0], ylabel=labels[1])
    axes.legend()


def _sparsification(axes: Axes, methods: dict[str, list[Result]]) -> None:
    first_name, (first, *_) = next(iter(methods.items()))
    _lines(axes, {name: sparsification(runs[0].sums["ranking.total"]) for name, runs in methods.items()})
    for key, name, style in ("edge", "predicted edge", "-."), ("error", "true error", "--"):
        curve = sparsification(first.sums[f"ranking.control_{key}"])
        axes.plot(*curve, style, color="grey", linewidth=1, label=f"{first_name}'s {name}")
    axes.plot((0, 1), (1, 1), ":", color="grey", label="random")
    axes.set(
        title="Sparsification by the total map", xlabel="share of pixels removed", ylabel="relative error of the rest"
    )
    axes.legend(loc="upper right", bbox_to_anchor=(1, 0.94), fontsize=8)


def _precision(methods: dict[str, list[Result]]) -> Figure:
    figure, panels = _canvas(1, 3, 3.2)
    for axes, kind in zip(panels, ("total", "aleatoric", "epistemic"), strict=True):
        ranked = {name: runs[0] for name, runs in methods.items()}
        has_it = {name: r for name, r in ranked.items() if kind == "total" or f"error_ap_{kind}" in r.replicates}
        curves = {name: precision_curve(r.sums[f"ranking.{kind}"]) for name, r in has_it.items()}
        _lines(axes, dict.fromkeys(ranked, (np.empty(0), np.empty(0))) | curves)  # a method keeps its colour
        name, first = next(iter(ranked.items()))
        edge = precision_curve(first.sums["ranking.control_edge"])
        axes.plot(*edge, "-.", color="grey", linewidth=1, label=f"{name}'s predicted edge")
        axes.set(title=f"By the {kind} map", xlabel="share of pixels kept", xlim=(0.4, 1))
        if axes is not panels[0]:
            axes.sharey(panels[0])
    panels[0].set_ylabel("precision")
    panels[0].legend(fontsize=8)
    return figure


def _cost(methods: dict[str, list[Result]]) -> Figure:
    shown = next(iter(methods.values()))[0].reporting
    figure, panels = _canvas(2, 1, 5)
    costs = {name: 1000 * min(r.seconds or np.inf for r in runs) for name, runs in methods.items()}
    ticks = [step * 10.0**power for power in range(-2, 6) for step in (1, 2, 5)]
    ticks = [tick for tick in ticks if min(costs.values()) / 2.5 < tick < 2.5 * max(costs.values())]
    scores = {shown.headline[0]: shown.accuracy[shown.headline[0]], "ause": OF_A_MAP["ause"]}
    for axes, (metric, column) in zip(panels, scores.items(), strict=True):
        for name, cost in costs.items():
            axes.axvline(cost, color=FAINT, linewidth=0.5)
            if score := over_seeds(methods[name], metric):
                axes.plot((cost, cost), (score.low, score.high), color=COLOURS[1], alpha=0.35, linewidth=2)
                axes.plot(cost, score.value, "o", color=COLOURS[1], markersize=4)
        axes.set(xscale="log", ylabel=column.label, xlim=(ticks[0] / 1.3, ticks[-1] * 1.3))
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        axes.xaxis.set_minor_formatter(NullFormatter())
    panels[1].set_xlabel("ms per image")
    # In the order of their costs, so that no two lines cross.
    for rank, name in enumerate(sorted(costs, key=costs.__getitem__)):
        leader = {"arrowstyle": "-", "color": FAINT, "linewidth": 0.6, "relpos": (0, 0), "shrinkB": 0}
        ends = (costs[name], 1), ((rank + 0.3) / (len(costs) + 0.5), 1.3)
        panels[0].annotate(name, *ends, ("data", "axes fraction"), "axes fraction", leader, rotation=45)
    return figure


def _shift(results: list[Result], kinds: list[str]) -> Figure:
    shown = results[0].reporting
    calibration = next(iter(shown.calibration))
    scores = {shown.headline[0]: shown.accuracy[shown.headline[0]], calibration: shown.calibration[calibration]}
    figure, panels = _canvas(2, len(kinds), 4.6)
    for number, axes in enumerate(panels):
        (metric, column), kind = list(scores.items())[number // len(kinds)], kinds[number % len(kinds)]
        graded = (r for r in results if r.condition == "uncorrupted" or r.condition.startswith(f"{kind}-"))
        curves = {}
        for calibrator, runs in grouped(graded, lambda r: r.calibrator).items():
            found = [over_seeds(seeds, metric) for seeds in grouped(runs, lambda r: r.condition).values()]
            if values := [each.value for each in found if each]:
                curves[calibrator or "none"] = np.arange(len(values)), np.array(values)
        _lines(axes, curves, "o")
        axes.set(xticks=next(iter(curves.values()))[0], xlabel=f"{kind} severity")
        if number % len(kinds):
            axes.sharey(panels[number - 1])
            axes.autoscale()
        else:
            axes.set_ylabel(column.label)
    panels[len(kinds)].legend(fontsize=8)
    return figure
