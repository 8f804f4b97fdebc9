"""How jobs share a workstation's GPUs, against a mock of nvidia-smi, and the bounds on their memory."""

import math
import os
import subprocess
import sys
import threading
from contextlib import ExitStack

import pytest
import torch
from support import ROOT, all_labelled, small_runs

import denseuq
from denseuq import InputError
from denseuq.benchmark.subjects import RESNET_50
from denseuq.config.loading import load_params, load_study
from denseuq.engine.device import CPU
from denseuq.methods.configured import ConfiguredModel
from denseuq.methods.passes import TrainingBatch
from denseuq.networks.split_network import Inputs
from denseuq.study.gpu_memory import needed_mb, training_bytes_per_pixel
from denseuq.study.gpus import Card, share_mb, share_of_a_gpu, usable_cards
from denseuq.study.plan import plan_runs
from denseuq.training.accumulation import bytes_per_image


def answer_with(folder, *lines):
    (folder / "nvidia-smi").write_text("#!/bin/sh\n" + "".join(f"echo '{line}'\n" for line in lines))
    (folder / "nvidia-smi").chmod(0o755)


@pytest.fixture
def two_gpus(tmp_path, monkeypatch):
    answer_with(tmp_path, "0, GPU-desktop, 24000, 500", "1, GPU-idle, 24000, 3")
    monkeypatch.setattr("denseuq.engine.cuda.why_unusable", lambda: None)
    monkeypatch.setattr(os, "environ", {"PATH": str(tmp_path)})
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr("denseuq.study.gpus.SECONDS_BETWEEN_LOOKS", 0.01)


def take(stack, megabytes):
    stack.enter_context(share_of_a_gpu(megabytes))
    return os.environ.pop("CUDA_VISIBLE_DEVICES")


def waiting_job(megabytes, placed):
    def job():
        with share_of_a_gpu(megabytes):
            os.environ.pop("CUDA_VISIBLE_DEVICES", None)
            placed.append(megabytes)

    thread = threading.Thread(target=job, daemon=True)
    thread.start()
    thread.join(0.3)
    return thread


def test_small_jobs_spread_over_the_cards_and_then_share_them_until_they_are_full(two_gpus):
    placed = []
    with ExitStack() as running:
        assert [take(running, 8000) for _ in range(6)] == ["GPU-idle", "GPU-desktop"] * 3
        seventh = waiting_job(8000, placed)
        assert placed == []
    seventh.join(30)
    assert placed == [8000]


def test_a_large_job_has_a_card_to_itself_and_keeps_its_turn_before_a_later_small_one(two_gpus):
    placed = []
    with ExitStack() as large, ExitStack() as small:
        assert (take(large, None), take(small, 4000)) == ("GPU-idle", "GPU-desktop")
        waiting = [waiting_job(24000, placed), waiting_job(4000, placed)]
        assert placed == []
        small.close()
        for thread in waiting:
            thread.join(30)
    assert placed == [24000, 4000]


def test_a_shared_card_gives_torch_its_share_less_that_of_cuda_itself(two_gpus):
    with share_of_a_gpu(6000) as limit:
        assert limit == 5300 * 2**20
    with share_of_a_gpu(30000) as limit:
        assert limit is None


def test_no_job_joins_a_card_that_another_program_has_filled(two_gpus, tmp_path):
    answer_with(tmp_path, "0, GPU-full, 24000, 21000", "1, GPU-idle, 24000, 3")
    with ExitStack() as running:
        assert [take(running, 4000) for _ in range(6)] == ["GPU-idle"] * 6


def test_a_killed_job_gives_its_card_back(two_gpus, tmp_path):
    program = (
        "import os; from denseuq.study import gpus; gpus.cuda.why_unusable = lambda: None\n"
        "with gpus.share_of_a_gpu(None): os.kill(os.getpid(), 9)"
    )
    environment = {"PATH": str(tmp_path), "TMPDIR": str(tmp_path), "PYTHONPATH": str(ROOT / "src")}
    assert subprocess.run([sys.executable, "-c", program], env=environment).returncode == -9
    assert len(list(tmp_path.glob("*/*.claim"))) == 1
    with ExitStack() as running:
        assert take(running, None) == "GPU-idle"


