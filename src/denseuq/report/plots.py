"""The plots of reliability, sparsification, cost, training and shift are SVG. None shows an image of a data set."""

import io
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter

from denseuq.metrics.calibration import COVERAGES
from denseuq.metrics.ranking import precision_curve, sparsification
from denseuq.report.columns import OF_A_MAP
from denseuq.report.results import Result, comparable_seconds, over_seeds
from denseuq.work import grouped

# These are Okabe and Ito's colours, which readers of any colour vision can tell apart.
COLOURS = ("#000000", "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7")
FAINT = "#c8c8c8"
# Where there are more methods than colours, the advised ones get one, and then these. The rest are grey.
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
# At this size in inches a panel fills a phone's screen, where its text then keeps its size.
WIDTH, HEIGHT = 3.7, 3.3
POINTS_PER_INCH = 72

Runs = dict[str, list[Result]]  # by the name of their line
Colours = dict[str, str]  # by the name of a line, for those that have one
Curve = tuple[np.ndarray, np.ndarray]
NO_CURVE = np.empty(0), np.empty(0)


@dataclass(frozen=True)
class Plot:
    """A few panels under one caption."""

    name: str
    caption: str
    panels: list[str]  # each an SVG, so that the page can stack them on a narrow screen
    columns: int
    height: float  # of a panel

    @property
    def svg(self) -> str:
        """Return all panels as one picture."""
        width = WIDTH * POINTS_PER_INCH
        height = self.height * POINTS_PER_INCH
        placed = (
            f'<svg x="{number % self.columns * width:g}" y="{number // self.columns * height:g}" '
            f'width="{width:g}" height="{height:g}" {panel[panel.index("viewBox") :]}'
            for number, panel in enumerate(self.panels)
        )
        across = self.columns * width
        down = math.ceil(len(self.panels) / self.columns) * height
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" width="{across:g}pt" '
            f'height="{down:g}pt" viewBox="0 0 {across:g} {down:g}">\n{"".join(placed)}</svg>\n'
        )


def draw_plots(results: list[Result], subject: str, advised: Sequence[str] = ()) -> list[Plot]:
    """Draw the plots of one network on one test set. Those of a single method show `subject`, if it has been run.

    The `advised` methods always have a colour and a name.
    """
    with mpl.rc_context(STYLE):  # type: ignore[arg-type]
        return [*_plain_plots(results, subject, advised), *_shift_plots(results, subject)]


def _plain_plots(results: list[Result], subject: str, advised: Sequence[str]) -> Iterator[Plot]:
    # A prediction may come without a map.
    methods = grouped((r for r in results if r.plain and "ranking.total" in r.sums), lambda r: r.method)
    if not methods:
        return
    if subject not in methods:
        subject = next(iter(methods))
    calibrators = grouped(
        (r for r in results if r.method == subject and r.condition == "clean"), lambda r: r.calibrator or "none"
    )
    colours = _colours(methods, [*advised, subject, *FAVOURED])
    panels = _new_panels(3)
    _draw_reliability(panels[0], methods, colours, "Reliability of the methods")
    _draw_reliability(panels[1], calibrators, _colours(calibrators), f"Calibrators of {subject}")
    first_seeds = {name: runs[0] for name, runs in methods.items()}
    _draw_sparsification(panels[2], first_seeds, colours)
    caption = "A calibrated curve follows the diagonal. A useful map lowers the error as fast as the true error does."
    yield _finish("reliability", caption, panels)
    if results[0].reporting.per_class:
        yield _precision_plot(first_seeds, colours)
    yield _cost_plot(methods, comparable_seconds([r for r in results if r.plain]))
    curves = {name: r.curves for name, r in first_seeds.items() if r.curves and r.kinds["weights"] not in UNTRAINED}
    if curves:
        yield _training_plot(curves, colours)


