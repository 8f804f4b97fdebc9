"""What holds for every task x method, under a trained encoder and under a frozen one."""

import numpy as np
import pytest
import torch
from scipy.stats import entropy
from support import ROOT

import denseuq
from denseuq.config.loading import load_params
from denseuq.config.run import TASK_FAMILIES
from denseuq.engine.batches import open_dataset
from denseuq.engine.device import Device
from denseuq.engine.runs import copied, load_model
from denseuq.engine.sampling import sample

METHODS = list(load_params(ROOT / "params.yaml").methods)
DRAWS = {"base": 1, "md": 10, "de": 5, "se": 6}
DEVICE = Device.best("float32")
CASES = [(task, method, False) for task in TASK_FAMILIES for method in METHODS] + [("sod", m, True) for m in METHODS]


@pytest.fixture(params=CASES, ids=lambda case: f"{case[0]}-{case[1]}{'-frozen' * case[2]}")
def run(request, trained, frozen):
    task, method, is_frozen = request.param
    return trained(method, *(frozen if is_frozen else ()), task=task)


@pytest.fixture
def model(run):
    return DEVICE.place(load_model(run))


def inputs_of(prepared, *indices):
    with open_dataset(prepared) as data:
        return data.batch(indices).inputs(DEVICE)


def plain_loop(model, image, seed):
    """(draws, height, width) probabilities, with the whole network run again for each draw."""
    generator, logits = torch.Generator(DEVICE.target).manual_seed(seed), []
    for network in model.networks:
        for head in network.heads:
            for _ in range(getattr(model.weights.settings, "draws", 1)):
                features = next(model.weights.sampled_features(network.trunk(image), generator))
                logits.append(head(features)[0][0, 0])
    return torch.stack(logits).double().sigmoid().cpu().numpy()


def test_maps_equal_a_plain_loop_over_the_same_draws(model, prepared):
    inputs = inputs_of(prepared, 0)
    p, maps = plain_loop(model, inputs.image, 3), sample(model, inputs, DEVICE, 3)[0].decompose()
    total, aleatoric = entropy([p.mean(0), 1 - p.mean(0)], base=2), entropy([p, 1 - p], base=2).mean(0)
    assert len(p) == DRAWS[model.settings.method_name]
    np.testing.assert_allclose(maps.mean, p.mean(0), atol=1e-6)
    np.testing.assert_allclose(maps.total, total, atol=1e-6)
    np.testing.assert_allclose(maps.epistemic, total - aleatoric, rtol=1e-3, atol=1e-10)
    assert (maps.epistemic.mean() > 1e-8) == (len(p) > 1)


def test_maps_are_finite_at_any_size_and_follow_the_seed(run):
    predictor = denseuq.load(run)
    image = np.random.default_rng(0).integers(256, size=(50, 71, 3), dtype=np.uint8)
    first, other = predictor.predict(image, seed=1), predictor.predict(image, seed=2)
    again = denseuq.load(run).predict(image, seed=1)
    for name, plane in vars(first).items():
        assert plane.shape == (50, 71) and plane.dtype == np.float32 and np.isfinite(plane).all()
        assert np.array_equal(plane, getattr(again, name))
    assert np.array_equal(first.mean, other.mean) == (predictor.method != "md")


def test_a_batch_changes_neither_the_maps_nor_the_model(model, prepared):
    before = copied(model.state_dict())
    (alone,) = sample(model.train(), inputs_of(prepared, 2), DEVICE, 0)
    among_others = sample(model, inputs_of(prepared, 0, 1, 2), DEVICE, 0)[2]
    np.testing.assert_allclose(alone.mean, among_others.mean, atol=1e-4)
    assert all(torch.equal(before[name], after) for name, after in copied(model.state_dict()).items())


def test_deterministic_parts_run_once(model, prepared):
    calls = []
    for network in model.networks:
        network.trunk.encoder.register_forward_hook(lambda *_: calls.append("encoder"))
        network.trunk.register_forward_hook(lambda *_: calls.append("trunk"))
    sample(model, inputs_of(prepared, 0), DEVICE, 0)
    assert calls.count("trunk") == len(model.networks)
    assert calls.count("encoder") == (1 if model.settings.network.frozen else len(model.networks))
