"""These commands set up, audit and publish a study."""

import json
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from denseuq.cli.options import Json, Study

app = typer.Typer()


@app.command()
def doctor(
    study: Study = None,
    profile: Annotated[
        Path | None, Option(help="Such as profiles/slurm, to check the site and run a tiny job.")
    ] = None,
    config: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="As for Snakemake, such as data=DIR. It may be repeated.")
    ] = None,
    wait: Annotated[
        int, Option(min=0, help="The seconds to wait for the tiny job, its time in the queue included.")
    ] = 90,
) -> None:
    """Look for anything that would stop a study.

    It checks torch, the data, the weights, the disk space and the cluster's settings.
    """
    from denseuq.study.doctor.checks import doctor

    statuses = []
    for status, text in doctor(study, profile, config or [], wait):
        print(f"{status}: {text}", flush=True)
        statuses.append(status)
    print(f"problems: {statuses.count('problem')}, warnings: {statuses.count('warning')}")
    raise typer.Exit(1 if "problem" in statuses else 0)


@app.command()
def init(
    folder: Annotated[Path, Argument(help="The folder, which gets a copy of the workflow and its settings.")],
) -> None:
    """Create a folder in which to run a study."""
    from denseuq.study.init import init

    init(folder)
    print(f"In {folder}, run: snakemake --cores all")
    if not find_spec("snakemake"):
        print("That needs denseuq's `study` extra, which is not installed.")


@app.command()
def lineage(
    file: Annotated[Path, Argument(help="A table, figure or checkpoint under results/.")],
    task: Annotated[str | None, Option(help="Such as sod.")] = None,
    variant: Annotated[str | None, Option(help="The network, such as dinov2-small.")] = None,
    method: Annotated[str | None, Option(help="Such as md.")] = None,
    dataset: Annotated[str | None, Option(help="The test set, such as DUTS-TE.")] = None,
    seed: Annotated[int | None, Option(help="That of the training.")] = None,
    as_json: Json = False,
) -> None:
    """Trace a result back to the raw data. The options narrow a table to one cell.

    In the JSON, each node has the keys path, sha256, warnings, inputs and made_by, which is null for raw data.
    """
    from denseuq.study.lineage import lineage, tree_lines

    narrowing = {"task": task, "variant": variant, "method": method, "dataset": dataset, "seed": seed}
    tree = lineage(file, {key: value for key, value in narrowing.items() if value is not None})
    print(json.dumps(tree) if as_json else "\n".join(tree_lines(tree)))


@app.command()
def verify(study: Study = None) -> None:
    """Check a study's files, and recompute its tables.

    It fails if anything was edited, is missing or is out of date.
    """
    from denseuq.study.audit import chosen_study
    from denseuq.study.verify import verify

    verdict = verify(chosen_study(study))
    for line in (*verdict.notes, *verdict.unchecked, *verdict.problems):
        print(line)
    print(
        f"outputs intact: {verdict.intact}, tables recomputed: {verdict.recomputed}, "
        f"not checked: {len(verdict.unchecked)}, problems: {len(verdict.problems)}"
    )
    raise typer.Exit(1 if verdict.problems else 0)


@app.command()
def keep(
    reason: Annotated[str, Option(help="Why the change leaves the results as they are. Lineage shows it.")],
    study: Study = None,
    stage: Annotated[
        list[str] | None, Option(help="Keep only this rule's results, such as train, and what they depend on.")
    ] = None,
) -> None:
    """Keep a study's results after a change to the code.

    It checks no numbers. It lists the files that changed, and stores your reason with each result.
    """
    from denseuq.study.audit import chosen_study, keep

    jobs, changed_files = keep(chosen_study(study), stage or [], reason)
    for job in jobs:
        print(f"kept {job}")
    for file in changed_files:
        print(f"changed {file}")
    if not jobs:
        print("No result rests on code that has changed.")


@app.command()
def publish(study: Study = None) -> None:
    """Pin a study to the current commit.

    Its results then stay whatever the code or params.yaml become, and new seeds and methods can join them.
    """
    from denseuq.study.audit import chosen_study
    from denseuq.study.verify import publish

    name = chosen_study(study)
    print(f"Pinned to {publish(name)}. Now commit results/{name}.")


@app.command()
def track(study: Study = None) -> None:
    """Bring MLflow up to date with a study.

    Use it after `dvc pull`, or if the tracker could not be reached.
    """
    from denseuq.study.audit import chosen_study
    from denseuq.study.tracking import track

    print(f"Runs in MLflow: {track(chosen_study(study))}")
