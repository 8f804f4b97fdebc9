"""These are the tables of the controlled experiments."""

from collections.abc import Callable, Collection, Iterator
from itertools import product

from denseuq.metrics.bootstrap import Estimate
from denseuq.metrics.pooling import WHOLE_IMAGE
from denseuq.metrics.sets import RISKS
from denseuq.metrics.uncertainty_scores import JUDGED_MAPS
from denseuq.metrics.unknown import JOINED
from denseuq.report.captions import SET_AND_METHOD, by_set_and_method, make_table
from denseuq.report.columns import (
    CHANGE,
    LEVELS,
    LOCATION,
    MATCHING_THE_CHANGE,
    OF_A_MAP,
    RECOVERY,
    UNKNOWN,
    UNKNOWN_CONTROLS,
)
from denseuq.report.formats import Table, Value
from denseuq.report.results import BySeed, Result, over_seeds
from denseuq.tasks.reporting import Column
from denseuq.work import grouped

DETECTION = "detection_auroc_"
SET_SIZE = f"set_size_{RISKS[-1]}_"
AT_THE_NETWORKS_SIZE = "Experiments are scored at the network's size."
OBJECT_SIZES = "A small object covers under a three-hundredth of its image, and a large one at least 3%."
THE_CHANGE = (
    "The references are two trainings of base on all images. The change is the KL divergence of their probabilities "
    "from the method's, less the part that the luck of the seeds explains. A pixel is overturned if both give it one "
    "class, and the method another."
)
SET_RULES = (
    "A set is made by one threshold, by an adaptive threshold, or by a multiple of the deviation. The controls read "
    "no uncertainty: `margin` grows the predicted mask evenly, and `uniform` is one width, for depth as a share of it."
)
# Each condition of the experiment `labels` trains on these labels, with these further losses.
LABEL_CONDITIONS = {
    "all": ("whole masks", "-"),
    "few": ("random images", "-"),
    "few-equal": ("random images", "equal pseudo-labels (control)"),
    "few-weighted": ("random images", "weighted pseudo-labels"),
    "fewest": ("half of the random images", "-"),
    "diverse": ("that half, and images chosen without uncertainty (control)", "-"),
    "suggested": ("that half, and suggested images", "-"),
    "scribbles": ("generated scribbles", "-"),
    "scribbles-smooth": ("generated scribbles", "smoothness"),
    "scribbles-equal": ("generated scribbles", "smoothness, equal pseudo-labels (control)"),
    "scribbles-weighted": ("generated scribbles", "smoothness, weighted pseudo-labels"),
}


def experiment_tables(results: list[Result], study: str) -> Iterator[Table]:
    """Yield the tables of each experiment that was run, for each task."""
    builders: dict[str, list[Callable[[list[Result], str], Table]]] = {
        "size": [_size_table],
        "shift": [_shift_table, _detection_table, _set_size_table, _risk_table],
        "label_noise": [_label_noise_table],
        "draws": [_draws_table],
        "unknown": [_unknown_table],
        "left_out": [_left_out_table],
        "labels": [_labels_table],
        "more_data": [_change_table, _matching_table],
    }
    experiments = grouped((r for r in results if r.experiment), lambda r: (r.task, r.experiment))
    for (_, experiment), of_experiment in experiments.items():
        tables = (build(of_experiment, study) for build in builders[experiment])
        yield from (table for table in tables if table.rows)


def _by_condition(results: list[Result]) -> Iterator[tuple[str, str, str, list[Result]]]:
    """Yield the data set, the method, the condition and the runs of each row."""
    for dataset, method, runs in by_set_and_method(results):
        for condition, of_condition in grouped(runs, lambda r: r.condition).items():
            yield dataset, method, condition, of_condition


def _quality_columns(result: Result) -> dict[str, Column]:
    """Return one score of accuracy, and the main scores of calibration that the task has."""
    calibration = result.reporting.calibration
    main = {name: calibration[name] for name in ("ece", "ace", "nll", "coverage_90") if name in calibration}
    return {**result.reporting.main_accuracy, **main}


