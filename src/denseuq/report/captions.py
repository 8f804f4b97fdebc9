"""A table names the runs behind it in its rows, and describes their data, seeds and code in its notes."""

from collections.abc import Iterable, Iterator, Sequence

from denseuq.data.catalogue import official_pairs
from denseuq.report.formats import Table, Value
from denseuq.report.results import Result
from denseuq.tasks.reporting import Column
from denseuq.work import grouped

SET_AND_METHOD = Column("data set"), Column("method")


def row_name(runs: list[Result], among: list[Result]) -> str:
    """Return the name of the row that pools these runs of one method, with the marks that it needs `among` others."""
    first = runs[0]
    name = first.method
    if any(other.variant != first.variant for other in among):
        name += f" on {first.variant}"
    if any(r.from_other_code for r in runs):
        name += " (mixed code)" if len({r.code for r in runs}) > 1 else " (other code)"
    return f"{name} (outdated)" if first.outdated else name


def by_method(results: list[Result]) -> dict[str, list[Result]]:
    """Return the runs that each row pools, by the row's name."""
    rows = grouped(results, lambda r: (r.method, r.variant, r.outdated))
    return {row_name(runs, results): runs for runs in rows.values()}


def by_set_and_method(results: list[Result]) -> Iterator[tuple[str, str, list[Result]]]:
    """Yield the data set, the name and the runs of each row."""
    for dataset, of_dataset in grouped(results, lambda r: r.dataset).items():
        for method, runs in by_method(of_dataset).items():
            yield dataset, method, runs


def describe_images(dataset: str, count: int, *, generated: bool = False) -> str:
    """Return words such as "300 of the 5,019 images of DUTS-TE"."""
    if generated:
        return f"{count:,} generated images ({dataset})"
    official = f" of the {official_pairs(dataset):,}" if official_pairs(dataset) else ""
    return f"{count:,}{official} images of {dataset}"


def describe_other_code(results: list[Result]) -> str:
    """Return which seeds come from which code, for each method that has results from other code, or else "".

    A published study that gains a seed or a method holds results from two states of the code. The unmarked code is the
    one that made most of the published results. A table marks a method as "other code" or "mixed code", `metrics.csv`
    gains the column `code`, and a verdict says so in its `why`. Older statistics may lack a newer score. A table then
    shows a dash unless every seed has it, and a verdict uses the seeds that do.
    """
    methods = []
    for method, runs in grouped((r for r in results if r.code), lambda r: r.method).items():
        if any(r.from_other_code for r in runs):
            sources = []
            for code, made in grouped(runs, lambda r: r.code).items():
                noun = "seeds" if len({r.seed for r in made}) > 1 else "seed"
                sources.append(f"{noun} {_seeds_of(made)} from the code of {code}")
            methods.append(f"{method} has {' and '.join(sources)}")
    return "; ".join(methods)


def other_code_notes(results: list[Result]) -> list[str]:
    """Return a sentence on the results that come from other code, if there are any."""
    sources = describe_other_code(results)
    return [f"Some results come from other code than the rest of the study: {sources}."] if sources else []


def make_table(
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
    """Return a table of one task's results, with the usual notes before these. `{task}` in the title is filled in."""
    title = title.format(task=results[0].reporting.title)
    if intervals:
        title += ", with 95% intervals"
    run_ids = tuple(dict.fromkeys(r.run_id for r in results))
    notes = [*_usual_notes(results, study), *notes]
    return Table(f"{name}_{results[0].task}", title, columns, rows, notes, intervals, run_ids)


def _usual_notes(results: list[Result], study: str) -> Iterator[str]:
    on_test_sets = [r for r in results if not r.condition.startswith("shifted-to-")]
    methods = by_method(results)
    by_seeds = grouped(methods, lambda method: _seeds_of(methods[method]))
    seeds = _joined(f"{numbers} ({', '.join(names)})" for numbers, names in by_seeds.items())
    yield f"Study {study}, network {_joined(r.variant for r in results)}."
    yield f"Trained on {_joined(describe_images(r.trained_on, r.training_images) for r in results)}."
    yield f"Scored on {_joined(describe_images(r.dataset, r.n, generated=r.generated) for r in on_test_sets)}."
    yield f"Seeds, averaged where there are several: {seeds}."
    yield from other_code_notes(results)
    if groups := _joined(f"the {r.groups:,} of {r.dataset}" for r in on_test_sets if r.groups):
        yield f"Intervals resample whole groups of images, such as patients: {groups}."
    if results[0].reporting.note:
        yield results[0].reporting.note
    if leaks := _joined(f"{len(r.leaks)} of {r.dataset}" for r in results if r.leaks and r.condition == "clean"):
        yield f"Some test images are also training images ({leaks}): see the tables leaks and leakfree."
    if any(r.outdated for r in results):
        yield "Outdated rows come from earlier settings, code or data; a run that includes them renews them."


def _seeds_of(runs: list[Result]) -> str:
    return ", ".join(map(str, sorted({r.seed for r in runs})))


def _joined(texts: Iterable[str]) -> str:
    """Join the distinct texts with semicolons."""
    return "; ".join(dict.fromkeys(texts))
