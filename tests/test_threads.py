"""A fit limits SciPy's BLAS only while it runs."""

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import convexreg as cr
from convexreg.threads import one_pool


def counts():
    return {pool["filepath"]: pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_the_users_thread_counts_come_back():
    X, y = cr.datasets.diabetes()
    with threadpool_limits(2, "blas"):
        before = counts()
        with one_pool:
            cr.select.cv(cr.lasso(X, y), n_jobs=2)
            assert counts().items() >= (before | {pool.filepath: 1 for pool in one_pool.pools}).items()
        with pytest.raises(cr.InfeasibleError):
            cr.lasso(X, y, constraints=lambda b: [b >= 1]).solve(t=1)
        assert counts().items() >= before.items()
