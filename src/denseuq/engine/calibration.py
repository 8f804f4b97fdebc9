"""Fitting a finished run's calibrators, on the images that were held out of its training."""

from pathlib import Path
from typing import Any

import numpy as np

from denseuq.calibration.fitting import fit_calibrators, sample_pixels
from denseuq.calibration.stored import Calibration, read_calibration
from denseuq.config.run import REGRESSIONS
from denseuq.data.prepared import subset
from denseuq.engine.batches import Dataset
from denseuq.engine.device import Device
from denseuq.engine.runs import load_model, read_description
from denseuq.engine.sampling import sample_dataset
from denseuq.metrics.pooling import best_score
from denseuq.metrics.statistics import collect
from denseuq.tasks import ScoringOptions, scoring_of
from denseuq.uncertainty.maps import planes_of

FILE = "calibration.json"
IMAGES = 200
QUANTILE, VARIANCES_PER_IMAGE = 0.95, 5000


def calibrate(run: Path, data: Dataset, device: Device, out: Path) -> None:
    """Without validation images it fits only PAvPU's scale, which judges nothing by the targets."""
    description, names = read_description(run), data.prepared.names
    settings, held_out = description.settings, description.validation_names
    regression, scoring = settings.task in REGRESSIONS, scoring_of(settings.task)
    known = set(held_out or (names if regression else ()))
    indices = subset(names, [index for index, name in enumerate(names) if name in known], IMAGES, "calibration")
    rng, samples, measured = np.random.default_rng(0), list[Any](), []
    sampled = sample_dataset(load_model(run), data, indices, device, settings.seed)
    for index, moments in zip(indices, sampled, strict=True):
        planes, target = planes_of(moments.decompose()), data.prepared[index]["target"]
        measured.append((names[index], scoring.measure_image(names[index], planes, target, None, ScoringOptions(brief=True))))
        samples.append(_variances(planes, target, rng) if regression else sample_pixels(planes, target > 128, rng))

    fitted: dict[str, Any] = {"run_id": description.run_id}
    if regression:
        fitted["variance_scale"] = float(np.quantile(np.concatenate(samples), QUANTILE))
    if held_out:
        statistics = collect(measured)
        fitted["review_score"] = best_score(statistics.columns, statistics.columns[scoring.ACCURACY])
        if regression:  # the factor of least Gaussian NLL
            fitted["variance_factor"] = statistics.scores(scoring.summarise).get("squared_z") or None
        else:
            fitted |= fit_calibrators(samples)
    Calibration(**fitted).save(out)


def _variances(planes: dict[str, np.ndarray], target: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    # Where depth is missing, as in the sky, the variance was never trained and is never scored.
    known = planes["total"][target > 0] if target.ndim == 2 and target.any() else planes["total"].ravel()
    return rng.choice(known, min(known.size, VARIANCES_PER_IMAGE), replace=False)


def calibration_of(run: Path) -> Calibration:
    """It lies in the run's folder or, in a study, where another job writes it, beside that folder."""
    folder = run.resolve()
    found = (read_calibration(p) for p in (folder / FILE, folder.with_name(f"{folder.name}.{FILE}")) if p.exists())
    return next((each for each in found if each.run_id == read_description(run).run_id), Calibration())