def _draw_reliability(axes: Axes, groups: Runs, colours: Colours, title: str) -> None:
    first = next(iter(groups.values()))[0]
    has_intervals = first.described_task.likelihood == "gaussian"
    curve_of = _coverage_curve if has_intervals else _reliability_curve
    diagonal = (0.4 if has_intervals else 0, 1)
    axes.plot(diagonal, diagonal, ":", color="grey")
    _draw_lines(axes, {name: curve_of(runs) for name, runs in groups.items()}, colours, "o")
    xlabel, ylabel = first.reporting.reliability_axes
    axes.set(title=title, xlabel=xlabel, ylabel=ylabel)
    axes.legend()


def _reliability_curve(runs: list[Result]) -> Curve:
    """Return the mean predicted probability of each bin that is used, and how often it came true."""
    if any("reliability" not in r.sums for r in runs):
        return NO_CURVE
    count, predicted, observed = np.sum([r.sums["reliability"] for r in runs], axis=0)
    used = count > 0
    return predicted[used] / count[used], observed[used] / count[used]


def _coverage_curve(runs: list[Result]) -> Curve:
    """Return the share of values that each interval should hold, and the share that it holds."""
    covered = [over_seeds(runs, f"coverage_{percent}") for percent in COVERAGES]
    return np.array(COVERAGES) / 100, np.array([share.value if share else np.nan for share in covered])


def _draw_sparsification(axes: Axes, runs: dict[str, Result], colours: Colours) -> None:
    _draw_lines(axes, {name: sparsification(run.sums["ranking.total"]) for name, run in runs.items()}, colours)
    first = next(iter(runs.values()))
    for key, name, style in ("control_edge", "predicted edge", "-."), ("control_error", "true error", "--"):
        if f"ranking.{key}" in first.sums:
            curve = sparsification(first.sums[f"ranking.{key}"])
            axes.plot(*curve, style, color="grey", linewidth=1, label=f"{first.method}'s {name}")
    axes.plot((0, 1), (1, 1), ":", color="grey", label="random")
    axes.set_title("Sparsification by the total map")
    axes.set(xlabel="share of pixels removed", ylabel="relative error of the rest")
    axes.set_ylim(0, 1.5 * axes.get_ylim()[1])  # room for the legend, since the curves can lie anywhere below it
    axes.legend(loc="upper center", ncols=2, fontsize=7, columnspacing=1)


def _precision_plot(runs: dict[str, Result], colours: Colours) -> Plot:
    panels = _new_panels(3)
    first = next(iter(runs.values()))
    for axes, kind in zip(panels, ("total", "aleatoric", "epistemic"), strict=True):
        curves = {}
        for name, run in runs.items():
            if kind == "total" or f"error_ap_{kind}" in run.replicates:
                curves[name] = precision_curve(run.sums[f"ranking.{kind}"])
        _draw_lines(axes, curves, colours)
        if "ranking.control_edge" in first.sums:
            edge = precision_curve(first.sums["ranking.control_edge"])
            axes.plot(*edge, "-.", color="grey", linewidth=1, label=f"{first.method}'s predicted edge")
        axes.set(title=f"By the {kind} map", xlabel="share of pixels kept", ylabel="precision", xlim=(0.4, 1))
    _share_y_scale(panels)
    panels[0].legend(fontsize=8)
    caption = "The share of pixels that are right as the most uncertain are dropped, for each first seed."
    return _finish("precision", caption, panels)


def _cost_plot(methods: Runs, seconds: dict[str, float]) -> Plot:
    """Plot accuracy, AUSE and time, with a row for each method and the fastest first."""
    reporting = next(iter(methods.values()))[0].reporting
    names = sorted(methods, key=lambda name: seconds.get(name, np.inf))
    scores = {**reporting.main_accuracy, "ause": OF_A_MAP["ause"]}
    panels = _new_panels(3 if seconds else 2, height=0.9 + 0.18 * len(names))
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
    caption = "Bars are 95% intervals. " + (TIMES if seconds else "No record names its CPU, so no time is shown.")
    return _finish("cost", caption, panels)


