"""What was begun or fitted for one set of weights never passes for another's."""

import shutil
import signal

import pytest
import torch

import denseuq
from denseuq.errors import Stopped
from denseuq.training.resuming import Resumable


def network(seed):
    """Return a module whose first layer is frozen."""
    torch.manual_seed(seed)
    return torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3, padding=1).requires_grad_(False), torch.nn.Conv2d(4, 1, 1))


@pytest.fixture
def train(scenes, tmp_path, monkeypatch):
    """train(module) trains into one folder. With `stop` it is interrupted after its first step."""
    after_step = Resumable.after_step

    def interrupt(callback, state):
        signal.raise_signal(signal.SIGINT)
        after_step(callback, state)

    def run(module, stop=False):
        monkeypatch.setattr(Resumable, "after_step", interrupt if stop else after_step)
        denseuq.train(scenes, task="binary", method="base", out=tmp_path / "run", module=module, size=32, epochs=1)

    return run


def test_a_stopped_training_starts_afresh_from_other_weights(train, caplog):
    caplog.set_level("INFO")
    with pytest.raises(Stopped):
        train(network(0), stop=True)
    train(module := network(1))
    assert torch.equal(module[0].weight, network(1)[0].weight)
    assert "starts afresh" in caplog.text and "resumed" not in caplog.text


@pytest.mark.parametrize("module", [network(0), lambda: torch.nn.Conv2d(3, 1, 1)])
def test_it_carries_on_from_the_same_module_or_function(train, module, caplog):
    caplog.set_level("INFO")
    with pytest.raises(Stopped):
        train(module, stop=True)
    train(module)
    assert "resumed at step 1" in caplog.text


def test_the_calibrators_of_another_run_are_refused(trained, tmp_path):
    run = shutil.copytree(trained("md"), tmp_path / "run")
    shutil.copy(trained("base") / "calibration.json", run)
    with pytest.raises(denseuq.InputError, match=r"calibration\.json: was fitted to another run"):
        denseuq.load(run)
