"""Argument parsing. Each command imports its own module, so that --help and the light commands start fast."""

import json
import logging
import sys
import warnings
from importlib.metadata import version
from importlib.util import find_spec
from io import TextIOWrapper
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from denseuq.allocator import keep_freed_memory
from denseuq.errors import InputError, Stopped

if TYPE_CHECKING:
    from denseuq.tasks.task import Task

app = typer.Typer(
    help="Per-pixel aleatoric and epistemic uncertainty.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Data = Annotated[
    Path, Argument(help="A folder with images/ beside targets/, a COCO file, or a benchmark's own layout.")
]
TaskName = Annotated[
    str, Option(help="binary, multiclass, depth or deblur; sod and cod are binary with their benchmarks' scores.")
]
NumClasses = Annotated[int | None, Option(help="For multiclass. By default, up to the highest number in the files.")]
IgnoreIndex = Annotated[int | None, Option(help="The value of pixels without a label. For multiclass, 255 by default.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Study = Annotated[str | None, Option(help="By default the one that params.yaml names.")]
DepthScale = Annotated[
    float | None, Option(help="The value of one metre in depth files, if not 1000, or 1 for floats.")
]
Predictions = Annotated[Path, Argument(help="A folder of <stem>.npz, .npy or images, from any model.")]
Targets = Annotated[Path, Argument(help="A folder of targets with the same stems, or a COCO file.")]
Run = Annotated[
    Path, Argument(help="A folder written by `denseuq train`, or a ready model: salient, camouflaged or depth.")
]
Images = Annotated[list[Path], Argument(help="Image files, or folders of them.")]
Precision = Annotated[
    str, Option(help="float32, int8, or auto, which takes int8 on a CPU if that passed the run's check.")
]
Seed = Annotated[int, Option(min=0, max=2**32 - 1)]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"denseuq {version('denseuq')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, Option("--version", callback=_print_version, help="Print the release and stop.")] = False,
) -> None: ...


@app.command()
def check(
    data: Data,
    task: TaskName,
    num_classes: NumClasses = None,
    ignore_index: IgnoreIndex = None,
    depth_scale: DepthScale = None,
    as_json: Json = False,
) -> None:
    """Say how a data folder is read, count its pairs, and list what is wrong. Options override its dataset.yaml."""
    from denseuq.commands.check import check
    from denseuq.data.findings import messages, readable

    pairs, findings = check(data, _task(task, num_classes, ignore_index, depth_scale))
    problems, warnings = messages(findings.problems), messages(findings.warnings)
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
    method: Annotated[str, Option(help="Such as base, md, cvae or distilled; docs/methods.md has all.")],
    out: Annotated[Path, Option(help="A new folder for the run.")],
    recipe: Annotated[str, Option(help="laptop, duts, paper or demo.")] = "laptop",
    variant: Annotated[str | None, Option(help="Another of the recipe's networks, such as patches.")] = None,
    unlabelled: Annotated[
        Path | None, Option(metavar="DIR", help="For masks and classes: images without targets, to learn from too.")
    ] = None,
    num_classes: NumClasses = None,
    ignore_index: IgnoreIndex = None,
    depth_scale: DepthScale = None,
    epochs: int | None = None,
    seed: Seed = 0,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Such as training.batch_size=4.")
    ] = None,
    params: Annotated[Path | None, Option(help="A params.yaml with recipes and methods of your own.")] = None,
) -> None:
    """Train one method on a data folder."""
    from denseuq.commands.options import resolve

    runs = resolve(task, method, recipe, seed, epochs, assignments or [], variant, params)
    labels = _task(task, num_classes, ignore_index, depth_scale).labels

    from denseuq.commands.train import train_run  # only now, since torch takes seconds

    scores = train_run(data, out, runs, labels, unlabelled=unlabelled)
    print(f"Saved {out}." + (" On the images held out for validation:" if scores else ""))
    _print_scores(scores)


@app.command()
def predict(
    run: Run,
    images: Images,
    out: Annotated[Path, Option(help="The folder for <stem>.npz, <stem>.png, panels/ and review.csv.")],
    seed: Seed = 0,
    depth_scale: Annotated[float | None, Option(help="The value of one metre, if not that of the training.")] = None,
    calibrator: Annotated[
        str | None, Option(help="smoothing, temperature, logit or dense; variance for depth and deblur.")
    ] = None,
    samples: Annotated[int | None, Option(help="Also store this many whole alternative answers, such as 16.")] = None,
    guarantee: Annotated[
        Path | None, Option(help="A file from `denseuq conformalize`, to also store its sets.")
    ] = None,
    no_panels: Annotated[bool, Option("--no-panels", help="Leave out the picture of each image's maps.")] = False,
    precision: Precision = "auto",
) -> None:
    """Write a prediction and its uncertainty maps for each image, and a list of those to check."""
    from denseuq.commands.predict import predict

    done, problems = predict(
        run, images, out, seed, depth_scale, calibrator, samples, guarantee, panels=not no_panels, precision=precision
    )
    print(f"Images written to {out}: {done}" + f". Check those at the top of {out / 'review.csv'} first." * (done > 1))
    if problems:
        raise InputError("\n".join(problems))


