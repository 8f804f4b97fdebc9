"""Reliability, sparsification, quality against cost, and shift, as SVG. None shows an image of a data set."""

import io
from collections.abc import Iterator
from dataclasses import dataclass

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter

from denseuq.metrics.intervals import COVERAGES
from denseuq.metrics.ranking import precision_curve, sparsification
from denseuq.report.columns import OF_A_MAP
from denseuq.report.results import Result, over_seeds
from denseuq.report.timings import comparable_seconds
from denseuq.work import grouped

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
TIMES = (
    "The time is that of sampling in this study's own jobs, which may have shared the machine. A method that ran "
    "only on another kind of machine has none. It leaves out a frozen encoder's cached features, which tta cannot use."
)
# These draw from another method's networks, and so have its curves.
UNTRAINED = ("snapshots", "members", "views", "white_noise", "laplace")
# In inches. A panel fills a phone's screen, where its text then keeps its size.
WIDTH, HEIGHT, POINTS = 3.7, 3.3, 72


@dataclass(frozen=True)
class Plot:
    name: str
    caption: str
    panels: list[str]  # each an SVG, so that the page can stack them on a narrow screen
    columns: int
    height: float  # of a panel

    @property
    def svg(self) -> str:
        """All panels in one picture."""
        width, height = WIDTH * POINTS, self.height * POINTS
        placed = (
            f'<svg x="{number % self.columns * width:g}" y="{number // self.columns * height:g}" '
            f'width="{width:g}" height="{height:g}" {panel[panel.index("viewBox") :]}'
            for number, panel in enumerate(self.panels)
        )
        across, down = self.columns * width, -(-len(self.panels) // self.columns) * height
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" width="{across:g}pt" '
            f'height="{down:g}pt" viewBox="0 0 {across:g} {down:g}">\n{"".join(placed)}</svg>\n'
        )


def plots_of(results: list[Result], subject: str) -> list[Plot]:
    """Of one network on one test set. `subject` is the method whose calibrators are shown, if it has been run."""
    with mpl.rc_context(STYLE):  # type: ignore[arg-type]
        return list(_plots(results, subject))


