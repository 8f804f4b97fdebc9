"""These rows time the public functions, in this process and after their imports."""

from collections.abc import Callable
from functools import cache, partial
from importlib.util import find_spec

import numpy as np
import plain
import torch
from commands import ENCODER, MASKS, READING, encoder_passes
from inputs import PHOTOGRAPH, TINY, Inputs, scene
from networks import DRAWS, own_module, peer_dropout
from timing import Clock, Cost, Costs, Row

import denseuq

SIDES = 64, 2000
SQUARES = "{0}x{0} and {1}x{1}"
FEW_AND_MANY = 20, 100
PEER = "torch-uncertainty's ten draws, without maps"
PASSES = "Reading the files, and ten passes for each"


@cache
def salient() -> denseuq.Predictor:
    return denseuq.load("salient")


@cache
def maps_and_masks(count: int, size: tuple[int, int] = PHOTOGRAPH) -> list[tuple[denseuq.Maps, np.ndarray]]:
    scenes = (scene(index, size) for index in range(count))
    return [(denseuq.decompose(draws, draw_axes=1), mask) for _, mask, draws in scenes]


def maps_of(side: int) -> denseuq.Maps:
    return maps_and_masks(1, (side, side))[0][0]


def load(inputs: Inputs, clock: Clock, is_large: bool) -> Costs:
    salient()  # which imports what loading needs
    return clock.call(partial(denseuq.load, "salient" if is_large else inputs.small_run())), None


def predict(inputs: Inputs, clock: Clock, count: int) -> Costs:
    return clock.call(partial(salient().predict, inputs.photographs(count))), encoder_passes(clock, count)


def draws(inputs: Inputs, clock: Clock, count: int) -> Costs:
    one_call = partial(salient().draws, inputs.photographs(1)[0], count)
    one_call()  # which loads the encoder
    return clock.call(one_call), encoder_passes(clock, 1)


def _beside_the_peer(clock: Clock, ours: Callable[[torch.Tensor], object], side: int) -> Costs:
    image = torch.rand(1, 3, side, side)
    peer = peer_dropout(own_module())
    return clock.call(partial(ours, image)), clock.call(partial(peer, image)) if peer else None


def wrap(inputs: Inputs, clock: Clock, side: int) -> Costs:
    model = denseuq.wrap(own_module(), task="binary", method="md", trunk="encoder")
    return _beside_the_peer(clock, model.predict, side)


def sample(inputs: Inputs, clock: Clock, side: int) -> Costs:
    return _beside_the_peer(clock, partial(denseuq.sample, own_module(), task="binary", method="md"), side)


def with_a_module(job: Callable[..., object]) -> Callable[[Inputs, Clock, int], Costs]:
    """Return the measure of a job that takes a small module's model, a data folder and a place to write to."""

    def measure(inputs: Inputs, clock: Clock, count: int) -> Costs:
        data = inputs.scenes(count, TINY) / "data"
        module = own_module()
        model = denseuq.wrap(module, task="binary", method="md", trunk="encoder")
        ours = clock.call(lambda: job(model, data, inputs.out()))
        one_pass = clock.call(torch.no_grad()(partial(module, torch.rand(1, 3, *TINY))))
        return ours, Cost(clock.call(partial(plain.read, data)).seconds + count * DRAWS * one_pass.seconds)

    return measure


def _train(model: denseuq.Predictor, data: object, out: object) -> None:
    settings = {"training.min_steps": 1}
    denseuq.train(data, task="binary", method="md", out=out, module=own_module, size=64, epochs=1, settings=settings)


def compare(inputs: Inputs, clock: Clock, count: int) -> Costs:
    folder = inputs.scenes(count)
    models = {name: folder / name for name in ("maps", "pictures")}
    ours = clock.call(lambda: denseuq.compare(models, folder / "data", out=inputs.out(), task="binary"))
    return ours, clock.call(partial(plain.read, folder))


def decompose(inputs: Inputs, clock: Clock, side: int) -> Costs:
    samples = scene(0, (side, side), draws=10)[2]

    def entropy(p: np.ndarray) -> np.ndarray:
        return -p * np.log2(p) - (1 - p) * np.log2(1 - p)

    ours = clock.call(partial(denseuq.decompose, samples, draw_axes=1))
    return ours, clock.call(lambda: entropy(samples.mean(0)) - entropy(samples).mean(0))


