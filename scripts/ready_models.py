"""Fit a ready model's bounds, and measure what its card says of them and of novelty.

    python scripts/ready_models.py salient data/DUTS-TE

The folder is the model's test set. Some of its images fit the bounds, which are stored in the package, and others
check them. No image does both.
"""

import io
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

import denseuq
from denseuq.data.corruptions import corrupted
from denseuq.data.folder import open_folder
from denseuq.data.images import resize
from denseuq.data.pairs import shuffled
from denseuq.data.splits import TRAINING
from denseuq.engine.description import MODELS
from denseuq.guarantees.guarantee import READY

MOST_IMAGES, MOST_FITTED, CHANGED = 1200, 400, 40
ALPHA = 0.1
FITTED_SIZE = (400, 400)
HOLDS_FOR = {
    "salient": "photographs like those of DUTS-TE, which show everyday scenes with a clear main object",
    "camouflaged": "photographs like those of CAMO, each of which shows a camouflaged animal or person",
}

Change = Callable[[np.ndarray], np.ndarray]


def rescaled(image: np.ndarray, factor: float) -> np.ndarray:
    """Return an image or a mask with each side multiplied by the factor."""
    return resize(image, (round(factor * image.shape[0]), round(factor * image.shape[1])), nearest=image.ndim == 2)


def saved_again(image: np.ndarray) -> np.ndarray:
    """Return the image after it was shrunk a little and saved with Pillow's usual JPEG quality."""
    file = io.BytesIO()
    Image.fromarray(rescaled(image, 0.8)).save(file, "JPEG", quality=75)
    return np.asarray(Image.open(file))


def ruined(image: np.ndarray, kind: str, strength: float, size: tuple[int, ...]) -> np.ndarray:
    """Return the image at the network's size under a corruption, as the experiment on shift makes it."""
    return corrupted(resize(image, size), kind, strength, seed=0)


def examples(model: denseuq.Predictor, folder: Path) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the images that the model has not seen, with their targets, in a fixed random order."""
    data = open_folder(folder, model.of_task.targets, TRAINING, MOST_IMAGES)
    read = {pair.name: (picture, target) for pair, picture, target in data.read(1)}
    for picture, target in map(read.get, shuffled(read, "ready models")):
        if not model.has_seen(picture):
            yield picture.pixels, target.values[0]


def fit_bounds(name: str, model: denseuq.Predictor, pairs: list[tuple[np.ndarray, np.ndarray]]) -> list[float]:
    """Store the model's guarantees, and return the novelty of each image.

    All images get one size, so that the constant of a size's interval is a share of any image.
    """
    predicted = [
        (model.predict(resize(image, FITTED_SIZE)), resize(mask, FITTED_SIZE, nearest=True) > 128)
        for image, mask in pairs
    ]
    for of in "size", "dice":
        guarantee = denseuq.conformalize(predicted, task=model.of_task.name, alpha=ALPHA, of=of)
        changes = {"holds_for": HOLDS_FOR[name]}
        if of == "size":
            changes["rules"] = {
                number: rule.relative_to(np.prod(FITTED_SIZE)) for number, rule in guarantee.rules.items()
            }
        guarantee.model_copy(update=changes).save(MODELS / name / READY / f"{of}.json")
    return [maps.image_novelty for maps, _ in predicted]


def check_bounds(name: str, model: denseuq.Predictor, pairs: list[tuple[np.ndarray, np.ndarray]]) -> list[float]:
    """Print how the stored guarantees do on these images, and return the novelty of each."""
    kinds = "size", "dice"
    scores = ["size_coverage", "size_width", "size_width_control_constant"]
    scores += ["dice_coverage", "dice_low", "dice_low_control_constant"]
    evaluator = denseuq.Evaluator(model.of_task.name, scores=scores, guarantee=[f"{name}/{of}" for of in kinds])
    novelties = []
    for image, mask in pairs:
        maps = model.predict(image)
        evaluator.update(maps, mask > 128)
        novelties.append(maps.image_novelty)
    print({key: round(value, 3) for key, value in evaluator.compute().items()})
    return novelties


def check_changes(model: denseuq.Predictor, images: list[np.ndarray], clean: np.ndarray) -> None:
    """Print how many of the first few images are unfamiliar after each change, and its AUROC against all clean ones."""
    changes: dict[str, Change] = {"halved": partial(rescaled, factor=0.5), "saved again": saved_again}
    for kind, strength in ("blur", 0.025), ("noise", 0.25), ("jpeg", 4):
        changes[kind] = partial(ruined, kind=kind, strength=strength, size=model.settings.network.size)
    print(f"unfamiliar: {(clean > 1).sum()} of {len(clean)}, and {(clean[:CHANGED] > 1).sum()} of the first {CHANGED}")
    for name, change in changes.items():
        found = np.array([model.predict(change(image)).image_novelty for image in images[:CHANGED]])
        print(f"{name}: {(found > 1).sum()} unfamiliar, AUROC {(found[:, None] > clean).mean():.3f}")


def main(name: str, folder: str) -> None:
    """Fit and check one model."""
    warnings.filterwarnings("ignore", "this guarantee holds only for")
    model = denseuq.load(name)
    pairs = list(examples(model, Path(folder)))
    if name in HOLDS_FOR:
        fitted = min(MOST_FITTED, len(pairs) // 2)
        of_the_fitted = fit_bounds(name, model, pairs[:fitted])
        pairs = pairs[fitted:]
        print(f"fitted on {fitted} images; on the {len(pairs)} others, and on {CHANGED} at three times their size:")
        novelties = check_bounds(name, model, pairs) + of_the_fitted
        check_bounds(name, model, [(rescaled(image, 3), rescaled(mask, 3)) for image, mask in pairs[:CHANGED]])
    else:
        novelties = [model.predict(image).image_novelty for image, _ in pairs]
    check_changes(model, [image for image, _ in pairs], np.array(novelties))


if __name__ == "__main__":
    main(*sys.argv[1:])
