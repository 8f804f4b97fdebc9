"""The tables of the controlled experiments."""

from collections.abc import Iterator

from denseuq.metrics.columns import Column
from denseuq.metrics.pooling import WHOLE_IMAGE
from denseuq.metrics.uncertainty_scores import JUDGED_MAPS
from denseuq.report.captions import SET_AND_METHOD, by_set_and_method, make_table
from denseuq.report.columns import LOCATION, OF_A_MAP, RECOVERY, UNKNOWN, UNKNOWN_CONTROLS
from denseuq.report.fewer_labels import fewer_labels
from denseuq.report.formats import Table, Value
from denseuq.report.results import Result, over_seeds
from denseuq.report.sets import risk_under_shift, set_sizes
from denseuq.work import grouped

LEVELS = {
    "mean_uncertainty_aleatoric": Column("mean aleatoric", decimals=5),
    "mean_uncertainty_epistemic": Column("mean epistemic", decimals=5),
}
DETECTION = "detection_auroc_"
AT_THE_NETWORKS_SIZE = "Experiments are scored at the network's size."


def experiment_tables(results: list[Result], study: str) -> Iterator[Table]:
    builders = {
        "size": [_size],
        "shift": [_shift, _detection, set_sizes, risk_under_shift],
        "label_noise": [_label_noise],
        "draws": [_draws],
        "unknown": [_unknown],
        "labels": [fewer_labels],
    }
    groups = grouped((r for r in results if r.experiment), lambda r: (r.task, r.experiment))
    for (_, experiment), found in groups.items():
        yield from (table for build in builders[experiment] if (table := build(found, study)).rows)


def _rows(results: list[Result]) -> Iterator[tuple[tuple[str, str], str, list[Result]]]:
    """The cells under SET_AND_METHOD, the condition, and its results."""
    for dataset, method, runs in by_set_and_method(results):
        for condition, found in grouped(runs, lambda r: r.condition).items():
            yield (dataset, method), condition, found


def _quality(results: list[Result]) -> dict[str, Column]:
    """One score of accuracy, and ECE and NLL as far as the task has them."""
    shown = results[0].reporting
    calibration = {name: column for name, column in shown.calibration.items() if name in ("ece", "nll", "coverage_90")}
    return {shown.headline[0]: shown.accuracy[shown.headline[0]], **calibration}


def _size(results: list[Result], study: str) -> Table:
    metrics = _quality(results) | LEVELS
    rows: list[list[Value]] = [
        [
            *(*names, seeds[0].training_images, *(over_seeds(seeds, metric) for metric in metrics)),
            "epochs" if condition.endswith("-same-epochs") else "-" if condition == "train-100%" else "steps",
        ]
        for names, condition, seeds in _rows(results)
    ]
    columns = [*SET_AND_METHOD, Column("training images"), *metrics.values(), Column("held equal")]
    notes = [
        AT_THE_NETWORKS_SIZE,
        "Each smaller set lies within the larger. It is trained for as many steps as the whole set, and so for more "
        "epochs, or for as many epochs, and so for fewer steps.",
    ]
    return make_table(results, study, "size", "Training-set size in {task}", columns, rows, notes)


def _shift(results: list[Result], study: str) -> Table:
    def cell(found: list[Result], metric: str, calibrator: str) -> Value:
        return over_seeds([r for r in found if r.calibrator == calibrator], metric)

    quality = _quality(results)
    cells = [
        (metric, calibrator)
        for metric in quality
        for calibrator in dict.fromkeys(r.calibrator for r in results if metric in r.replicates)
    ]
    rows: list[list[Value]] = [
        [*names, condition, found[0].n, *(cell(found, *key) for key in [*((level, "") for level in LEVELS), *cells])]
        for names, condition, found in _rows(results)
    ]
    columns = [*SET_AND_METHOD, *map(Column, ("condition", "images")), *LEVELS.values()]
    columns += [Column(name or "uncalibrated", quality[m].label, quality[m].decimals) for m, name in cells]
    notes = [AT_THE_NETWORKS_SIZE, "The number after a corruption is its severity; config.yaml has the strengths."]
    return make_table(results, study, "shift", "Shift in {task}", columns, rows, notes, intervals=False)


