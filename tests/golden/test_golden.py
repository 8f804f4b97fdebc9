"""Training and sampling still give what release fea731d gave, and what later tasks gave when they were added."""

import json
from typing import get_args

import numpy as np
import pytest
from cases import CASES, RECORDED, fingerprint
from fingerprint import differences, distances, fingerprint_of
from support import ROOT

from denseuq.config import method
from denseuq.config.loading import load_params
from denseuq.tasks.binary.objective import StructureLoss
from denseuq.tasks.registry import TASKS

GOLDEN = json.loads(RECORDED.read_text())


@pytest.fixture(autouse=True)
def on_the_cpu(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)


@pytest.mark.parametrize("case", CASES)
def test_losses_and_maps_are_as_recorded(case, tmp_path):
    assert differences(GOLDEN[case], fingerprint(case, tmp_path)) == []


def test_a_loss_that_is_one_percent_off_is_noticed(tmp_path, monkeypatch):
    loss = StructureLoss.loss
    monkeypatch.setattr(StructureLoss, "loss", lambda *arguments: 1.01 * loss(*arguments))
    assert "run.loss" in differences(GOLDEN["sod-base"], fingerprint("sod-base", tmp_path))


def test_the_cases_hold_every_task_and_every_kind():
    choices = [value for value in vars(method).values() if "kind" in getattr(value, "model_fields", ())]
    kinds = {kind for choice in choices for kind in get_args(choice.model_fields["kind"].annotation)}
    methods = load_params(ROOT / "params.yaml").methods
    assert kinds - {kind for _, name, *_ in CASES.values() for kind in methods[name].kinds.values()} == {"plugin"}
    assert {task for task, *_ in CASES.values()} == TASKS.keys()


def test_a_fingerprint_measures_a_change_by_its_length():
    values = np.random.default_rng(0).normal(size=10_000)
    recorded = fingerprint_of({"x": values})
    assert fingerprint_of({"x": np.array([3, 4])})["x"][:2] == [2, 5]

    def after(changed):
        return fingerprint_of({"x": changed})

    one = values.copy()
    one[17] += 1
    assert distances(recorded, after(one))["x"] == pytest.approx(1 / np.linalg.norm(values), rel=1e-3)
    for other in values[::-1], -values, values[:-1]:
        assert differences(recorded, after(other)) == ["x"]
    assert [differences(recorded, after(values * factor)) for factor in (1.003, 1.0002)] == [["x"], []]
    assert differences(recorded, recorded | fingerprint_of({"y": values})) == ["y"]
