"""Whether there is room for an array, asked before it is made."""

from __future__ import annotations

import math

from convexreg.errors import TooLargeError

SMALL_BYTES = 2**24  # below this, reading the process's size would cost a noticeable share of the work
LARGE_BYTES = 2**29  # any machine can spare this much, so only larger sizes are compared with the free memory
RESERVED_BYTES = 2**27  # for BLAS, which aborts the process if it cannot map its buffers


def require_memory(size: float, what: str) -> None:
    """Refuse at once what would otherwise end in swapping, a MemoryError or a killed process."""
    if size < SMALL_BYTES:
        return
    needs = f"{what} needs about {size / 1e9:,.2f} GB of memory"
    if size > (left := _address_space_left()):
        raise TooLargeError(f"{needs}; the limit on this process's address space (ulimit -v) leaves {left / 1e9:.2f}.")
    if size < LARGE_BYTES:
        return
    import psutil

    if size > (free := psutil.virtual_memory().available):
        raise TooLargeError(f"{needs}; {free / 1e9:.2f} GB is free.")


def _address_space_left() -> float:
    """RLIMIT_AS less what the process already maps, in bytes; infinity where there is no such limit."""
    try:
        from resource import RLIM_INFINITY, RLIMIT_AS, getrlimit
    except ImportError:  # as on Windows
        return math.inf
    limit, _ = getrlimit(RLIMIT_AS)
    if limit == RLIM_INFINITY:
        return math.inf
    import psutil

    return max(limit - psutil.Process().memory_info().vms - RESERVED_BYTES, 0)
