import csv
import gzip
import hashlib
import json
import shutil

import numpy as np
import pytest
import yaml
from project import RESULTS, SUMMARIES, Project, jobs_of, run_folder, scoring_jobs
from support import task_for

from denseuq.config.study import Scoring
from denseuq.evaluation.files import score
from denseuq.predicting import predict

TEST_SET = "data/generated/demo/salient-scenes-test"


def test_it_leaves_tables_figures_and_logs_and_no_temporary_maps(finished):
    header = (finished / RESULTS / "metrics.csv").read_text().splitlines()[0]
    assert header == "task,variant,method,seed,dataset,condition,metric,value,ci_low,ci_high,n,run_id"
    assert {(row["method"], row["n"], row["condition"]) for row in finished.metrics()} == {
        ("base", "5", "clean"),
        ("md", "5", "clean"),
    }
    assert {path.suffix for path in (finished / RESULTS / "tables").glob("table2_sod.*")} == {".csv", ".md", ".tex"}
    assert "\n| salient-scenes-test | md | 1 | 0." in (finished / RESULTS / "README.md").read_text("utf-8")
    assert sorted(path.name[:4] for path in (finished / RESULTS / "figures").glob("*.png")) == ["fig6", "fig7", "fig8"]
    assert all("done in" in (finished / f"logs/demo/{job}.log").read_text() for job in jobs_of("base", "md"))
    assert {path.parts[-3] for path in (finished / "cache").rglob("*.npz")} == {"prepared", "references"}
    chain = [finished.record(job) for job in sorted(scoring_jobs("md"))]  # decompose, evaluate, infer
    assert chain[0]["inputs"]["moments"]["sha256"] == chain[2]["outputs"]["moments"]["sha256"]
    assert chain[1]["inputs"]["maps"]["sha256"] == chain[0]["outputs"]["maps"]["sha256"]
    assert yaml.safe_load((finished / RESULTS / "config.yaml").read_text())["scoring"]["bootstrap"] == 50
    assert "Nothing to be done" in finished.run("snakemake", "--cores", "all")


def test_the_manifest_gives_each_files_side_and_hash(finished):
    text = gzip.decompress((finished / RESULTS / "manifests/sod/salient-scenes-train.csv.gz").read_bytes()).decode()
    rows, run = (
        list(csv.DictReader(text.splitlines())),
        json.loads((finished / run_folder("md") / "run.json").read_text()),
    )
    assert [row["name"] for row in rows if row["split"] != "train"] == run["validation_names"] and len(rows) == 12
    mask = finished / f"data/generated/demo/salient-scenes-train/targets/{rows[3]['name']}.png"
    assert rows[3]["target_sha256"] == hashlib.sha256(mask.read_bytes()).hexdigest()


def test_its_scores_are_those_of_predict_and_score(finished, tmp_path):
    predict(finished / run_folder("md"), [finished / TEST_SET], tmp_path, seed=0)
    direct = score(
        tmp_path, finished / TEST_SET / "targets", task_for("sod"), None, Scoring(patches={"superpixels": 20})
    )
    tabled = {row["metric"]: float(row["value"]) for row in finished.metrics() if row["method"] == "md"}
    del tabled["image_aurc_draws"]  # which needs `predict --samples`
    assert tabled | {"n": 5} == pytest.approx(direct, abs=2e-3)


@pytest.mark.audit
def test_the_same_seed_gives_the_same_bytes(finished, project):
    for name in "results", "data", "cache":
        shutil.rmtree(project / name)
    project.run("snakemake")
    assert project.weights("md") == finished.weights("md")
    assert project.metrics(None) == finished.metrics(None)


@pytest.mark.audit
def test_a_narrowed_run_keeps_other_results_and_marks_the_outdated(project):
    before = project.metrics()
    assert project.due("--config", "methods=md") == set()
    project.set("methods.md.weights.rate=0.1")
    assert project.due("--config", "methods=se") == jobs_of("se") | SUMMARIES
    project.run("snakemake", "--config", "methods=se")
    assert {(row["method"], row["condition"]) for row in project.metrics()} == {
        ("base", "clean"),
        ("md", "outdated"),
        ("se", "clean"),
    }
    assert [row for row in project.metrics() if row["method"] == "base"] == [r for r in before if r["method"] == "base"]
    assert "| md (outdated) |" in (project / RESULTS / "tables/table2_sod.md").read_text()
    assert project.due("--config", "methods=se") == set()


@pytest.mark.audit
def test_a_narrowed_run_stops_before_it_would_drop_a_result_that_is_not_here(project):
    shutil.rmtree(project / RESULTS / "statistics")
    assert "Run dvc pull" in project.run("snakemake", "--config", "methods=base", fails=True)


@pytest.mark.audit
def test_results_from_before_a_new_score_do_not_break_the_tables(project):
    scoring = "src/denseuq/tasks/saliency/scoring.py"
    project.replace(scoring, "return of_saliency |", 'return {"new": 1.0} | of_saliency |')
    project.replace(scoring, 'sums["f_curve"].max', 'sums["new"] * sums["f_curve"].max')
    assert "out of date" in project.run("denseuq", "verify", fails=True)
    project.run("snakemake", "--config", "methods=base")
    assert "| md (outdated) |" in (project / RESULTS / "tables/table2_sod.md").read_text()
    assert {row["method"] for row in project.metrics() if row["metric"] == "max_f"} == {"base"}


