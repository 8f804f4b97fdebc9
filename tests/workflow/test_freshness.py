import ast
import os
import shutil
import time

import pytest
from project import RESULTS, SUMMARIES, jobs_of, run_folder, sampling_jobs, scoring_jobs

from denseuq.provenance import hashing

SUPERPIXELS = "superpixels/sod/salient-scenes-test"
TABLES = {"tables/all", "report/all"}


@pytest.mark.audit
def test_clocks_and_lost_caches_do_not_matter(project):
    shutil.rmtree(project / ".snakemake")
    shutil.rmtree(project / "cache")
    for age, path in enumerate(sorted(project.root.rglob("*"), reverse=True)):
        os.utime(path, (time.time() - age,) * 2)
    assert project.due() == set()


@pytest.mark.audit
def test_a_clock_that_ran_ahead_hides_no_change(project):
    for path in (project / RESULTS).rglob("*"):
        os.utime(path, (time.time() + 3600,) * 2)
    project.set("scoring.bootstrap=60")
    assert project.due() == TABLES
    project.run("snakemake")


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
    assert project.stale() == expected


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
        ("tasks/saliency/reporting.py", SUMMARIES),
        ("tasks/registry.py", set()),
        ("tasks/binary/objective.py", jobs_of("base", "md") | SUMMARIES),
    ],
)
def test_an_edit_reruns_exactly_what_imports_it(project, module, expected):
    project.edit_source(module)
    assert project.stale() == expected


def test_snakemake_runs_what_is_stale(project):
    project.set("methods.md.weights.rate=0.2")
    project.edit_source("metrics/ranking.py")
    assert project.due() == project.stale() == jobs_of("md") | sampling_jobs("base") | SUMMARIES


def test_a_method_that_builds_on_others_schedules_them_and_reuses_what_exists(finished):
    members = {f"train/sod/tiny/base/seed{seed}" for seed in (1000, 2000, 3000, 4000)}
    expected = members | {"train/sod/tiny/bcvae/seed0"} | jobs_of("ensemble", "distilled") | SUMMARIES
    assert finished.stale(methods="ensemble,distilled") == expected


def test_lost_scenes_are_drawn_again_and_nothing_is_retrained(project):
    shutil.rmtree(project / "data")
    assert project.stale() == {"generate/salient-scenes-train", "generate/salient-scenes-test"}


def test_an_edited_checkpoint_is_made_again(project):
    (project / run_folder("md") / "weights.safetensors").write_bytes(b"other")
    assert project.stale() == jobs_of("md") | SUMMARIES


@pytest.mark.audit
def test_forcing_a_job_renews_what_follows_it(project):
    assert project.due("--forcerun", run_folder("md")) == jobs_of("md") | SUMMARIES


def test_comments_docstrings_and_formatting_outdate_nothing(project):
    loop = project / "src/denseuq/training/loop.py"
    loop.write_text('"""Other words."""\n# A comment.\n' + ast.unparse(ast.parse(loop.read_text())))
    assert project.stale() == set()


@pytest.mark.audit
def test_a_new_option_at_its_default_only_joins_the_stored_settings(project):
    project.replace("src/denseuq/config/recipe.py", "    epochs: P", "    momentum: float = 0.9\n    epochs: P")
    project.replace("src/denseuq/config/study.py", "    train: Name\n", "    train: Name\n    weight: int = 1\n")
    assert project.due() == TABLES  # config.yaml lists every option
    project.set("recipes.demo.training.momentum=0.5")
    assert project.due() == jobs_of("base", "md") | SUMMARIES


@pytest.mark.audit
def test_a_changed_default_outdates_what_ran_with_the_old_one(project):
    project.replace("src/denseuq/config/recipe.py", "PositiveFloat = 0.4", "PositiveFloat = 0.5")
    assert project.due() == jobs_of("base", "md") | SUMMARIES


@pytest.mark.audit
def test_a_module_that_a_plugin_imports_counts_as_its_code(project):
    (project / "denseuq_mine.py").write_text("from helper import K\n\nperturb = lambda x, generator: K * x\n")
    (project / "helper.py").write_text("K = 1\n")
    project.set("methods.mine.weights={kind: plugin, module: denseuq_mine}")
    project.run("snakemake", run_folder("mine"))
    (project / "helper.py").write_text("K = 20\n")
    assert project.due(run_folder("mine")) == {"train/sod/tiny/mine/seed0"}
    assert "changed helper.py" in project.run("denseuq", "keep", "--reason", "None")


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


def test_a_second_look_hashes_nothing(finished):
    memo = finished / ".snakemake/denseuq/hashes"
    finished.stale()
    before = {path: path.stat().st_mtime_ns for path in memo.iterdir()}
    finished.stale()
    assert before and before == {path: path.stat().st_mtime_ns for path in memo.iterdir()}
