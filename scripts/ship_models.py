"""Copy the runs of `shipped` or `shipped-depth` into the package, and check each in int8.

    python scripts/ship_models.py STUDY

Run it in the project where that study ran, since it needs the runs and their prepared images.
"""

import logging
import shutil
import sys
from pathlib import Path

from denseuq.engine.batches import open_dataset
from denseuq.engine.description import CALIBRATION, MODELS, read_description
from denseuq.export.int8_check import check_int8
from denseuq.study.layout import Layout

NAMES = {"sod": "salient", "cod": "camouflaged", "depth": "depth"}

if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("denseuq").setLevel(logging.INFO)
    for record in Layout(sys.argv[1]).records("calibrate"):
        folder = MODELS / NAMES[str(record.labels["task"])]
        shutil.copytree(record.inputs["run"].path, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
        shutil.copyfile(record.outputs["calibration"].path, folder / CALIBRATION)
        with open_dataset(Path(record.inputs["prepared"].path), read_description(folder).task().targets) as data:
            check_int8(folder, data)
