"""What a prediction's file says of the model that made it."""

import json
import logging
import zipfile
from collections.abc import Iterable
from pathlib import Path

from denseuq.errors import InputError
from denseuq.io.destination import notes_in
from denseuq.uncertainty.maps import UNNAMED, PredictionSource
from denseuq.work import grouped

log = logging.getLogger(__name__)
MODEL, SEEN, CLASSES = "denseuq model", "denseuq seen", "denseuq classes"


def notes_of(maker: PredictionSource) -> dict[str, str]:
    """Return what a prediction's PNG stores of its model."""
    known = {SEEN: maker.has_seen, CLASSES: maker.class_names}
    return {MODEL: maker.model or UNNAMED} | {key: json.dumps(note) for key, note in known.items() if note is not None}


def maker_of(prediction: Path) -> PredictionSource:
    """A picture is rounded, and may hold the mask in place of the probability, so it counts as another model's."""
    maker = _noted_in(prediction)
    if maker.model and prediction.suffix.lower() != ".npz":
        return maker._replace(model=f"{maker.model}, as pictures")
    return maker


def class_names_in(predictions: Iterable[Path]) -> tuple[str, ...] | None:
    """Return the names that these predictions give their classes, or raise if two of them differ in those."""
    by_names = grouped(predictions, lambda path: _noted_in(path).class_names)
    named = {names: files[0] for names, files in by_names.items() if names}
    if len(named) > 1:
        first, second, *_ = named.values()
        raise InputError(f"{first} and {second} have different classes; give each model a folder of its own")
    return next(iter(named), None)


def warn_of_a_mixture(predictions: Iterable[Path]) -> None:
    by_model = grouped(predictions, lambda path: _noted_in(path).model or UNNAMED)
    if len(by_model) > 1:
        parts = (f"{len(files)} by {model}, such as {files[0]}" for model, files in by_model.items())
        log.warning(
            "these predictions are a mixture from %d models: %s. Give each model a folder of its own",
            len(by_model),
            "; ".join(parts),
        )


def _noted_in(prediction: Path) -> PredictionSource:
    try:
        if prediction.suffix.lower() == ".npz":
            with zipfile.ZipFile(prediction) as archive:
                header = json.loads(archive.comment)
        else:
            notes = notes_in(prediction)
            header = {"model": notes[MODEL], "seen": json.loads(notes.get(SEEN, "null"))}
            header["class_names"] = json.loads(notes.get(CLASSES, "null"))
        model = str(header["model"])
        class_names = tuple(map(str, header.get("class_names") or ())) or None
    except (OSError, zipfile.BadZipFile, ValueError, LookupError, TypeError):  # it is another program's
        return PredictionSource()
    return PredictionSource(
        None if model == UNNAMED else model, header.get("seen"), header.get("unfamiliar"), class_names
    )
