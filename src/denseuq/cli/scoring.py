"""This command scores predictions against their targets."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from denseuq.cli.options import (
    DepthScale,
    Guarantees,
    IgnoreIndex,
    Json,
    NumClasses,
    Predictions,
    Targets,
    TaskName,
    task_with,
)

app = typer.Typer()


@app.command()
def score(
    predictions: Predictions,
    targets: Targets,
    task: TaskName,
    images: Annotated[
        Path | None, Option(help="The images, if they are not beside the targets. PAvPU needs them.")
    ] = None,
    protocol: Annotated[
        str | None, Option(help="Score as a benchmark does: nyu or kitti for depth, realblur for deblur.")
    ] = None,
    num_classes: NumClasses = None,
    ignore_index: IgnoreIndex = None,
    depth_scale: DepthScale = None,
    square: Annotated[int | None, Option(min=1, help="Compute PAvPU on squares of this side.")] = None,
    thresholds: Annotated[
        tuple[float, float] | None, Option(help="Compute PAvPU at these fixed thresholds of accuracy and uncertainty.")
    ] = None,
    per_image: Annotated[Path | None, Option(metavar="FILE.csv", help="Also write each image's scores.")] = None,
    align: Annotated[bool, Option("--align", help="For relative depth: first fit a scale and a shift.")] = False,
    guarantee: Guarantees = None,
    with_all: Annotated[bool, Option("--all", help="Print every score. --json always does.")] = False,
    as_json: Json = False,
) -> None:
    """Score predictions and their uncertainty maps.

    It prints the most useful scores, each with its 95% interval and beside any control.
    """
    from denseuq.cli.score_table import print_scores
    from denseuq.config.study import Scoring
    from denseuq.evaluation.files import score

    settings = Scoring.read({"patches": {"square": square}, "thresholds": thresholds}, "options")
    with_labels = task_with(task, num_classes, ignore_index, depth_scale)
    shows_pavpu = bool(with_all or as_json or per_image)
    scores = score(
        predictions,
        targets,
        with_labels,
        images,
        settings,
        protocol,
        per_image,
        align,
        guarantee,
        with_pavpu=shows_pavpu,
    )
    if as_json:
        print(json.dumps(scores))
    else:
        print_scores(scores, with_all=with_all)
        if "mean_uncertainty" not in scores:
            print("No map is judged. That needs .npz files with maps, as predict writes them.")
        if not with_all:
            print("--all prints every score.")
