"""Each thing that speeds a GPU up is compared with the plain way, on the CPU."""

import logging
import os
from itertools import product

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from fake_cuda import fake_cuda
from PIL import Image
from support import STORED, all_labelled, dataset, prepare_folder, small_runs
from torch._subclasses.fake_tensor import FakeTensorMode

from denseuq import InputError
from denseuq.benchmark.subjects import RESNET_50, settings_of
from denseuq.engine import torch_backend
from denseuq.engine.device import CPU, Device
from denseuq.engine.runs import load_model
from denseuq.engine.sampling import sample_dataset
from denseuq.methods.configured import ConfiguredModel
from denseuq.methods.passes import TrainingBatch
from denseuq.networks.decoders.midas import Adapter
from denseuq.networks.enlarging import EnlargingConv
from denseuq.networks.layers import resized
from denseuq.networks.split_network import Inputs
from denseuq.predicting import predict
from denseuq.training.accumulation import accumulate_gradient
from denseuq.training.compiling import CompiledNetwork, is_worth_compiling
from denseuq.training.loop import train
from denseuq.training.resuming import Callback, Resumable
from denseuq.uncertainty.maps import Maps


def with_gradients(output, *tensors):
    direction = torch.randn(output.shape, generator=torch.Generator().manual_seed(0), dtype=output.dtype)
    return output, torch.autograd.grad(output, tensors, direction)


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize(("small", "large"), [((6, 6), (12, 12)), ((5, 8), (9, 17)), ((1, 3), (2, 3))])
def test_mixing_first_gives_the_values_and_gradients_of_enlarging_first(small, large, align_corners):
    layer = EnlargingConv(128, 5, align_corners=align_corners).double()
    values = torch.randn(3, 128, *small, dtype=torch.float64, requires_grad=True)
    enlarged = F.interpolate(values, large, mode="bilinear", align_corners=align_corners)
    plain = F.conv2d(enlarged, layer.weight, layer.bias, padding=1)
    tensors = values, *layer.parameters()
    assert layer.mixes_first
    torch.testing.assert_close(with_gradients(layer(values, large), *tensors), with_gradients(plain, *tensors))


def test_mixing_first_rounds_little_more_in_bfloat16():
    torch.manual_seed(0)
    layer = EnlargingConv(128, 8, align_corners=True)
    values = torch.rand(1, 128, 15, 15)
    exact = layer(values, (30, 30))
    errors = []
    for layer.mixes_first in True, False:
        with torch.autocast("cpu", torch.bfloat16):
            errors.append((layer(values.bfloat16(), (30, 30)) - exact).square().mean().sqrt())
    assert errors[0] < 2 * errors[1]


@pytest.mark.parametrize("size", [(7, 7), (12, 12), (13, 12), (5, 20)])
def test_taps_that_fall_only_on_the_padding_are_left_out_without_a_change(size):
    adapter = Adapter(4, 3, (3, 6, 12, 18)).double()
    level = torch.randn(2, 4, *size, dtype=torch.float64, requires_grad=True)
    plain = sum(branch(level) for branch in adapter.branches)
    tensors = level, *adapter.parameters()
    torch.testing.assert_close(with_gradients(adapter(level), *tensors), with_gradients(plain, *tensors))


def test_an_enlargement_stays_in_bfloat16_under_cudas_autocast():
    with FakeTensorMode():
        values = torch.empty(1, 2, 4, 4, dtype=torch.bfloat16, device="cuda")
        torch.set_autocast_enabled("cuda", True)
        try:
            assert F.interpolate(values, (8, 8), mode="bilinear").dtype == torch.float32
            assert resized(values, (8, 8)).dtype == torch.bfloat16
        finally:
            torch.set_autocast_enabled("cuda", False)


def narrow_paper_model(method):
    network = {"size": [64, 64], "encoder": {"blocks": [1] * 4, "width": 4}, "decoder": {"width": 128}}
    identity = RESNET_50.model_copy(update={"channels": [16, 32, 64, 128]})
    torch.manual_seed(0)
    model = CPU.place(ConfiguredModel(settings_of(method, {"network": network}), identity, 2)).train()
    mask = (torch.rand(2, 1, 64, 64) > 0.5).float()
    batch = TrainingBatch(Inputs(torch.rand(2, 3, 64, 64)), all_labelled(mask), torch.arange(2), 1)
    state = {name: tensor.clone() for name, tensor in model.state_dict().items()}

    def gradient():
        model.load_state_dict(state)
        model.zero_grad()
        torch.manual_seed(0)
        accumulate_gradient(model, batch, 2, CPU)
        return torch.cat([weight.grad.flatten() for weight in model.parameters() if weight.grad is not None])

    return model, gradient


