"""What a table says of the runs behind it: their names in its rows, and its notes on data and seeds."""

from collections.abc import Iterator, Sequence

from denseuq.data.catalogue import official_pairs
from denseuq.metrics.columns import Column
from denseuq.report.formats import Table, Value
from denseuq.report.results import Result
from denseuq.work import grouped

NAMES = Column("data set"), Column("method")


def label(result: Result, among: list[Result]) -> str:
    several = any(other.variant != result.variant for other in among)
    return result.method + f" on {result.variant}" * several + " (outdated)" * result.outdated


def by_method(results: list[Result]) -> dict[str, list[Result]]:
    return grouped(results, lambda r: label(r, results))


def by_set_and_method(results: list[Result]) -> Iterator[tuple[str, str, list[Result]]]:
    for dataset, of_dataset in grouped(results, lambda r: r.dataset).items():
        for method, seeds in by_method(of_dataset).items():
            yield dataset, method, seeds


def counted(dataset: str, count: int, generated: bool) -> str:
    if generated:
        return f"{count:,} generated images ({dataset})"
    official = f" of the {official_pairs(dataset):,}" if official_pairs(dataset) else ""
    return f"{count:,}{official} images of {dataset}"


def notes_on(results: list[Result], study: str) -> list[str]:
    def listed(texts: Iterator[str]) -> str:
        return "; ".join(dict.fromkeys(texts))

    seeds = {method: sorted({r.seed for r in runs}) for method, runs in by_method(results).items()}
    by_seeds = grouped(seeds, lambda method: ", ".join(map(str, seeds[method])))
    seeds_of_methods = (f"{numbers} ({', '.join(methods)})" for numbers, methods in by_seeds.items())
    own = [r for r in results if not r.condition.startswith("shifted-to-")]
    notes = [
        f"Study {study}, network {listed(r.variant for r in results)}.",
        f"Trained on {listed(counted(r.trained_on, r.training_images, False) for r in results)}.",
        f"Scored on {listed(counted(r.dataset, r.n, r.generated) for r in own)}.",
        f"Seeds, averaged where there are several: {listed(seeds_of_methods)}.",
    ]
    if grouped_sets := listed(f"the {r.groups:,} of {r.dataset}" for r in own if r.groups):
        notes.append(f"Intervals resample whole groups of images, such as patients: {grouped_sets}.")
    if results[0].reporting.note:
        notes.append(results[0].reporting.note)
    if leaking := listed(f"{len(r.leaks)} of {r.dataset}" for r in results if r.leaks and r.condition == "clean"):
        notes.append(f"Some test images are also training images ({leaking}): see the tables leaks and leakfree.")
    if any(r.outdated for r in results):
        notes.append("Outdated rows come from earlier settings, code or data; a run that includes them renews them.")
    return notes


def table_of(
    results: list[Result],
    study: str,
    name: str,
    title: str,
    columns: list[Column],
    rows: list[list[Value]],
    notes: Sequence[str] = (),
    *,
    intervals: bool = True,
) -> Table:
    """Of one task, whose name it takes. `{task}` in the title stands for that task's."""
    task, run_ids = results[0].task, tuple(dict.fromkeys(r.run_id for r in results))
    title = title.format(task=results[0].reporting.title) + ", with 95% intervals" * intervals
    return Table(f"{name}_{task}", title, columns, rows, [*notes_on(results, study), *notes], intervals, run_ids)
