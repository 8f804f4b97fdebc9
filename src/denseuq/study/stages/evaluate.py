from dataclasses import replace

import numpy as np

from denseuq.calibration.stored import read_calibration
from denseuq.data.pairs import pick
from denseuq.data.prepared import open_prepared
from denseuq.data.store import Store, write_store
from denseuq.data.target import Target
from denseuq.files import read_json
from denseuq.metrics.statistics import ImageStatistics, collect, save_statistics
from denseuq.study.job import Work
from denseuq.tasks.registry import task_described, with_class_names
from denseuq.tasks.scoring import ScoringOptions
from denseuq.uncertainty.maps import planes_of, unpack_maps
from denseuq.work import map_ahead, progress


def run(work: Work) -> None:
    calibration = read_calibration(work.inputs["calibration"])
    options = ScoringOptions(**work.params["rules"], scale=calibration.variance_scale, calibration=calibration)
    with (
        Store(work.inputs["maps"], "maps") as maps,
        Store(work.inputs["references"], "references") as references,
        open_prepared(work.inputs["prepared"]) as prepared,
    ):
        names = maps.names
        assert names == references.names
        model_names = maps.header.get("class_names")
        about = with_class_names(maps.header["about"] | work.params["about"], model_names)
        task, stored_names = task_described(about), references.header.get("class_names")
        scoring, numbering = task.scoring, task.targets.numbering_check()
        numbering.is_needed &= not (references.header.get("is_mapped") or (stored_names and model_names))

        def target_in(reference: dict[str, np.ndarray]) -> Target:
            return task.targets.renumbered(task.targets.unpack(reference), stored_names)

        def measure(index: int) -> tuple[str, ImageStatistics]:
            reference, stored = references[index], maps[index]
            target, regions = target_in(reference), reference["regions"]
            planes = planes_of(scoring.resize_maps(unpack_maps(stored), target.size))
            scored = scoring.measure(
                names[index],
                planes | {"input": prepared[index]["image"]},
                target,
                regions,
                options,
                stored.get("samples"),
            )
            numbering.add(planes, target)
            return names[index], scored | maps.header["measured"][index]

        measured = progress(map_ahead(measure, range(len(names)), work.site.threads), "scoring", len(names))
        leaks = read_json(work.inputs["leaks"])
        groups = prepared.header.get("declared_groups")
        statistics = collect(measured).in_blocks(work.params["blocks"], {leak["test"] for leak in leaks}, groups)
        numbering.require_agreement()
        about |= {"groups": len(set(groups))} if groups else {}
        save_statistics(work.outputs["statistics"], {"clean": replace(statistics, about=about | {"leaks": leaks})})

        shown = sorted(pick(names, work.params["gallery"], "gallery"))
        with write_store(work.outputs["gallery"], "gallery", compress=True) as gallery:
            for place, index in enumerate(map(names.index, shown)):
                truth = task.targets.pack(target_in(references[index]))
                gallery.add(place, scoring.for_gallery(maps[index] | {"image": prepared[index]["image"]} | truth))
            gallery.header |= {"names": shown, "about": about}
