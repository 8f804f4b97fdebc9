import math

import pytest
from support import ROOT

from denseuq import InputError
from denseuq.config.loading import load_study
from denseuq.config.study import Cluster
from denseuq.study.allocation import seconds
from denseuq.study.disk_space import maps_bytes
from denseuq.study.plan import plan_runs
from denseuq.study.resources import cluster_resources, site_request


@pytest.mark.parametrize(
    ("text", "expected"), [("0:59", 59), ("2:00:01", 7201), ("1-01:00:00", 90_000), ("UNLIMITED", math.inf)]
)
def test_slurms_time_left(text, expected):
    assert seconds(text) == expected


def test_only_jobs_that_run_a_network_ask_for_a_gpu_and_a_stream_shares_its_node():
    graph = plan_runs(*load_study(ROOT / "params.yaml", {"methods": "se", "tasks": "sod"}))
    site = Cluster(partition="cpu", gpu_partition="gpu", time_limit_minutes=90)
    asked = {(j.stage, j.labels.get("method")): cluster_resources(site, j, 2, 60) for j in graph.jobs.values()}
    assert {key for key, resources in asked.items() if resources["gpu"]} == {
        ("train", "base"),
        ("calibrate", "se"),
        ("infer", "se"),
    }
    group = [asked[stage, "se"] for stage in ("infer", "decompose", "evaluate")]
    assert {resources["runtime"] for resources in group} == {60}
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


def test_a_retry_asks_for_twice_the_time_within_the_limit():
    job = plan_runs(*load_study(ROOT / "params.yaml", {"methods": "base"})).jobs["calibrate/sod/tiny/base/seed0"]
    site = Cluster(time_limit_minutes=200)
    assert [cluster_resources(site, job, 2, 60, attempt=attempt)["runtime"] for attempt in (1, 2, 3)] == [60, 120, 200]


def test_kept_maps_are_reckoned_from_a_sets_size(tmp_path):
    graph = plan_runs(*load_study(ROOT / "params.yaml", {"study": "paper", "methods": "md", "data": str(tmp_path)}))
    jobs = "decompose/sod/resnet50.tv_in1k/md/seed0/PASCAL-S", "decompose/deblur/mprnet/md/seed0/HIDE"
    expected = [4 * 850 * 4 * 480 * 480, 4 * 2025 * 5 * 720 * 1280]
    assert [maps_bytes(graph, graph.jobs[name]) for name in jobs] == expected
