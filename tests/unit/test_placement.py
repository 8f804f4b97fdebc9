import math
import os
import threading

import pytest
from support import ROOT

import denseuq
from denseuq import InputError
from denseuq.config.loading import load_study
from denseuq.config.study import Cluster
from denseuq.study.placement import free_gpu, seconds
from denseuq.study.plan import plan_runs
from denseuq.study.resources import cluster_resources, maps_gb, site_request


@pytest.fixture
def two_gpus(tmp_path, monkeypatch):
    tool = tmp_path / "nvidia-smi"
    tool.write_text("#!/bin/sh\necho '9000, GPU-busy'; echo '3, GPU-idle'\n")
    tool.chmod(0o755)
    monkeypatch.setattr("denseuq.engine.cuda.why_unusable", lambda: None)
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


@pytest.mark.parametrize("variables", [{"SLURM_JOB_ID": "1"}, {}])
def test_jobs_share_out_the_gpus_of_an_allocation_or_of_the_users_choice(two_gpus, variables):
    os.environ.update(variables, CUDA_VISIBLE_DEVICES="5,7")
    with free_gpu():
        assert os.environ["CUDA_VISIBLE_DEVICES"] == "5"
        os.environ["CUDA_VISIBLE_DEVICES"] = "5,7"
        with free_gpu():
            assert os.environ["CUDA_VISIBLE_DEVICES"] == "7"


def test_a_workstations_gpu_that_cannot_be_used_is_refused_unless_it_is_hidden(two_gpus, monkeypatch, tmp_path):
    monkeypatch.setattr("denseuq.engine.cuda.why_unusable", lambda: "the driver is old")
    with pytest.raises(InputError, match="cannot be used: the driver is old"), free_gpu():
        pass
    with pytest.raises(InputError, match="cannot be used: the driver is old"):
        denseuq.train(tmp_path, task="binary", method="base", out=tmp_path / "run")

    del os.environ["CUDA_VISIBLE_DEVICES"]
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'Driver/library version mismatch'; exit 18\n")
    with pytest.raises(InputError, match="cannot be used"), free_gpu():
        pass
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    with free_gpu():
        assert os.environ["CUDA_VISIBLE_DEVICES"] == ""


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


@pytest.mark.parametrize(("side_by_side", "each"), [(1, 60), (2, 120), (3, 120), (8, 200)])
def test_preparations_that_follow_one_another_share_the_limit(side_by_side, each):
    job = plan_runs(*load_study(ROOT / "params.yaml", {"methods": "base"})).jobs["prepare/sod/salient-scenes-train"]
    assert cluster_resources(Cluster(time_limit_minutes=240), job, 2, 200, side_by_side)["runtime"] == each


def test_a_gpu_is_asked_for_in_one_way():
    def asked(**site):
        request = site_request(Cluster.read({"time_limit_minutes": 1} | site, "site"), on_gpu_node=True, with_gpu=True)
        return {name: value for name, value in request.items() if value}

    assert asked(gpu_model="a100", qos="a", gpu_qos="b") == {"gpu": 1, "gpu_model": "a100", "qos": "b"}
    assert asked(gres="gpu:a100:1") == {"gres": "gpu:a100:1"}
    with pytest.raises(InputError, match="not both"):
        asked(gres="gpu:1", gpu_model="a100")


def test_temporary_maps_are_reckoned_from_a_sets_size(tmp_path):
    graph = plan_runs(*load_study(ROOT / "params.yaml", {"study": "paper", "methods": "md", "data": str(tmp_path)}))
    # Moments and maps, in float32: 850 x 4 planes of 480 x 480, and 2,025 x 5 planes of 720 x 1280.
    jobs = "infer/sod/resnet-50/md/seed0/PASCAL-S", "evaluate/deblur/mprnet/md/seed0/HIDE"
    assert [maps_gb(graph, graph.jobs[name]) for name in jobs] == [6, 75]
