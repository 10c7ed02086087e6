"""Has glibc keep the memory that a batch frees, so that the next batch can use it again.

By default it returns large blocks to the system at once. Each fetch then faults on every page of its buffer, which
is a quarter of a scorer's time when messages are large.
"""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3
_MB = 2**20


def keep_freed_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        for option, size in {_M_TRIM_THRESHOLD: 128, _M_TOP_PAD: 64, _M_MMAP_THRESHOLD: 32}.items():
            ctypes.CDLL(None).mallopt(option, size * _MB)
