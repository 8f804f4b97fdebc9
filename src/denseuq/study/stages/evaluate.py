"""This stage scores one run's maps on one test set, as they arrive."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from denseuq.calibration.stored import read_calibration
from denseuq.data.images import resize
from denseuq.data.pairs import pick
from denseuq.data.prepared import open_prepared
from denseuq.data.store import GrowingStore, Store, StoreWriter, write_store
from denseuq.data.stream import Arrays, StreamReader, as_frame, from_frame
from denseuq.data.target import Target
from denseuq.evaluation.evaluator import Evaluator
from denseuq.files import read_json
from denseuq.io.case import Case
from denseuq.metrics.statistics import ImageStatistics, as_arrays, from_arrays, save_statistics
from denseuq.study.job import Work
from denseuq.study.stages.saving import images_done, save_in_parts
from denseuq.tasks.registry import task_described, with_class_names
from denseuq.tasks.scoring import ScoringOptions
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import PredictionSource, planes_of, unpack_maps
from denseuq.work import map_ahead, progress

log = logging.getLogger(__name__)


class _Scored(NamedTuple):
    case: Case
    statistics: ImageStatistics
    pictured: Arrays  # empty, unless the image is in the gallery


def run(work: Work) -> None:
    calibration = read_calibration(work.inputs["calibration"])
    options = ScoringOptions(**work.params["rules"], scale=calibration.variance_scale, calibration=calibration)
    leaks = read_json(work.inputs["leaks"])
    done = images_done(work)
    with (
        _open_maps(work, done) as (header, maps),
        Store(work.inputs["references"], "references") as references,
        open_prepared(work.inputs["prepared"]) as prepared,
    ):
        names = header["names"]
        about = with_class_names(header["about"] | work.params["about"], header.get("class_names"))
        test_set = _TestSet(task_described(about), header, references, prepared)
        evaluator = Evaluator.for_cases(test_set.task, options)
        shown = sorted(pick(names, work.params["gallery"], "gallery"))

        def scored(numbered: tuple[int, Arrays]) -> _Scored:
            index, stored = numbered
            case = test_set.case(index, stored)
            statistics = evaluator.measure(case) | header["measured"][index]
            return _Scored(case, statistics, test_set.for_gallery(index, stored) if case.name in shown else {})

        def count(writer: StoreWriter, index: int, item: _Scored) -> None:
            evaluator.add(item.case, item.statistics)
            writer.add(index, {"statistics": as_frame(as_arrays(item.statistics)), "gallery": as_frame(item.pictured)})

        saved = GrowingStore(work.progress)
        if done:
            earlier = map(from_arrays, map(from_frame, saved.arrays("statistics", range(done))))
            evaluator.resume(zip(names, earlier, strict=False), saved.notes)
        each = map_ahead(scored, enumerate(maps, done), work.site.threads)
        save_in_parts(work, saved, progress(each, "scoring", len(names), done), count, evaluator.notes)
        groups = prepared.header.get("declared_groups")

    warnings = evaluator.warnings(evaluator.scores())
    for warning in warnings:
        log.warning(warning)
    if groups:
        about["groups"] = len(set(groups))
    blocks = evaluator.statistics().in_blocks(work.params["blocks"], {leak["test"] for leak in leaks}, groups)
    notes = {"leaks": leaks, "warnings": warnings}
    save_statistics(work.outputs["statistics"], {"clean": replace(blocks, about=about | notes)})

    with write_store(work.outputs["gallery"], "gallery", compress=True) as gallery:
        for place, frame in enumerate(saved.arrays("gallery", map(names.index, shown))):
            gallery.add(place, from_frame(frame))
        gallery.header |= {"names": shown, "about": about}


@contextmanager
def _open_maps(work: Work, done: int) -> Iterator[tuple[dict[str, Any], Iterator[Arrays]]]:
    """Yield the header and the maps of the images that are not `done`, from the stream or from the kept file."""
    path = work.inputs["maps"]
    if work.reads_a_stream:
        with StreamReader(path) as stream:
            yield stream.header, stream.frames_from(done)
    else:
        with Store(path, "maps") as kept:
            yield kept.header, (kept[index] for index in range(done, len(kept.names)))


class _TestSet:
    """This holds what the maps' header says of each image, its target with its regions, and its pixels."""

    def __init__(self, task: Task, header: dict[str, Any], references: Store, prepared: Store) -> None:
        assert header["names"] == references.names
        self.task = task
        self._header = header
        self._references = references
        self._prepared = prepared

    def case(self, index: int, stored: Arrays) -> Case:
        """Return an image's case, with its maps resized as `predict` would give them."""
        reference = self._references[index]
        target = self._target_in(reference)
        name = self._header["names"][index]
        samples = None
        if "samples" in stored:
            samples = np.stack([resize(sample, target.size, nearest=True) for sample in stored["samples"]])
        are_named = self._references.header.get("class_names") and self._header.get("class_names")
        return Case(
            name,
            planes_of(self.task.scoring.resize_maps(unpack_maps(stored), target.size)),
            target,
            PredictionSource(has_seen=name in self._header.get("seen", ())),
            samples=samples,
            read_image=partial(self._prepared.array, index, "image"),
            regions=reference["regions"],
            has_known_numbering=bool(are_named or self._references.header.get("is_mapped")),
        )

    def for_gallery(self, index: int, stored: Arrays) -> Arrays:
        truth = self.task.targets.pack(self._target_in(self._references[index]))
        return self.task.scoring.for_gallery(stored | {"image": self._prepared.array(index, "image")} | truth)

    def _target_in(self, reference: dict[str, np.ndarray]) -> Target:
        targets = self.task.targets
        return targets.renumbered(targets.unpack(reference), self._references.header.get("class_names"))
