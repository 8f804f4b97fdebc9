"""What can be shown of the CUDA path with no GPU."""

from itertools import product
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from fake_cuda import fake_cuda
from support import small_runs, task_for
from test_contract import FOR_EACH_LOSS

import denseuq
from denseuq.engine import cuda
from denseuq.engine.device import Device
from denseuq.suggesting import suggest
from denseuq.training.folder import train_run

IMAGE = np.random.default_rng(0).integers(256, size=(40, 48, 3), dtype=np.uint8)
AUGMENTED = "training.augment={crop: 0.1, rotate: 10, colour: 0.2, turn: true, swap_colours: true}"
QUICK = [
    ("binary", "abp"),
    ("binary", "laplace"),
    ("multiclass", "bcvae"),
    ("depth", "kendall_gal"),
    ("deblur", "bcvae"),
]
CASES = [
    pytest.param(*case, marks=() if case in QUICK else pytest.mark.learning)
    for case in [
        *product(["binary"], (*FOR_EACH_LOSS, "ebm_output", "homoscedastic")),
        *product(["multiclass", "depth", "deblur"], ("bcvae", "kendall_gal")),
    ]
]


def test_the_fake_refuses_what_cuda_refuses():
    with fake_cuda() as gpu:
        there, here = torch.ones(2, device=gpu), torch.ones(2)
        assert (there * here.sum() + here.to(gpu)).cpu().numpy().tolist() == [3, 3] and there.exp().is_cuda
        for mistake in (
            lambda: there.exp() + here,
            lambda: here[there.long()],
            lambda: torch.stack([there.sum(), here.sum()]),
            lambda: torch.randn(2, generator=torch.Generator(), device=gpu),
            lambda: torch.nn.Linear(2, 2)(there),
            there.numpy,
        ):
            with pytest.raises((RuntimeError, TypeError), match=r"device|numpy"):
                mistake()


@pytest.mark.parametrize(("task", "method"), CASES)
def test_training_and_prediction_mix_no_devices(task, method, scenes_for, frozen, tmp_path, monkeypatch):
    changes = {"bcvae": [AUGMENTED], "distilled": frozen}.get(method, ())
    runs, scenes = small_runs(method, *changes, task=task, epochs=1), scenes_for(task, 10)
    with fake_cuda() as gpu:
        monkeypatch.setattr(Device, "best", lambda *_: Device(gpu, bfloat16=False))
        train_run(scenes, tmp_path / "run", runs, task_for(task).labels)
        predictor = denseuq.load(tmp_path / "run")
        assert len(predictor.draws(IMAGE, 2)) == 2
        on_gpu = predictor.predict(IMAGE)
    monkeypatch.setattr(Device, "best", lambda *_: Device(torch.device("cpu"), bfloat16=False))
    np.testing.assert_allclose(on_gpu.total, denseuq.load(tmp_path / "run").predict(IMAGE).total, 1e-3, 1e-5)


@pytest.mark.parametrize("is_frozen", [False, True])
def test_few_labels_mix_no_devices(is_frozen, scenes_for, frozen, tmp_path, monkeypatch):
    runs = small_runs("md", "training.smoothness=1", *frozen * is_frozen, task="binary", epochs=1)
    others = scenes_for("binary", 6, seed=9)
    with fake_cuda() as gpu:
        monkeypatch.setattr(Device, "best", lambda *_: Device(gpu, bfloat16=False))
        train_run(scenes_for("binary", 10), tmp_path / "run", runs, unlabelled=others)
        assert suggest(tmp_path / "run", [others], 2, tmp_path / "next.csv") == (2, [])


def test_a_gpu_beside_the_cpu_runs_the_frozen_encoder_alone(trained, frozen, monkeypatch):
    """As Apple's does, for which the fake stands in."""
    run, places = trained("md", *frozen), set()
    expected = denseuq.load(run, device="cpu").predict(IMAGE)

    def note(layer, given):
        if isinstance(layer, torch.nn.Linear):
            places.add((layer.in_features, layer.out_features, given[0].is_cuda))

    with fake_cuda() as gpu, torch.nn.modules.module.register_module_forward_pre_hook(note):
        monkeypatch.setattr(Device, "best", lambda *_: Device(torch.device("cpu"), bfloat16=False, beside=gpu))
        found = denseuq.load(run).predict(IMAGE)
    assert {(16, 64, True), (16, 32, False)} <= places  # the encoder's widest layer, and one of the decoder
    np.testing.assert_allclose(found.total, expected.total, atol=1e-5)


def test_langevin_steps_ask_cudnn_for_repeatable_gradients(trained, monkeypatch):
    asked, grad, model = set(), torch.autograd.grad, denseuq.load(trained("egan"))
    monkeypatch.setattr(torch.autograd, "grad", lambda *a: asked.add(torch.backends.cudnn.deterministic) or grad(*a))
    model.predict(IMAGE)
    assert asked == {True} and not torch.backends.cudnn.deterministic


@pytest.mark.parametrize(("precision", "tf32"), [("float32", False), ("auto", True)])
def test_float32_is_not_tf32(precision, tf32, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: True)
    with torch.backends.cudnn.flags(allow_tf32=True):
        assert Device.best(precision).bfloat16 == torch.backends.cudnn.allow_tf32 == tf32


@pytest.mark.parametrize(
    ("built_for", "driver", "failing", "expected"),
    [
        (None, "580.1", "", "built without CUDA. Install a CUDA build"),
        ("13.0", None, "init", "finds no GPU"),
        ("13.0", "535.54", "init", "CUDA 13.0, cannot start under driver 535.54 (torch's words). Install"),
        ("13.0", "580.1", "ones", "V100, an sm_70 (torch's words). It has code for sm_75, sm_90."),
        ("13.0", None, "", None),
    ],
)
def test_an_unusable_gpu_has_its_cause_and_its_cure_named(built_for, driver, failing, expected, monkeypatch, tmp_path):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho {driver}\nexit {int(not driver)}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(torch.version, "cuda", built_for)
    for name, value in {"name": "V100", "capability": (7, 0)}.items():
        monkeypatch.setattr(torch.cuda, f"get_device_{name}", Mock(return_value=value))
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90"])
    for owner, name in (torch.cuda, "init"), (torch, "ones"):
        monkeypatch.setattr(
            owner, name, Mock(side_effect=RuntimeError("torch's words. More") if name == failing else None)
        )
    assert expected in cuda.why_unusable() if expected else cuda.why_unusable() is None
