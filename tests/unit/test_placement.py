import math
import os
import threading

import pytest
from support import ROOT

from denseuq.config.cluster import Cluster
from denseuq.config.loading import load_study
from denseuq.study.gpus import free_gpu
from denseuq.study.plan import plan_runs
from denseuq.study.resources import cluster_resources, maps_gb
from denseuq.study.slurm import seconds


@pytest.fixture
def two_gpus(tmp_path, monkeypatch):
    tool = tmp_path / "nvidia-smi"
    tool.write_text("#!/bin/sh\necho '9000, GPU-busy'; echo '3, GPU-idle'\n")
    tool.chmod(0o755)
    monkeypatch.setattr(os, "environ", {"PATH": str(tmp_path)})
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))


def test_each_job_gets_its_own_gpu_and_the_third_waits(two_gpus):
    def chosen():
        return os.environ.pop("CUDA_VISIBLE_DEVICES")

    def third_job():
        with free_gpu():
            third.append(chosen())

    third, waiting = [], threading.Thread(target=third_job, daemon=True)
    with free_gpu():
        assert chosen() == "GPU-idle"
        with free_gpu():
            assert chosen() == "GPU-busy"
            waiting.start()
            waiting.join(0.3)
            assert third == []
        waiting.join(30)
    assert third == ["GPU-busy"]


@pytest.mark.parametrize(("variables", "expected"), [({"SLURM_JOB_ID": "1"}, "5,7"), ({}, "5")])
def test_the_choice_of_the_scheduler_or_the_user_stands(two_gpus, variables, expected):
    os.environ.update(variables, CUDA_VISIBLE_DEVICES="5,7")
    with free_gpu():
        assert os.environ["CUDA_VISIBLE_DEVICES"] == expected


@pytest.mark.parametrize(
    ("text", "expected"), [("0:59", 59), ("2:00:01", 7201), ("1-01:00:00", 90_000), ("UNLIMITED", math.inf)]
)
def test_slurms_time_left(text, expected):
    assert seconds(text) == expected


def test_only_jobs_that_run_a_network_ask_for_a_gpu_and_a_group_fits_the_limit():
    graph = plan_runs(*load_study(ROOT / "params.yaml", {"methods": "se", "tasks": "sod"}))
    site = Cluster(partition="cpu", gpu_partition="gpu", time_limit_minutes=90)
    asked = {(j.stage, j.labels.get("method")): cluster_resources(site, j, 2, 60) for j in graph.jobs.values()}
    assert {key for key, resources in asked.items() if resources["gpu"]} == {
        ("train", "base"),
        ("calibrate", "se"),
        ("infer", "se"),
    }
    group = [asked[stage, "se"] for stage in ("infer", "decompose", "evaluate")]
    assert sum(resources["runtime"] for resources in group) == 90
    assert {resources["slurm_partition"] for resources in group} == {"gpu"}
    assert asked["train", "se"]["slurm_partition"] == "cpu"


def test_temporary_maps_are_reckoned_from_a_sets_size(tmp_path):
    graph = plan_runs(*load_study(ROOT / "params.yaml", {"study": "paper", "methods": "md", "data": str(tmp_path)}))
    # Moments and maps, in float32: 850 x 4 planes of 480 x 480, and 2,025 x 5 planes of 720 x 1280.
    jobs = "infer/sod/resnet-50/md/seed0/PASCAL-S", "evaluate/deblur/mprnet/md/seed0/HIDE"
    assert [maps_gb(graph, graph.jobs[name]) for name in jobs] == [6, 75]