def test_the_users_choice_of_cards_counts_and_one_of_unknown_size_holds_one_job(two_gpus, tmp_path):
    os.environ["CUDA_VISIBLE_DEVICES"] = "1,MIG-a/1"
    assert usable_cards() == [Card("1", 24000, 3), Card("MIG-a/1")]
    with ExitStack() as running:
        assert take(running, 4000) == "MIG-a/1"
        os.environ["CUDA_VISIBLE_DEVICES"] = "1,MIG-a/1"
        assert take(running, 4000) == "1"
    answer_with(tmp_path, "0, GPU-unified, [N/A], [N/A]")
    assert usable_cards() == [Card("GPU-unified")]


def test_a_workstations_gpu_that_cannot_be_used_is_refused_unless_it_is_hidden(two_gpus, monkeypatch, tmp_path):
    monkeypatch.setattr("denseuq.engine.cuda.why_unusable", lambda: "the driver is old")
    with pytest.raises(InputError, match="cannot be used: the driver is old"), share_of_a_gpu(None):
        pass
    with pytest.raises(InputError, match="cannot be used: the driver is old"):
        denseuq.train(tmp_path, task="binary", method="base", out=tmp_path / "run")

    del os.environ["CUDA_VISIBLE_DEVICES"]
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'Driver/library version mismatch'; exit 18\n")
    with pytest.raises(InputError, match="cannot be used"), share_of_a_gpu(None):
        pass
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    with share_of_a_gpu(None):
        assert os.environ["CUDA_VISIBLE_DEVICES"] == ""


@pytest.mark.parametrize(
    ("needed", "share"), [(2100, 2181), (8000, 8000), (8001, 12000), (12001, 24000), (None, 24000)]
)
def test_a_share_is_a_whole_part_of_the_smallest_card(needed, share):
    assert share_mb(needed, [Card("a", 80000), Card("b", 24000)]) == share


def test_a_network_without_a_bound_takes_a_whole_card(tmp_path):
    def needed(study, method, job):
        graph = plan_runs(
            *load_study(ROOT / "params.yaml", {"study": study, "methods": method, "seeds": 9, "data": str(tmp_path)})
        )
        return needed_mb(graph, graph.jobs[job])

    assert needed("laptop", "md", "train/sod/dinov2-small/md/seed9") < 4000
    assert needed("laptop", "md", "encode/sod/dinov2-small/DUTS-TR") is None
    assert needed("laptop", "tta", "infer/sod/dinov2-small/tta/seed9/DUTS-TE") is None
    assert needed("paper", "md", "train/deblur/mprnet/md/seed9") is None


def counted_bytes_per_pixel(run, identity=None, tokens=None):
    model = ConfiguredModel(run, identity, 2)
    size = run.training.patch or run.network.size
    image = torch.rand(2, 3, *size)
    stored = torch.ones(2, *size, *[3] * model.objective.restores_image, dtype=torch.uint8)
    target = all_labelled(model.objective.target_values(stored))
    encoded = tokens and [torch.rand(2, tokens, size[0] // 14, size[1] // 14) for _ in range(4)]
    batch = TrainingBatch(Inputs(image, encoded), target, torch.arange(2), 1)
    gradients = sum(weight.nbytes for weight in model.parameters()) / 2  # which do not grow with the pixels
    return (bytes_per_image(model, batch, CPU) - gradients) / math.prod(size)


@pytest.mark.parametrize(
    ("task", "method"),
    [("sod", "de"), ("sod", "bgan"), ("multiclass", "ssn"), ("multiclass", "kendall_gal"), ("deblur", "bcvae")],
)
def test_the_bound_holds_for_the_demos_networks(task, method):
    (run,) = small_runs(method, task=task)
    assert counted_bytes_per_pixel(run) < training_bytes_per_pixel(run, has_features=False)


@pytest.mark.learning
@pytest.mark.parametrize("method", ["base", "de", "bgan", "bebm", "consistency", "mixture"])
@pytest.mark.parametrize(
    ("recipe", "task"), [("paper", "sod"), ("lidc", "binary"), ("laptop", "sod"), ("laptop", "depth")]
)
def test_the_bound_holds_for_the_studies_networks(recipe, task, method):
    run = load_params(ROOT / "params.yaml").run(recipe, task, method, 0)
    run = run.model_copy(update={"network": run.network.model_copy(update={"size": (112, 112)})})
    tokens = 1536 if run.network.frozen else None  # those of the largest DINOv2
    frozen = {"channels": [tokens] * 4, "architecture": {"model_type": "dinov2"}}
    counted = counted_bytes_per_pixel(run, RESNET_50.model_copy(update=frozen if tokens else {}), tokens)
    assert counted < training_bytes_per_pixel(run, has_features=bool(tokens))
