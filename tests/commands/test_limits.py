"""Threads, containers and little memory."""

import logging
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import small_runs

from denseuq import predicting, work
from denseuq.data import reader
from denseuq.export import cache, recording
from denseuq.training.folder import train_run


def test_a_thread_can_train(scenes_for, tmp_path):
    with ThreadPoolExecutor() as pool:
        scores = pool.submit(train_run, scenes_for("sod", 10), tmp_path / "run", small_runs("base", epochs=1)).result()
    assert scores["n"] == 1


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
        ({}, 64),
    ],
)
def test_a_containers_quota_limits_the_cores(files, cores, tmp_path, monkeypatch):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(work, "CGROUP", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert work.usable_cores() == cores


def test_an_image_that_memory_cannot_hold_is_named_and_the_others_are_written(trained, scenes, tmp_path, monkeypatch):
    images = sorted((scenes / "images").iterdir())[:2]
    read = reader.read_image
    monkeypatch.setattr(
        reader, "read_image", lambda path, *rest: np.empty(2**50) if path == images[0] else read(path, *rest)
    )
    done, (problem,) = predicting.predict(trained("base"), images, tmp_path, 0)
    assert done == 1 and problem.startswith(f"{images[0]}: is too large for the memory that is free")


def test_a_read_only_home_converts_a_model_only_once(trained, tmp_path, monkeypatch, caplog):
    run = trained("base")
    (tmp_path / "home").touch()  # no folder can be made below a file, not even by root
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(recording, "exported", lambda *_, **__: b"a model")
    with caplog.at_level(logging.INFO, "denseuq"):
        assert [cache.int8_model(run) for _ in range(2)] == [b"a model"] * 2
    assert caplog.text.count("preparing the int8 model") == 1