def _training_plot(logs: dict[str, dict[str, list[float]]], colours: Colours) -> Plot:
    """Plot each method's losses, from the values that its training logged for each epoch."""
    panels = _new_panels(2)
    for axes, key, label in zip(panels, ("loss", "validation_loss"), ("training loss", "validation loss"), strict=True):
        curves = {name: (np.array(log["epoch"]), np.array(log[key])) for name, log in logs.items() if key in log}
        _draw_lines(axes, curves, colours, "o")
        axes.set(xlabel="epoch", ylabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _share_y_scale(panels)
    panels[0].legend(fontsize=8)
    caption = (
        "Each method's first seed. The training loss includes the method's own terms, and is taken on "
        "augmented images. The validation loss is that of one draw."
    )
    return _finish("training", caption, panels)


def _shift_plots(results: list[Result], subject: str) -> Iterator[Plot]:
    """Yield a plot of accuracy and calibration against each corruption's severity, if that experiment was run."""
    methods = grouped((r for r in results if r.experiment == "shift"), lambda r: r.method)
    if subject not in methods:
        subject = next(iter(methods), "")
    runs = methods.get(subject, [])
    mildest = dict.fromkeys(r.condition for r in runs if r.condition.endswith("-1"))
    corruptions = [name.removesuffix("-1") for name in mildest if not name.startswith("shifted")]
    if not corruptions:
        return
    reporting = runs[0].reporting
    panels: list[Axes] = []
    for metric, column in *reporting.main_accuracy.items(), next(iter(reporting.calibration.items())):
        row = _new_panels(len(corruptions), height=2.3)
        for axes, corruption in zip(row, corruptions, strict=True):
            curves = _severity_curves(runs, corruption, metric)
            _draw_lines(axes, curves, _colours(curves), "o")
            severities, _ = next(iter(curves.values()), NO_CURVE)
            axes.set(xticks=severities, xlabel=f"{corruption} severity", ylabel=column.label)
        _share_y_scale(row)
        panels += row
    panels[len(corruptions)].legend(fontsize=8)
    yield _finish("shift", f"{subject} on corrupted images, with and without each calibrator.", panels, rows=2)


def _severity_curves(results: list[Result], corruption: str, metric: str) -> dict[str, Curve]:
    """Return a score at each severity of a corruption, for each calibrator that has it. Severity 0 is uncorrupted."""
    graded = (r for r in results if r.condition == "uncorrupted" or r.condition.startswith(f"{corruption}-"))
    curves = {}
    for calibrator, runs in grouped(graded, lambda r: r.calibrator or "none").items():
        scores = [over_seeds(seeds, metric) for seeds in grouped(runs, lambda r: r.condition).values()]
        if any(scores):
            curves[calibrator] = np.arange(len(scores)), np.array([each.value if each else np.nan for each in scores])
    return curves


def _new_panels(count: int, height: float = HEIGHT) -> list[Axes]:
    return [Figure(figsize=(WIDTH, height), layout="constrained").subplots() for _ in range(count)]


def _colours(names: Collection[str], favoured: Sequence[str] = ()) -> Colours:
    """Give the lines their colours. If there are too many, the favoured ones come first."""
    chosen = list(dict.fromkeys(name for name in (*favoured, *names) if name in names))[: len(COLOURS)]
    return dict(zip((name for name in names if name in chosen), COLOURS, strict=False))


def _draw_lines(axes: Axes, curves: dict[str, Curve], colours: Colours, marker: str = "") -> None:
    for number, name in enumerate(name for name in curves if name not in colours):
        axes.plot(*curves[name], color=FAINT, linewidth=0.7, label=None if number else "other methods")
    for name in filter(curves.__contains__, colours):
        axes.plot(*curves[name], color=colours[name], linewidth=1.3, marker=marker, markersize=3, label=name)


def _share_y_scale(panels: list[Axes]) -> None:
    ends = [end for axes in panels for end in axes.get_ylim()]
    for axes in panels:
        axes.set_ylim(min(ends), max(ends))


def _finish(name: str, caption: str, panels: list[Axes], rows: int = 1) -> Plot:
    """Render the panels, and return them as one plot."""
    figures = [axes.figure for axes in panels if isinstance(axes.figure, Figure)]
    return Plot(name, caption, list(map(_svg, figures)), len(panels) // rows, figures[0].get_figheight())


def _svg(figure: Figure) -> str:
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()
