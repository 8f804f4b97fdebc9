"""Keeping a training from mirroring images whose labels a mirror would swap."""

import logging

from denseuq.config.run import RunSettings
from denseuq.data.prepared import subset
from denseuq.data.sides import ACROSS, DOWN, has_sides
from denseuq.engine.batches import Dataset
from denseuq.tasks.registry import task_of

log = logging.getLogger(__name__)
IMAGES = 200


def without_swapped_sides(settings: RunSettings, data: Dataset, indices: list[int]) -> tuple[RunSettings, bool]:
    """Return the settings without any augmentation that would swap labels, and whether those tell left from right."""
    task = task_of(settings.task, settings.labels)
    augment = settings.training.augment
    if task.likelihood == "gaussian":
        return settings, False
    some = subset(data.prepared.names, indices, IMAGES, "sides")

    def are_sided(axis: int) -> bool:
        targets = (data.target(index).each()[0].only() for index in some)
        labellings = ((data.targets.classes_of(values), labelled) for values, labelled in targets)
        return has_sides(labellings, max(task.channels, 2), axis)

    tell_left_from_right = are_sided(ACROSS)
    if tell_left_from_right and (augment.flip or augment.turn):
        log.info(
            "the targets tell left from right, so the images are not mirrored, whatever training.augment.flip says"
        )
        augment = augment.model_copy(update={"flip": False, "turn": False})
    elif augment.turn and are_sided(DOWN):
        log.info("the targets tell up from down, so the images are not turned, whatever training.augment.turn says")
        augment = augment.model_copy(update={"turn": False})
    return settings.with_training(augment=augment), tell_left_from_right
