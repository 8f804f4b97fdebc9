"""The paper's Tables 1-4 beside our scores, and tables of all other scores and of the diagnostics."""

from collections.abc import Iterator

from denseuq.data.catalogue import OFFICIAL_PAIRS
from denseuq.report.families import FAMILIES, Family
from denseuq.report.formats import Column, Table, Value
from denseuq.report.paper import TASK_TITLES, paper_scores
from denseuq.report.results import COLLAPSED_BELOW, Result, grouped, over_seeds

ACCURACY = {
    "mean_f": Column("mean F ↑"),
    "max_f": Column("max F ↑"),
    "adaptive_f": Column("adaptive F ↑"),
    "mae": Column("MAE ↓"),
    "s_measure": Column("S ↑"),
    "mean_e": Column("mean E ↑"),
    "weighted_f": Column("weighted F ↑"),
}
CALIBRATION = {
    "ece": Column("ECE ↓", decimals=4),
    "nll": Column("NLL ↓"),
    "brier": Column("Brier ↓", decimals=4),
}
OF_A_MAP = {
    "error_auroc": Column("error AUROC ↑"),
    "ause": Column("AUSE ↓"),
    "aurc": Column("AURC ↓", decimals=4),
    "pavpu": Column("PAvPU ↑"),
    "p_accurate_certain": Column("p(accurate|certain) ↑"),
    "p_uncertain_inaccurate": Column("p(uncertain|inaccurate) ↑"),
}
DIAGNOSTICS = {
    "mean_uncertainty_epistemic": Column("weight spread", decimals=5),
    "mean_uncertainty_latent": Column("latent spread", decimals=5),
    "latent_share": Column("latent share"),
    "kl": Column("KL"),
    "discriminator_accuracy": Column("discriminator accuracy"),
    "energy_gap": Column("energy gap"),
    "langevin_drift": Column("Langevin drift"),
    "output_energy_gap": Column("output energy gap"),
    "output_drift": Column("output drift"),
}
NOISE_HEAD = {
    "mean_uncertainty_noise": Column("mean", "noise head", 4),
    "deviation_noise": Column("deviation", "noise head", 4),
    "error_auroc_noise": Column("error AUROC ↑", "noise head"),
    "mean_uncertainty_aleatoric": Column("mean", "aleatoric", 4),
    "deviation_aleatoric": Column("deviation", "aleatoric", 4),
    "correlation_aleatoric_noise": Column("rank correlation ↑"),
}
IMITATION = {
    "correlation_teacher_total": Column("total ↑", "all pixels"),
    "correlation_teacher_epistemic": Column("epistemic ↑", "all pixels"),
    "correlation_uncertain_head": Column("epistemic head ↑", "uncertain pixels"),
    "correlation_uncertain_stand_in": Column("stand-in", "uncertain pixels"),
    "correlation_uncertain_resampled": Column("teacher, drawn again", "uncertain pixels"),
}
MAPS = {
    "": "total",
    "_aleatoric": "aleatoric",
    "_epistemic": "epistemic",
    "_latent": "latent",
    "_noise": "noise head",
    "_control_random": "control: random",
    "_control_edge": "control: predicted edge",
    "_control_error": "control: true error",
}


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
            ("accuracy", "Accuracy", ACCURACY),
            ("calibration", "Calibration", CALIBRATION),
            ("noise", "Noise heads beside the aleatoric map", NOISE_HEAD),
            ("distilled", "Rank correlation of distilled heads with their teacher", IMITATION),
        ):
            if scored := [r for r in of_task if next(iter(metrics)) in r.replicates or not r.replicates]:
                yield _per_method(name, title, metrics, task, scored, notes)
        if (maps := _per_map(task, of_task, notes)).rows:
            yield maps


def _by_method(results: list[Result]) -> dict[str, list[Result]]:
    several = len({r.variant for r in results}) > 1
    return grouped(
        results,
        lambda r: r.method + (f" on {r.variant}" if several else "") + (" (outdated)" if r.outdated else ""),
    )


def _rows(results: list[Result]) -> Iterator[tuple[str, str, list[Result]]]:
    for dataset, of_dataset in grouped(results, lambda r: r.dataset).items():
        for method, seeds in _by_method(of_dataset).items():
            yield dataset, method, seeds