def _size_table(results: list[Result], study: str) -> Table:
    metrics = _quality_columns(results[0]) | LEVELS
    rows: list[list[Value]] = []
    for dataset, method, condition, seeds in _by_condition(results):
        held_equal = "epochs" if condition.endswith("-same-epochs") else "steps"
        scores = (over_seeds(seeds, metric) for metric in metrics)
        rows.append(
            [dataset, method, seeds[0].training_images, *scores, "-" if condition == "train-100%" else held_equal]
        )
    columns = [*SET_AND_METHOD, Column("training images"), *metrics.values(), Column("held equal")]
    note = (
        "Each smaller set lies within the larger. It is trained for as many steps as the whole set, and so for more "
        "epochs, or for as many epochs, and so for fewer steps."
    )
    return make_table(
        results, study, "size", "Training-set size in {task}", columns, rows, [AT_THE_NETWORKS_SIZE, note]
    )


def _shift_table(results: list[Result], study: str) -> Table:
    # The columns go by score and calibrator.
    scores = {(metric, ""): column for metric, column in LEVELS.items()}
    for (metric, column), r in product(_quality_columns(results[0]).items(), results):
        if metric in r.replicates:
            scores[metric, r.calibrator] = Column(r.calibrator or "uncalibrated", column.label, column.decimals)
    rows: list[list[Value]] = []
    for dataset, method, condition, runs in _by_condition(results):
        calibrators = grouped(runs, lambda r: r.calibrator)
        cells = (over_seeds(calibrators.get(calibrator, []), metric) for metric, calibrator in scores)
        rows.append([dataset, method, condition, runs[0].n, *cells])
    columns = [*SET_AND_METHOD, Column("condition"), Column("images"), *scores.values()]
    notes = [AT_THE_NETWORKS_SIZE, "The number after a corruption is its severity; config.yaml has the strengths."]
    return make_table(results, study, "shift", "Shift in {task}", columns, rows, notes, intervals=False)


def _detection_table(results: list[Result], study: str) -> Table:
    """Return how well each map, pooled to one number per image in each way, tells shifted images from the others."""
    results = [r for r in results if not r.calibrator]
    detectors = _suffixes(results, DETECTION)
    poolings = [name.removeprefix("total_") for name in detectors if name.startswith("total_")]
    controls = [name for name in detectors if name.startswith("control")]
    note = (
        "The chance that a shifted image scores above an uncorrupted one. "
        "A control detects the shift as far as it lies from 0.5, on either side."
    )
    if WHOLE_IMAGE in detectors:
        poolings.append("image")
        note += " Under `image` stands the novelty of the whole image, which `predict` flags by."
    rows: list[list[Value]] = []
    for (dataset, method, condition, seeds), kind in product(_by_condition(results), JUDGED_MAPS):
        if f"{DETECTION}{kind}_mean" in seeds[0].replicates:
            names = [*(f"{kind}_{pooling}" for pooling in poolings), *controls]
            rows.append([dataset, method, condition, kind, *(over_seeds(seeds, DETECTION + name) for name in names)])
    columns = [*SET_AND_METHOD, Column("condition"), Column("map")]
    columns += [Column(name.replace("_", " "), decimals=2) for name in (*poolings, *controls)]
    return make_table(results, study, "detection", "AUROC of detecting shift in {task}", columns, rows, [note])


def _set_size_table(results: list[Result], study: str) -> Table:
    """Return the size of each rule's prediction sets at equal risk."""
    rows: list[list[Value]] = []
    uncorrupted = [r for r in results if r.condition == "uncorrupted" and not r.calibrator]
    for dataset, method, seeds in by_set_and_method(uncorrupted):
        rules = _suffixes(seeds, SET_SIZE)
        for rule in rules:
            sizes = [over_seeds(seeds, f"set_size_{percent}_{rule}") for percent in RISKS]
            ratio = BySeed.of(seeds, SET_SIZE + rule) / BySeed.of(seeds, SET_SIZE + rules[0])
            rows.append([dataset, method, _rule_name(rule), *sizes, None if rule == rules[0] else ratio.estimate])
    columns = [*SET_AND_METHOD, Column("rule"), *(Column(f"size at {percent}% risk", decimals=4) for percent in RISKS)]
    columns.append(Column(f"ratio to the first rule at {RISKS[-1]}%"))
    note = (
        "The size is the share of the image, the classes per pixel, or the width. Each rule's level is set so that its "
        "risk on these images is the one named, at the network's size."
    )
    return make_table(results, study, "sets", "Set size at equal risk in {task}", columns, rows, [SET_RULES, note])


