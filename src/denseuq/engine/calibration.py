"""Fitting a finished run's calibrators, on the images that were held out of its training."""

from pathlib import Path

import numpy as np

from denseuq.calibration.stored import Calibration, read_calibration
from denseuq.data.prepared import subset
from denseuq.engine.batches import Dataset
from denseuq.engine.device import Device
from denseuq.engine.runs import load_model, read_description
from denseuq.engine.sampling import sample_dataset
from denseuq.metrics.pooling import best_score
from denseuq.metrics.statistics import collect
from denseuq.tasks.scoring import ScoringOptions
from denseuq.uncertainty.maps import planes_of

FILE = "calibration.json"
IMAGES = 200


def calibrate(run: Path, data: Dataset, device: Device, out: Path) -> None:
    """Fit the run's calibrators to its validation images. Without any, a regression still gets PAvPU's scale."""
    description, names, model = read_description(run), data.prepared.names, load_model(run)
    held_out, scoring, calibrators = description.validation_names, model.task.scoring, model.task.calibrators
    known = set(held_out or (names if calibrators.without_validation else ()))
    indices = subset(names, [index for index, name in enumerate(names) if name in known], IMAGES, "calibration")
    rng, samples, measured = np.random.default_rng(0), [], []
    for index, moments in zip(indices, sample_dataset(model, data, indices, device, model.settings.seed), strict=True):
        name, planes, target = names[index], planes_of(moments.decompose()), data.target(index)
        if target.labelled.any():
            measured.append((name, scoring.measure(name, planes, target, None, ScoringOptions(brief=True))))
            each = [calibrators.sample(planes, annotator, rng) for annotator in target.each()]
            samples.append({key: np.concatenate([one[key] for one in each]) for key in each[0]})

    fitted, review_score = Calibration(), scoring.review_score
    if samples:
        statistics = collect(measured)
        fitted = calibrators.fit(samples, statistics.scores(scoring.summarise) if held_out else {})
        if held_out and review_score:
            review_score = best_score(statistics.columns, statistics.columns[scoring.accuracy]) or review_score
    fitted.model_copy(update={"run_id": description.run_id, "review_score": review_score}).save(out)


def calibration_of(run: Path) -> Calibration:
    """It lies in the run's folder or, in a study, where another job writes it, beside that folder."""
    folder = run.resolve()
    found = (read_calibration(p) for p in (folder / FILE, folder.with_name(f"{folder.name}.{FILE}")) if p.exists())
    return next((each for each in found if each.run_id == read_description(run).run_id), Calibration())
