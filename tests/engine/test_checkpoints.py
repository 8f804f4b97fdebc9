import math
from functools import partial

import pytest
import torch
from support import dataset, small_runs, task_for

from denseuq import InputError
from denseuq.data.folder import open_folder
from denseuq.data.prepared import UnlabelledImages, prepare
from denseuq.data.reader import ImageReader
from denseuq.engine.device import Device
from denseuq.engine.runs import read_tensors
from denseuq.errors import OutOfTime
from denseuq.tasks.binary.objective import StructureLoss
from denseuq.training.loop import train
from denseuq.training.resuming import Resumable


def run_of(prepared, method, callback=None, source=None, changes=()):
    with dataset(prepared) as data:
        settings = small_runs(method, "training.augment={crop: 0.1, rotate: 10, colour: 0.2}", *changes)[-1]
        return train(settings, data, None, Device(torch.device("cpu"), False), callback, source)


LEFT_TO_CI = ["de", "masksembles", "bcvae", "ebm", "kendall_gal", "consistency"]


@pytest.mark.parametrize(
    "method", ["base", "cgan", "abp", *(pytest.param(method, marks=pytest.mark.learning) for method in LEFT_TO_CI)]
)
def test_stopping_after_every_single_step_changes_nothing(prepared, tmp_path, method):
    path = tmp_path / "checkpoint.safetensors"
    for _ in range(10):
        with pytest.raises(OutOfTime):
            run_of(prepared, method, Resumable(path, math.inf, deadline=0))
    callback = Resumable(path, math.inf)
    pieced, whole = run_of(prepared, method, callback), run_of(prepared, method)
    assert callback.resumed_at == 10 and pieced.description == whole.description
    torch.testing.assert_close((pieced.weights, pieced.snapshots), (whole.weights, whole.snapshots), rtol=0, atol=0)


@pytest.mark.parametrize(("method", "of"), [("ebm_output", "base"), ("eabp", "babp"), ("distilled", "bcvae")])
def test_a_method_that_builds_on_another_resumes_too(prepared, trained, tmp_path, method, of):
    path, source = tmp_path / "checkpoint.safetensors", trained(of)
    for _ in range(3):
        with pytest.raises(OutOfTime):
            run_of(prepared, method, Resumable(path, math.inf, deadline=0), source)
    callback = Resumable(path, math.inf)
    pieced, whole = run_of(prepared, method, callback, source), run_of(prepared, method, None, source)
    assert callback.resumed_at == 3 and pieced.description == whole.description
    torch.testing.assert_close(pieced.weights, whole.weights, rtol=0, atol=0)


def test_the_teacher_of_pseudo_labels_resumes_too(scenes, scenes_for, tmp_path):
    prepared, path = tmp_path / "prepared.npz", tmp_path / "checkpoint.safetensors"
    unlabelled = UnlabelledImages.open(scenes_for("sod", 6, seed=9), ImageReader())
    prepare(open_folder(scenes, task_for("sod").targets), prepared, (32, 32), unlabelled=unlabelled)
    run = partial(run_of, prepared, "md", changes=["training.pseudo_labels=weighted"])
    for _ in range(7):
        with pytest.raises(OutOfTime):
            run(Resumable(path, math.inf, deadline=0))
    torch.testing.assert_close(run(Resumable(path, math.inf)).weights, run().weights, rtol=0, atol=0)


def test_a_loss_that_is_not_finite_leaves_the_last_good_checkpoint(prepared, tmp_path, monkeypatch):
    path, loss, factors = tmp_path / "checkpoint.safetensors", StructureLoss.loss, iter([1, 1, 1, math.nan])
    with monkeypatch.context() as patch, pytest.raises(InputError, match="not finite at step 4"):
        patch.setattr(StructureLoss, "loss", lambda *arguments: loss(*arguments) * next(factors))
        run_of(prepared, "base", Resumable(path, 0))
    assert all(tensor.isfinite().all() for tensor in read_tensors(path).values())
    callback = Resumable(path, math.inf)
    run_of(prepared, "base", callback)
    assert callback.resumed_at == 3


@pytest.mark.parametrize("half", [0, 1])
def test_a_checkpoint_with_zeros_in_it_is_refused(prepared, tmp_path, half):
    path = tmp_path / "checkpoint.safetensors"
    with pytest.raises(OutOfTime):
        run_of(prepared, "base", Resumable(path, math.inf, deadline=0))
    content = bytearray(path.read_bytes())
    size = len(content) // 2
    content[half * size : (half + 1) * size] = bytes(size)
    path.write_bytes(content)
    with pytest.raises(InputError, match="damaged checkpoint"):
        run_of(prepared, "base", Resumable(path, math.inf))