@app.command()
def export(
    run: Run,
    out: Annotated[Path, Option(metavar="FILE.onnx", help="The file to write.")],
    precision: Precision = "auto",
    size: Annotated[
        tuple[int, int] | None,
        Option(metavar="HEIGHT WIDTH", help="Of its images, for deblurring. By default that of a tile."),
    ] = None,
) -> None:
    """Write a run as one ONNX file, with the draws and the decomposition inside."""
    from denseuq.commands.export import export

    (height, width), int8 = export(run, out, precision, size)
    print(
        f"Saved {out}, in {'int8' if int8 else 'float32'}. "
        f"It takes `image`, uint8 RGB pixels shaped (batch, {height}, {width}, 3)."
    )


@app.command()
def suggest(
    run: Run,
    images: Images,
    count: Annotated[int, Option(help="How many images you will label.")],
    out: Annotated[Path, Option(metavar="FILE.csv", help="The list to write, with the most useful image first.")],
    seed: Seed = 0,
) -> None:
    """Choose the images to label next: those that are uncertain, novel, and unlike each other."""
    from denseuq.commands.suggest import suggest

    listed, problems = suggest(run, images, count, out, seed)
    print(f"Images listed in {out}: {listed}. Label them, add them to the data folder, and train again.")
    if problems:
        raise InputError("\n".join(problems))


@app.command()
def score(
    predictions: Predictions,
    targets: Targets,
    task: TaskName,
    images: Annotated[Path | None, Option(help="For PAvPU's superpixels, if not beside the targets.")] = None,
    protocol: Annotated[
        str | None, Option(help="A benchmark's own: nyu or kitti for depth, realblur for deblur.")
    ] = None,
    num_classes: NumClasses = None,
    ignore_index: IgnoreIndex = None,
    depth_scale: DepthScale = None,
    square: Annotated[int | None, Option(min=1, help="PAvPU on squares of this side.")] = None,
    thresholds: Annotated[
        tuple[float, float] | None, Option(help="PAvPU at a fixed accuracy and uncertainty threshold.")
    ] = None,
    per_image: Annotated[Path | None, Option(metavar="FILE.csv", help="Also write each image's scores.")] = None,
    align: Annotated[bool, Option("--align", help="For relative depth: first fit a scale and a shift.")] = False,
    guarantee: Annotated[Path | None, Option(help="A file from `denseuq conformalize`, to score its sets.")] = None,
    as_json: Json = False,
) -> None:
    """Score predictions, and their uncertainty maps where there are any."""
    from denseuq.commands.score import score
    from denseuq.config.study import Scoring

    settings = Scoring.read({"patches": {"square": square}, "thresholds": thresholds}, "options")
    with_labels = _task(task, num_classes, ignore_index, depth_scale)
    scores = score(predictions, targets, with_labels, images, settings, protocol, per_image, align, guarantee)
    if as_json:
        print(json.dumps(scores))
    else:
        _print_scores(scores)


@app.command()
def conformalize(
    predictions: Predictions,
    targets: Targets,
    task: TaskName,
    alpha: Annotated[float, Option(help="The mean share of the truth that a set may leave out, such as 0.1.")],
    out: Annotated[Path, Option(help="The file to write, such as guarantee.json.")],
    delta: Annotated[
        float | None, Option(help="Make the promise hold for these very images, but for this chance, such as 0.1.")
    ] = None,
    adaptive: Annotated[
        bool, Option("--adaptive", help="For masks: lower the threshold where the predicted object is small.")
    ] = False,
    num_classes: NumClasses = None,
    ignore_index: IgnoreIndex = None,
    depth_scale: DepthScale = None,
) -> None:
    """Fit sets with a guarantee on what they miss. The images must not have trained or calibrated the model."""
    from denseuq.commands.conformalize import conformalize
    from denseuq.tasks.conformal import Request

    with_labels = _task(task, num_classes, ignore_index, depth_scale)
    print(conformalize(predictions, targets, with_labels, Request.of(alpha, delta, adaptive, with_labels), out))
    print(f"Saved {out}. Give it to predict or score as --guarantee, or open it with denseuq.Guarantee.load.")


@app.command()
def lineage(
    file: Annotated[Path, Argument(help="A table, figure or checkpoint under results/.")],
    task: str | None = None,
    variant: str | None = None,
    method: str | None = None,
    dataset: str | None = None,
    seed: int | None = None,
    as_json: Json = False,
) -> None:
    """Trace a result back to the raw data. The options narrow a table to one cell."""
    from denseuq.commands.lineage import lineage, tree_lines

    narrowing = {"task": task, "variant": variant, "method": method, "dataset": dataset, "seed": seed}
    tree = lineage(file, {key: value for key, value in narrowing.items() if value is not None})
    print(json.dumps(tree) if as_json else "\n".join(tree_lines(tree)))


