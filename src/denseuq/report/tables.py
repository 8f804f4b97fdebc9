"""The paper's Tables 1-4 beside our scores, and tables of all other scores and of the diagnostics."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from denseuq.data.catalogue import official_pairs
from denseuq.metrics.columns import Column, Columns
from denseuq.report.captions import by_method, by_set_and_method, label, table_of
from denseuq.report.classes import class_tables
from denseuq.report.columns import (
    ANNOTATORS,
    DIAGNOSTICS,
    IMITATION,
    LOCATION,
    MAPS,
    NOISE_HEAD,
    OF_A_MAP,
    QUEUE,
    USE_OF_Z,
)
from denseuq.report.families import FAMILIES, Family
from denseuq.report.formats import Table, Value
from denseuq.report.paper import DEPARTURES, paper_scores
from denseuq.report.results import COLLAPSED_BELOW, BySeed, Result, over_seeds
from denseuq.work import grouped

PAPER_STUDIES = ("paper", "paper-tables")


def study_tables(results: list[Result], study: str) -> Iterator[Table]:
    for of_task in grouped((r for r in results if not r.experiment), lambda r: r.task).values():
        plain, shown = [r for r in of_task if r.plain], of_task[0].reporting
        yield from class_tables(plain, study)
        for family in FAMILIES:
            if any(family.holds(r.kinds) for r in plain):
                # As in the paper, the plain network heads every table.
                yield _beside_the_paper(
                    family, [r for r in plain if family.holds(r.kinds) or r.kinds == {"weights": "point"}], study
                )
        yield _diagnostics(plain, study)
        for name, title, metrics in (
            ("accuracy", "Accuracy", shown.accuracy),
            ("calibration", "Calibration", shown.calibration),
            ("noise", "Noise heads beside the aleatoric map", NOISE_HEAD),
            ("distilled", "Rank correlation of distilled heads with their teacher", IMITATION),
            ("location", "Where the maps lie", LOCATION),
        ):
            if scored := [r for r in plain if next(iter(metrics)) in r.replicates or not r.replicates]:
                yield per_method(name, title, metrics, scored, study)
        if compared := [r for r in plain if "ged" in r.replicates]:
            yield per_method("annotators", "Agreement with several annotators", ANNOTATORS, compared, study)
        if queued := [r for r in plain if "image_aurc" in r.replicates]:
            yield per_method("review", "The review queue", QUEUE, queued, study)
        if (controls := _against_a_constant(plain, study)).rows:
            yield controls
        if (maps := per_map(plain, study)).rows:
            yield maps
        if any(r.calibrator for r in of_task):
            yield per_calibrator([r for r in of_task if r.condition == "clean" and not r.outdated], study)
        if leaking := [r for r in plain if r.leaks and not r.outdated]:
            yield _leaks(leaking, study)
        if clean := [r for r in of_task if r.condition == "leak-free"]:
            yield per_method("leakfree", "Accuracy without leaked images", shown.accuracy, clean, study)


def _beside_the_paper(family: Family, results: list[Result], study: str) -> Table:
    task, shown, paper, methods = results[0].task, results[0].reporting, paper_scores(), by_method(results)
    number, columns, rows = (
        shown.paper_tables.get(family.name),
        [Column("method")],
        [list[Value]([name]) for name in methods],
    )
    for (dataset, of_dataset), metric in product(grouped(results, lambda r: r.dataset).items(), shown.headline):
        columns.append(replace(shown.accuracy[metric], group=dataset))
        printed = number and not of_dataset[0].generated and (task, "base", dataset, metric) in paper
        if printed:
            short = "F" if metric == "mean_f" else "MAE"
            columns += [Column(f"paper's {short}", dataset), Column(f"{short} less the paper's", dataset)]
        for row, runs in zip(rows, methods.values(), strict=True):
            row.append(ours := over_seeds([r for r in runs if r.dataset == dataset], metric))
            if printed:
                theirs = paper.get((task, runs[0].method, dataset, metric))
                row += [theirs, ours.value - theirs if ours and theirs else None]
    notes = [*_standing(results, study, any("paper" in column.label for column in columns))]
    title = (
        f"Table {number}: {family.title}" if number else family.title[0].upper() + family.title[1:]
    ) + " for {task}"
    return table_of(
        results, study, f"table{number}" if number else family.name, title, columns, rows, notes, intervals=False
    )


def _standing(results: list[Result], study: str, compared: bool) -> Iterator[str]:
    """How far a table is a reproduction."""
    if compared:
        yield "The paper's scores are for ResNet-50 on the complete sets."
    if not is_reproduction(results, study):
        yield "The data or the recipe is not the paper's, so this is not a reproduction."
    else:
        yield "This reproduces the paper only as far as the settings in config.yaml are the paper's."
    if compared and study in PAPER_STUDIES:
        yield "The paper recipe departs from the authors' code as follows."
        yield from DEPARTURES


def _leaks(results: list[Result], study: str) -> Table:
    found = {(r.dataset, r.trained_on): r.leaks for r in results}
    rows: list[list[Value]] = [
        [dataset, leak["test"], trained_on, leak["train"], leak["kind"], leak["similarity"]]
        for (dataset, trained_on), leaks in found.items()
        for leak in leaks
    ]
    columns = [*map(Column, ("test set", "test image", "training set", "training image", "copy", "similarity"))]
    title = "Test images that are also training images in {task}"
    return table_of(results, study, "leaks", title, columns, rows, intervals=False)


def _diagnostics(results: list[Result], study: str) -> Table:
    rows: list[list[Value]] = []
    shown = DIAGNOSTICS | (USE_OF_Z if any("posterior_gain" in r.last_epoch for r in results) else {})
    for r in results:
        scores = {name: float(values[0]) for name, values in r.replicates.items()}
        flag = {0: "no", 1: "COLLAPSED"}.get(int(scores.get("latent_collapsed", -1)), "")
        measured = (scores | r.last_epoch).get
        rows.append([r.dataset, label(r, results), r.seed, flag, *map(measured, shown)])
    columns = [*map(Column, ("data set", "method", "seed", "latent collapsed")), *shown.values()]
    explanation = (
        "The spreads are the means of the epistemic and latent maps on the test set. A latent has collapsed if its "
        f"share of the total is below {COLLAPSED_BELOW:.0%}. The other columns are means over the last epoch."
    )
    return table_of(
        results, study, "diagnostics", "Diagnostics in {task}", columns, rows, [explanation], intervals=False
    )


def is_reproduction(results: list[Result], study: str) -> bool:
    return study in PAPER_STUDIES and all(map(_on_complete_sets, results))


def _on_complete_sets(result: Result) -> bool:
    # The validation split takes a few of the training images.
    trained = result.training_images >= 0.95 * (official_pairs(result.trained_on) or float("inf"))
    return trained and result.n == official_pairs(result.dataset)


def per_method(name: str, subject: str, metrics: Columns, results: list[Result], study: str) -> Table:
    metrics = {m: c for m, c in metrics.items() if any(m in r.replicates or not r.replicates for r in results)}
    rows: list[list[Value]] = [
        [dataset, method, *(over_seeds(seeds, metric) for metric in metrics)]
        for dataset, method, seeds in by_set_and_method(results)
    ]
    columns = [Column("data set"), Column("method"), *metrics.values()]
    counts = (
        f"{r.images_behind(metric):,} of {r.dataset}"
        for r, metric in product(results, metrics)
        if metric in r.replicates and r.images_behind(metric) < r.n
    )
    notes = [f"These scores rest on some of the images ({fewer})." for fewer in dict.fromkeys(counts)]
    return table_of(results, study, name, subject + " in {task}", columns, rows, notes)


def _against_a_constant(results: list[Result], study: str) -> Table:
    """Each noise head beside the same method with one noise level for all pixels."""
    metrics, rows = results[0].reporting.calibration, list[list[Value]]()
    for dataset, method, seeds in by_set_and_method([r for r in results if not r.homoscedastic]):
        alike = (r for r in results if r.homoscedastic and (r.place, r.kinds) == (seeds[0].place, seeds[0].kinds))
        for control, runs in grouped(alike, lambda r: r.method).items():
            gaps = ((BySeed.of(seeds, metric) - BySeed.of(runs, metric)).estimate for metric in metrics)
            rows.append([dataset, method, control, *gaps])
    columns = [*map(Column, ("data set", "noise head", "control"))]
    columns += [replace(column, group="head less control:") for column in metrics.values()]
    return table_of(results, study, "homoscedastic", "Noise heads beside a constant level in {task}", columns, rows)


def per_map(results: list[Result], study: str) -> Table:
    rows: list[list[Value]] = [
        [dataset, method, name, *(over_seeds(seeds, metric + suffix) for metric in OF_A_MAP)]
        for dataset, method, seeds in by_set_and_method(results)
        for suffix, name in MAPS.items()
        if over_seeds(seeds, f"ause{suffix}") or over_seeds(seeds, f"pavpu{suffix}")
    ]
    columns = [Column("data set"), Column("method"), Column("map"), *OF_A_MAP.values()]
    return table_of(results, study, "uncertainty", "Uncertainty maps in {task}", columns, rows)


def per_calibrator(results: list[Result], study: str) -> Table:
    shown = results[0].reporting
    metrics = {**shown.calibration, **{name: shown.accuracy[name] for name in shown.headline}}
    metrics = {m: c for m, c in metrics.items() if any(r.calibrator and m in r.replicates for r in results)}
    rows: list[list[Value]] = []
    for dataset, method, runs in by_set_and_method(results):
        parts = grouped(runs, lambda r: r.calibrator)
        for calibrator, seeds in parts.items():
            rows.append([dataset, method, calibrator or "none", *(over_seeds(seeds, metric) for metric in metrics)])
            if "ece" in metrics:
                rows[-1].append(
                    (BySeed.of(seeds, "ece") / BySeed.of(parts[""], "ece")).estimate if calibrator else None
                )
    columns = [*map(Column, ("data set", "method", "calibrator")), *metrics.values()]
    columns += [Column("share of the ECE left ↓", decimals=2)] * ("ece" in metrics)
    note = "Each calibrator was fitted on the run's validation images."
    return table_of(results, study, "calibrators", "Calibrators in {task}", columns, rows, [note])
