"""This module writes drawn pictures as PNG. Pillow would take ten times as long, and longer than their drawing."""

import io

import numpy as np
from isal import isal_zlib
from PIL.PngImagePlugin import putchunk

SIGNATURE = b"\x89PNG\r\n\x1a\n"
RGB_IN_8_BITS = bytes([8, 2, 0, 0, 0])
UP = 2  # the filter that stores each row's difference from the one above


def png_of(pixels: np.ndarray) -> bytes:
    """Return the file of a (height, width, 3) uint8 picture."""
    height, width, _ = pixels.shape
    rows = pixels.reshape(height, -1)
    filtered = np.empty((height, 1 + rows.shape[1]), np.uint8)
    filtered[:, 0] = UP
    filtered[:, 1:] = rows
    filtered[1:, 1:] -= rows[:-1]
    file = io.BytesIO()
    file.write(SIGNATURE)
    putchunk(file, b"IHDR", width.to_bytes(4) + height.to_bytes(4) + RGB_IN_8_BITS)
    putchunk(file, b"IDAT", isal_zlib.compress(filtered.data, 2))
    putchunk(file, b"IEND")
    return file.getvalue()
