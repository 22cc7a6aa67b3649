"""NumPy's and SciPy's wheels each bring a BLAS, whose idle threads spin.

A route that alternates between them would wait on the other's threads, for up to ten times its own work. So SciPy's
keeps to one thread while a route runs. NumPy's, which does the products with X, is left as the user set it.
"""

from __future__ import annotations

import threading
from contextlib import ContextDecorator
from functools import cached_property
from pathlib import Path
from typing import Any

import scipy.linalg
from threadpoolctl import ThreadpoolController


class OnePool(ContextDecorator):
    """The first caller to enter sets the limit, and the last to leave lifts it."""

    def __init__(self) -> None:
        self.lock, self.callers, self.before = threading.Lock(), 0, list[int]()

    @cached_property
    def pools(self) -> list[Any]:
        package = str(Path(scipy.__file__).resolve().parent)
        return [pool for pool in ThreadpoolController().lib_controllers if pool.filepath.startswith(package)]

    def __enter__(self) -> None:
        with self.lock:
            if not self.callers:
                self.before = [pool.num_threads for pool in self.pools]
                self._set([1] * len(self.pools))
            self.callers += 1

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.callers -= 1
            if not self.callers:
                self._set(self.before)

    def _set(self, counts: list[int]) -> None:
        for pool, count in zip(self.pools, counts, strict=True):
            pool.set_num_threads(count)


one_pool = OnePool()
