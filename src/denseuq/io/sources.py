"""What a prediction's file says of the image and the model that it came from."""

import hashlib
import json
import os
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from PIL import Image

from denseuq.errors import InputError
from denseuq.files import sha256_of
from denseuq.tasks.registry import task_of
from denseuq.uncertainty.maps import UNNAMED, PredictionSource
from denseuq.work import grouped

IMAGE_NOTE, MODEL_NOTE = "denseuq source", "denseuq model"
SCANS_NOTE = "scans"  # in an .npz: a digest of each volume or raster that was written with it, by its place
LEFT_OUT_NOTE = "left_out"  # in an .npz: the maps that were not zero, and that `--maps` did not name
JSON_NOTES = {"seen": "denseuq seen", "class_names": "denseuq classes"}
AS_PICTURES = ", as pictures"
# A mask's expected Dice and its intervals read that map, so without it they are another model's.
WITHOUT_EPISTEMIC = ", without its epistemic map"
FROM_PROBABILITIES_ALONE = (
    "--maps left out `epistemic`, so the expected Dice and the intervals rest on the probabilities alone, unlike "
    "review.csv. To use that map, name it in --maps"
)


def header_of(source: PredictionSource) -> dict[str, object]:
    """Return what the header of an .npz stores of a prediction's source."""
    known = {"seen": source.has_seen, "unfamiliar": source.is_unfamiliar, "class_names": source.class_names}
    return {"model": source.model or UNNAMED} | {key: value for key, value in known.items() if value is not None}


def source_in(header: Mapping[str, Any]) -> PredictionSource:
    """Return the source that such a header describes."""
    model = str(header.get("model", UNNAMED))
    if "epistemic" in header.get(LEFT_OUT_NOTE, ()) and task_of(header["task"]).likelihood == "bernoulli":
        model += WITHOUT_EPISTEMIC
    class_names = tuple(map(str, header.get("class_names") or ())) or None
    return PredictionSource(
        None if model == UNNAMED else model, header.get("seen"), header.get("unfamiliar"), class_names
    )


def notes_of(source: PredictionSource, image: Path) -> dict[str, str]:
    """Return the text that a prediction's PNG stores of its source and its image."""
    header = header_of(source)
    notes = {note: json.dumps(header[key]) for key, note in JSON_NOTES.items() if key in header}
    return {IMAGE_NOTE: " ".join(_hashes_of(image)), MODEL_NOTE: str(header["model"]), **notes}


def source_of(prediction: Path) -> PredictionSource:
    """Return the source that a file names. Another program's file names none.

    A picture is rounded, and may hold the mask in place of the probability, so it counts as another model's.
    """
    try:
        if prediction.suffix.lower() == ".npz":
            return source_in(_notes_in(prediction))
        notes = _notes_in(prediction)
        header = {key: json.loads(notes[note]) for key, note in JSON_NOTES.items() if note in notes}
        source = source_in(header | {"model": notes[MODEL_NOTE]})
    except (ValueError, LookupError, TypeError, AttributeError):
        return PredictionSource()
    return source._replace(model=source.model and source.model + AS_PICTURES)


def class_names_in(predictions: Iterable[Path]) -> tuple[str, ...] | None:
    """Return the names that these predictions give their classes, or raise if two of them differ in those."""
    by_names = grouped(predictions, lambda path: source_of(path).class_names)
    named = {names: files[0] for names, files in by_names.items() if names}
    if len(named) > 1:
        first, second, *_ = named.values()
        raise InputError(f"{first} and {second} have different classes; give each model a folder of its own")
    return next(iter(named), None)


class ModelCounter:
    """This counter sorts predictions by their model, to notice a mixture or a map that is missed."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}
        self._examples: dict[str, object] = {}

    def add(self, source: PredictionSource, place: object) -> None:
        model = (source.model or UNNAMED).removesuffix(AS_PICTURES)
        self._counts[model] = self._counts.get(model, 0) + 1
        self._examples.setdefault(model, place)

    def warnings(self) -> list[str]:
        lacks_a_map = any(model.endswith(WITHOUT_EPISTEMIC) for model in self._counts)
        return self._of_a_mixture() + ([FROM_PROBABILITIES_ALONE] if lacks_a_map else [])

    def _of_a_mixture(self) -> list[str]:
        if len(self._counts) < 2:
            return []
        parts = [f"{count} by {model}, such as {self._examples[model]}" for model, count in self._counts.items()]
        listed = "; ".join(parts[:3]) + ("; and more" if len(parts) > 3 else "")
        return [
            f"these predictions are a mixture from {len(parts)} models: {listed}. Give each model a folder of its own"
        ]


def is_our_picture(file: Path) -> bool:
    """Return whether `denseuq predict` wrote this picture."""
    return IMAGE_NOTE in _notes_in(file)


def is_prediction_of(file: Path, image: Path) -> bool:
    """Return whether a picture or an .npz is our prediction of an image that had this one's place or its content."""
    noted = str(_notes_in(file).get(IMAGE_NOTE, "")).split()
    return bool(noted and image.exists() and any(own in noted for own in _hashes_of(image)))


def digest_of_file(path: Path) -> str:
    return sha256_of(path)[:16]


def was_written_with(arrays: Path, scan: Path) -> bool:
    """Return whether a volume or a raster is still just as it was when it was written beside this .npz."""
    digests = _notes_in(arrays).get(SCANS_NOTE)
    place = scan.relative_to(arrays.parent).as_posix()
    return isinstance(digests, dict) and place in digests and scan.is_file() and digests[place] == digest_of_file(scan)


def _hashes_of(image: Path) -> Iterator[str]:
    yield hashlib.sha256(os.fsencode(image.resolve())).hexdigest()[:16]
    yield digest_of_file(image)


def _notes_in(file: Path) -> dict[str, Any]:
    """Return the header of an .npz, or the text that a picture carries. Any other file has none."""
    try:
        if file.suffix.lower() == ".npz":
            with zipfile.ZipFile(file) as archive:
                return dict(json.loads(archive.comment))
        with Image.open(file) as opened:
            return {str(key): note for key, note in opened.info.items() if isinstance(note, str)}
    except (OSError, zipfile.BadZipFile, ValueError, TypeError, Image.DecompressionBombError):
        return {}
