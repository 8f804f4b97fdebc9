"""What scoring needs of a test set, at each target's own size. Apart from `prepare`, so that a change to it
retrains nothing."""

import numpy as np

from denseuq.config.study import Patches
from denseuq.data.checking import read_pairs
from denseuq.data.pairs import Pair
from denseuq.data.patches import regions
from denseuq.data.prepared import chosen_pairs
from denseuq.data.store import write_store
from denseuq.data.target import Target
from denseuq.study.job import Work
from denseuq.study.stages.reading import source_for
from denseuq.work import map_ahead


def run(work: Work) -> None:
    source, targets = source_for(work)
    pairs, findings = chosen_pairs(source, work.params["limit"])
    settings = Patches(**work.params["patches"])

    def reference(item: tuple[Pair, np.ndarray, Target]) -> dict[str, np.ndarray]:
        _, image, target = item
        return targets.pack(target) | {"regions": regions(image, target.size, settings)}

    items = read_pairs(pairs, targets, findings, 1)
    with write_store(work.outputs["references"], "references", compress=True) as store:
        for index, arrays in enumerate(map_ahead(reference, items, work.site.threads)):
            store.add(index, arrays)
        findings.require_none()
        store.header["names"] = [pair.name for pair in pairs]
