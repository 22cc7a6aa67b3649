"""How the lasso kernel is compiled.

numba caches an `entry` with all that it calls, but watches only the entry's own file. After
editing `cholesky.py`, `face.py` or this file, delete the `__pycache__` beside them.
"""

from __future__ import annotations

from typing import Any

import numba
import numpy as np

OPTIONS: Any = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy", "no_cfunc_wrapper": True}
entry: Any = numba.njit(cache=True, nogil=True, **OPTIONS)  # called from Python
compiled: Any = numba.njit(
    **OPTIONS | {"no_cpython_wrapper": True}
)  # called from compiled code, so it needs no wrapper

index: Any = np.uint64  # numba vectorises a loop only where its index cannot be negative
whole: Any = np.int64  # numba compiles a function anew for each literal integer that it is passed
