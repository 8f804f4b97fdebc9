"""This stage finds the test images that are also training images.

Some official test sets hold copies of training images, so a study compares each test set with its training set. It
warns and does not stop. `tables/leaks_<task>` lists the copies, and `tables/leakfree_<task>` gives the scores without
them. A test image that shares a declared group with a training image is a leak of the kind `group`.
"""

import logging
from dataclasses import asdict

from denseuq.data.duplicates import find_leaks
from denseuq.data.prepared import open_prepared
from denseuq.files import write_json
from denseuq.study.job import Work

log = logging.getLogger(__name__)


def run(work: Work) -> None:
    with open_prepared(work.inputs["train"]) as train, open_prepared(work.inputs["test"]) as test:
        leaks = find_leaks(train, test, by_group=not work.params.get("groups_are_stretches"))
    write_json(work.outputs["leaks"], list(map(asdict, leaks)))
    if leaks:
        log.warning(
            "%d of the %d images of %s are also in %s. The tables list them, and give scores without them too.",
            *(len(leaks), len(test.names), work.labels["dataset"], work.labels["trained_on"]),
        )
