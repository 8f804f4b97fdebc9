from dataclasses import replace
from typing import Any

import numpy as np

from denseuq.calibration.stored import read_calibration
from denseuq.data.pairs import pick
from denseuq.data.prepared import open_prepared
from denseuq.data.store import Store, write_store
from denseuq.files import read_json
from denseuq.metrics.statistics import collect, save_statistics
from denseuq.study.job import Work
from denseuq.tasks import ScoringOptions, scoring_of
from denseuq.uncertainty.maps import planes_of, unpack_maps
from denseuq.work import map_ahead, progress

# Of a deblurred image the gallery keeps the middle: blur cannot be seen in a thumbnail of the whole.
GALLERY_SIDE = 320


def run(work: Work) -> None:
    scoring = scoring_of(work.labels["task"])
    calibration = read_calibration(work.inputs["calibration"])
    with (
        Store(work.inputs["maps"], "maps") as maps,
        Store(work.inputs["references"], "references") as references,
        open_prepared(work.inputs["prepared"]) as prepared,
    ):
        names, rules = (
            maps.names,
            ScoringOptions(**work.params["rules"], scale=calibration.variance_scale, calibration=calibration),
        )
        assert names == references.names
        about = maps.header["about"] | work.params["about"]

        def measure(index: int) -> tuple[str, dict[str, Any]]:
            reference = references[index]
            target, regions = reference["target"], reference["regions"]
            planes = planes_of(scoring.resize_maps(unpack_maps(maps[index]), target.shape[:2]))
            scored = scoring.measure_image(
                names[index], planes | {"input": prepared[index]["image"]}, target, regions, rules
            )
            return names[index], scored | maps.header["measured"][index]

        measured = progress(map_ahead(measure, range(len(names)), work.site.threads), "scoring", len(names))
        leaks = read_json(work.inputs["leaks"])
        statistics = collect(measured).in_blocks(work.params["blocks"], {leak["test"] for leak in leaks})
        save_statistics(work.outputs["statistics"], {"clean": replace(statistics, about=about | {"leaks": leaks})})

        shown = sorted(pick(names, work.params["gallery"], "gallery"))
        with write_store(work.outputs["gallery"], "gallery", compress=True) as gallery:
            for place, index in enumerate(map(names.index, shown)):
                arrays = maps[index] | {"image": prepared[index]["image"], "target": references[index]["target"]}
                gallery.add(place, {k: _middle(a) for k, a in arrays.items()} if arrays["mean"].ndim == 3 else arrays)
            gallery.header |= {"names": shown, "about": about}


def _middle(array: np.ndarray) -> np.ndarray:
    top, left = (max(side - GALLERY_SIDE, 0) // 2 for side in array.shape[:2])
    return array[top : top + GALLERY_SIDE, left : left + GALLERY_SIDE]
