"""Keeping freed memory for the next array. Only the project's own programs do so, never the library."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """Keep glibc from handing each large array back, since getting it again takes longer than many a layer."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 2**26)
        mallopt(M_TRIM_THRESHOLD, 2**29)
