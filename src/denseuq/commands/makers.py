"""What a prediction's file says of the model that made it."""

import json
import logging
import zipfile
from collections.abc import Iterable
from pathlib import Path

from denseuq.commands.destination import notes_in
from denseuq.uncertainty.maps import UNNAMED, Maker
from denseuq.work import grouped

log = logging.getLogger(__name__)
MODEL, SEEN = "denseuq model", "denseuq seen"


def notes_of(maker: Maker) -> dict[str, str]:
    """For a PNG."""
    return {MODEL: maker.model or UNNAMED} | ({} if maker.has_seen is None else {SEEN: json.dumps(maker.has_seen)})


def maker_of(prediction: Path) -> Maker:
    """A picture is rounded, and may hold the mask in place of the probability, so it counts as another model's."""
    model, has_seen, is_unfamiliar = _noted_in(prediction)
    is_picture = prediction.suffix.lower() != ".npz"
    return Maker(model and model + ", as pictures" * is_picture, has_seen, is_unfamiliar)


def warn_of_a_mixture(predictions: Iterable[Path]) -> None:
    by_model = grouped(predictions, lambda path: _noted_in(path).model or UNNAMED)
    if len(by_model) > 1:
        parts = (f"{len(files)} by {model}, such as {files[0]}" for model, files in by_model.items())
        log.warning(
            "these predictions are a mixture from %d models: %s. Give each model a folder of its own",
            len(by_model),
            "; ".join(parts),
        )


def _noted_in(prediction: Path) -> Maker:
    if prediction.suffix.lower() != ".npz":
        notes = notes_in(prediction)
        return Maker(notes.get(MODEL), {"true": True, "false": False}.get(notes.get(SEEN, "")))
    try:
        with zipfile.ZipFile(prediction) as archive:
            header = json.loads(archive.comment)
        model = str(header["model"])
    except (OSError, zipfile.BadZipFile, ValueError, LookupError, TypeError):  # it is another program's
        return Maker()
    return Maker(None if model == UNNAMED else model, header.get("seen"), header.get("unfamiliar"))
