"""A new task is its own package and one line in the registry."""

import json
import shutil

import pytest
from project import RESULTS, Project
from support import ROOT


@pytest.mark.audit
def test_a_toy_task_goes_through_a_study_and_the_commands(tmp_path):
    project = Project.create(tmp_path)
    (project / "src/denseuq/tasks/brightness").mkdir()
    shutil.copy(ROOT / "tests/tasks/brightness.py", project / "src/denseuq/tasks/brightness/__init__.py")
    entry = 'TASKS = {\n    "brightness": "denseuq.tasks.brightness:Brightness",'
    project.replace("src/denseuq/tasks/registry.py", "TASKS = {", entry)

    project.set("studies.demo.tasks.brightness={train: salient-scenes-train, test: [salient-scenes-test]}")
    project.run("snakemake", "--config", "tasks=brightness", "methods=bcvae")
    scores = {row["metric"]: float(row["value"]) for row in project.metrics()}
    assert scores.keys() >= {"closeness", "coverage_90", "error_ap_epistemic", "pavpu", "latent_share"}
    assert "closeness ↑" in (project / RESULTS / "report.html").read_text("utf-8")
    assert list((project / RESULTS / "figures").glob("bayesian_brightness_latent_*.png"))

    data, run = "data/generated/demo/salient-scenes-test", RESULTS / "runs/brightness/tiny/bcvae/seed0"
    project.run("denseuq", "predict", run, data, "--out", "out")
    printed = project.run("denseuq", "score", "out", data, "--task", "brightness", "--json")
    assert round(json.loads(printed)["closeness"], 4) == round(scores["closeness"], 4)
