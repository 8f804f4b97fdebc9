"""The paper's Tables 1-4 beside our scores, and tables of all other scores and of the diagnostics."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from denseuq.data.catalogue import official_pairs
from denseuq.report.columns import DIAGNOSTICS, IMITATION, MAPS, NOISE_HEAD, OF_A_MAP, TASKS
from denseuq.report.families import FAMILIES, Family
from denseuq.report.formats import Column, Table, Value
from denseuq.report.paper import DEPARTURES, paper_scores
from denseuq.report.results import COLLAPSED_BELOW, Result, grouped, over_seeds

PAPER_STUDIES = ("paper", "paper-tables")


def study_tables(results: list[Result], study: str) -> Iterator[Table]:
    for task, of_task in grouped(results, lambda r: r.task).items():
        notes = _notes(of_task, study)
        for family in FAMILIES:
            if any(family.holds(r.kinds) for r in of_task):
                # As in the paper, the plain network heads every table.
                shown = [r for r in of_task if family.holds(r.kinds) or r.kinds == {"weights": "point"}]
                yield _beside_the_paper(family, task, shown, _notes(shown, study), study)
        yield _diagnostics(task, of_task, notes)
        for name, title, metrics in (
            ("accuracy", "Accuracy", TASKS[task].accuracy),
            ("calibration", "Calibration", TASKS[task].calibration),
            ("noise", "Noise heads beside the aleatoric map", NOISE_HEAD),
            ("distilled", "Rank correlation of distilled heads with their teacher", IMITATION),
        ):
            if scored := [r for r in of_task if next(iter(metrics)) in r.replicates or not r.replicates]:
                yield _per_method(name, title, metrics, task, scored, notes)
        if (maps := _per_map(task, of_task, notes)).rows:
            yield maps
        if leaking := [r for r in of_task if r.leaks and not r.outdated]:
            yield _leaks(task, leaking, notes)
            if clean := [
                replace(r, replicates=r.leak_free, n=r.n - len(r.leaks), leaks=[]) for r in leaking if r.leak_free
            ]:
                yield _per_method(
                    "leakfree",
                    "Accuracy without leaked images",
                    TASKS[task].accuracy,
                    task,
                    clean,
                    _notes(clean, study),
                )


def _label(result: Result, among: list[Result]) -> str:
    several = any(other.variant != result.variant for other in among)
    return result.method + f" on {result.variant}" * several + " (outdated)" * result.outdated


def _by_method(results: list[Result]) -> dict[str, list[Result]]:
    return grouped(results, lambda r: _label(r, results))


def _rows(results: list[Result]) -> Iterator[tuple[str, str, list[Result]]]:
    for dataset, of_dataset in grouped(results, lambda r: r.dataset).items():
        for method, seeds in _by_method(of_dataset).items():
            yield dataset, method, seeds


def _beside_the_paper(family: Family, task: str, results: list[Result], notes: list[str], study: str) -> Table:
    paper, by_method, number = paper_scores(), _by_method(results), family.tables.get(task)
    columns, rows = [Column("method")], [list[Value]([label]) for label in by_method]
    for (dataset, of_dataset), metric in product(grouped(results, lambda r: r.dataset).items(), TASKS[task].headline):
        columns.append(replace(TASKS[task].accuracy[metric], group=dataset))
        printed = number and not of_dataset[0].generated and (task, "base", dataset, metric) in paper
        if printed:
            short = "F" if metric == "mean_f" else "MAE"
            columns += [Column(f"paper's {short}", dataset), Column(f"{short} less the paper's", dataset)]
        for row, runs in zip(rows, by_method.values(), strict=True):
            row.append(ours := over_seeds([r for r in runs if r.dataset == dataset], metric))
            if printed:
                theirs = paper.get((task, runs[0].method, dataset, metric))
                row += [theirs, ours.value - theirs if ours and theirs else None]
    notes = [*notes, *_standing(results, study, any("paper" in column.label for column in columns))]
    title = f"{family.title} for {TASKS[task].title}"
    name, title = (
        (f"table{number}", f"Table {number}: {title}") if number else (family.name, title[0].upper() + title[1:])
    )
    return Table(f"{name}_{task}", title, columns, rows, notes)


def _standing(results: list[Result], study: str, compared: bool) -> Iterator[str]:
    """How far a table is a reproduction."""
    if compared:
        yield "The paper's scores are for ResNet-50 on the complete sets."
    if study not in PAPER_STUDIES or not all(map(_on_complete_sets, results)):
        yield "The data or the recipe is not the paper's, so this is not a reproduction."
    else:
        yield "This reproduces the paper only as far as the settings in config.yaml are the paper's."
    if compared and study in PAPER_STUDIES:
        yield "The paper recipe departs from the authors' code as follows."
        yield from DEPARTURES


def _leaks(task: str, results: list[Result], notes: list[str]) -> Table:
    found = {(r.dataset, r.trained_on): r.leaks for r in results}
    rows: list[list[Value]] = [
        [dataset, leak["test"], trained_on, leak["train"], leak["kind"], leak["similarity"]]
        for (dataset, trained_on), leaks in found.items()
        for leak in leaks
    ]
    columns = [*map(Column, ("test set", "test image", "training set", "training image", "copy", "similarity"))]
    return Table(
        f"leaks_{task}", f"Test images that are also training images in {TASKS[task].title}", columns, rows, notes
    )


def _diagnostics(task: str, results: list[Result], notes: list[str]) -> Table:
    rows: list[list[Value]] = []
    for r in results:
        scores = {name: float(values[0]) for name, values in r.replicates.items()}
        flag = {0: "no", 1: "COLLAPSED"}.get(int(scores.get("latent_collapsed", -1)), "")
        measured = (scores | r.last_epoch).get
        rows.append([r.dataset, _label(r, results), r.seed, flag, *map(measured, DIAGNOSTICS)])
    columns = [*map(Column, ("data set", "method", "seed", "latent collapsed")), *DIAGNOSTICS.values()]
    explanation = (
        "The spreads are the means of the epistemic and latent maps on the test set. A latent has collapsed if its "
        f"share of the total is below {COLLAPSED_BELOW:.0%}. The other columns are means over the last epoch."
    )
    return Table(f"diagnostics_{task}", f"Diagnostics in {TASKS[task].title}", columns, rows, [*notes, explanation])


def _on_complete_sets(result: Result) -> bool:
    # The validation split takes a few of the training images.
    trained = result.training_images >= 0.95 * (official_pairs(result.trained_on) or float("inf"))
    return trained and result.n == official_pairs(result.dataset)


def _per_method(
    kind: str, subject: str, metrics: dict[str, Column], task: str, results: list[Result], notes: list[str]
) -> Table:
    metrics = {m: c for m, c in metrics.items() if any(m in r.replicates or not r.replicates for r in results)}
    rows: list[list[Value]] = [
        [dataset, method, *(over_seeds(seeds, metric) for metric in metrics)]
        for dataset, method, seeds in _rows(results)
    ]
    title = f"{subject} in {TASKS[task].title}, with 95% bootstrap intervals"
    return Table(f"{kind}_{task}", title, [Column("data set"), Column("method"), *metrics.values()], rows, notes, True)


def _per_map(task: str, results: list[Result], notes: list[str]) -> Table:
    rows: list[list[Value]] = [
        [dataset, method, label, *(over_seeds(seeds, metric + suffix) for metric in OF_A_MAP)]
        for dataset, method, seeds in _rows(results)
        for suffix, label in MAPS.items()
        if over_seeds(seeds, f"ause{suffix}") or over_seeds(seeds, f"pavpu{suffix}")
    ]
    title = f"Uncertainty maps in {TASKS[task].title}, with 95% bootstrap intervals"
    columns = [Column("data set"), Column("method"), Column("map"), *OF_A_MAP.values()]
    return Table(f"uncertainty_{task}", title, columns, rows, notes, True)


def _counted(dataset: str, count: int, generated: bool) -> str:
    if generated:
        return f"{count:,} generated images ({dataset})"
    official = f" of the {official_pairs(dataset):,}" if official_pairs(dataset) else ""
    return f"{count:,}{official} images of {dataset}"


def _notes(results: list[Result], study: str) -> list[str]:
    def listed(texts: Iterator[str]) -> str:
        return "; ".join(dict.fromkeys(texts))

    seeds = {method: sorted({r.seed for r in runs}) for method, runs in _by_method(results).items()}
    by_seeds = grouped(seeds, lambda method: ", ".join(map(str, seeds[method])))
    seeds_of_methods = (f"{numbers} ({', '.join(methods)})" for numbers, methods in by_seeds.items())
    notes = [
        f"Study {study}, network {listed(r.variant for r in results)}.",
        f"Trained on {listed(_counted(r.trained_on, r.training_images, False) for r in results)}.",
        f"Scored on {listed(_counted(r.dataset, r.n, r.generated) for r in results)}.",
        f"Mean over seeds {listed(seeds_of_methods)}.",
    ]
    if TASKS[results[0].task].note:
        notes.append(TASKS[results[0].task].note)
    if leaking := listed(f"{len(r.leaks)} of {r.dataset}" for r in results if r.leaks):
        notes.append(f"Some test images are also training images ({leaking}): see the tables leaks and leakfree.")
    if any(r.outdated for r in results):
        notes.append("Outdated rows come from earlier settings, code or data; a run that includes them renews them.")
    return notes
