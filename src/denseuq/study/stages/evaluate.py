"""Scoring one run's maps on one test set."""

import logging
from dataclasses import replace
from functools import partial

import numpy as np

from denseuq.calibration.stored import read_calibration
from denseuq.data.images import resize
from denseuq.data.pairs import pick
from denseuq.data.prepared import open_prepared
from denseuq.data.store import Store, write_store
from denseuq.data.target import Target
from denseuq.evaluation.evaluator import Evaluator
from denseuq.files import read_json
from denseuq.io.case import Case
from denseuq.metrics.statistics import ImageStatistics, save_statistics
from denseuq.study.job import Work
from denseuq.tasks.registry import task_described, with_class_names
from denseuq.tasks.scoring import ScoringOptions
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import PredictionSource, planes_of, unpack_maps
from denseuq.work import map_ahead, progress

log = logging.getLogger(__name__)


def run(work: Work) -> None:
    calibration = read_calibration(work.inputs["calibration"])
    options = ScoringOptions(**work.params["rules"], scale=calibration.variance_scale, calibration=calibration)
    leaks = read_json(work.inputs["leaks"])
    with (
        Store(work.inputs["maps"], "maps") as maps,
        Store(work.inputs["references"], "references") as references,
        open_prepared(work.inputs["prepared"]) as prepared,
    ):
        about = with_class_names(maps.header["about"] | work.params["about"], maps.header.get("class_names"))
        test_set = _TestSet(task_described(about), maps, references, prepared)
        evaluator = Evaluator.for_cases(test_set.task, options)

        def measured(index: int) -> tuple[Case, ImageStatistics]:
            case = test_set.case(index)
            return case, evaluator.measure(case) | maps.header["measured"][index]

        count = len(maps.names)
        for case, statistics in progress(map_ahead(measured, range(count), work.site.threads), "scoring", count):
            evaluator.add(case, statistics)
        warnings = evaluator.warnings(evaluator.scores())
        for warning in warnings:
            log.warning(warning)

        groups = prepared.header.get("declared_groups")
        if groups:
            about["groups"] = len(set(groups))
        blocks = evaluator.statistics().in_blocks(work.params["blocks"], {leak["test"] for leak in leaks}, groups)
        notes = {"leaks": leaks, "warnings": warnings}
        save_statistics(work.outputs["statistics"], {"clean": replace(blocks, about=about | notes)})

        shown = sorted(pick(maps.names, work.params["gallery"], "gallery"))
        with write_store(work.outputs["gallery"], "gallery", compress=True) as gallery:
            for place, name in enumerate(shown):
                gallery.add(place, test_set.for_gallery(maps.names.index(name)))
            gallery.header |= {"names": shown, "about": about}


class _TestSet:
    """The three stores that hold each image's maps, its target with its regions, and its pixels."""

    def __init__(self, task: Task, maps: Store, references: Store, prepared: Store) -> None:
        assert maps.names == references.names
        self.task = task
        self._maps = maps
        self._references = references
        self._prepared = prepared

    def case(self, index: int) -> Case:
        """Return an image's case, with its maps resized as `predict` would give them."""
        stored = self._maps[index]
        reference = self._references[index]
        target = self._target_in(reference)
        name = self._maps.names[index]
        samples = None
        if "samples" in stored:
            samples = np.stack([resize(sample, target.size, nearest=True) for sample in stored["samples"]])
        are_named = self._references.header.get("class_names") and self._maps.header.get("class_names")
        return Case(
            name,
            planes_of(self.task.scoring.resize_maps(unpack_maps(stored), target.size)),
            target,
            PredictionSource(has_seen=name in self._maps.header.get("seen", ())),
            samples=samples,
            read_image=partial(self._prepared.array, index, "image"),
            regions=reference["regions"],
            has_known_numbering=bool(are_named or self._references.header.get("is_mapped")),
        )

    def for_gallery(self, index: int) -> dict[str, np.ndarray]:
        truth = self.task.targets.pack(self._target_in(self._references[index]))
        return self.task.scoring.for_gallery(
            self._maps[index] | {"image": self._prepared.array(index, "image")} | truth
        )

    def _target_in(self, reference: dict[str, np.ndarray]) -> Target:
        targets = self.task.targets
        return targets.renumbered(targets.unpack(reference), self._references.header.get("class_names"))