def _risk_table(results: list[Result], study: str) -> Table:
    """Return the risk and the size of each rule's prediction sets under shift."""
    uncalibrated = [r for r in results if not r.calibrator]
    metrics = {}
    for rule in _suffixes(uncalibrated, SET_SIZE):
        metrics[f"shifted_risk_{rule}"] = Column("risk", _rule_name(rule))
        metrics[f"shifted_set_size_{rule}"] = Column("size", _rule_name(rule))
    rows: list[list[Value]] = [
        [dataset, method, condition, *(over_seeds(seeds, metric) for metric in metrics)]
        for dataset, method, condition, seeds in _by_condition(uncalibrated)
        if metrics
    ]
    columns = [*SET_AND_METHOD, Column("condition"), *metrics.values()]
    note = (
        f"Each rule keeps the level at which its risk on the uncorrupted images is {RISKS[-1]}%. No guarantee covers "
        "the other conditions."
    )
    return make_table(results, study, "risk", "Risk under shift in {task}", columns, rows, [SET_RULES, note])


def _suffixes(results: list[Result], prefix: str) -> list[str]:
    """Return what follows the prefix in the name of each score that has it."""
    names = dict.fromkeys(name for r in results for name in r.replicates)
    return [name.removeprefix(prefix) for name in names if name.startswith(prefix)]


def _rule_name(rule: str) -> str:
    return f"{rule} (control)" if rule in ("margin", "uniform") else rule


def _rows_of_maps(results: list[Result], kinds: Collection[str], metrics: Collection[str]) -> list[list[Value]]:
    """Return a row of these metrics for each data set, method and kind of map."""
    return [
        [dataset, method, kind, *(over_seeds(seeds, f"{metric}_{kind}") for metric in metrics)]
        for (dataset, method, _, seeds), kind in product(_by_condition(results), kinds)
    ]


def _label_noise_table(results: list[Result], study: str) -> Table:
    rows: list[list[Value]] = []
    for dataset, runs in grouped(results, lambda r: r.dataset).items():  # the truth is the same for every run
        rows.append([dataset, "-", "truth", *(over_seeds(runs[:1], f"{metric}_truth") for metric in RECOVERY)])
    rows += _rows_of_maps(results, JUDGED_MAPS, RECOVERY)
    note = (
        "The error is the root mean square distance from the true map, over that of a map of zeros, "
        "with the noisy pixels weighing as much as all others. "
        "The AUROC tells noisy pixels from the rest. A noise head on masks has a scale of its own."
    )
    columns = [*SET_AND_METHOD, Column("map"), *RECOVERY.values()]
    title = "Recovering known label noise in {task}"
    return make_table(results, study, "labelnoise", title, columns, _with_scores(rows), [note])


def _left_out_table(results: list[Result], study: str) -> Table:
    return _unknown_table(results, study, "leftout", "Finding classes that were left out of the training in {task}")


def _unknown_table(
    results: list[Result], study: str, name: str = "unknown", title: str = "Finding unknown objects in {task}"
) -> Table:
    rows = _rows_of_maps(results, (*JUDGED_MAPS, JOINED), UNKNOWN)
    for dataset, runs in grouped(results, lambda r: r.dataset).items():  # the controls are the same for every run
        for control, label in UNKNOWN_CONTROLS.items():
            rows.append([dataset, "-", label, *(over_seeds(runs[:1], f"{metric}_{control}") for metric in UNKNOWN)])
    notes = [AT_THE_NETWORKS_SIZE, "Each map ranks the pixels of all images together.", OBJECT_SIZES]
    columns = [*SET_AND_METHOD, Column("map"), *UNKNOWN.values()]
    return make_table(results, study, name, title, columns, _with_scores(rows), notes)


