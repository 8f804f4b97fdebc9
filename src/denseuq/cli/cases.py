"""The commands that fit guarantees, and measure and show each case."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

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
from denseuq.errors import InputError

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
def review(
    predictions: Annotated[
        Path, Argument(help="A folder of any model's predictions, or the table that label-issues wrote.")
    ],
    images: Annotated[Path, Option(metavar="DIR", help="The images, or their data folder.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for review.html.")],
    targets: Annotated[Path | None, Option(metavar="DIR", help="The truth of some or all of the cases.")] = None,
    task: Annotated[
        str | None, Option(help="binary, multiclass, depth or deblur, if the predictions do not say it.")
    ] = None,
    guarantee: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A guarantee of size, dice or objects. It may be repeated.")
    ] = None,
    issues: Annotated[
        Path | None,
        Option(metavar="FILE.csv", help="Review the labels that label-issues listed, beside these predictions."),
    ] = None,
    num_classes: NumClasses = None,
    ignore_index: IgnoreIndex = None,
    depth_scale: DepthScale = None,
) -> None:
    """Write a page for looking through every case.

    It shows the likeliest mistakes first, and lets you accept or reject each with a note. It needs no server and no
    network. With guarantees, it shows each size's interval and a bound on the Dice.
    """
    from denseuq.reviewing import review

    with_labels = partial(task_with, num_classes=num_classes, ignore_index=ignore_index, depth_scale=depth_scale)
    page, count, problems = review(
        predictions, images, out, with_labels, task=task, targets=targets, issues=issues, guarantees=guarantee or ()
    )
    print(f"Cases in {page}: {count}. Open it in a browser.")
    if problems:
        raise InputError("\n".join(problems))
