"""These commands say which labels to mend, and which images to label next."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from denseuq.cli.options import Data, IgnoreIndex, Images, NumClasses, Run, Seed, SegmentationTask, task_with
from denseuq.errors import InputError

app = typer.Typer()


@app.command()
def label_issues(
    data: Data,
    task: SegmentationTask,
    out: Annotated[Path, Option(metavar="FILE.csv", help="The table to write, with the most suspect label first.")],
    predictions: Annotated[
        Path | None,
        Option(metavar="DIR", help="Any model's predictions for these images. It must not have been trained on them."),
    ] = None,
    num_classes: NumClasses = None,
    ignore_index: IgnoreIndex = None,
) -> None:
    """List the training labels that are most likely wrong.

    It says where each mistake lies, and whether something is missing, extra, shifted or of the wrong class. Without
    --predictions, it trains a model for each of three folds.
    """
    from denseuq.label_issues import list_issues

    count = list_issues(data, task_with(task, num_classes, ignore_index, None), out, predictions)
    print(f"Labels ranked in {out}: {count}. Check those at the top first.")


@app.command()
def suggest(
    run: Run,
    images: Images,
    count: Annotated[int, Option(help="How many images you will label.")],
    out: Annotated[Path, Option(metavar="FILE.csv", help="The list to write, with the most useful image first.")],
    seed: Seed = 0,
) -> None:
    """Choose the images to label next.

    It prefers images that are uncertain, novel, and unlike each other.
    """
    from denseuq.suggesting import suggest

    listed, problems = suggest(run, images, count, out, seed)
    print(f"Images listed in {out}: {listed}. Label them, add them to the data folder, and train again.")
    if problems:
        raise InputError("\n".join(problems))
