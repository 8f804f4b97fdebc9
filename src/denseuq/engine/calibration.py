"""What is fitted to a finished run, on the images that were held out of its training."""

from pathlib import Path

import numpy as np

from denseuq.config.section import Section
from denseuq.data.pairs import pick
from denseuq.engine.batches import Dataset
from denseuq.engine.device import Device
from denseuq.engine.runs import load_model, read_description
from denseuq.engine.sampling import sample_dataset
from denseuq.errors import check_format
from denseuq.files import read_json, write_json

FORMAT, VERSION, FILE = "denseuq-calibration", 1, "calibration.json"
QUANTILE, IMAGES, PIXEL_STRIDE = 0.95, 32, 4


class Calibration(Section):
    run_id: str | None = None
    # The variance that PAvPU takes as wholly uncertain. Entropies already lie between 0 and 1.
    variance_scale: float | None = None


def calibrate(run: Path, data: Dataset, device: Device, out: Path) -> None:
    description, names = read_description(run), data.prepared.names
    chosen = pick(description.validation_names or names, IMAGES, "scale")
    indices = [index for index, name in enumerate(names) if name in chosen]
    sampled = sample_dataset(load_model(run), data, indices, device, description.settings.seed)
    variances = []
    for index, moments in zip(indices, sampled, strict=True):
        target, total = (
            a[::PIXEL_STRIDE, ::PIXEL_STRIDE] for a in (data.prepared[index]["target"], moments.decompose().total)
        )
        # Where depth is missing, as in the sky, the variance was never trained and is never scored.
        variances.append(total[target > 0] if target.ndim == 2 and target.any() else total.ravel())
    fitted = Calibration(
        run_id=description.run_id, variance_scale=float(np.quantile(np.concatenate(variances), QUANTILE))
    )
    write_json(out, {"format": FORMAT, "version": VERSION, **fitted.plain()})


def read_calibration(path: Path) -> Calibration:
    values = read_json(path)
    check_format(path, values, FORMAT, VERSION)
    return Calibration.read({key: value for key, value in values.items() if key not in ("format", "version")}, path)


def calibration_of(run: Path) -> Calibration:
    """It lies in the run's folder or, in a study, where another job writes it, beside that folder."""
    folder = run.resolve()
    found = (read_calibration(p) for p in (folder / FILE, folder.with_name(f"{folder.name}.{FILE}")) if p.exists())
    return next((each for each in found if each.run_id == read_description(run).run_id), Calibration())
