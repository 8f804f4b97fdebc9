"""A huge image is scored in parts and one plane at a time, which changes no score."""

import weakref

import numpy as np
import pytest
from support import task_for

from denseuq import planes, work
from denseuq.config.labels import Labels
from denseuq.config.study import Scoring
from denseuq.data.images import resize, write_image
from denseuq.evaluation.files import score


@pytest.mark.parametrize(("task", "has_gaps"), [("sod", False), ("sod", True), ("depth", True)])
def test_parts_give_the_scores_of_the_whole(task, has_gaps, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    mean, other, *maps = (resize(rng.random((5, 5), np.float32), (60, 70)) for _ in range(5))
    is_depth, folder = task == "depth", tmp_path / "maps"
    folder.mkdir()
    target = (1000 * (mean + other / 2)).astype(np.uint16) if is_depth else (mean + other > 1) * np.uint8(255)
    target[:9] = (0 if is_depth else 100) if has_gaps else target[:9]
    write_image(tmp_path / "targets/a.png", target)
    np.savez(folder / "a.npz", mean=mean, scale=1, **dict(zip(("total", "aleatoric", "epistemic"), maps, strict=True)))
    labelled = task_for(task) if is_depth else task_for(task).declared(Labels(ignore_index=100))
    whole = score(folder, tmp_path / "targets", labelled, None, Scoring())
    monkeypatch.setattr(planes, "PART", 999)
    monkeypatch.setattr(planes, "LARGEST_KEPT", 0)
    assert score(folder, tmp_path / "targets", labelled, None, Scoring()) == pytest.approx(whole, rel=1e-6)
    assert {"pavpu", "error_auroc", "nll", "deviation_aleatoric"} <= whole.keys()


def test_only_small_planes_are_kept(monkeypatch):
    monkeypatch.setattr(planes, "LARGEST_KEPT", 4)
    lazy = planes.OnDemand({"small": lambda: np.zeros(4), "large": lambda: np.zeros(5), "unused": lambda: 1 / 0})
    small, large = weakref.ref(lazy["small"]), weakref.ref(lazy["large"])
    assert small() is lazy["small"] and large() is None and "unused" in lazy


def test_a_large_item_is_alone_in_flight():
    def note(size):
        started.append(size)
        return size

    started, sizes = [], [1, 2, 3, work.VALUES_AT_ONCE, work.VALUES_AT_ONCE + 1, 4]
    for place, size in enumerate(work.map_within(note, sizes, 4, lambda size: size)):
        assert size == sizes[place] and (size < 5 or len(started) == place + 1)
