import shutil
from types import SimpleNamespace

import pytest
from project import Project

from denseuq.config.loading import load_study
from denseuq.data.store import Store
from denseuq.study.disk_space import bytes_by_kind, cached_bytes
from denseuq.study.doctor.checks import doctor
from denseuq.study.layout import PARAMS_FILE
from denseuq.study.plan import plan_runs


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    monkeypatch.chdir(Project.create(tmp_path / "project").root)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("denseuq.study.doctor.checks.why_unusable", lambda: "its driver is old")


def complaints(*assignments, study=None, profile=None):
    return [f"{status}: {text}" for status, text in doctor(study, profile, list(assignments), 0) if status != "ok"]


def test_a_gpu_that_torch_cannot_use_is_a_problem_and_no_gpu_is_none(fresh, tmp_path):
    assert complaints() == []
    (tmp_path / "nvidia-smi").touch(0o755)
    assert complaints() == ["problem: this machine's GPU cannot be used: its driver is old"]


def test_absent_and_unpaired_data_and_absent_weights_are_named(fresh, scenes, tmp_path):
    next((shutil.copytree(scenes, tmp_path / "data/DUTS-TE") / "targets").iterdir()).unlink()
    shutil.copytree(scenes, tmp_path / "data/CAMO")
    found = complaints(
        f"data={tmp_path}/data",
        "studies.demo.tasks.sod={train: DUTS-TR, test: [DUTS-TE, CAMO, mine]}",
        f"recipes.demo.network.encoder={{kind: pretrained, name: {scenes}, frozen: true}}",
    )
    starts = (
        "warning: DUTS-TR is not",
        "problem: DUTS-TE: ",
        "warning: CAMO has only 20 of its 250",
        "problem: mine: not",
    )
    assert (
        len(found) == 5
        and all(map(str.startswith, found, starts))
        and found[4].startswith(f"problem: {scenes}: has no config.json")
    )


def test_too_little_disk_space_is_a_problem(fresh, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    (found,) = complaints()
    assert found.startswith("problem: ") and "has 0.00 GB free" in found


def test_a_profile_needs_slurm(fresh):
    assert complaints(profile=PARAMS_FILE.parent / "profiles/slurm") == [
        "problem: sbatch is not on the PATH. Run this on the cluster's login node"
    ]


def test_the_estimate_is_near_what_a_study_wrote(finished, monkeypatch):
    monkeypatch.chdir(finished.root)
    monkeypatch.setattr("denseuq.study.disk_space.official_pairs", lambda name: 12)
    graph = plan_runs(*load_study(PARAMS_FILE, {}))
    prepare, train = graph.jobs["prepare/sod/salient-scenes-train"], graph.jobs["train/sod/tiny/md/seed0"]
    with Store(prepare.outputs["prepared"], "prepared") as store:
        assert cached_bytes(graph, prepare) == 12 * (store[0]["image"].nbytes + store[0]["target"].nbytes)
    written = sum(file.stat().st_size for file in train.outputs["run"].iterdir())
    assert bytes_by_kind(graph, [train])["kept"] == pytest.approx(written, rel=0.25)