@app.command()
def verify(study: Study = None) -> None:
    """Re-hash a study and recompute its tables. Fails if anything was edited, is missing or is out of date."""
    from denseuq.commands.verify import verify
    from denseuq.study.audit import chosen_study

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
        list[str] | None, Option(help="Only this rule's results, such as train, and what they rest on.")
    ] = None,
) -> None:
    """Keep results although the code behind them has changed, if a few steps of each job still give the same."""
    from denseuq.commands.keep import keep
    from denseuq.study.audit import chosen_study

    outcome = keep(chosen_study(study), stage or [], reason)
    lines = [
        f"kept {job}" + ("" if checked else " (unchecked: it has no fingerprint)")
        for job, checked in outcome.kept.items()
    ]
    lines += [f"refused {job}: {why}" for job, why in outcome.refused.items()]
    if outcome.left:
        lines.append(
            f"left stale, since they rest on a refused job or on other settings or data: {len(outcome.left)} jobs"
        )
    print("\n".join(lines) or "No result rests on code that has changed.")
    raise typer.Exit(1 if outcome.refused else 0)


@app.command()
def publish(study: Study = None) -> None:
    """Pin a study to the commit that is checked out, so that later code does not outdate it."""
    from denseuq.commands.publish import publish
    from denseuq.study.audit import chosen_study

    name = chosen_study(study)
    print(f"Pinned to {publish(name)}. Now commit results/{name}.")


@app.command()
def track(study: Study = None) -> None:
    """Bring MLflow up to date with a study, as after `dvc pull` or a tracker's outage."""
    from denseuq.commands.track import track
    from denseuq.study.audit import chosen_study

    print(f"Runs in MLflow: {track(chosen_study(study))}")


@app.command()
def doctor(
    study: Study = None,
    profile: Annotated[
        Path | None, Option(help="Such as profiles/slurm, to check the site and run a tiny job.")
    ] = None,
    config: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="As for Snakemake, such as data=DIR. It may be repeated.")
    ] = None,
    wait: Annotated[int, Option(min=0, help="The seconds that the tiny job may take, in the queue too.")] = 90,
) -> None:
    """Before a study starts, check torch, the data, the weights, the disk space and the cluster's settings."""
    from denseuq.commands.doctor import doctor

    statuses = []
    for status, text in doctor(study, profile, config or [], wait):
        print(f"{status}: {text}", flush=True)
        statuses.append(status)
    print(f"problems: {statuses.count('problem')}, warnings: {statuses.count('warning')}")
    raise typer.Exit(1 if "problem" in statuses else 0)


@app.command()
def init(folder: Annotated[Path, Argument(help="Where the copy goes.")]) -> None:
    """Copy the workflow and its settings, to run the study outside a checkout."""
    from denseuq.commands.init import init

    init(folder)
    print(f"In {folder}, run: snakemake --cores all")
    if not find_spec("snakemake"):
        print("That needs denseuq's `study` extra, which is not installed.")


@app.command()
def bench(
    repeats: Annotated[int, Option(min=1, help="Timings of each, of which the median counts.")] = 3,
    training: Annotated[bool, Option("--training", help="Also time training steps.")] = False,
    run: Annotated[Path | None, Option(help="Time only this run, which must have a frozen encoder.")] = None,
    images: Annotated[Path | None, Option(help="A folder of photographs, in place of generated ones.")] = None,
    as_json: Json = False,
) -> None:
    """Time `predict`, and ten draws, beside ten passes of the whole network. It takes a few minutes on a CPU."""
    from denseuq.commands.bench import bench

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


def _task(name: str, num_classes: int | None, ignore_index: int | None, depth_scale: float | None) -> "Task":
    from denseuq.config.labels import Labels
    from denseuq.tasks.registry import task_of

    given = {"num_classes": num_classes, "ignore_index": ignore_index, "depth_scale": depth_scale}
    return task_of(name, Labels.read(given, "options"))


def _print_scores(scores: dict[str, float]) -> None:
    for name, value in scores.items():
        print(f"{name:<{max(map(len, scores))}}  {value:z.{0 if name in ('n', 'aligned') else 4}f}")


def main() -> None:
    keep_freed_memory()
    if isinstance(sys.stdout, TextIOWrapper):  # a name of a file or a class must not end a command
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.filterwarnings("ignore", module="PIL")  # of odd metadata, and of sizes that have their own limit here
    logging.basicConfig(format="%(message)s")
    logging.getLogger("denseuq").setLevel(logging.INFO)
    try:
        app(prog_name="denseuq")
    except (InputError, OSError, Stopped) as error:
        sys.exit("\n".join(f"error: {line}" for line in str(error).splitlines()))
