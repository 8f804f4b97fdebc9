"""What several test files need."""

import functools
import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest
import torch

from denseuq.config.labels import Labels
from denseuq.config.loading import default_params_file, load_params
from denseuq.config.recipe import Training
from denseuq.data.folder import open_folder
from denseuq.data.prepared import prepare
from denseuq.data.scenes import CLASSES
from denseuq.engine.batches import open_dataset
from denseuq.methods.latent.base import Fit
from denseuq.networks.split_network import Features
from denseuq.tasks.objective import TargetBatch
from denseuq.tasks.registry import task_of
from denseuq.training.settings import resolve

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the benchmark samples are not beside the checkout")

STORED = 1e-4  # how far rounding may move a stored entropy or probability
SMALL = ["training.batch_size=4", "training.precision=float32"]
SCENE_KINDS = {
    "binary": "masks",
    "sod": "masks",
    "cod": "masks",
    "multiclass": "classes",
    "depth": "depth",
    "deblur": "blur",
}


def task_for(name):
    """With the labels of its generated scenes."""
    return task_of(name, CLASSES if name == "multiclass" else None)


def prepare_folder(folder, out, task="sod", size=(32, 32)):
    prepare(open_folder(folder, task_for(task).targets), out, size)
    return out


def read_metres(path, scale=None):
    return task_of("depth", Labels(depth_scale=scale)).targets.read(path).values[0]


def dataset(prepared, features=None, task="sod"):
    return open_dataset(prepared, task_for(task).targets, features)


def all_labelled(values):
    return TargetBatch(values, torch.ones_like(values[:, :1]))


class FitOf(Fit):
    """A loss that is given as a function of z, in place of a decoder and a target."""

    def __init__(self, loss):
        self.loss = loss

    def total(self, z):
        return self.loss(z).sum()

    def each(self, zs):
        return self.loss(zs).detach()

    def mask(self, z):
        raise NotImplementedError


def features_of(images, channels=1):
    return Features([torch.zeros(images, channels, 1, 1)], [], (1, 1))


def training(**settings):
    return Training(epochs=1, batch_size=1, learning_rate=1, **settings)


@functools.cache
def _default_params():
    """Checking the whole file takes longer than many a test."""
    return load_params(default_params_file())


def small_runs(method, *changes, task="sod", seed=0, epochs=2):
    size = f"{'training.patch' if task == 'deblur' else 'network.size'}=[32, 32]"
    with patch("denseuq.training.settings.load_params", return_value=_default_params()):
        runs = resolve(task, method, "demo", seed, epochs, [size, *SMALL, *changes])
    return [run.model_copy(update={"labels": task_for(task).labels.of_classes()}) for run in runs]


def denseuq(*arguments, cwd=None):
    # Beside another test worker, a second thread spends its time waiting for a core.
    command, one_thread = [sys.executable, "-m", "denseuq", *map(str, arguments)], os.environ | {"OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=one_thread, check=False)
    assert "Traceback" not in done.stderr, done.stderr
    return done
