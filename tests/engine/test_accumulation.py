import copy

import pytest
import torch
from fake_cuda import fake_cuda
from support import dataset, small_runs, task_for

from denseuq import InputError
from denseuq.engine.device import Device
from denseuq.methods.configured import ConfiguredModel
from denseuq.methods.passes import TrainingBatch
from denseuq.training import accumulation
from denseuq.training.accumulation import accumulate_gradient, bytes_per_image
from denseuq.training.loop import train

CPU = Device(torch.device("cpu"), bfloat16=False)


@pytest.fixture
def subject(scenes_for):
    def model_and_batch(task, images):
        torch.manual_seed(0)
        model = ConfiguredModel(small_runs("dual_head", task=task)[0], None, images=20).train()
        with dataset(scenes_for(task).parent / "prepared.npz", task=task) as data:
            batch = data.batch(range(images))
        return model, TrainingBatch(batch.inputs(CPU), batch.target(task_for(task).objective, CPU), batch.indices, 1)

    return model_and_batch


def gradient(model, batch, at_once):
    model = copy.deepcopy(model)
    loss = accumulate_gradient(model, batch, at_once, CPU)["loss"]
    return torch.cat([loss[None], *(w.grad.flatten() for w in model.parameters() if w.grad is not None)])


@pytest.mark.parametrize(("images", "at_once"), [(4, 2), (5, 3), (3, 1)])
@pytest.mark.parametrize("task", ["sod", "deblur"])
def test_without_batch_normalisation_the_parts_give_the_whole_batchs_gradient(subject, task, images, at_once):
    model, batch = subject(task, images)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.eval()  # which leaves it a fixed scale
    whole = gradient(model, batch, images)
    assert whole[1:].any() and (gradient(model, batch, at_once) - whole).norm() < 1e-5 * whole.norm()


def test_batch_normalisation_sees_only_a_part(subject):
    model, batch = subject("sod", 4)
    assert not torch.allclose(gradient(model, batch, 2), gradient(model, batch, 4), atol=1e-4)


def test_the_peak_counts_what_is_alive_at_once_and_no_view():
    given = torch.zeros(1000)
    with accumulation._PeakMemory() as memory:
        for _ in range(5):
            (given.add_(1) * 2).view(10, 100).exp()
    assert (memory.peak, memory.held) == (8000, 0)


def test_the_cards_memory_decides_the_parts_and_measuring_changes_nothing(subject, prepared):
    def trained(device, *changes):
        with dataset(prepared) as data:
            return train(small_runs("dual_head", *changes, epochs=1)[0], data, None, device)

    model, batch = subject("sod", 2)
    weights = 4 * sum(weight.nbytes for weight in model.parameters())
    for images, changes, noted in (2.5, ["training.micro_batch=2"], 2), (9, [], None):
        with fake_cuda(int((weights + images * bytes_per_image(model, batch, CPU)) / 0.75)) as gpu:
            chosen = trained(Device(gpu, bfloat16=False))
        assert chosen.description.history[-1].get("micro_batch") == noted
        assert chosen.description.history == trained(CPU, *changes).description.history


def test_running_out_of_memory_names_the_setting(prepared, monkeypatch):
    def too_large(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(accumulation, "losses", too_large)
    with dataset(prepared) as data, pytest.raises(InputError, match=r"4 images at once.*training\.micro_batch"):
        train(small_runs("base")[0], data, None, CPU)
