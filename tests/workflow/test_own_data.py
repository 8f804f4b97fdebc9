"""A study reads a folder of one's own as the commands do."""

import csv
import gzip
import json

import numpy as np
import pytest
from project import RESULTS, Project, run_folder
from saving import declare, save
from scanning import rasters_in, save_raster, scene

import denseuq
from denseuq.data.images import read_image
from denseuq.data.pixels import read_pixels
from denseuq.metrics.statistics import read_statistics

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


def test_a_study_compares_samples_with_several_annotators_and_resamples_patients(scenes, tmp_path):
    project = Project.create(tmp_path)
    for number, path in enumerate(sorted((scenes / "images").iterdir())):
        split, name = project / "mine" / ("train" if number < 14 else "test"), f"patient{number // 2}_{number}.png"
        mask = read_pixels(scenes / "targets" / path.name).values
        save(split / "images" / name, read_image(path))
        save(split / "targets/sure" / name, mask)
        save(split / "targets/doubtful" / name, 0 * mask)
    declare(project / "mine", r"groups: ^patient\d+")
    project.set(
        "datasets={fitted: {path: mine}, tested: {path: mine}}",
        "studies.demo={methods: [kendall_gal, homoscedastic, mixture], tasks: {sod: {train: fitted, test: [tested]}}}",
    )
    project.run("snakemake")

    statistics = read_statistics(project / RESULTS / "statistics/sod/tiny/mixture/seed0/tested.npz")["clean"]
    patients = [name.partition("_")[0] for name in statistics.names]
    assert len(set(zip(patients, statistics.blocks, strict=True))) == len(set(statistics.blocks)) == 3
    table = (project / RESULTS / "tables/annotators_sod.md").read_text()
    assert "control, 16 level sets: GED" in table and "| mixture |" in table and "the 3 of tested" in table
    assert len(list((project / RESULTS / "figures").glob("samples*"))) == 2

    nll = {
        r["method"]: float(r["value"]) for r in project.metrics() if (r["metric"], r["condition"]) == ("nll", "clean")
    }
    with (project / RESULTS / "tables/homoscedastic_sod.csv").open() as file:
        (row,) = csv.DictReader(file)
    gap = next(value for heading, value in row.items() if "NLL" in heading)
    assert float(gap) == pytest.approx(nll["kendall_gal"] - nll["homoscedastic"], abs=1e-3)


def test_the_experiments_resample_patients_too(scenes, tmp_path):
    project = Project.create(tmp_path)
    for number, path in enumerate(sorted((scenes / "images").iterdir())):
        split = project / "mine" / ("train" if number < 14 else "test")
        name = f"patient{number // 2}_{number}.png"
        save(split / "images" / name, read_image(path))
        save(split / "targets" / name, read_pixels(scenes / "targets" / path.name).values)
    declare(project / "mine", r"groups: ^patient\d+")
    experiments = "{shift: {sod: [md]}, shifted_to: {sod: [salient-scenes-test]}, draws: {sod: [md]}}"
    tasks = "{sod: {train: fitted, test: [tested]}}"
    project.set(
        "datasets={fitted: {path: mine}, tested: {path: mine}}",
        f"studies.demo={{methods: [md], tasks: {tasks}, experiments: {experiments}}}",
    )
    project.run("snakemake", "claims")

    conditions = {}
    for path in (project / RESULTS).glob("statistics/experiments/*/sod/tiny/md/seed0/tested.npz"):
        conditions |= read_statistics(path)
    assert conditions.pop("shifted-to-salient-scenes-test").blocks is None
    assert {name.partition("-")[0] for name in conditions} >= {"uncorrupted", "blur", "draws"}
    for statistics in conditions.values():
        patients = [name.partition("_")[0] for name in statistics.names]
        assert len(set(zip(patients, statistics.blocks, strict=True))) == len(set(statistics.blocks)) == 3
    assert "the 3 of tested" in (project / RESULTS / "tables/detection_sod.md").read_text()
    assert "too narrow" not in (project / RESULTS / "README.md").read_text()


def test_a_study_judges_its_maps_against_graded_votes(scenes, tmp_path):
    project = Project.create(tmp_path)
    for number, path in enumerate(sorted((scenes / "images").iterdir())):
        split = project / "mine" / ("train" if number < 14 else "test")
        votes = np.uint8(read_pixels(scenes / "targets" / path.name).values > 128) * 255
        votes[:8] = 85
        save(split / "images" / path.name, read_image(path))
        save(split / "targets" / path.name, votes)
    declare(project / "mine", "graded: true")
    project.set(
        "datasets={fitted: {path: mine}, tested: {path: mine}}",
        "studies.demo={methods: [base], tasks: {sod: {train: fitted, test: [tested]}}}",
    )
    project.run("snakemake")
    scores = {row["metric"] for row in project.metrics()}
    assert "annotator_correlation_aleatoric" in scores and "ged" not in scores


def test_a_studys_test_rasters_are_scaled_as_its_training_rasters_are(tmp_path):
    project = Project.create(tmp_path)
    rasters_in(project / "fitted")
    for number in range(3):
        values, mask = scene(50 + number)
        save_raster(project / f"tested/images/{number}.tif", values + np.int16(200))
        save_raster(project / f"tested/targets/{number}.tif", mask)
    project.set(
        "datasets={fitted: {path: fitted}, tested: {path: tested}}",
        "studies.demo={methods: [base], tasks: {binary: {train: fitted, test: [tested]}}}",
    )
    project.run("snakemake")
    (run,) = (project / RESULTS).glob("runs/binary/*/base/seed0")
    row = next(row for row in project.metrics() if row["metric"] == "nll")
    model = denseuq.load(run)
    pairs = [
        (model.predict(file), project / "tested/targets" / file.name) for file in (project / "tested/images").iterdir()
    ]
    assert float(row["value"]) == pytest.approx(denseuq.score(pairs, task="binary")["nll"], rel=0.02)
