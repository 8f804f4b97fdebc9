"""A layer is what the viewer lays over an image: classes, values or another picture. It is packed here."""

import base64
import io
import math
import zlib
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from PIL import Image

from denseuq.data.target import Target
from denseuq.metrics.uncertainty_scores import MAPS
from denseuq.planes import pixelwise
from denseuq.report.alternatives import class_level_sets
from denseuq.report.frames import Frame
from denseuq.report.scales import in_shown_unit
from denseuq.tasks.numbering import holds_class_numbers
from denseuq.tasks.task import Task
from denseuq.uncertainty.level_sets import level_sets
from denseuq.uncertainty.maps import Planes, class_entropy_bits, entropy_bits, prediction_in, probability_of

ALTERNATIVES = 4
FEWEST_LEVELS = 300  # between 0 and a layer's largest value, and fewer than ten times as many
MISSING = 2**16 - 1  # the level of a pixel without data or without a label
LARGEST_LOSSLESS = 2**14  # pixels. A small image is seen much enlarged, where JPEG's blocks would look like structure
SAMPLED = 2**12  # the values that a colour scale is fitted to


class Layer(NamedTuple):
    # A map has one scale in all cases, a share runs from 0 to 1, and a quantity has the case's own range.
    kind: Literal["classes", "count", "map", "share", "quantity", "picture"]
    values: np.ndarray
    known: np.ndarray | None = None  # where it has values, unless that is everywhere


def predicted_layers(task: Task, planes: Planes, valid: np.ndarray | None = None) -> dict[str, Layer]:
    """Return the prediction, any probability and each map. Maps that are 0, or that repeat the total, are left out."""
    mean = planes["mean"]
    layers = {"prediction": _answer(task, prediction_in(planes))}
    maps = {name: planes[name] for name in MAPS if name in planes}
    if task.likelihood != "gaussian" and has_probabilities(task, mean):
        is_mask = task.channels == 1
        classes = layers["prediction"].values
        layers["probability"] = Layer("share", mean if is_mask else pixelwise(probability_of, classes, mean))
        if "total" not in maps:
            maps = {"total": pixelwise(entropy_bits, mean.clip(0, 1)) if is_mask else class_entropy_bits(mean)} | maps
    for name, plane in maps.items():
        if plane.any() and (name == "total" or not np.array_equal(plane, maps.get("total", ()))):
            is_of_each_colour = layers["prediction"].kind == "picture" and plane.shape == mean.shape
            layers[name] = Layer(
                "map", in_shown_unit(name, plane.mean(-1) if is_of_each_colour else plane, task.scoring)
            )
    return {name: layer._replace(known=valid) for name, layer in layers.items()}


def has_probabilities(task: Task, mean: np.ndarray) -> bool:
    """Return whether a prediction of masks or classes holds more than hard labels."""
    if task.channels > 1:
        return not holds_class_numbers(mean)
    return bool(((mean > 0) & (mean < 1)).any())


def _answer(task: Task, values: np.ndarray) -> Layer:
    """Return the layer of a prediction, or of any other whole answer."""
    if (classes := task.scoring.segments(values)) is not None:
        return Layer("classes", classes)
    if task.channels == 1:
        return Layer("quantity", values)
    return Layer("picture", task.scoring.to_display(values, values))


def set_layers(task: Task, sets: Planes, valid: np.ndarray | None) -> dict[str, Layer]:
    """Return the layers of a guarantee's set or interval. Of a set of classes, the number at each pixel is shown."""
    layers = {f"{end} bound": _answer(task, sets[end]) for end in ("lower", "upper") if end in sets}
    if "covered" in sets and task.channels == 1:
        layers["guaranteed set"] = Layer("classes", sets["covered"])
    elif "covered" in sets:
        layers["classes in the set"] = Layer("count", sets["covered"].sum(-1, np.uint16))
    return {name: layer._replace(known=valid) for name, layer in layers.items()}


def alternative_layers(
    task: Task, mean: np.ndarray, layers: dict[str, Layer], samples: np.ndarray | None
) -> dict[str, Layer]:
    """Return a few whole answers: the first stored samples, or else the level sets of any probability in `layers`."""
    if samples is not None:
        answers = [_answer(task, one) for one in samples[:ALTERNATIVES]]
    elif "probability" in layers:
        answers = [Layer("classes", one) for one in _level_sets(task, mean)]
    else:
        answers = []
    known = layers["prediction"].known
    return {f"alternative {number}": one._replace(known=known) for number, one in enumerate(answers, 1)}


