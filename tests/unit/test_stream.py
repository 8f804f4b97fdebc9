import hashlib
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from denseuq import InputError
from denseuq.data.stream import StreamReader, StreamWriter, as_frame, from_frame
from denseuq.metrics.ranking import FineHistogram
from denseuq.metrics.statistics import Occasional, as_arrays, from_arrays

ARRAYS = {
    "turned": np.arange(600_000, dtype=np.float32).reshape(1000, 200, 3).transpose(1, 0, 2),
    "samples": np.eye(3, dtype=bool)[::-1],
    "number": np.asarray(2.5),
    "empty": np.zeros((3, 0), np.int32),
}


def assert_same(found, expected):
    assert list(found) == list(expected)
    for name, array in expected.items():
        np.testing.assert_array_equal(found[name], array, strict=True)


def write(path, is_whole=True):
    writer = StreamWriter(path)
    writer.write_header({"names": ["a", "é"]})
    writer.write(ARRAYS)
    writer.write({})
    if is_whole:
        writer.finish()
    return writer.sha256


def test_arrays_larger_than_a_pipe_arrive_as_they_were_sent(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with ThreadPoolExecutor(1) as pool:
        sent = pool.submit(write, tmp_path / "pipe")
        with StreamReader(tmp_path / "pipe") as reader:
            first, second = reader
    assert reader.header == {"names": ["a", "é"]} and second == {}
    assert_same(first, ARRAYS)
    write(tmp_path / "file")
    end_mark = (4).to_bytes(8) + b"null"
    assert sent.result() == hashlib.sha256((tmp_path / "file").read_bytes().removesuffix(end_mark)).hexdigest()


@pytest.mark.parametrize("lost", [12, 1000])  # only the mark at its end, or a part of an array
def test_a_stream_that_ends_early_is_never_taken_for_whole(tmp_path, lost):
    write(tmp_path / "file")
    os.truncate(tmp_path / "file", (tmp_path / "file").stat().st_size - lost)
    with StreamReader(tmp_path / "file") as reader, pytest.raises(InputError, match="ended early"):
        list(reader)


def test_a_reader_starts_at_the_image_that_it_asks_for_or_fails(tmp_path):
    writer = StreamWriter(tmp_path / "file")
    writer.write_header({}, first=4)
    for number in range(4, 8):
        writer.write({"number": np.asarray(number)})
    writer.finish()
    with StreamReader(tmp_path / "file") as reader:
        with pytest.raises(InputError, match="begins at image 4"):
            reader.frames_from(3)
        assert [frame["number"] for frame in reader.frames_from(6)] == [6, 7]


def test_an_images_statistics_come_back_from_their_frame():
    histogram = FineHistogram(np.array([3, 9]), np.arange(6.0).reshape(3, 2))
    given = {"dense:ece of": [0.5, 2], "total": histogram, "risk": Occasional(0.25), "scored": True}
    found = from_arrays(from_frame(as_frame(as_arrays(given))))
    assert list(found) == list(given) and found["risk"] == Occasional(0.25) and found["scored"].dtype == bool
    assert found["dense:ece of"].tolist() == [0.5, 2]
    assert_same(vars(found["total"]), vars(histogram))