@pytest.mark.audit
def test_one_failed_method_does_not_cost_the_others_their_tables(project):
    shutil.rmtree(project / RESULTS / "statistics")
    project.set("methods.md.training.learning_rate=1e30")
    output = project.run("snakemake", fails=True)
    assert "diverged" in output and "Traceback" not in output
    assert {row["method"] for row in project.metrics()} == {"base"}
    assert project.due() == jobs_of("md") | SUMMARIES


@pytest.mark.audit
def test_all_maps_can_be_kept_without_retraining(project):
    assert project.due("--config", "keep_maps=true") == scoring_jobs("base", "md") | SUMMARIES
    project.run("snakemake", "--config", "keep_maps=true", "methods=md")
    kept = np.load(project / RESULTS / "maps/sod/tiny/md/seed0/salient-scenes-test.all.npz")
    assert kept["4/epistemic"].shape == (32, 32)
    assert project.due() == set()


@pytest.mark.audit
def test_a_variant_of_another_size_joins_a_finished_study(project):
    arm = "train: salient-scenes-train, test: [salient-scenes-test]"
    project.set(
        "recipes.demo.variants.wide.network.size=[32, 64]",
        f"studies.demo.tasks.sod=[{{{arm}}}, {{{arm}, variant: wide, methods: [md]}}]",
    )
    resized = {f"prepare/sod/salient-scenes-{part}/32x64" for part in ("train", "test")}
    assert project.due() == {job.replace("tiny", "wide") for job in jobs_of("md")} | resized | SUMMARIES
    project.run("snakemake", "--config", "variants=wide")
    for variant, shape in ("tiny", (32, 32, 3)), ("wide", (32, 64, 3)):
        prepared = project.record(f"infer/sod/{variant}/md/seed0/salient-scenes-test")["inputs"]["prepared"]
        assert np.load(project / prepared["path"])["0/image"].shape == shape
    assert {row["variant"] for row in project.metrics(["clean"])} == {"tiny", "wide"}
    assert project.due() == set()


@pytest.mark.audit
def test_a_frozen_encoder_runs_once_for_all_methods_on_a_folder_of_ones_own(project, scenes, vit):
    for name in "mine", "theirs":
        shutil.copytree(scenes, project / "elsewhere" / name)
    project.set(
        "study=laptop",
        f"recipes.laptop.network={{size: [32, 32], encoder: {{name: {vit}, layers: [1, 2, 3, 4]}}}}",
        "recipes.laptop.training={epochs: 1, min_steps: null}",
        "studies.laptop.experiments={seeds: [0], size: {sod: []}, draws: {sod: []}, shifted_to: {sod: []}}",
        "studies.laptop={limit: {test: 3}, tasks: {sod: {train: mine, test: [theirs]}}}",
    )
    narrowed = ("--config", "tasks=sod", "methods=md")
    assert "mine, theirs: not found under data" in project.run("snakemake", *narrowed, fails=True)
    narrowed += ("data=elsewhere",)
    project.run("snakemake", "claims", *narrowed)
    assert (
        "features"
        in json.loads(next(project.root.glob("results/laptop/provenance/probe/**/*.json")).read_text())["inputs"]
    )
    assert "3 images of theirs" in (project / "results/laptop/tables/table2_sod.md").read_text()
    record = json.loads((project / f"results/laptop/provenance/train/sod/{vit.name}/md/seed0.json").read_text())
    assert len(record["pretrained"]["sha256"]) == 64 and "features" in record["inputs"]
    assert not [job for job in project.due(*narrowed, "methods=base,md") if job.startswith(("encode", "prepare"))]

    (project / "elsewhere").rename(project / "moved")
    (project / "moved/mine/images/Thumbs.db").touch()
    assert project.due(*narrowed, "data=moved") == set()
    assert "data=typo: no such folder" in project.run("snakemake", *narrowed, "data=typo", fails=True)
    project.set("datasets.mine.path=gone")
    assert "datasets.mine.path: gone is not there" in project.run("snakemake", *narrowed, "data=moved", fails=True)
    project.set("datasets.mine.path=moved/mine")
    masks = sorted((project / "moved/mine/targets").iterdir())
    shutil.copy(masks[0], masks[1])
    assert f"train/sod/{vit.name}/md/seed0" in project.due(*narrowed, "data=moved")


def test_a_wrong_setting_stops_it_before_any_job(project):
    output = project.run("snakemake", "--config", "methods=bsae", fails=True)
    assert "did you mean 'base'" in output and "Traceback" not in output


@pytest.mark.audit
def test_a_gpu_that_cannot_be_used_stops_it_before_any_job(tmp_path):
    project = Project.create(tmp_path)
    (project / "nvidia-smi").write_text("#!/bin/sh\necho '0, GPU-that-is-not-there, 8000, 3'\n")
    (project / "nvidia-smi").chmod(0o755)
    path = f"{tmp_path}:{project.environment()['PATH']}"
    output = project.run("snakemake", fails=True, PATH=path, CUDA_VISIBLE_DEVICES="GPU-that-is-not-there")
    assert "error: this machine has a GPU that cannot be used" in output and "Traceback" not in output
    assert not (project / "data").exists()