def _level_sets(task: Task, mean: np.ndarray) -> list[np.ndarray]:
    """Return the level sets, from the one with the least foreground to that with the most."""
    if task.channels == 1:
        return sorted(level_sets([mean], task.likelihood, ALTERNATIVES), key=np.count_nonzero)
    return sorted(class_level_sets(mean, task.scoring, ALTERNATIVES), key=np.count_nonzero)


def true_layers(task: Task, target: Target, annotators: Sequence[str] = ()) -> dict[str, Layer]:
    """Return the truth, or each annotator's if there are several or they have names."""
    layers = {}
    for number, (values, labelled) in enumerate(zip(target.values, target.labelled, strict=True), 1):
        is_classes = task.likelihood != "gaussian"
        layer = Layer("classes", task.targets.classes_of(values)) if is_classes else _answer(task, values)
        name = f"truth {number}" if target.annotators > 1 else "truth"
        name = f"truth of {annotators[number - 1]}" if annotators else name
        layers[name] = layer._replace(known=None if labelled.all() else labelled)
    return layers


def described(layer: Layer) -> dict[str, Any]:
    """Return a layer's kind and, for a colour scale, a range that holds nearly all of its values."""
    description: dict[str, Any] = {"kind": layer.kind}
    if layer.kind in ("map", "quantity"):
        fits = layer.known is not None and layer.known.shape == layer.values.shape
        values = layer.values[layer.known] if fits else layer.values
        sample = np.sort(values.flat[:: max(values.size // SAMPLED, 1) | 1])
        sample = sample[sample > 0] if layer.kind == "quantity" else sample  # a depth of 0 is missing
        tail = len(sample) // (1000 if layer.kind == "map" else 100)
        description["range"] = [float(f"{end:.3g}") for end in sample[[tail, -1 - tail]]] if len(sample) else [0, 0]
    return description


def packed(layer: Layer, frame: Frame, chunk: slice) -> dict[str, Any]:
    """Return one chunk of a layer as viewer.js reads it. Values are rounded to the decimals that it prints."""
    if layer.kind == "picture":
        return {"picture": picture_address(layer.values, frame, chunk)}
    values = frame.cut(layer.values, chunk)
    known = None if layer.known is None else frame.cut(layer.known, chunk)
    decimals = 0
    if layer.kind not in ("classes", "count"):
        largest = 1 if layer.kind == "share" else float(values.max(initial=0, where=True if known is None else known))
        decimals = math.ceil(math.log10(FEWEST_LEVELS / max(largest, 1e-12)))
        values = np.rint(values * np.float32(10.0**decimals)).clip(0, MISSING - 1)
    levels = values.astype("<u2", order="C")
    if known is not None:
        levels[~known] = MISSING
    return {"levels": _deflated(levels.ravel()), "decimals": decimals}


def _deflated(levels: np.ndarray) -> str:
    """Deflate each level's difference from the one before, plus 128, with all low bytes before all high ones."""
    steps = levels + np.uint16(128)
    steps[1:] -= levels[:-1]
    deflater = zlib.compressobj(1, strategy=zlib.Z_RLE)
    content = deflater.compress(steps.astype(np.uint8).tobytes() + (steps >> 8).astype(np.uint8).tobytes())
    return base64.b64encode(content + deflater.flush()).decode()


def picture_address(pixels: np.ndarray, frame: Frame, chunk: slice) -> str:
    """Return one chunk of an RGB picture as a data address. Volumes are grey, and lose nothing."""
    file = io.BytesIO()
    is_volume = len(frame.size) == 3
    picture = Image.fromarray(frame.cut_picture(pixels[..., 0] if is_volume else pixels, chunk))
    if is_volume or picture.width * picture.height <= LARGEST_LOSSLESS:
        picture.save(file, "PNG", compress_level=1)
        return data_address(file.getvalue(), "png")
    picture.save(file, "JPEG", quality=90)
    return data_address(file.getvalue(), "jpeg")


def data_address(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