def _beside_the_paper(family: Family, task: str, results: list[Result], notes: list[str], study: str) -> Table:
    paper, datasets = paper_scores(), grouped(results, lambda r: r.dataset)
    cells = [
        (dataset, metric, theirs)
        for dataset, of_dataset in datasets.items()
        for metric in ("mean_f", "mae")
        for theirs in (False, True)
        if not theirs
        or (not of_dataset[0].generated and task in family.tables and (task, "base", dataset, metric) in paper)
    ]
    columns = [
        Column(f"paper's {'F' if metric == 'mean_f' else 'MAE'}" if theirs else ACCURACY[metric].label, dataset)
        for dataset, metric, theirs in cells
    ]
    rows: list[list[Value]] = []
    for label, runs in _by_method(results).items():
        rows.append([label])
        for dataset, metric, theirs in cells:
            ours = over_seeds([r for r in runs if r.dataset == dataset], metric)
            rows[-1].append(paper.get((task, runs[0].method, dataset, metric)) if theirs else ours)
    if any(theirs for *_, theirs in cells):
        notes = [*notes, "The paper's scores are for ResNet-50 on the complete sets."]
    if study != "paper" or not all(map(_on_complete_sets, results)):
        notes = [*notes, "The data or the recipe is not the paper's, so this is not a reproduction."]
    else:
        notes = [*notes, "This reproduces the paper only as far as the settings in config.yaml are the paper's."]
    title, number = f"{family.title} for {TASK_TITLES[task]}", family.tables.get(task)
    name, title = (
        (f"table{number}", f"Table {number}: {title}") if number else (family.name, title[0].upper() + title[1:])
    )
    return Table(f"{name}_{task}", title, [Column("method"), *columns], rows, notes)


def _diagnostics(task: str, results: list[Result], notes: list[str]) -> Table:
    rows: list[list[Value]] = []
    for r in results:
        scores = {name: float(values[0]) for name, values in r.replicates.items()}
        flag = {0: "no", 1: "COLLAPSED"}.get(int(scores.get("latent_collapsed", -1)), "")
        measured = (scores | r.last_epoch).get
        rows.append([r.dataset, r.method + " (outdated)" * r.outdated, r.seed, flag, *map(measured, DIAGNOSTICS)])
    columns = [*map(Column, ("data set", "method", "seed", "latent collapsed")), *DIAGNOSTICS.values()]
    explanation = (
        "The spreads are the means of the epistemic and latent maps on the test set. A latent has collapsed if its "
        f"share of the total is below {COLLAPSED_BELOW:.0%}. The other columns are means over the last epoch."
    )
    return Table(f"diagnostics_{task}", f"Diagnostics in {TASK_TITLES[task]}", columns, rows, [*notes, explanation])


def _on_complete_sets(result: Result) -> bool:
    # The validation split takes a few of the training images.
    trained = result.training_images >= 0.95 * OFFICIAL_PAIRS.get(result.trained_on, float("inf"))
    return trained and result.n == OFFICIAL_PAIRS.get(result.dataset)


def _per_method(
    kind: str, subject: str, metrics: dict[str, Column], task: str, results: list[Result], notes: list[str]
) -> Table:
    rows: list[list[Value]] = [
        [dataset, method, *(over_seeds(seeds, metric) for metric in metrics)]
        for dataset, method, seeds in _rows(results)
    ]
    title = f"{subject} in {TASK_TITLES[task]}, with 95% bootstrap intervals"
    return Table(f"{kind}_{task}", title, [Column("data set"), Column("method"), *metrics.values()], rows, notes, True)


def _per_map(task: str, results: list[Result], notes: list[str]) -> Table:
    rows: list[list[Value]] = [
        [dataset, method, label, *(over_seeds(seeds, metric + suffix) for metric in OF_A_MAP)]
        for dataset, method, seeds in _rows(results)
        for suffix, label in MAPS.items()
        if over_seeds(seeds, f"pavpu{suffix}")
    ]
    title = f"Uncertainty maps in {TASK_TITLES[task]}, with 95% bootstrap intervals"
    columns = [Column("data set"), Column("method"), Column("map"), *OF_A_MAP.values()]
    return Table(f"uncertainty_{task}", title, columns, rows, notes, True)


def _counted(dataset: str, count: int, generated: bool) -> str:
    if generated:
        return f"{count:,} generated images ({dataset})"
    official = f" of the {OFFICIAL_PAIRS[dataset]:,}" if dataset in OFFICIAL_PAIRS else ""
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
    if any(r.outdated for r in results):
        notes.append("Outdated rows come from earlier settings, code or data; a run that includes them renews them.")
    return notes
