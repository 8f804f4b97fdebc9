import shutil

import pytest
from project import RESULTS, SUMMARIES, jobs_of

pytestmark = pytest.mark.audit

KEEP = ("denseuq", "keep", "--reason", "It changes nothing")
TRAININGS = {f"train/sod/tiny/{method}/seed0" for method in ("base", "md")}


def listed(word, output):
    return {line.split()[1].rstrip(":") for line in output.splitlines() if line.startswith(word)}


def test_a_result_is_kept_for_that_state_of_the_code(project):
    project.edit_source("training/loop.py")
    project.edit_source("files.py")
    assert "out of date: results/demo/runs" in project.run("denseuq", "verify", fails=True)
    shutil.rmtree(project / "cache")
    first = listed("kept", project.run(*KEEP, "--stage", "train"))
    assert first == TRAININGS | {"generate/salient-scenes-train", "prepare/sod/salient-scenes-train"}
    assert listed("changed", project.run(*KEEP)) >= {"src/denseuq/files.py"}
    assert project.due() == SUMMARIES
    project.run("snakemake")
    assert "code change (jobs: 18): It changes nothing" in (verified := project.run("denseuq", "verify"))
    assert "not checked: 0" in verified
    tree = project.run("denseuq", "lineage", RESULTS / "metrics.csv")
    assert "denseuq.files, denseuq.training.loop changed: It changes nothing" in tree

    # Rebuilding a cache under the accepted code must not outdate what rests on it.
    project.run("snakemake", "cache/demo/prepared/sod/salient-scenes-train.npz")
    assert project.due() == set()
    project.edit_source("training/loop.py")
    assert jobs_of("base", "md") <= project.stale()


def test_keeping_never_covers_other_settings(project):
    project.edit_source("training/loop.py")
    project.set("methods.md.weights.rate=0.2")
    project.run(*KEEP)
    assert project.stale() == jobs_of("md") | SUMMARIES


def test_a_cache_can_be_kept_before_any_result_rests_on_it(project):
    for stage in "train", "evaluate", "tables", "figures", "report":
        shutil.rmtree(project / RESULTS / "provenance" / stage)
    project.edit_source("data/prepared.py")
    assert "prepare/sod/salient-scenes-train" in listed("kept", project.run(*KEEP))
