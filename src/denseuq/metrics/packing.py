"""This module packs columns of numbers into few enough bytes for Git."""

import lzma
import math
from collections.abc import Mapping, Sequence

import numpy as np

# Four decimal digits. A score sums many values, and so keeps more.
SIGNIFICANT_BITS = 14
FLOAT = np.dtype("<f4")


def rounded(values: np.ndarray) -> np.ndarray:
    fraction, exponent = np.frexp(values.astype(float))
    return np.ldexp(np.rint(np.ldexp(fraction, SIGNIFICANT_BITS)), exponent - SIGNIFICANT_BITS).astype(FLOAT)


def packed(columns: Mapping[str, np.ndarray]) -> np.ndarray:
    """Compress the columns. To put like beside like, each quantity runs down its rows, and first bytes come first."""
    values = np.concatenate([column.astype(FLOAT).ravel("F") for column in columns.values()])
    return np.frombuffer(lzma.compress(values.view(np.uint8).reshape(-1, FLOAT.itemsize).tobytes("F")), np.uint8)


def unpacked(pack: np.ndarray, shapes: Mapping[str, Sequence[int]]) -> dict[str, np.ndarray]:
    planes = np.frombuffer(lzma.decompress(pack.tobytes()), np.uint8).reshape(FLOAT.itemsize, -1)
    ends = np.cumsum([math.prod(shape) for shape in shapes.values()])
    parts = zip(shapes, np.split(np.frombuffer(planes.tobytes("F"), FLOAT), ends[:-1]), strict=True)
    return {name: part.reshape(shapes[name], order="F").copy() for name, part in parts}
