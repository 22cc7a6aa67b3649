"""Independent tasks, spread by joblib over cores or a Dask cluster, with a progress bar."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

T = TypeVar("T")
TASKS_PER_WORKER = 8  # in one round: enough to even out their lengths, with little lost to an early stop


def spread(task: Callable[[Any], T], items: Sequence[Any], n_jobs: int | None, label: str) -> Iterator[T]:
    """task(item) for each item, in order. Work is handed out in rounds, so a caller may stop early.

    `n_jobs=None` follows `joblib.parallel_config`. The bar shows after two seconds, on a terminal.
    """
    from joblib import Parallel, delayed, effective_n_jobs
    from tqdm import tqdm

    workers = effective_n_jobs(n_jobs)
    with tqdm(total=len(items), desc=label, delay=2, leave=False, disable=None) as bar:
        if workers == 1:
            for item in items:
                yield task(item)
                bar.update()
            return
        with Parallel(n_jobs) as pool:
            size = TASKS_PER_WORKER * workers
            for first in range(0, len(items), size):
                batch = items[first : first + size]
                yield from pool(delayed(task)(item) for item in batch)
                bar.update(len(batch))
