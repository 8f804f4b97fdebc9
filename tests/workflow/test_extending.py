"""Our published studies take further runs, as a clone has them: with no data and no weights."""

import shutil
from unittest import mock

import pytest
from support import ROOT

from denseuq.study.layout import PARAMS_FILE, SUMMARIES, Layout
from denseuq.study.request import Request
from denseuq.study.settings import load_settings


@pytest.fixture
def plan(tmp_path, monkeypatch):
    def request(study, **config):
        for name in "provenance", "statistics", "manifests":
            shutil.copytree(ROOT / "results" / study / name, tmp_path / "results" / study / name)
        shutil.copy(ROOT / "results" / study / "published.json", tmp_path / "results" / study)
        return Request(*load_settings(PARAMS_FILE, {"study": study, **config}), ["all"], [], lambda job: None)

    shutil.copy(ROOT / PARAMS_FILE, tmp_path)
    monkeypatch.chdir(tmp_path)
    return request


@pytest.mark.parametrize(
    ("study", "variant", "seeds", "held_out"),
    [("lidc", "unet", [0, 1], 1720), ("camvid", "dinov2-base", [0, 1, 2, 3], 16)],
)
def test_one_more_seed_is_one_training_like_the_published_ones(plan, study, variant, seeds, held_out):
    request = plan(study, variants=variant, methods="md", seeds=seeds)
    jobs = [request.graph.jobs[name] for name in request.to_run]
    (train,) = (job for job in jobs if job.stage == "train")
    first = Layout(study).record(train.id.replace(f"seed{seeds[-1]}", "seed0"))
    assert train.params == first.params | {"seed": seeds[-1]}
    prepare = request.graph.jobs[train.inputs["prepared"].producer]
    assert prepare.params == Layout(study).record(prepare.id).params | {"validation_names": mock.ANY}
    assert len(prepare.params["validation_names"]) == held_out

    tables = request.graph.jobs["tables/all"].params
    assert tables["outdated"] == []
    # A published experiment is today's too, for as long as its code stays the same.
    of_today = [job for job, code in tables["code"].items() if code == "today" and job.startswith("evaluate/")]
    assert of_today == [job.id for job in jobs if job.stage == "evaluate"]


def test_a_study_as_it_was_published_is_not_marked_although_it_has_two_commits(plan):
    request = plan("labels")
    assert {job.partition("/")[0] for job in request.to_run} <= set(SUMMARIES)
    assert "code" not in request.graph.jobs["tables/all"].params