def evaluator(inputs: Inputs, clock: Clock, side: int) -> Costs:
    pairs = maps_and_masks(8, (side, side))
    probabilities = torch.from_numpy(np.stack([maps.mean for maps, _ in pairs]))
    masks = torch.from_numpy(np.stack([mask for _, mask in pairs])).long()

    def scored(*metrics: object) -> None:
        for metric in metrics:
            metric.reset()
            for _ in range(25):
                metric.update(probabilities, masks)
            metric.compute()

    ours = clock.call(partial(scored, denseuq.Evaluator("binary", scores=["dice", "ece"])))
    if not find_spec("torchmetrics"):
        return ours, None
    from torchmetrics.classification import BinaryCalibrationError, BinaryF1Score

    dice = BinaryF1Score(multidim_average="samplewise", validate_args=False)
    return ours, clock.call(partial(scored, dice, BinaryCalibrationError(plain.BINS, validate_args=False)))


def on_pairs(job: Callable[..., object]) -> Callable[[Inputs, Clock, int], Costs]:
    """Return the measure of a job that takes maps and their masks, beside sorting each prediction."""

    def measure(inputs: Inputs, clock: Clock, count: int) -> Costs:
        pairs = maps_and_masks(count)
        return clock.call(partial(job, pairs)), clock.call(lambda: [np.sort(maps.mean, None) for maps, _ in pairs])

    return measure


def apply(inputs: Inputs, clock: Clock, side: int) -> Costs:
    guarantee = denseuq.conformalize(maps_and_masks(20), task="binary", alpha=0.1)
    maps = maps_of(side)
    return clock.call(partial(guarantee.apply, maps)), clock.call(lambda: maps.mean >= guarantee.threshold)


def save_and_load(inputs: Inputs, clock: Clock, side: int) -> Costs:
    maps = maps_of(side)
    path = inputs.out("maps.npz")

    def ours() -> None:
        maps.save(path)
        denseuq.Maps.load(path)

    def in_numpy() -> None:
        np.savez_compressed(path, *(getattr(maps, name) for name in ("mean", "total", "aleatoric", "epistemic")))
        plain.read(path.parent)

    return clock.call(ours), clock.call(in_numpy)


def level_sets(inputs: Inputs, clock: Clock, side: int) -> Costs:
    maps = maps_of(side)
    levels = np.linspace(0, 1, 16, dtype=np.float32)[:, None, None]
    return clock.call(partial(maps.draws, 16)), clock.call(lambda: maps.mean > levels)


def plot(inputs: Inputs, clock: Clock, side: int) -> Costs:
    maps = maps_of(side)
    path = inputs.out("panel.png")
    return clock.call(lambda: maps.plot().savefig(path)), None


def _with_a_module(name: str, job: Callable[..., object]) -> Row:
    return Row(name, f"`{name}()`, a small module", with_a_module(job), FEW_AND_MANY, "{} and {} of 64x64", PASSES)


def _on_pairs(name: str, job: Callable[..., object]) -> Row:
    return Row(name, f"`{name}()`", on_pairs(job), FEW_AND_MANY, MASKS, "Sorting each prediction")


ROWS = [
    Row("denseuq.load", "`denseuq.load()`", load, [False, True], "`demo` and `salient`", ""),
    Row("model.predict", "`model.predict()`, `salient`", predict, [1, 20], "{} and {} photographs", ENCODER),
    Row("model.draws", "`model.draws()`, `salient`", draws, [1, 256], "{} and {} answers", "One pass of the encoder"),
    Row("denseuq.wrap", "`denseuq.wrap().predict()`, with a trunk", wrap, [64, 512], SQUARES, PEER),
    Row("denseuq.sample", "`denseuq.sample()`", sample, [64, 512], SQUARES, PEER),
    _with_a_module("model.calibrate", lambda model, data, _: model.calibrate(data)),
    _with_a_module("model.conformalize", lambda model, data, _: model.conformalize(data, alpha=0.1)),
    _with_a_module("model.review", lambda model, data, out: model.review(plain.files_in(data / "images"), out)),
    _with_a_module("denseuq.train", _train),
    Row("denseuq.compare", "`denseuq.compare()`, two folders", compare, FEW_AND_MANY, MASKS, READING),
    Row("denseuq.decompose", "`denseuq.decompose()`, ten draws", decompose, SIDES, SQUARES, "NumPy"),
    Row("Evaluator", "`Evaluator`, Dice and ECE of 200 masks", evaluator, [64, 256], SQUARES, "torchmetrics"),
    _on_pairs("denseuq.score", lambda pairs: denseuq.score(pairs, task="binary")),
    _on_pairs("denseuq.conformalize", lambda pairs: denseuq.conformalize(pairs, task="binary", alpha=0.1)),
    Row("guarantee.apply", "`guarantee.apply()`", apply, SIDES, SQUARES, "One threshold"),
    Row("maps.save", "`maps.save()` and `Maps.load()`", save_and_load, SIDES, SQUARES, "`numpy.savez_compressed`"),
    Row("maps.draws", "`maps.draws()`", level_sets, SIDES, SQUARES, "Sixteen thresholds"),
    Row("maps.plot", "`maps.plot()`, saved", plot, SIDES, SQUARES, ""),
]
