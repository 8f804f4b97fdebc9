import os
import shutil
import time

import pytest
from project import RESULTS, SUMMARIES, jobs_of, run_folder, sampling_jobs, scoring_jobs

from denseuq.provenance import hashing

PREPARE_TEST = "prepare/sod/salient-scenes-test"
SUPERPIXELS = "superpixels/sod/salient-scenes-test"
TABLES = {"tables/all", "report/all"}
LEAKS = "leaks/sod/salient-scenes-train/salient-scenes-test"


def test_clocks_and_lost_caches_do_not_matter(project):
    shutil.rmtree(project / ".snakemake")
    shutil.rmtree(project / "cache")
    for age, path in enumerate(sorted(project.root.rglob("*"), reverse=True)):
        os.utime(path, (time.time() - age,) * 2)
    assert project.due() == set()


def test_a_clock_that_ran_ahead_hides_no_change(project):
    for path in (project / RESULTS).rglob("*"):
        os.utime(path, (time.time() + 3600,) * 2)
    project.set("scoring.bootstrap=60")
    assert project.due() == TABLES


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("methods.md.weights.rate=0.2", jobs_of("md") | SUMMARIES),
        ("methods.base.training.learning_rate=1e-4", jobs_of("base") | SUMMARIES),
        ("studies.demo.methods=[base, md, de]", jobs_of("de") | SUMMARIES),
        ("scoring.patches.superpixels=30", {SUPERPIXELS} | scoring_jobs("base", "md") | SUMMARIES),
        ("claims.change=0.2", TABLES),
        ("recipes.paper.training.epochs=1", set()),
    ],
)
def test_a_setting_reruns_exactly_what_depends_on_it(project, change, expected):
    project.set(change)
    assert project.due() == expected


@pytest.mark.parametrize(
    ("module", "expected"),
    [
        ("report/tables.py", TABLES),
        ("report/paper_scores.csv", TABLES),
        ("metrics/ranking.py", sampling_jobs("base", "md") | SUMMARIES),
        ("engine/sampling.py", sampling_jobs("base", "md") | SUMMARIES),
        ("methods/weights/dropout.py", jobs_of("md") | SUMMARIES),
        ("report/page.css", {"report/all"}),
        ("methods/latent/cvae.py", set()),
        ("tasks/segmentation/objective.py", jobs_of("base", "md") | SUMMARIES),
    ],
)
def test_an_edit_reruns_exactly_what_imports_it(project, module, expected):
    project.edit_source(module)
    assert project.due() == expected


def test_a_method_that_builds_on_others_schedules_them_and_reuses_what_exists(finished):
    members = {f"train/sod/tiny/base/seed{seed}" for seed in (1000, 2000, 3000, 4000)}
    expected = members | {"train/sod/tiny/bcvae/seed0"} | jobs_of("ensemble", "distilled") | SUMMARIES
    assert finished.due("--config", "methods=ensemble,distilled") == expected


def test_lost_scenes_are_drawn_again_and_nothing_is_retrained(project):
    shutil.rmtree(project / "data")
    assert project.due() == {"generate/salient-scenes-train", "generate/salient-scenes-test"}


def test_an_edited_checkpoint_is_made_again(project):
    (project / run_folder("md") / "weights.safetensors").write_bytes(b"other")
    assert project.due() == jobs_of("md") | SUMMARIES


def test_forcing_a_job_renews_what_follows_it(project):
    assert project.due("--forcerun", run_folder("md")) == jobs_of("md") | SUMMARIES


def test_results_can_be_kept_on_purpose_for_one_state_of_the_code(project):
    for module in "engine/training.py", "data/prepared.py":
        project.edit_source(module)
    assert "out of date: results/demo/runs" in project.run("denseuq", "verify", fails=True)
    project.run("denseuq", "keep", "--stage", "train", "--reason", "Only a constant was added")
    assert not [job for job in project.due() if job.startswith("train")]
    project.run("denseuq", "keep", "--reason", "Only a constant was added")
    assert project.due() == set()
    assert project.run("denseuq", "verify").count("Only a constant was added") == 1
    tree = project.run("denseuq", "lineage", RESULTS / "metrics.csv")
    assert "denseuq.engine.training changed: Only a constant was added" in tree

    # Rebuilding a cache under the accepted code must not outdate what rests on it.
    shutil.rmtree(project / "cache")
    project.run("snakemake", "cache/demo/prepared/sod/salient-scenes-train.npz")
    assert project.due() == set()
    project.edit_source("engine/training.py")
    assert project.due() == {PREPARE_TEST, SUPERPIXELS, LEAKS} | jobs_of("base", "md") | SUMMARIES


def test_a_cache_can_be_kept_before_any_result_rests_on_it(project):
    for stage in "train", "evaluate", "tables", "figures", "report":
        shutil.rmtree(project / RESULTS / "provenance" / stage)
    project.edit_source("data/prepared.py")
    assert "kept prepare/sod/salient-scenes-train" in project.run("denseuq", "keep", "--reason", "A constant")


def test_a_file_is_read_again_only_once_it_has_changed(tmp_path, monkeypatch):
    folder, read = tmp_path / "results", []
    folder.mkdir()
    for name in "ab":
        (folder / name).write_text("1")
    sha256_of = hashing.sha256_of
    monkeypatch.setattr(hashing, "sha256_of", lambda path: read.append(path.name) or sha256_of(path))
    first = hashing.Hasher(tmp_path / "memo").content(folder)
    assert hashing.Hasher(tmp_path / "memo").content(folder) == first and read == ["a", "b"]

    # The same size, and the old modification time put back.
    status = (folder / "b").stat()
    time.sleep(0.02)
    (folder / "b").write_text("2")
    os.utime(folder / "b", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert hashing.Hasher(tmp_path / "memo").content(folder) != first and read == ["a", "b", "b"]


def test_a_second_dry_run_hashes_nothing(finished):
    memo = finished / ".snakemake/denseuq/hashes"
    finished.due()
    before = {path: path.stat().st_mtime_ns for path in memo.iterdir()}
    finished.due()
    assert before and before == {path: path.stat().st_mtime_ns for path in memo.iterdir()}
