"""Each quicker way gives what the library's own function does."""

import zipfile

import numpy as np
import pytest
import torch

from denseuq.errors import InputError
from denseuq.export.substitutes import lerp, sigmoid
from denseuq.io.npz import Npz
from denseuq.uncertainty.maps import likeliest_classes, planes_of
from denseuq.uncertainty.samples import decompose


@pytest.mark.parametrize("classes", [1, 2, 5, 9])
def test_the_likeliest_class_is_the_first_of_the_highest(classes):
    p = np.random.default_rng(0).integers(3, size=(20, 20, classes)).astype(np.float32)
    assert np.array_equal(likeliest_classes(p), p.argmax(-1))


def test_the_exported_functions_equal_those_of_torch():
    logits = torch.tensor([-1000, -40, -1, 0, 3, 40, 1000], dtype=torch.float64)
    torch.testing.assert_close(sigmoid(logits), logits.sigmoid(), rtol=1e-14, atol=0)
    for weight in 0.1, 0.5, 1:
        torch.testing.assert_close(
            lerp(logits, logits.exp2().clamp_max(9), weight), logits.lerp(logits.exp2().clamp_max(9), weight)
        )
        assert torch.equal(lerp(logits / 7, logits / 7, weight), logits / 7)


@pytest.mark.parametrize(
    "options", [{}, {"class_axis": 2}, {"class_axis": 3}, {"measure": "variance", "noise": np.arange(4.0)}]
)
def test_samples_give_the_same_maps_in_parts(options, monkeypatch):
    logits = torch.randn(3, 2, 5, 9, 4, generator=torch.Generator().manual_seed(0))
    samples = logits.softmax(options["class_axis"]) if "class_axis" in options else logits.sigmoid()
    whole = planes_of(decompose(samples, draw_axes=2, **options))
    monkeypatch.setattr("denseuq.uncertainty.samples.VALUES_IN_A_PART", 50)
    torch.testing.assert_close(planes_of(decompose(samples, draw_axes=2, **options)), whole)


def saved(path, values, compression):
    with zipfile.ZipFile(path, "w", compression) as archive, archive.open("a.npy", "w") as file:
        np.save(file, values)
    return path


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA])
def test_an_array_is_read_whole_and_in_parts(compression, tmp_path, monkeypatch):
    monkeypatch.setattr("denseuq.io.inflating.READ_BYTES", 7)
    monkeypatch.setattr("denseuq.io.npz.COPIED_BYTES", 10)
    values = np.arange(60, dtype=">f4").reshape(5, 12)
    stored = Npz(saved(tmp_path / "a.npz", values, compression))
    np.testing.assert_array_equal(stored.array("a"), values, strict=True)
    assert np.array_equal(np.concatenate(list(stored.in_parts("a", [1, 50, 9]))), values.ravel())


def test_objects_are_never_unpickled(tmp_path):
    with pytest.raises(InputError, match="Python objects"):
        Npz(saved(tmp_path / "a.npz", np.array([{}]), zipfile.ZIP_STORED)).array("a")


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_no_changed_bit_gives_other_values(compression, tmp_path):
    values = np.arange(9, dtype=np.float32)
    file = saved(tmp_path / "a.npz", values, compression)
    whole = file.read_bytes()
    refused = 0
    for place in range(len(whole)):
        file.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        try:
            stored = Npz(file)
            if "a" in stored:
                np.testing.assert_array_equal(stored.array("a"), values, strict=True)
        except InputError:
            refused += 1
    assert refused > len(whole) / 3