@pytest.mark.learning
@pytest.mark.parametrize("method", ["md", "de", "bgan", "abp"])
def test_the_compiled_network_is_three_whole_graphs_with_the_plain_gradient(method, caplog):
    torch.compiler.reset()
    graphs = []
    model, gradient = narrow_paper_model(method)
    compiled = CompiledNetwork(
        model, lambda graph, inputs: graphs.append(graph) or torch._dynamo.lookup_backend("aot_eager")(graph, inputs)
    )
    plain = gradient()
    for _ in range(3):
        assert (compiled.run(gradient) - plain).norm() < 1e-5 * plain.norm()
    assert len(graphs) == 3 and "failed" not in caplog.text
    assert not any({"forward", "bind", "adapted"} & vars(module).keys() for module in model.modules())


def test_a_compiler_that_fails_leaves_the_plain_step(caplog):
    def broken(graph, inputs):
        raise OSError("no C compiler")

    torch.compiler.reset()
    model, gradient = narrow_paper_model("base")
    compiled = CompiledNetwork(model, broken)
    with caplog.at_level(logging.WARNING):
        assert all(torch.equal(compiled.run(gradient), gradient()) for _ in range(3))
    assert caplog.text.count("torch.compile failed") == 1


def test_only_a_long_training_on_a_gpu_is_compiled():
    model, _ = narrow_paper_model("base")
    gpu = Device(torch.device("cuda"), bfloat16=True)
    cases = product([gpu, CPU], [10**6, 10**3])
    assert [is_worth_compiling(model, steps, device) for device, steps in cases] == [True, False, False, False]


class Waits(Callback):
    def __init__(self):
        self.waits = []
        self.after = []

    def after_step(self, state):
        self.after.append(len(self.waits))


@pytest.mark.parametrize(
    ("task", "method"),
    [("sod", "masksembles"), ("sod", "bgan"), ("sod", "bebm"), ("multiclass", "kendall_gal"), ("deblur", "bcvae")],
)
def test_no_step_within_an_epoch_waits_for_the_gpu(task, method, scenes_for, tmp_path):
    (run,) = small_runs(method, "training.augment={crop: 0.1, rotate: 10, colour: 0.2}", task=task, epochs=1)
    prepared = prepare_folder(scenes_for(task, 20), tmp_path / "prepared.npz", task, run.network.size)
    counted = Waits()
    with fake_cuda(waits=counted.waits) as gpu, dataset(prepared, task=task) as data:
        train(run, data, None, Device(gpu, bfloat16=False), counted)
    first, *_, last_but_one, last = counted.after
    assert counted.waits[first:last_but_one] == [] and last > first


def test_weights_that_diverged_unseen_on_a_gpu_are_never_saved(prepared, tmp_path):
    (run,) = small_runs("base", "training.learning_rate=1e30", "training.schedule=constant", "training.batch_size=1")
    checkpoint = tmp_path / "checkpoint"

    class SavingLate(Resumable):
        def after_step(self, state):
            assert len(state.unread) == state.step
            if state.step == 5:
                super().after_step(state)

    with fake_cuda() as gpu, dataset(prepared) as data, pytest.raises(InputError, match="not finite at step 2"):
        train(run, data, None, Device(gpu, bfloat16=False), SavingLate(checkpoint, 0))
    assert not checkpoint.exists()


def test_a_gpu_is_given_the_next_batch_before_the_last_one_is_read(trained, prepared, monkeypatch):
    monkeypatch.setattr("denseuq.engine.sampling.GPU_LIMITS", (3, 2**24))
    batches = []
    waits = []
    with dataset(prepared) as data:
        expected = list(sample_dataset(load_model(trained("md")), data, range(8), CPU, 0))
        with fake_cuda(waits=waits) as gpu:
            model = load_model(trained("md")).to(gpu)
            waits.clear()
            model.register_forward_pre_hook(lambda _, given: batches.append(len(given[0].image)))
            sampled = sample_dataset(model, data, range(8), Device(gpu, bfloat16=False), 0)
            found = [next(sampled)]
            assert batches == [3, 3] and waits == ["copy"]
            found += sampled
    for own, plain in zip(found, expected, strict=True):
        np.testing.assert_allclose(own.between_weights, plain.between_weights, atol=1e-5)


def test_predict_takes_batches_on_a_gpu_and_a_bad_file_costs_only_itself(trained, tmp_path, monkeypatch):
    (tmp_path / "images").mkdir()
    for number in range(7):
        pixels = np.random.default_rng(number).integers(256, size=(40 + number, 50, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(tmp_path / f"images/{number}.png")
    os.truncate(tmp_path / "images/1.png", 200)
    arguments = trained("md"), [tmp_path / "images"]
    predict(*arguments, tmp_path / "alone", 0, panels=False)

    batches = []
    start = torch_backend.start_sampling
    monkeypatch.setattr(torch_backend.TorchBackend, "files_at_once", 4)
    monkeypatch.setattr(torch_backend, "start_sampling", lambda *a: batches.append(len(a[1].image)) or start(*a))
    done, problems = predict(*arguments, tmp_path / "together", 0, panels=False)
    assert done == 6 and len(problems) == 1 and "1.png" in problems[0] and batches == [3, 3]
    for file in (tmp_path / "alone").glob("*.npz"):
        np.testing.assert_allclose(
            Maps.load(tmp_path / "together" / file.name).total, Maps.load(file).total, atol=2 * STORED
        )
