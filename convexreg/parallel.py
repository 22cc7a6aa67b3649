"""Independent tasks, spread by joblib over cores or a Dask cluster, with a progress bar."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

T = TypeVar("T")
PATIENCE = 2  # seconds
TASKS_PER_WORKER = 8  # in one round: enough to even out their lengths, with little lost to an early stop


def progress(items: Any, label: str) -> Iterator[Any]:
    """Each of `items`. A bar shows on a terminal once they have taken a while."""
    start = time.monotonic()
    for done, item in enumerate(items):
        if time.monotonic() - start > PATIENCE:
            from tqdm import tqdm

            yield from tqdm(items[done:], label, len(items), leave=False, disable=None, initial=done)
            return
        yield item


def spread(task: Callable[[Any], T], items: Sequence[Any], n_jobs: int | None, label: str) -> Iterator[T]:
    """task(item) for each item, in order. Work is handed out in rounds, so a caller may stop early.

    `n_jobs=None` follows `joblib.parallel_config`.
    """
    from joblib import Parallel, delayed, effective_n_jobs

    if (workers := effective_n_jobs(n_jobs)) == 1:
        yield from map(task, progress(items, label))
        return
    size = TASKS_PER_WORKER * workers
    with Parallel(n_jobs) as pool:
        for first in progress(range(0, len(items), size), label):
            yield from pool(delayed(task)(item) for item in items[first : first + size])
