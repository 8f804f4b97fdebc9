"""A study's page says what was run, what limits it, and what came out."""

import csv
import math
from collections.abc import Iterator
from pathlib import Path

from denseuq.data.catalogue import official_pairs
from denseuq.report.formats import markdown_table, markdown_text
from denseuq.report.glossary import describe_method, describe_network
from denseuq.report.readme.caveats import caveats
from denseuq.report.readme.facts import Facts, listed, named
from denseuq.report.readme.scores import StoredTable, task_section
from denseuq.work import grouped

# A file that starts otherwise is the user's own.
MARK = "<!-- Written by denseuq."


def page_text(facts: Facts, about: str) -> str:
    """Return the page in Markdown. `about` is its author's opening paragraph, which may be empty."""
    tables = {path.stem: StoredTable.read(path) for path in sorted(facts.tables.glob("[!.]*.md"))}
    paragraphs = [
        f"{MARK} Edits here are lost, so put yours into results/notes.yaml. -->",
        f"# The study `{facts.name}`",
        about,
        *_what_was_run(facts),
        "## Caveats",
        "\n".join(f"- {text}" for text in caveats(facts)) or "The records give none.",
        *_verdicts(facts.tables),
    ]
    for task, results in grouped(facts.plain, lambda r: r.task).items():
        ending = f"_{task}"
        own = {name.removesuffix(ending): table for name, table in tables.items() if name.endswith(ending)}
        paragraphs += task_section(results, own)
    paragraphs += [
        "## Methods",
        _methods(facts),
        "## All tables",
        "Each is also there as a CSV file. [metrics.csv](metrics.csv) has every score of every seed, and "
        f"`denseuq verify --study {facts.name}` computes them all again from the stored statistics.",
        "\n".join(f"- [{_short_title(table)}](tables/{name}.md)" for name, table in tables.items()),
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _what_was_run(facts: Facts) -> Iterator[str]:
    """Yield the paragraphs on the recipe, the code, the networks and the data."""
    (recipe,) = facts.params["resolved"]["recipes"]
    sentences = [f"It has the recipe `{recipe}`, and [config.yaml](config.yaml) holds all of its settings."]
    trainings = facts.records_of("train")
    ran_at = [record.git.commit[:7] for record in facts.records_of("train", "evaluate", "probe") if record.git]
    if facts.commits:
        sentences.append(f"Its results are published at {named(commit[:7] for commit in facts.commits)}.")
    if unpinned := sorted(set(ran_at) - {commit[:7] for commit in facts.commits}):
        sentences.append(f"{'Some' if facts.commits else 'Its'} jobs ran at {named(unpinned)}.")
    if machines := sorted({_machine(record.device, record.cpu) for record in trainings}):
        minutes = math.ceil(sum(record.seconds for record in trainings) / 60)
        sentences.append(f"Its trainings add up to {minutes:,} min, on {listed(machines)}.")
    yield " ".join(sentences)

    networks = {(record.labels["task"], record.labels["variant"]): record.params["network"] for record in trainings}
    rows = []
    for (task, variant), results in grouped(facts.plain, lambda r: (r.task, r.variant)).items():
        settings = networks.get((task, variant))
        network = f"{variant}: {describe_network(settings)}" if settings else variant
        held_out = facts.splits.get((task, results[0].trained_on), {}).get("validation", 0)
        trained_on = listed(_describe_set(r.trained_on, r.training_images, held_out=held_out) for r in results)
        scored_on = listed(_describe_set(r.dataset, r.n, groups=r.groups) for r in results)
        rows.append([markdown_text(text) for text in (results[0].reporting.title, network, trained_on, scored_on)])
    yield markdown_table(["task", "network", "trained on", "scored on"], rows)


def _machine(device: str, cpu: str | None) -> str:
    """Return the name of the GPU or the CPU that a job ran on."""
    name = device.partition(",")[0]
    return markdown_text(cpu or "a CPU") if name == "cpu" else markdown_text(name)


def _describe_set(dataset: str, count: int, *, groups: int = 0, held_out: int = 0) -> str:
    """Return words such as "DUTS-TR (900 of its 10,553 images, and 100 for validation)"."""
    whole = official_pairs(dataset) or 0
    words = f"{count:,} of its {whole:,} images" if count < whole else f"{count:,} images"
    if groups:
        words += f" in {groups:,} groups"
    if held_out:
        words += f", and {held_out:,} for validation"
    return f"{dataset} ({words})"


def stored_verdicts(tables: Path) -> list[dict[str, str]]:
    """Return a row of claims.csv for each claim that was judged on each network and test set."""
    path = tables / "claims.csv"
    if not path.exists():
        return []
    with path.open(encoding="utf-8", newline="") as file:
        # The tables of release 0.1 have no findings until they are written again.
        rows = [row for row in csv.DictReader(file) if row.get("finding", "not run") != "not run"]
    verdicts = list({(row["claim"], row["task"], row["recipe"], row["test set"]): row for row in rows}.values())
    # A place names its network only if the test set has several, and is empty if the study has only one.
    places = {(row["recipe"], row["test set"]) for row in verdicts}
    for row in verdicts:
        has_siblings = sum(test_set == row["test set"] for _, test_set in places) > 1
        network = f" {row['recipe'].partition(' ')[2]}" if has_siblings else ""
        row["place"] = markdown_text(row["test set"] + network) if len(places) > 1 else ""
    return verdicts


def _verdicts(tables: Path) -> Iterator[str]:
    """Yield the section on the claims, with the decided ones first, unless none was judged."""
    verdicts = sorted(stored_verdicts(tables), key=lambda row: row["finding"] == "inconclusive")
    if not verdicts:
        return
    rows = []
    for (claim, verdict, why), own in grouped(verdicts, lambda row: (row["claim"], row["finding"], row["why"])).items():
        places = listed(row["place"] for row in own)
        rows.append([markdown_text(claim), f"{verdict} on {places}" if places else verdict, markdown_text(why)])
    yield "## Verdicts"
    yield "[The table of claims](tables/claims.md) has the statistics behind each verdict."
    yield markdown_table(["claim", "verdict", "remarks"], rows)


def _methods(facts: Facts) -> str:
    settings = facts.params["resolved"]["methods"]
    rows = []
    for method, results in grouped(facts.results, lambda r: r.method).items():
        seeds = ", ".join(map(str, sorted({r.seed for r in results})))
        description = describe_method(results[0].kinds, settings.get(method, {}))
        rows.append([f"`{method}`", seeds, markdown_text(description)])
    return markdown_table(["method", "seeds", "what it is"], rows)


def _short_title(table: StoredTable) -> str:
    return table.title.removesuffix(", with 95% intervals")
