"""Which model wrote a prediction, so that a folder which holds those of several is named as such."""

import json
import logging
import zipfile
from collections.abc import Iterable
from pathlib import Path

from denseuq.commands.destination import notes_in
from denseuq.report.results import grouped

log = logging.getLogger(__name__)
NOTE = "denseuq model"


def warn_of_a_mixture(predictions: Iterable[Path]) -> None:
    by_model = grouped(predictions, _model_of)
    if len(by_model) > 1:
        parts = (f"{len(files)} by {model}, such as {files[0]}" for model, files in by_model.items())
        log.warning("these predictions are a mixture from %d models: %s", len(by_model), "; ".join(parts))


def _model_of(prediction: Path) -> str:
    unnamed = "an unnamed model"
    if prediction.suffix.lower() != ".npz":
        return notes_in(prediction).get(NOTE, unnamed)
    try:
        with zipfile.ZipFile(prediction) as archive:
            return str(json.loads(archive.comment)["model"])
    except (OSError, zipfile.BadZipFile, ValueError, LookupError, TypeError):  # it is another program's
        return unnamed
