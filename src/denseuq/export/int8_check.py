"""Measuring what int8 does to a run's accuracy and to its maps."""

import logging
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch

from denseuq.data.images import Picture
from denseuq.data.prepared import subset
from denseuq.data.target import Target
from denseuq.engine.batches import Dataset
from denseuq.engine.description import model_name, read_description
from denseuq.engine.torch_backend import TorchBackend
from denseuq.export.cache import int8_model
from denseuq.export.onnx_backend import SEED, OnnxBackend
from denseuq.export.precision import Int8Check, why_not_int8
from denseuq.metrics.agreement import spearman
from denseuq.metrics.uncertainty_scores import judged_among
from denseuq.tasks.scoring import Scoring, ScoringOptions
from denseuq.uncertainty.maps import Maps, planes_of

log = logging.getLogger(__name__)
FEWEST_IMAGES, MOST_IMAGES = 10, 64


def check_int8(run: Path, data: Dataset) -> None:
    """Store the outcome in the run, if int8 applies to it and it has enough validation images."""
    about = read_description(run)
    names = data.prepared.names
    held_out = set(about.validation_names)
    usable = [index for index, name in enumerate(names) if name in held_out and data.target(index).labelled.any()]
    if about.settings.training.precision != "auto" or why_not_int8(about.settings):
        return
    if len(usable) < FEWEST_IMAGES:
        log.info("it will predict in float32, since checking int8 takes %d validation images", FEWEST_IMAGES)
        return
    try:
        check = compared(run, data, subset(names, usable, MOST_IMAGES, "int8"))
    except Exception as error:  # the run itself is sound, and may have taken hours
        log.warning("it will predict in float32: %s", error)
        return
    check.save(run)
    log.info(
        "int8 changes the accuracy by %.4f, and its maps have a rank correlation of at least %.3f with those of "
        "float32, so on a CPU it will predict in %s",
        *(check.accuracy_change, min(check.rank_correlations.values()), "int8" if check.passed else "float32"),
    )


def compared(run: Path, data: Dataset, indices: list[int]) -> Int8Check:
    """Return how the run's int8 model differs from float32 on these images."""
    in_torch = TorchBackend.of_run(run, torch.device("cpu"), None, "float32")
    in_onnx = OnnxBackend(int8_model(run))
    scoring = in_torch.model.task.scoring
    changes = []
    correlations = defaultdict(list)
    for index in indices:
        picture = Picture(data.prepared.names[index], data.prepared.array(index, "image"))
        target = data.target(index)
        ((_, exact),) = in_torch.maps([picture], SEED)
        ((_, rounded),) = in_onnx.maps([picture], SEED)
        changes.append(_accuracy(scoring, rounded, target) - _accuracy(scoring, exact, target))
        for name, plane in judged_among(planes_of(exact)).items():
            if np.ptp(plane):
                correlations[name].append(spearman(plane.ravel(), getattr(rounded, name).ravel()) or 0)
    return Int8Check(
        model=model_name(run),
        images=len(indices),
        accuracy_change=float(np.mean(changes)),
        rank_correlations={name: float(np.mean(each)) for name, each in correlations.items()},
    )


def _accuracy(scoring: Scoring, maps: Maps[np.ndarray], target: Target) -> float:
    """Return the Dice, or another accuracy for a task that has none."""
    measured = scoring.measure("", planes_of(maps), target, None, ScoringOptions())
    return np.asarray(measured.get("dice", measured[scoring.accuracy])).item()
