"""How the routes' loops are compiled.

numba caches an `entry` with all that it calls, but watches only the entry's own file. After
editing a function that an entry in another file calls, delete the `__pycache__` beside that entry.
"""

from __future__ import annotations

from functools import wraps
from typing import Any

import numba
import numpy as np
from numba.extending import overload

OPTIONS: Any = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy", "no_cfunc_wrapper": True}

index: Any = np.uint64  # numba vectorises a loop only where its index cannot be negative
whole: Any = np.int64  # numba compiles a function anew for each literal integer that it is passed


def entry(function: Any) -> Any:
    """For a function that Python calls. It must return no array: numba would turn Ctrl-C into a SystemError."""
    try:
        return numba.njit(function, cache=True, nogil=True, **OPTIONS)
    except RuntimeError:  # no folder for the cache can be written
        return numba.njit(function, nogil=True, **OPTIONS)


def compiled(function: Any) -> Any:
    """For a function that only compiled code calls, so that it needs no wrapper."""
    return numba.njit(function, **OPTIONS | {"no_cpython_wrapper": True})


def by_class(default: Any) -> Any:
    """In compiled code, f(record, ...) is the record's own method of that name, or else f itself.

    A kernel is then compiled once for each class of named tuple, with that class's code alone.
    """

    @overload(default, jit_options=OPTIONS, strict=False)
    @wraps(default)  # numba reads the signature
    def chosen(record: Any, *arguments: Any) -> Any:
        return getattr(record.instance_class, default.__name__, default)

    return default
