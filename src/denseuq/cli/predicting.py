"""These commands write predictions and their maps, and time or export a model."""

import json
import logging
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from denseuq.cli.options import (
    IgnoreIndex,
    Images,
    Json,
    NoPanels,
    Precision,
    Run,
    Seed,
    SegmentationTask,
    task_with,
)
from denseuq.errors import InputError

app = typer.Typer()

StoredMaps = Annotated[
    str | None,
    Option(metavar="NAME,...", help="Store only these maps beside the prediction, such as total. By default all."),
]


@app.command()
def predict(
    run: Run,
    images: Images,
    out: Annotated[Path, Option(help="The folder for <stem>.npz, <stem>.png, panels/ and review.csv.")],
    seed: Seed = 0,
    depth_scale: Annotated[float | None, Option(help="The stored value of one metre, if not as in training.")] = None,
    calibrator: Annotated[
        str | None,
        Option(help="Calibrate with smoothing, temperature, logit or dense. For depth and deblur, with variance."),
    ] = None,
    samples: Annotated[int | None, Option(help="Also store this many whole alternative answers, such as 16.")] = None,
    guarantee: Annotated[
        Path | None, Option(help="A file from `denseuq conformalize`, to also store its sets.")
    ] = None,
    maps: StoredMaps = None,
    no_panels: NoPanels = False,
    precision: Precision = "auto",
) -> None:
    """Write a prediction and its uncertainty maps for each image.

    It also writes review.csv, which lists the likeliest mistakes first.
    """
    from denseuq.predicting import predict

    done, problems = predict(
        run,
        images,
        out,
        seed,
        depth_scale,
        calibrator,
        samples,
        guarantee,
        panels=not no_panels,
        precision=precision,
        stored_maps=maps,
    )
    _report_written("Images", out, done, problems)


@app.command()
def decompose(
    folders: Annotated[
        list[Path], Argument(help="A folder of stored probabilities for each member, such as each of nnU-Net's folds.")
    ],
    task: SegmentationTask,
    out: Annotated[Path, Option(help="The folder for the maps, the classes, panels/ and review.csv.")],
    images: Annotated[Path | None, Option(metavar="DIR", help="The images, to show them in the pictures.")] = None,
    calibrate: Annotated[
        Path | None,
        Option(metavar="TARGETS", help="Fit calibrators to the cases that have a target here, as calibration.json."),
    ] = None,
    calibration: Annotated[
        Path | None, Option(metavar="FILE", help="Calibrate with the calibration.json of an earlier --calibrate.")
    ] = None,
    calibrator: Annotated[
        str | None, Option(help="With either of those: smoothing, temperature, logit or dense. By default temperature.")
    ] = None,
    ignore_index: IgnoreIndex = None,
    maps: StoredMaps = None,
    no_panels: NoPanels = False,
) -> None:
    """Write uncertainty maps from any tool's stored probabilities.

    It also writes each case's classes, and review.csv, which lists the likeliest mistakes first.
    """
    from denseuq.decomposing import decompose_folders

    done, problems = decompose_folders(
        folders,
        task_with(task, None, ignore_index, None),
        out,
        images=images,
        calibrate=calibrate,
        calibration_file=calibration,
        calibrator=calibrator,
        panels=not no_panels,
        stored_maps=maps,
    )
    _report_written("Cases", out, done, problems)


def _report_written(what: str, out: Path, done: int, problems: list[str]) -> None:
    advice = f". Check those at the top of {out / 'review.csv'} first." if done > 1 else ""
    print(f"{what} written to {out}: {done}{advice}")
    if problems:
        raise InputError("\n".join(problems))


@app.command()
def export(
    run: Run,
    out: Annotated[Path, Option(metavar="FILE.onnx", help="The file to write.")],
    precision: Precision = "auto",
    size: Annotated[
        tuple[int, int] | None,
        Option(metavar="HEIGHT WIDTH", help="For deblurring, the size of the images. By default that of a tile."),
    ] = None,
) -> None:
    """Write a run as one ONNX file that gives all its maps."""
    from denseuq.export.file import export

    (height, width), int8 = export(run, out, precision, size)
    print(
        f"Saved {out}, in {'int8' if int8 else 'float32'}. "
        f"It takes `image`, uint8 RGB pixels shaped (batch, {height}, {width}, 3)."
    )


@app.command()
def bench(
    repeats: Annotated[int, Option(min=1, help="How often each is timed. The median counts.")] = 3,
    training: Annotated[bool, Option("--training", help="Also time training steps.")] = False,
    run: Annotated[Path | None, Option(help="Time only this run, which must have a frozen encoder.")] = None,
    images: Annotated[Path | None, Option(help="A folder of photographs, in place of generated ones.")] = None,
    as_json: Json = False,
) -> None:
    """Measure how fast this machine predicts.

    It times `predict` and ten draws, beside ten passes of the whole network. On a CPU that takes a few minutes.
    """
    from denseuq.benchmark.suite import bench

    logging.getLogger("denseuq").setLevel(logging.WARNING)  # its trainings stop after a few steps
    found = bench(repeats, training, run, images)
    if as_json:
        print(json.dumps(found))
        return
    for name, value in found.items():
        shown = (
            ", ".join(f"{k} {v:.4g}" for k, v in value.items() if v is not None) if isinstance(value, dict) else value
        )
        print(f"{name}: {shown}")
