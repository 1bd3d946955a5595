"""Keep a long run's memory flat. Left alone, glibc's heaps fragment and their free pages stay resident."""

import ctypes
import gc
from contextlib import suppress

_M_MMAP_THRESHOLD, _M_TRIM_THRESHOLD, _M_ARENA_MAX = -3, -1, -8
_libc = ctypes.CDLL(None)


def keep_compact() -> None:
    """One heap for all threads, with no large block in it. What has been imported is never collected."""
    gc.freeze()
    with suppress(AttributeError):  # it is another libc
        for option, value in {_M_ARENA_MAX: 1, _M_MMAP_THRESHOLD: 2**19, _M_TRIM_THRESHOLD: 2**23}.items():
            _libc.mallopt(option, value)


def release_free_pages() -> None:
    with suppress(AttributeError):
        _libc.malloc_trim(0)
