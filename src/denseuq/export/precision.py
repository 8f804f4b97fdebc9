"""Whether a run predicts in int8 or in float32.

A run's `{FILE}` holds the outcome of its check in int8.
"""

from pathlib import Path

from denseuq.config.method import PluginWeights
from denseuq.config.run import RunSettings
from denseuq.config.section import Section
from denseuq.engine.description import model_name, read_description
from denseuq.errors import InputError, unknown

FORMAT, VERSION, FILE = "denseuq-precision", 1, "precision.json"
PRECISIONS = ("auto", "float32", "int8")
LARGEST_CHANGE, LEAST_CORRELATION = 0.003, 0.98


class Int8Check(Section):
    """int8 beside float32, on a run's validation images."""

    model: str
    """The name of the model that was checked."""
    images: int
    """The number of validation images."""
    accuracy_change: float
    """What int8 changes in the accuracy."""
    rank_correlations: dict[str, float]
    """That of each map with its float32 form, as a mean over the images."""

    @property
    def passed(self) -> bool:
        is_alike = all(value > LEAST_CORRELATION for value in self.rank_correlations.values())
        return is_alike and abs(self.accuracy_change) <= LARGEST_CHANGE

    def save(self, run: Path) -> None:
        self.store(run / FILE, FORMAT, VERSION)


def why_not_exportable(settings: RunSettings) -> str | None:
    if settings.method.predicts_with_gradients:
        return f"{settings.method_name} takes Langevin steps to predict, and ONNX computes no gradients"
    if settings.network.scans:
        return "it was trained on scans or rasters, and an ONNX file takes photographs"
    return None


def why_not_int8(settings: RunSettings) -> str | None:
    if not settings.network.frozen or not settings.network.size:
        return "int8 is for a frozen encoder that takes whole images at one size"
    if isinstance(settings.method.weights, PluginWeights):
        return "int8 is not for a plugin, since the model that is kept would miss an edit to it"
    return why_not_exportable(settings)


def is_int8(run: Path, precision: str) -> bool:
    """Return whether the run predicts in int8, which under `auto` it does only if its check has passed."""
    if precision not in PRECISIONS:
        raise unknown("precision", precision, PRECISIONS)
    if precision == "int8" and (reason := why_not_int8(read_description(run).settings)):
        raise InputError(f"{run}: {reason}; leave the precision out")
    if precision != "auto" or not (run / FILE).exists():
        return precision == "int8"
    check = Int8Check.read_stored(run / FILE, FORMAT, VERSION)
    return check.passed and check.model == model_name(run)
