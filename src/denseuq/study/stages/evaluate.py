from dataclasses import replace
from typing import Any

from denseuq.data.pairs import pick
from denseuq.data.prepared import open_prepared
from denseuq.data.store import Store, write_store
from denseuq.metrics.statistics import collect
from denseuq.study.job import Work
from denseuq.tasks import scoring_of
from denseuq.uncertainty.maps import planes_of, unpack_maps
from denseuq.work import map_ahead, progress


def run(work: Work) -> None:
    scoring = scoring_of(work.labels["task"])
    with (
        Store(work.inputs["maps"], "maps") as maps,
        Store(work.inputs["references"], "references") as references,
    ):
        names = maps.names
        assert names == references.names
        about = maps.header["about"] | {key: work.params[key] for key in ("trained_on", "generated")}

        def measure(index: int) -> tuple[str, dict[str, Any]]:
            reference = references[index]
            target, regions = reference["target"], reference["regions"]
            planes = planes_of(scoring.resize_maps(unpack_maps(maps[index]), target.shape[:2]))
            scored = scoring.measure_image(names[index], planes, target, regions, work.params["thresholds"])
            return names[index], scored | maps.header["measured"][index]

        measured = progress(map_ahead(measure, range(len(names)), work.site.threads), "scoring", len(names))
        replace(collect(measured), about=about).save(work.outputs["statistics"])

        shown = sorted(pick(names, work.params["gallery"], "gallery"))
        with (
            open_prepared(work.inputs["prepared"]) as prepared,
            write_store(work.outputs["gallery"], "gallery", compress=True) as gallery,
        ):
            for place, index in enumerate(map(names.index, shown)):
                gallery.add(
                    place,
                    maps[index] | {"image": prepared[index]["image"], "target": references[index]["target"]},
                )
            gallery.header |= {"names": shown, "about": about}
