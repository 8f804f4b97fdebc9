import ast

import numpy as np
import pytest

from denseuq.data.pixels import read_npy
from denseuq.data.store import Store, write_store
from denseuq.io.arrays import read_arrays
from denseuq.io.npz import _form_in
from denseuq.tasks.registry import task_of

VALUES = np.linspace(0, 1, 6, dtype=np.float32).reshape(2, 3)


def from_a_store(folder):
    with write_store(folder / "a.npz", "maps") as writer:
        writer.add(0, {"mean": VALUES})
    with Store(folder / "a.npz", "maps") as store:
        return store[0]["mean"]


def from_a_prediction(folder):
    np.savez(folder / "a.npz", mean=VALUES, scale=1.0)
    return read_arrays(folder / "a.npz", task_of("binary")).planes["mean"]


def from_an_npy(folder):
    np.save(folder / "a.npy", VALUES)
    return read_npy(folder / "a.npy")


@pytest.mark.parametrize(
    ("read", "failing"), [(from_a_store, 0), (from_a_prediction, 0), (from_a_prediction, 1), (from_an_npy, 0)]
)
def test_an_array_is_read_although_threads_collide_in_the_parser(read, failing, tmp_path, monkeypatch):
    parse, headers = ast.literal_eval, []

    def colliding(header):
        headers.append(header)
        if len(headers) == failing + 1:
            raise SystemError("AST constructor recursion depth mismatch")
        return parse(header)

    monkeypatch.setattr(ast, "literal_eval", colliding)
    _form_in.cache_clear()
    np.testing.assert_array_equal(read(tmp_path), VALUES)
    assert headers[failing + 1] == headers[failing]
