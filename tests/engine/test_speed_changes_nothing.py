"""Batched draws and bfloat16 are each compared with the plain float32 loop."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.stats import spearmanr
from support import dataset

from denseuq.benchmark import subjects, suite
from denseuq.benchmark.suite import bench
from denseuq.engine.device import Device
from denseuq.engine.runs import load_model
from denseuq.engine.sampling import sample
from denseuq.uncertainty.maps import planes_of

CPU = Device(torch.device("cpu"), bfloat16=False)


@pytest.fixture
def inputs(prepared):
    with dataset(prepared) as data:
        return data.batch([0, 1]).inputs(CPU)


@pytest.mark.parametrize(
    ("method", "decoder"),
    [
        *[("md", "midas"), ("masksembles", "tokens"), ("kendall_gal", "fine"), ("md", "light")],
        *[("cvae", "tokens"), ("cvae", "light"), ("bebm", "fine"), ("bebm", "midas"), ("ecvae", "midas")],
    ],
)
def test_draws_that_share_a_batch_are_the_same_draws(trained, method, decoder, inputs):
    model, batches = load_model(trained(method, f"network.decoder={{kind: {decoder}, width: 12}}")), []
    alone = model(inputs, 1, together=1)
    model.networks[0].heads[0].readout.register_forward_hook(lambda _, __, output: batches.append(len(output)))
    for name, plane in planes_of(model(inputs, 1, together=3)).items():
        torch.testing.assert_close(plane, getattr(alone, name), rtol=1e-2, atol=1e-9)
    assert max(batches) == (2 if method == "ecvae" else 6)


@pytest.mark.parametrize(("bfloat16", "tolerance"), [(False, 1e-4), (True, 0.05)])
def test_the_faint_map_of_a_trained_network_survives(trained, inputs, bfloat16, tolerance):
    model = load_model(trained("md", "training.epochs=25", "training.probability_readout=false"))
    exact = suite.plain_loop(model, inputs.image)
    fast = sample(CPU.place(model), inputs, replace(CPU, bfloat16=bfloat16), 0)[0].decompose()
    error = max(np.abs(plane - getattr(fast, name)).max() for name, plane in planes_of(exact).items())
    assert error < tolerance and (error > 1e-4) == bfloat16
    uncertain = exact.total > exact.total.mean()
    assert spearmanr(exact.epistemic[uncertain], fast.epistemic[uncertain]).statistic >= 0.98


def test_the_benchmark_compares_like_with_like(monkeypatch):
    small = {"network": {"size": [32, 32], "encoder": {"kind": "tiny", "width": 4}, "decoder": {"width": 8}}}
    real = subjects.settings_of
    monkeypatch.setattr(suite, "settings_of", lambda method, changes: real(method, changes | small))
    monkeypatch.setattr(Device, "best", lambda: CPU)
    monkeypatch.setattr("denseuq.benchmark.suite.file_to_file", lambda *_: {})  # it has a test of its own
    found = bench(repeats=1, training=True)
    for case in "dropout", "latent", "distilled":
        assert found[case]["max_error"] < 1e-4 and found[case]["rank_correlation"] > 0.99
        assert found[case]["speedup"] == found[case]["baseline_seconds"] / found[case]["seconds"]
        assert found[case]["gain_from_reuse"] * found[case]["gain_from_arithmetic"] == pytest.approx(
            found[case]["speedup"]
        )
    assert found["training"].keys() >= {"images_per_second", "abp_step_ratio", "ebm_step_ratio"}