def _detection(results: list[Result], study: str) -> Table:
    results = [r for r in results if not r.calibrator]
    scores = dict.fromkeys(m.removeprefix(DETECTION) for r in results for m in r.replicates if m.startswith(DETECTION))
    poolings = [name.removeprefix("total_") for name in scores if name.startswith("total_")]
    poolings += ["image"] * (WHOLE_IMAGE in scores)
    controls = [name for name in scores if name.startswith("control")]
    rows: list[list[Value]] = [
        [*names, condition, name]
        + [over_seeds(seeds, DETECTION + score) for score in [*(f"{name}_{way}" for way in poolings), *controls]]
        for names, condition, seeds in _rows(results)
        for name in JUDGED_MAPS
        if f"{DETECTION}{name}_mean" in seeds[0].replicates
    ]
    columns = [
        *SET_AND_METHOD,
        *(Column(name.replace("_", " "), decimals=2) for name in ("condition", "map", *poolings, *controls)),
    ]
    note = (
        "The chance that a shifted image scores above an uncorrupted one. "
        "A control detects the shift as far as it lies from 0.5, on either side."
    )
    note += " Under `image` stands the novelty of the whole image, which `predict` flags by." * (WHOLE_IMAGE in scores)
    return make_table(results, study, "detection", "AUROC of detecting shift in {task}", columns, rows, [note])


def _label_noise(results: list[Result], study: str) -> Table:
    truth = [((name, "-"), "truth", found[:1]) for name, found in grouped(results, lambda r: r.dataset).items()]
    maps = [(names, name, seeds) for names, _, seeds in _rows(results) for name in JUDGED_MAPS]
    rows: list[list[Value]] = [
        [*names, name, *(over_seeds(seeds, f"{metric}_{name}") for metric in RECOVERY)]
        for names, name, seeds in truth + maps
        if f"quiet_level_{name}" in seeds[0].replicates
    ]
    note = (
        "The error is the root mean square distance from the true map, over that of a map of zeros, "
        "with the noisy pixels weighing as much as all others. "
        "The AUROC tells noisy pixels from the rest. A noise head on masks has a scale of its own."
    )
    columns = [*SET_AND_METHOD, Column("map"), *RECOVERY.values()]
    return make_table(results, study, "labelnoise", "Recovering known label noise in {task}", columns, rows, [note])


def _unknown(results: list[Result], study: str) -> Table:
    controls = [((name, "-"), found[:1]) for name, found in grouped(results, lambda r: r.dataset).items()]
    shown = [(names, name, name, seeds) for names, _, seeds in _rows(results) for name in JUDGED_MAPS]
    shown += [(names, *control, seeds) for names, seeds in controls for control in UNKNOWN_CONTROLS.items()]
    rows: list[list[Value]] = [
        [*names, label, *(over_seeds(seeds, f"{metric}_{name}") for metric in UNKNOWN)]
        for names, name, label, seeds in shown
        if f"unknown_ap_{name}" in seeds[0].replicates
    ]
    notes = [AT_THE_NETWORKS_SIZE, "Each map ranks the pixels of all images together."]
    columns = [*SET_AND_METHOD, Column("map"), *UNKNOWN.values()]
    return make_table(results, study, "unknown", "Finding unknown objects in {task}", columns, rows, notes)


def _draws(results: list[Result], study: str) -> Table:
    metrics = _quality(results) | {
        "error_auroc": OF_A_MAP["error_auroc"],
        "error_auroc_epistemic": Column("error AUROC of epistemic ↑"),
        "correlation_aleatoric_epistemic": LOCATION["correlation_aleatoric_epistemic"],
    }
    rows: list[list[Value]] = [
        [
            *names,
            int(condition.removeprefix("draws-")),
            1000 * sum(r.seconds or 0 for r in seeds) / len(seeds),
            *(over_seeds(seeds, metric) for metric in metrics),
        ]
        for names, condition, seeds in _rows(results)
    ]
    columns = [*SET_AND_METHOD, Column("draws"), Column("ms per image", decimals=1), *metrics.values()]
    notes = [
        AT_THE_NETWORKS_SIZE,
        "With two axes it is dropout's draws that vary. The times leave out a frozen encoder, "
        "and other jobs may have shared the machine.",
    ]
    return make_table(results, study, "draws", "Number of draws in {task}", columns, rows, notes)
