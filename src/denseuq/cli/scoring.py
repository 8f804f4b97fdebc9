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
    as_json: Json = False,
) -> None:
    """Score predictions and their uncertainty maps."""
    from denseuq.config.study import Scoring
    from denseuq.evaluation.files import score

    settings = Scoring.read({"patches": {"square": square}, "thresholds": thresholds}, "options")
    with_labels = task_with(task, num_classes, ignore_index, depth_scale)
    scores = score(predictions, targets, with_labels, images, settings, protocol, per_image, align, guarantee)
    if as_json:
        print(json.dumps(scores))
    else:
        print_scores(scores)


def print_scores(scores: dict[str, float]) -> None:
    for name, value in scores.items():
        print(f"{name:<{max(map(len, scores))}}  {value:z.{0 if name in ('n', 'aligned') else 4}f}")
