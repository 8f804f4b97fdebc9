"""A study reads a folder of one's own as the commands do."""

import gzip
import json

import numpy as np
import pytest
from project import RESULTS, Project, run_folder
from saving import declare, save

from denseuq.data.images import read_image
from denseuq.data.pixels import read_pixels

pytestmark = pytest.mark.audit


def test_a_folders_splits_declarations_and_window_reach_the_results(scenes, tmp_path):
    project = Project.create(tmp_path)
    for number, path in enumerate(sorted((scenes / "images").iterdir())):
        split = project / "mine" / ("train" if number < 12 else "val" if number < 15 else "test")
        roles = np.uint8(read_pixels(scenes / "targets" / path.name).values > 128)
        roles[:8] = 255
        save(split / f"images/{number}.tif", np.int16(read_image(path)) * 4 - 1000)
        save(split / f"targets/{number}_mask.png", roles)
    project.set(
        "datasets={fitted: {path: mine}, tested: {path: mine}}",
        "studies.demo={methods: [base], tasks: {sod: {train: fitted, test: [tested]}}}",
    )
    assert "ignore_index: 255" in project.run("snakemake", fails=True)

    declare(project / "mine", "ignore_index: 255")
    project.run("snakemake")
    run = json.loads((project / run_folder("base") / "run.json").read_text())
    assert (
        run["validation_names"] == ["val/12", "val/13", "val/14"] and -1000 <= run["window"][0] < run["window"][1] < 21
    )
    assert {row["n"] for row in project.metrics()} == {"5"}
    manifest = gzip.decompress(next((project / RESULTS).glob("manifests/**/fitted*")).read_bytes()).decode()
    assert (manifest.count(",train,"), manifest.count(",validation,")) == (12, 3)

    project.set("datasets.tested.window=[0, 4095]")
    assert f"add `window: {run['window']}`" in project.run("snakemake", fails=True)
    declare(project / "mine", "foreground: 1")
    assert "train/sod/tiny/base/seed0" in project.due()
