"""This stage stores a test set's targets and regions at their own size, for scoring.

It is apart from `prepare`, so that a change to it retrains nothing.
"""

import numpy as np

from denseuq.config.study import Patches
from denseuq.data.geometry import upright
from denseuq.data.images import Picture
from denseuq.data.pairs import Pair
from denseuq.data.patches import regions
from denseuq.data.store import write_store
from denseuq.data.target import Target
from denseuq.study.job import Work
from denseuq.study.stages.reading import folder_for
from denseuq.work import map_ahead


def run(work: Work) -> None:
    data = folder_for(work)
    settings = Patches(**work.params["patches"])

    def reference(item: tuple[Pair, Picture, Target]) -> dict[str, np.ndarray]:
        _, image, target = item
        target = target.upright()  # as the maps of a volume are
        return data.targets.pack(target) | {
            "regions": regions(upright(image.pixels, image.geometry), target.size, settings)
        }

    with write_store(work.outputs["references"], "references", compress=True) as store:
        for index, arrays in enumerate(map_ahead(reference, data.read(1), work.site.threads)):
            store.add(index, arrays)
        data.findings.require_none()
        store.header["names"] = [pair.name for pair in data.pairs]
        if data.targets.labels.class_names:
            store.header["class_names"] = data.targets.labels.class_names
        if data.targets.labels.class_mapping:
            store.header["is_mapped"] = True
