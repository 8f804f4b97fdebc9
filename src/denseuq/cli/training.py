"""These commands check a data folder and train on it."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from denseuq.cli.options import (
    Data,
    DepthScale,
    IgnoreIndex,
    Json,
    NumClasses,
    Seed,
    TaskName,
    task_with,
)

app = typer.Typer()


@app.command()
def check(
    data: Data,
    task: TaskName,
    num_classes: NumClasses = None,
    ignore_index: IgnoreIndex = None,
    depth_scale: DepthScale = None,
    as_json: Json = False,
) -> None:
    """Check that a data folder can be used.

    It says how the files are read, counts the pairs, and lists what is wrong. The options override its dataset.yaml.
    The JSON has the keys pairs, problems, warnings and read_as.
    """
    from denseuq.checking import check
    from denseuq.data.findings import messages, readable

    pairs, findings = check(data, task_with(task, num_classes, ignore_index, depth_scale))
    problems = messages(findings.problems)
    warnings = messages(findings.warnings)
    read_as = [readable(line) for line in dict.fromkeys(findings.read_as)]
    if as_json:
        print(json.dumps({"pairs": pairs, "problems": problems, "warnings": warnings, "read_as": read_as}))
    else:
        for line in *read_as, *(f"problem: {text}" for text in problems), *(f"warning: {text}" for text in warnings):
            print(line)
        print(f"usable pairs: {pairs}, problems: {len(problems)}, warnings: {len(warnings)}")
    raise typer.Exit(1 if problems else 0)


@app.command()
def train(
    data: Data,
    task: TaskName,
    method: Annotated[str, Option(help="Such as base, md, laplace, ensemble, cvae or mixture.")],
    out: Annotated[Path, Option(help="A new folder for the run.")],
    recipe: Annotated[
        str | None,
        Option(
            help="The network and how it is trained: laptop, or scans for volumes and rasters, unless you name one."
        ),
    ] = None,
    variant: Annotated[str | None, Option(help="A variant of the recipe, such as patches for thin structures.")] = None,
    unlabelled: Annotated[
        Path | None, Option(metavar="DIR", help="Also learn from these images without targets. For masks and classes.")
    ] = None,
    num_classes: NumClasses = None,
    ignore_index: IgnoreIndex = None,
    depth_scale: DepthScale = None,
    epochs: Annotated[
        int | None, Option(help="By default the recipe's, or more if that would come to under 400 steps.")
    ] = None,
    seed: Seed = 0,
    assignments: Annotated[
        list[str] | None,
        Option(
            "--set", metavar="KEY=VALUE", help="Change a setting, such as training.batch_size=4. It may be repeated."
        ),
    ] = None,
    params: Annotated[Path | None, Option(help="A params.yaml with recipes and methods of your own.")] = None,
) -> None:
    """Train one method on a data folder."""
    from denseuq.training.settings import default_recipe, resolve

    runs = resolve(task, method, recipe or default_recipe(data, task), seed, epochs, assignments or [], variant, params)
    labels = task_with(task, num_classes, ignore_index, depth_scale).labels

    from denseuq.cli.score_table import print_scores
    from denseuq.training.folder import train_run  # only now, since torch takes seconds

    scores = train_run(data, out, runs, labels, unlabelled=unlabelled)
    print(f"Saved {out}." + (" On the images held out for validation:" if scores else ""))
    if scores:
        print_scores(scores)
        print("`denseuq score` also judges the maps, and has every score.")
