import shutil

import pytest
from project import RESULTS, SUMMARIES, Project, jobs_of

pytestmark = pytest.mark.audit

CACHES = {
    "leaks/sod/salient-scenes-train/salient-scenes-test",
    "prepare/sod/salient-scenes-train",
    "prepare/sod/salient-scenes-test",
    "superpixels/sod/salient-scenes-test",
}


def test_a_fresh_clone_carries_on_where_the_first_checkout_stopped(project, tmp_path):
    home = {"DVC_SITE_CACHE_DIR": str(tmp_path / "dvc-site")}
    project.run("git", "init", "--quiet")
    project.run("dvc", "remote", "add", "--default", "store", tmp_path / "remote", **home)
    project.commit()
    project.run("dvc", "repro", **home)
    project.run("dvc", "push", **home)
    project.commit()
    assert "weights.safetensors" not in project.run("git", "ls-files", "results")

    project.run("git", "clone", "--quiet", ".", tmp_path / "clone")
    clone = Project(tmp_path / "clone")
    assert f"not on this machine: {RESULTS}/runs" in clone.run("denseuq", "verify")
    clone.run("dvc", "pull", **home)
    assert "Nothing to be done" in clone.run("snakemake", "-n")
    assert "up to date" in clone.run("dvc", "status", **home)
    assert "not checked: 0, problems: 0" in clone.run("denseuq", "verify")

    # The caches are not versioned, so they are rebuilt; `base` rests on them too, and is left alone.
    clone.set("methods.md.weights.rate=0.1")
    assert clone.due() == jobs_of("md") | SUMMARIES | CACHES
    assert "methods.md.weights.rate" in clone.run("dvc", "params", "diff", **home)
    base = clone.record("train/sod/tiny/base/seed0")
    clone.run("dvc", "repro", **home)
    assert clone.record("train/sod/tiny/base/seed0") == base and clone.due() == set()
    changed = clone.run("dvc", "metrics", "diff", **home)
    assert "sod/tiny/md/" in changed and "sod/tiny/base/" not in changed
    commit = clone.run("git", "rev-parse", "HEAD").strip()
    assert clone.record("train/sod/tiny/md/seed0")["git"] == {"commit": commit, "dirty": True}
    assert "fig6" in clone.run("dvc", "plots", "show", "--json", **home)


@pytest.mark.audit
def test_a_pair_added_to_ones_own_data_is_noticed(project, scenes, tmp_path):
    home, own = {"DVC_SITE_CACHE_DIR": str(tmp_path / "dvc-site")}, shutil.copytree(scenes, tmp_path / "own")
    project.set(f"datasets.own.path={own}", "studies.demo.tasks.sod.test=[own]", "studies.demo.methods=[base]")
    shutil.rmtree(project / RESULTS)
    project.run("git", "init", "--quiet")
    project.run("dvc", "repro", **home)
    for side in "images", "targets":
        shutil.copy(min((own / side).iterdir()), own / side / "added.png")
    project.run("dvc", "repro", **home)
    assert {row["n"] for row in project.metrics()} == {"21"}
    assert "study@demo" not in project.run("dvc", "status", **home)