def _change_table(results: list[Result], study: str) -> Table:
    """Return the accuracy of each method with few images, and how much more data changes its prediction."""
    metrics = _quality_columns(results[0]) | CHANGE
    rows: list[list[Value]] = [
        [dataset, method, *(over_seeds(seeds, metric) for metric in metrics)]
        for dataset, method, seeds in by_set_and_method(results)
    ]
    columns = [*SET_AND_METHOD, *metrics.values()]
    notes = [AT_THE_NETWORKS_SIZE, THE_CHANGE]
    return make_table(results, study, "change", "What more data changes in {task}", columns, rows, notes)


def _matching_table(results: list[Result], study: str) -> Table:
    """Return how well each map matches what more data changes, with the total map as the control."""
    maps = {"epistemic": "epistemic", "novelty": "novelty", "total": "control: total"}
    rows: list[list[Value]] = [
        [dataset, method, label, *(over_seeds(seeds, f"{metric}_{kind}") for metric in MATCHING_THE_CHANGE)]
        for (dataset, method, seeds), (kind, label) in product(by_set_and_method(results), maps.items())
    ]
    columns = [*SET_AND_METHOD, Column("map"), *MATCHING_THE_CHANGE.values()]
    title = "The maps beside what more data changes in {task}"
    return make_table(
        results, study, "moredata", title, columns, _with_scores(rows), [AT_THE_NETWORKS_SIZE, THE_CHANGE]
    )


def _with_scores(rows: list[list[Value]]) -> list[list[Value]]:
    """Return the rows that have any score beside their names."""
    return [row for row in rows if any(isinstance(cell, Estimate) for cell in row)]


def _draws_table(results: list[Result], study: str) -> Table:
    metrics = _quality_columns(results[0]) | {
        "error_auroc": OF_A_MAP["error_auroc"],
        "error_auroc_epistemic": Column("error AUROC of epistemic ↑"),
        "correlation_aleatoric_epistemic": LOCATION["correlation_aleatoric_epistemic"],
    }
    rows: list[list[Value]] = []
    for dataset, method, condition, seeds in _by_condition(results):
        draws = int(condition.removeprefix("draws-"))
        milliseconds = 1000 * sum(r.seconds or 0 for r in seeds) / len(seeds)
        rows.append([dataset, method, draws, milliseconds, *(over_seeds(seeds, metric) for metric in metrics)])
    columns = [*SET_AND_METHOD, Column("draws"), Column("ms per image", decimals=1), *metrics.values()]
    note = (
        "With two axes it is dropout's draws that vary. The times leave out a frozen encoder, "
        "and other jobs may have shared the machine."
    )
    return make_table(results, study, "draws", "Number of draws in {task}", columns, rows, [AT_THE_NETWORKS_SIZE, note])


def _labels_table(results: list[Result], study: str) -> Table:
    reporting = results[0].reporting
    metrics = {"dice": reporting.accuracy["dice"]} | {name: reporting.calibration[name] for name in ("ece", "nll")}
    rows: list[list[Value]] = []
    for dataset, method, runs in by_set_and_method(results):
        conditions = grouped(runs, lambda r: r.condition.removeprefix("labels-"))
        dice = {name: BySeed.of(seeds, "dice") for name, seeds in conditions.items()}
        for name, seeds in conditions.items():
            gap_closed = (dice[name] - dice["few"]) / (dice["all"] - dice["few"])
            row: list[Value] = [dataset, method, name, *LABEL_CONDITIONS[name], seeds[0].training_images]
            row += [over_seeds(seeds, metric) for metric in metrics]
            row.append(None if name == "all" else (dice[name] - dice["all"]).estimate)
            row.append(gap_closed.estimate if name in ("few-equal", "few-weighted", "diverse", "suggested") else None)
            rows.append(row)
    columns = [*SET_AND_METHOD, *map(Column, ("condition", "labels", "further losses", "labelled images"))]
    columns += [*metrics.values(), Column("Dice less that of all"), Column("share of the gap closed", decimals=2)]
    notes = [
        "Every run takes the same number of steps, and is scored at the network's size with no calibrator. Each seed "
        "labels other random images.",
        "The gap is that in Dice between the conditions few and all. Scribbles are drawn from the masks by a rule, on "
        "at most 5% of the pixels.",
    ]
    return make_table(results, study, "labels", "Fewer labels in {task}", columns, rows, notes)
