"""The estimates of GPU hours count every pass that a method makes."""

from importlib import import_module

import pytest
from support import ROOT

from denseuq.benchmark.subjects import settings_of


@pytest.mark.parametrize(
    ("method", "work", "bind", "decode"),
    [
        ("base", "training", 3, 3),
        ("de", "training", 5 * 3, 5 * 3),
        ("cgan", "training", 3, 4 + 3 + 3),  # its candidates, the best of them, and the discriminator's draw
        ("abp", "training", 3, 4 + 2 * 2 + 2 + 3),  # its candidates, two Langevin steps, the posterior's gain, and z
        ("abp", "validating", 1, 1),
        ("bcvae", "sampling", 5, 5 * 5),
        ("ensemble", "sampling", 5, 5),
        ("distilled", "sampling", 1, 1),
        ("distilled", "teacher", 5, 5 * 5),
    ],
)
def test_the_passes_are_those_counted_by_hand(method, work, bind, decode, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    found = import_module("operations").passes(settings_of(method, {}), work)
    assert (found["bind"], found["decode"]) == pytest.approx((bind, decode), abs=0.1)
