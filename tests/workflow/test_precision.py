"""A study's numbers are those of `predict` and `score`, whether or not the CPU has bfloat16."""

import json
import shutil

import numpy as np
import pytest
from project import RESULTS, Project
from saving import declare, save

from denseuq.data.pixels import read_pixels
from denseuq.data.scenes import CLASSES

pytestmark = pytest.mark.audit


def assert_scored_alike(project, task, run, data, variant):
    project.run("denseuq", "predict", run, data, "--out", f"maps/{variant}", "--no-panels")
    options = "--task", task, "--square", 8, "--json"
    found = json.loads(project.run("denseuq", "score", f"maps/{variant}", data, *options).splitlines()[-1])
    rows = (row for row in project.metrics(["clean"]) if row["variant"] == variant)
    of_the_study = {row["metric"]: float(row["value"]) for row in rows if row["metric"] in found}
    assert len(of_the_study) > 40
    assert of_the_study == pytest.approx({name: found[name] for name in of_the_study}, abs=1e-4)


@pytest.mark.parametrize("has_bfloat16", [True, False])
def test_with_a_live_and_with_a_frozen_encoder(has_bfloat16, vit, tmp_path):
    project = Project.create(tmp_path)
    # Torch emulates bfloat16 on a CPU that lacks it.
    project.replace("src/denseuq/engine/device.py", "torch.cpu._is_avx512_bf16_supported()", str(has_bfloat16))
    arm = "train: salient-scenes-train, test: [salient-scenes-test]"
    encoder = f"{{kind: pretrained, name: {vit}, layers: [1, 2, 3, 4], frozen: true}}"
    project.set(
        f"recipes.demo.variants.frozen.network={{encoder: {encoder}, decoder: {{kind: tokens, width: 16}}}}",
        f"studies.demo={{methods: [md], tasks: {{sod: [{{{arm}}}, {{{arm}, variant: frozen}}]}}}}",
        "recipes.demo.training.epochs=10",
        "scoring.patches.square=8",
    )
    project.run("snakemake")
    for variant in "tiny", "frozen":
        assert ("bfloat16" in project.record(f"train/sod/{variant}/md/seed0")["device"]) == has_bfloat16
        run = RESULTS / f"runs/sod/{variant}/md/seed0"
        assert_scored_alike(project, "sod", run, "data/generated/demo/salient-scenes-test", variant)

    project.set("studies.demo.sampling_precision=bfloat16")
    stages = {job.partition("/")[0] for job in project.due()}
    assert "infer" in stages and "train" not in stages


def test_with_a_test_set_that_numbers_the_classes_in_another_order(scenes_for, tmp_path):
    project = Project.create(tmp_path)
    for name, seed in ("fitted", 7), ("same", 8), ("other", 8):
        shutil.copytree(scenes_for("multiclass", 20 if name == "fitted" else 4, seed), project / name)
        declare(project / name, {"class_names": CLASSES.class_names[:: -1 if name == "other" else 1]})
    for path in (project / "other/targets").iterdir():
        classes = read_pixels(path).values
        save(path, np.where(classes < 4, 3 - classes, classes))
    project.set(
        "datasets={fitted: {path: fitted}, same: {path: same}, other: {path: other}}",
        "studies.demo={methods: [md], tasks: {multiclass: {train: fitted, test: [same, other]}}}",
        "studies.demo.experiments={seeds: [0], shift: {multiclass: [md]}}",
        "experiments.corruptions={noise: [0.1], blur: [], jpeg: [], contrast: []}",
    )
    project.run("snakemake", "claims", "--config", "tasks=multiclass")
    same, other = (
        {(row["condition"], row["metric"]): row["value"] for row in project.metrics(None) if row["dataset"] == name}
        for name in ("same", "other")
    )
    assert same == other and {("clean", "iou_class_3"), ("noise-1", "shifted_risk_threshold")} <= same.keys()
