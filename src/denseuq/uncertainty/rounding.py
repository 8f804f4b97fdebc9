"""This module clears the last bits of float32 values, so that they deflate well and stay float32.

Most are rounded to odd: the last bit that is kept is set if any that is cleared was. That has no bias, and no value
reaches or passes a number with fewer digits, such as a half, the edge of a ranking's bin or a guarantee's threshold.
"""

import math

import numpy as np

MANTISSA_BITS = 23
EXPONENT_OF_ONE = 127
# The faintest values keep one bit more than the bins of a ranking resolve. Larger ones keep more.
FEWEST_BITS = 9
MOST_BITS = 15
LARGEST_STEP = 2**-14  # as a share of what counts as wholly uncertain


def rounded(values: np.ndarray, scale: float = 1) -> np.ndarray:
    """Return values that differ by less than 0.2%, and below twice `scale` by less than `LARGEST_STEP` of it."""
    bits = values.view(np.int32)
    cleared = _cleared_bits(bits, scale)
    result = bits & cleared
    result += cleared  # which carries into the last bit that is kept, unless they are all zero
    result |= bits
    result &= ~cleared
    return result.view(np.float32)


def rounded_probabilities(p: np.ndarray) -> np.ndarray:
    """Round each probability or its complement, whichever is smaller, so that both ends keep their logarithms."""
    short = rounded(np.minimum(p, 1 - p))
    return np.where(p > 0.5, 1 - short, short)


def rounded_evenly(values: np.ndarray) -> np.ndarray:
    """Round values to the nearest multiple of `LARGEST_STEP`, but none onto a half, where a mask is cut."""
    short = np.rint(values / LARGEST_STEP) * LARGEST_STEP
    return np.where(short == 0.5, values, short)


def safe_thresholds(thresholds: np.ndarray) -> np.ndarray:
    """Return nearby thresholds that a probability reaches after it is rounded just if it did so before."""
    bits = np.minimum(thresholds, 1 - thresholds).view(np.int32)
    cleared = _cleared_bits(bits, 1)
    short = ((bits + cleared) & ~(2 * cleared + 1)).view(np.float32)
    return np.where(thresholds > 0.5, 1 - short, short)


def rounded_outwards(ends: np.ndarray, *, are_upper: bool) -> np.ndarray:
    """Round the ends of intervals so that none becomes narrower."""
    cleared = np.int32(2 ** (MANTISSA_BITS - MOST_BITS) - 1)
    grows = np.signbit(ends) != are_upper
    return ((ends.view(np.int32) + cleared * grows) & ~cleared).view(np.float32)


def _cleared_bits(bits: np.ndarray, scale: float) -> np.ndarray:
    """Return a mask of the bits that each value loses."""
    exponents = (bits >> MANTISSA_BITS) & 0xFF
    counts = EXPONENT_OF_ONE + MANTISSA_BITS + math.floor(math.log2(scale * LARGEST_STEP)) - exponents
    return (1 << counts.clip(MANTISSA_BITS - MOST_BITS, MANTISSA_BITS - FEWEST_BITS)) - 1
