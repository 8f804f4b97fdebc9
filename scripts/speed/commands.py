"""These rows time the commands that work on a user's files, each in a fresh process."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from inputs import BRIEFLY, FOLDS, PHOTOGRAPH, TINY, Inputs
from timing import Clock, Cost, Costs, Row

BINARY = "--task", "binary"
FEW_AND_MANY = 20, 500
MASKS = "{} and {} masks"
READING = "Reading the files"
ENCODER = "A float32 pass of the encoder for each"
VOLUMES = "128x128x64 and 512x512x{slices}"


def start(inputs: Inputs, clock: Clock, size: None) -> Costs:
    return clock.command("--help"), clock.python("-c", "pass")


def encoder_passes(clock: Clock, count: int) -> Cost:
    from networks import encoder_pass

    return Cost(count * clock.call(encoder_pass()).seconds)


@cache
def _predicting(inputs: Inputs, clock: Clock, count: int) -> Cost:
    if count == 1:  # the first call prepares the int8 model
        clock.command("predict", "salient", *inputs.photographs(1), "--out", inputs.out())
    else:
        _predicting(inputs, clock, 1)
    return clock.command("predict", "salient", *inputs.photographs(count), "--out", inputs.out())


def predict(inputs: Inputs, clock: Clock, count: int) -> Costs:
    return _predicting(inputs, clock, count), encoder_passes(clock, count)


def predict_further(inputs: Inputs, clock: Clock, count: int) -> Costs:
    beyond_the_first = _predicting(inputs, clock, count).seconds - _predicting(inputs, clock, 1).seconds
    return Cost(beyond_the_first / (count - 1)), encoder_passes(clock, 1)


def predict_raster(inputs: Inputs, clock: Clock, side: int) -> Costs:
    run = inputs.trained(inputs.rasters(12, 128), "--method", "base", "--epochs", 1, "--set", "training.min_steps=8")
    image = inputs.rasters(1, side) / "images/0.tif"
    ours = clock.command("predict", run, image, "--out", inputs.out())
    return ours, clock.plain("copy_raster", image, inputs.out("copy.tif"))


def decompose(inputs: Inputs, clock: Clock, is_large: bool) -> Costs:
    folds = inputs.folds(is_large)
    ours = clock.command("decompose", *FOLDS, "--task", "multiclass", "--out", inputs.out(), folder=folds)
    return ours, clock.plain("decompose", folds, inputs.out().parent)


def score_volume(inputs: Inputs, clock: Clock, is_large: bool) -> Costs:
    folders = inputs.decomposed(is_large), inputs.folds(is_large) / "targets"
    return clock.command("score", *folders, "--task", "multiclass"), clock.plain("score", *folders)


def on_scenes(
    words: str, read: str, out: str | None = None, size: tuple[int, int] = PHOTOGRAPH
) -> Callable[[Inputs, Clock, int], Costs]:
    """Return the measure of a command on generated scenes, beside reading the folders that it reads."""

    def measure(inputs: Inputs, clock: Clock, count: int) -> Costs:
        folder = inputs.scenes(count, size)
        writing = ("--out", inputs.out(out)) if out else ()
        ours = clock.command(*words.split(), *BINARY, *writing, folder=folder)
        return ours, clock.plain("read", *(folder / name for name in read.split()))

    return measure


def importing_torch(clock: Clock) -> Cost:
    return clock.python("-c", "import torch")


def train(inputs: Inputs, clock: Clock, count: int) -> Costs:
    data = inputs.scenes(count) / "data"
    ours = clock.command("train", data, *BINARY, "--method", "md", *BRIEFLY, "--out", inputs.out())
    return ours, Cost(importing_torch(clock).seconds + clock.plain("read", data).seconds)


def suggest(inputs: Inputs, clock: Clock, count: int) -> Costs:
    ours = clock.command("suggest", "salient", *inputs.photographs(count), "--count", 2, "--out", inputs.out("a.csv"))
    return ours, encoder_passes(clock, count)


def export(inputs: Inputs, clock: Clock, is_large: bool) -> Costs:
    if is_large:
        _predicting(inputs, clock, 1)  # which prepares the int8 model
    run = Path("salient") if is_large else inputs.small_run()
    return clock.command("export", run, "--out", inputs.out("model.onnx")), importing_torch(clock)


def _on_masks(name: str, title: str, words: str, read: str, out: str | None = None) -> Row:
    return Row(name, title, on_scenes(words, read, out), FEW_AND_MANY, MASKS, READING)


ROWS = [
    Row("help", "`--help`", start, [None], "", "Starting Python"),
    Row("predict", "`predict salient`", predict, [1, 100], "{} and {} photographs", ENCODER),
    Row("predict-further", "The same, for each further one", predict_further, [100], "Of {} photographs", ENCODER),
    Row(
        "predict-raster",
        "`predict`, six bands",
        predict_raster,
        [512, 3000],
        "{0}x{0} and {1}x{1}",
        "Copying it, with no network",
    ),
    Row("decompose", "`decompose`, five folds", decompose, [False, True], VOLUMES, "NumPy and SimpleITK"),
    Row("score-volume", "`score`, a volume", score_volume, [False, True], VOLUMES, "Six scores by NumPy and MONAI"),
    _on_masks("score-png", "`score`, PNG", "score pictures data/targets", "pictures data"),
    _on_masks("score-npz", "`score`, `.npz`", "score maps data/targets", "maps data"),
    Row(
        "score-json",
        "`score --json`, with PAvPU",
        on_scenes("score maps data/targets --json", "maps data"),
        [20, 100],
        MASKS,
        READING,
    ),
    _on_masks("measure-png", "`measure`, PNG", "measure pictures", "pictures", "sizes.csv"),
    Row(
        "measure-npz",
        "`measure`, `.npz`",
        on_scenes("measure maps", "maps", "sizes.csv", TINY),
        [20, 2000],
        "{} and {} of 64x64",
        READING,
    ),
    _on_masks(
        "conformalize", "`conformalize`", "conformalize maps data/targets --alpha 0.1", "maps data/targets", "a.json"
    ),
    _on_masks("review", "`review`", "review maps --images data", "maps data/images", "page"),
    _on_masks("check", "`check`", "check data", "data"),
    _on_masks("label-issues", "`label-issues`", "label-issues data --predictions pictures", "pictures data", "a.csv"),
    Row("train", "`train`, two epochs of `demo`", train, FEW_AND_MANY, MASKS, "Importing torch and reading the files"),
    Row("suggest", "`suggest`", suggest, [4, 40], "{} and {} photographs", ENCODER),
    Row("export", "`export`", export, [False, True], "`demo`, and `salient` once prepared", "Importing torch"),
]
