"""Fitting a finished run's calibrators, on the images that were held out of its training."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from denseuq.calibration.stored import Calibration
from denseuq.data.prepared import subset
from denseuq.data.target import Target
from denseuq.engine.batches import Dataset
from denseuq.engine.description import model_name, read_description
from denseuq.engine.device import Device
from denseuq.engine.runs import load_model
from denseuq.engine.sampling import sample_dataset
from denseuq.methods.modules.building import GivenModule
from denseuq.metrics.pooling import best_score
from denseuq.metrics.statistics import collect
from denseuq.tasks.scoring import ScoringOptions
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import Planes, planes_of

IMAGES = 200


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


def fit_calibration(task: Task, examples: Iterable[tuple[str, Planes, Target]], *, held_out: bool) -> Calibration:
    """Fit the calibrators to each image's name, maps and target, which has the maps' size."""
    scoring = task.scoring
    calibrators = task.calibrators
    rng = np.random.default_rng(0)
    samples = []
    measured = []
    for name, planes, target in examples:
        if target.labelled.any() and planes["total"].any():
            measured.append((name, scoring.measure(name, planes, target, None, ScoringOptions(brief=True))))
            each = [calibrators.sample(planes, annotator, rng) for annotator in target.each()]
            samples.append({key: np.concatenate([one[key] for one in each]) for key in each[0]})

    fitted = Calibration()
    review_score = scoring.review_score
    if samples:
        statistics = collect(measured)
        fitted = calibrators.fit(samples, statistics.scores(scoring.summarise) if held_out else {})
        if held_out and review_score:
            review_score = best_score(statistics.columns, statistics.columns[scoring.accuracy]) or review_score
    return fitted.model_copy(update={"review_score": review_score})
