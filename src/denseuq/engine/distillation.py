"""How closely distilled heads follow the teacher that their run still holds (section 3.2)."""

import numpy as np
import torch

from denseuq.data.prepared import subset
from denseuq.engine.batches import Dataset
from denseuq.engine.device import Device
from denseuq.engine.sampling import sample_dataset
from denseuq.methods.configured import ConfiguredModel
from denseuq.metrics.agreement import UNDEFINED, correlation
from denseuq.metrics.statistics import ImageStatistics
from denseuq.uncertainty.decomposition import entropy
from denseuq.uncertainty.maps import Maps

# Apart from the seeds of other runs.
SECOND_OPINION = 2**20
# Sampling the teacher twice costs fifty passes, and a mean correlation needs no more images than this.
IMAGES = 300


def compare(
    student: Maps[np.ndarray], teacher: Maps[np.ndarray], again: Maps[np.ndarray], free: np.ndarray
) -> ImageStatistics:
    """Correlate a student's maps with its teacher's, beside the teacher's `again` and a `free` one-pass map."""
    # Every map is near zero on the sure pixels, so agreeing there is easy.
    uncertain = teacher.total > teacher.total.mean()
    return {
        **correlation("teacher_total", student.total, teacher.total),
        **correlation("teacher_epistemic", student.epistemic, teacher.epistemic),
        **correlation("uncertain_head", student.epistemic[uncertain], teacher.epistemic[uncertain]),
        **correlation("uncertain_stand_in", free[uncertain], teacher.epistemic[uncertain]),
        **correlation("uncertain_resampled", again.epistemic[uncertain], teacher.epistemic[uncertain]),
    }


def agreement_with_teacher(model: ConfiguredModel, data: Dataset, device: Device, seed: int) -> list[ImageStatistics]:
    """Return each image's correlations, which are undefined beyond the `IMAGES` that are compared."""
    names = data.prepared.names
    indices = subset(names, range(len(names)), IMAGES, "imitation")
    passes = (seed, False), (seed, True), (seed + SECOND_OPINION, True)
    sampled = [sample_dataset(model, data, indices, device, *how) for how in passes]
    likelihood = model.task.likelihood
    compared = {}
    for index, moments in zip(indices, zip(*sampled, strict=True), strict=True):
        student, teacher, again = (of_pass.decompose() for of_pass in moments)
        mean = torch.from_numpy(student.mean).double()
        free = student.total if likelihood == "gaussian" else entropy(mean, likelihood).numpy()
        compared[index] = compare(student, teacher, again, free)
    undefined: ImageStatistics = dict.fromkeys(compared[indices[0]], UNDEFINED)
    return [compared.get(index, undefined) for index in range(len(names))]
