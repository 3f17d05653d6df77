"""Let a process of our own use its freed memory again.

glibc hands each large array back to the system when it is freed, and the next one is then zeroed
page by page. With arrays as large and short-lived as ours, that is a good part of the CPU time.
"""

import ctypes
import platform

# The numbers of mallopt's parameters, from <malloc.h>.
M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
LARGEST_INT = 2**31 - 1

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_freed_memory() -> None:
    """It lasts as long as the process, so the Python API leaves its caller's process alone."""
    if _glibc:
        _glibc.mallopt(M_MMAP_MAX, 0)
        _glibc.mallopt(M_TRIM_THRESHOLD, LARGEST_INT)


def release_freed_memory() -> None:
    """Give it back, where other processes may need it, or the next arrays will not fit its gaps."""
    if _glibc:
        _glibc.malloc_trim(0)