def _plot(name: str, caption: str, panels: list[Axes], rows: int = 1) -> Plot:
    figures = [axes.figure for axes in panels if isinstance(axes.figure, Figure)]
    return Plot(name, caption, list(map(_svg, figures)), len(panels) // rows, figures[0].get_figheight())


def _plots(results: list[Result], subject: str) -> Iterator[Plot]:
    # A prediction may come without a map.
    methods = grouped((r for r in results if r.plain and "ranking.total" in r.sums), lambda r: r.method)
    if methods:
        shown = subject if subject in methods else next(iter(methods))
        calibrators = grouped(
            (r for r in results if (r.method, r.condition) == (shown, "clean")), lambda r: r.calibrator
        )
        left, middle, right = panels = _panels(3)
        _reliability(left, methods, "Reliability of the methods")
        _reliability(middle, {name or "none": runs for name, runs in calibrators.items()}, f"Calibrators of {shown}")
        _sparsification(right, methods)
        caption = (
            "A calibrated curve follows the diagonal. A useful map lowers the error as fast as the true error does."
        )
        yield _plot("reliability", caption, panels)
        if results[0].reporting.per_class:
            caption = "The share of pixels that are right as the most uncertain are dropped, for each first seed."
            yield _plot("precision", caption, _precision(methods))
        seconds = comparable_seconds([r for r in results if r.plain])
        caption = "Bars are 95% intervals. " + (TIMES if seconds else "No record names its CPU, so no time is shown.")
        yield _plot("cost", caption, _cost(methods, seconds))
        trained = {name: runs[0] for name, runs in methods.items() if runs[0].kinds["weights"] not in UNTRAINED}
        if curves := {name: run.curves for name, run in trained.items() if run.curves}:
            caption = (
                "Each method's first seed. The training loss includes the method's own terms, and is taken on "
                "augmented images. The validation loss is that of one draw."
            )
            yield _plot("training", caption, _training(curves))
    shifted = grouped((r for r in results if r.experiment == "shift"), lambda r: r.method)
    shown = subject if subject in shifted else next(iter(shifted), "")
    if kinds := [r.condition.removesuffix("-1") for r in shifted.get(shown, ()) if r.condition.endswith("-1")]:
        kinds = [kind for kind in dict.fromkeys(kinds) if not kind.startswith("shifted")]
        caption = f"{shown} on corrupted images, with and without each calibrator."
        yield _plot("shift", caption, _shift(shifted[shown], kinds), rows=2)


def _panels(count: int, height: float = HEIGHT) -> list[Axes]:
    return [Figure(figsize=(WIDTH, height), layout="constrained").subplots() for _ in range(count)]


def _one_scale(panels: list[Axes]) -> None:
    ends = [end for axes in panels for end in axes.get_ylim()]
    for axes in panels:
        axes.set_ylim(min(ends), max(ends))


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
    axes.set_ylim(0, 1.5 * axes.get_ylim()[1])  # room for the legend, since the curves can lie anywhere below it
    axes.legend(loc="upper center", ncols=2, fontsize=7, columnspacing=1)


def _precision(methods: dict[str, list[Result]]) -> list[Axes]:
    panels = _panels(3)
    for axes, kind in zip(panels, ("total", "aleatoric", "epistemic"), strict=True):
        ranked = {name: runs[0] for name, runs in methods.items()}
        has_it = {name: r for name, r in ranked.items() if kind == "total" or f"error_ap_{kind}" in r.replicates}
        curves = {name: precision_curve(r.sums[f"ranking.{kind}"]) for name, r in has_it.items()}
        _lines(axes, dict.fromkeys(ranked, (np.empty(0), np.empty(0))) | curves)  # a method keeps its colour
        name, first = next(iter(ranked.items()))
        edge = precision_curve(first.sums["ranking.control_edge"])
        axes.plot(*edge, "-.", color="grey", linewidth=1, label=f"{name}'s predicted edge")
        axes.set(title=f"By the {kind} map", xlabel="share of pixels kept", ylabel="precision", xlim=(0.4, 1))
    _one_scale(panels)
    panels[0].legend(fontsize=8)
    return panels


def _cost(methods: dict[str, list[Result]], seconds: dict[str, float]) -> list[Axes]:
    """A row for each method, the fastest first."""
    shown, names = next(iter(methods.values()))[0].reporting, sorted(methods, key=lambda m: seconds.get(m, np.inf))
    scores = {shown.headline[0]: shown.accuracy[shown.headline[0]], "ause": OF_A_MAP["ause"]}
    panels = _panels(len(scores) + bool(seconds), 0.9 + 0.18 * len(names))
    for axes in panels:
        axes.set_yticks(range(len(names)), names)
        axes.set_ylim(len(names) - 0.5, -0.5)
        axes.grid(axis="y", color=FAINT, linewidth=0.4)
    for axes, (metric, column) in zip(panels, scores.items(), strict=False):
        for row, name in enumerate(names):
            if score := over_seeds(methods[name], metric):
                axes.plot((score.low, score.high), (row, row), color=COLOURS[1], alpha=0.35, linewidth=2)
                axes.plot(score.value, row, "o", color=COLOURS[1], markersize=4)
        axes.set_xlabel(column.label)
        axes.xaxis.set_major_locator(MaxNLocator(4))
    if costs := [1000 * seconds[name] for name in names if name in seconds]:
        ticks = [step * 10.0**power for power in range(-2, 6) for step in (1, 3)]
        ticks = [tick for tick in ticks if min(costs) / 3.4 < tick < 3.4 * max(costs)]
        panels[-1].plot(costs, range(len(costs)), "o", color=COLOURS[0], markersize=4)
        panels[-1].set(xscale="log", xlabel="ms per image")
        panels[-1].set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        panels[-1].xaxis.set_minor_formatter(NullFormatter())
    return panels


def _training(curves: dict[str, dict[str, list[float]]]) -> list[Axes]:
    panels = _panels(2)
    for axes, key, label in zip(panels, ("loss", "validation_loss"), ("training loss", "validation loss"), strict=True):
        lines = {name: np.array([own["epoch"], own[key]] if key in own else [[], []]) for name, own in curves.items()}
        _lines(axes, {name: (epochs, losses) for name, (epochs, losses) in lines.items()}, "o")
        axes.set(xlabel="epoch", ylabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _one_scale(panels)
    panels[0].legend(fontsize=8)
    return panels


def _shift(results: list[Result], kinds: list[str]) -> list[Axes]:
    shown = results[0].reporting
    calibration = next(iter(shown.calibration))
    scores = {shown.headline[0]: shown.accuracy[shown.headline[0]], calibration: shown.calibration[calibration]}
    panels = _panels(2 * len(kinds), 2.3)
    for number, axes in enumerate(panels):
        (metric, column), kind = list(scores.items())[number // len(kinds)], kinds[number % len(kinds)]
        graded = (r for r in results if r.condition == "uncorrupted" or r.condition.startswith(f"{kind}-"))
        curves = {}
        for calibrator, runs in grouped(graded, lambda r: r.calibrator).items():
            found = [over_seeds(seeds, metric) for seeds in grouped(runs, lambda r: r.condition).values()]
            if values := [each.value for each in found if each]:
                curves[calibrator or "none"] = np.arange(len(values)), np.array(values)
        _lines(axes, curves, "o")
        axes.set(xticks=next(iter(curves.values()))[0], xlabel=f"{kind} severity", ylabel=column.label)
    _one_scale(panels[: len(kinds)])
    _one_scale(panels[len(kinds) :])
    panels[len(kinds)].legend(fontsize=8)
    return panels
