"""The commands that fit guarantees, and measure and show each case."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from denseuq.cli.options import (
    DepthScale,
    Guarantees,
    IgnoreIndex,
    NumClasses,
    Predictions,
    SegmentationTask,
    Targets,
    TaskName,
    task_with,
)

app = typer.Typer()


@app.command()
def conformalize(
    predictions: Predictions,
    targets: Targets,
    task: TaskName,
    alpha: Annotated[
        float, Option(help="The mean share of the pixels, cases or objects that may be missed, such as 0.1.")
    ],
    out: Annotated[Path, Option(help="The file to write, such as guarantee.json.")],
    of: Annotated[
        str,
        Option(
            help="pixels gives sets, size an interval for each case, dice a lower bound, and objects those to keep."
        ),
    ] = "pixels",
    delta: Annotated[
        float | None,
        Option(help="The largest chance that the true risk exceeds alpha, such as 0.1. The sets get larger."),
    ] = None,
    adaptive: Annotated[
        bool, Option("--adaptive", help="For masks: lower the threshold where the predicted object is small.")
    ] = False,
    num_classes: NumClasses = None,
    ignore_index: IgnoreIndex = None,
    depth_scale: DepthScale = None,
) -> None:
    """Fit a guarantee on pixels, sizes, Dice or objects.

    The images must not have been used to train or calibrate the model.
    """
    from denseuq.evaluation.conformalizing import conformalize_files
    from denseuq.guarantees.promise import Promise

    with_labels = task_with(task, num_classes, ignore_index, depth_scale)
    promise = Promise.of(alpha, delta, adaptive, with_labels, of)
    print(conformalize_files(predictions, targets, with_labels, promise, out))
    command = "predict" if of == "pixels" else "measure"
    print(f"Saved {out}. Give it to {command} or score as --guarantee, or open it with denseuq.Guarantee.load.")


@app.command()
def measure(
    predictions: Predictions,
    task: SegmentationTask,
    out: Annotated[Path, Option(metavar="FILE.csv", help="The table to write, with a row for each case and class.")],
    objects: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Also list each object, with its chance of being real.")
    ] = None,
    guarantee: Guarantees = None,
    num_classes: NumClasses = None,
) -> None:
    """Give each case's area or volume, and its expected Dice.

    With guarantees, it adds an interval for the size, a bound on the Dice, and which objects to keep.
    """
    from denseuq.measuring import measure

    count = measure(predictions, task_with(task, num_classes, None, None), out, objects, guarantee or ())
    print(f"Cases measured in {out}: {count}.")
    if objects:
        print(f"Their objects are in {objects}. A guarantee --of objects calibrates the probabilities to your data.")


@app.command()
def review(predictions: Predictions) -> None:
    """Write a page for looking through every case."""
