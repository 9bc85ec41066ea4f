"""Tuning the C allocator for large, short-lived tensors."""

import ctypes
import platform

# The parameter numbers of glibc's `mallopt`.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3


def reuse_freed_memory() -> None:
    """Keep glibc from unmapping each large tensor, which costs a third of an iteration."""
    if platform.libc_ver()[0] == "glibc":
        for parameter in (M_TRIM_THRESHOLD, M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(parameter, 2**30)
