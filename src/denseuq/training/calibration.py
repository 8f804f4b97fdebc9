"""Fitting a finished run's calibrators, on the images that were held out of its training."""

from pathlib import Path

from denseuq.data.prepared import subset
from denseuq.engine.batches import Dataset
from denseuq.engine.description import model_name, read_description
from denseuq.engine.device import Device
from denseuq.engine.runs import load_model
from denseuq.engine.sampling import sample_dataset
from denseuq.evaluation.calibrating import IMAGES, fit_calibration
from denseuq.methods.modules.building import GivenModule
from denseuq.uncertainty.maps import planes_of


def calibrate(run: Path, data: Dataset, device: Device, out: Path, module: GivenModule | None = None) -> None:
    """Fit the run's calibrators to its validation images. Without any, a regression still gets PAvPU's scale."""
    description = read_description(run)
    names = data.prepared.names
    model = load_model(run, module)
    held_out = description.validation_names
    known = set(held_out or (names if model.task.calibrators.without_validation else ()))
    indices = subset(names, [index for index, name in enumerate(names) if name in known], IMAGES, "calibration")
    sampled = zip(indices, sample_dataset(model, data, indices, device, model.settings.seed), strict=True)
    examples = ((names[index], planes_of(moments.decompose()), data.target(index)) for index, moments in sampled)
    fitted = fit_calibration(model.task, examples, held_out=bool(held_out))
    fitted.model_copy(update={"run_id": description.run_id, "model": model_name(run)}).save(out)
