"""Bad input, data frames, sparse and Dask arrays."""

import subprocess
import sys

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from distributed import Client, LocalCluster
from helpers import close, simulated
from joblib import parallel_config

import convexreg as cr
from convexreg.memory import require_memory

X, y = simulated(0, 6, 3)


def spoiled(array, at, value):
    array = array.copy()
    array[at] = value
    return array


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: cr.lasso(spoiled(X, (4, 1), np.nan), y), "X has NaN at row 4, column 1"),
        (lambda: cr.lasso(sp.csr_array(spoiled(X, (4, 1), np.inf)), y), "infinity at row 4, column 1"),
        (lambda: cr.lasso(spoiled(X, (0, 1), np.nan), y, weights=[0, 1, 1, 1, 1, 1]), "NaN at row 0"),
        (lambda: cr.lasso(X, spoiled(y, 2, -np.inf)), "y has infinity at index 2"),
        (lambda: cr.lasso(X, y[:5]), "y has 5 entries, but X has 6 rows"),
        (lambda: cr.lasso(X[:0], y[:0]), "no rows"),
        (lambda: cr.lasso([[1, 2], [3]], [1, 2]), "rectangular"),
        (lambda: cr.lasso(pd.DataFrame({"a": y, "town": list("abcdef")}), y), "text at row 0, column 'town'"),
        (lambda: cr.lasso(pd.DataFrame(X), pd.Series(y)[::-1]), "different order"),
        (lambda: cr.lasso(X * 1j, y), "not a real number"),
        (lambda: cr.lasso(X * 1e200, y), "scale"),
        (lambda: cr.lasso(X * 1e-200, y), "scale"),
        (lambda: cr.lasso(X, y, weights=-np.ones(6)), "weights must not be negative"),
        (lambda: cr.lasso(X, y, weights=np.zeros(6)), "All weights are zero"),
        (lambda: cr.lasso(X, y, penalty_weights=[1, 1]), "2 entries, but X has 3 columns"),
        (lambda: cr.lasso(X, y, loss=cr.losses.logistic), r"y in \{0, 1\}"),
        (lambda: cr.lasso(X, y).solve(), "exactly one"),
        (lambda: cr.lasso(X, y).solve(lam=1, t=1), "exactly one"),
        (lambda: cr.lasso(X, y).solve(t=-1), "t must not be negative"),
        (lambda: cr.lasso(X, y).solve(lam=np.nan), "NaN"),
        (lambda: cr.lasso(X, y).path([1, -1]), "lam must not be negative"),
        (lambda: cr.lasso(X, y).solve(lam=1, solver="magic"), "Unknown solver 'magic'.*CLARABEL"),
        (lambda: cr.ols(X, y).solve(lam=1), "no penalty"),
        (lambda: cr.ols(X, y).solve().predict(X[:, :2]), "2 columns"),
        (lambda: cr.lasso(np.broadcast_to(1.0, (10**7, 10**6)), y), "GB"),
        (lambda: cr.sqrt_lasso(X, y, loss=cr.losses.squared), "its own loss"),
        (lambda: cr.group_sqrt_lasso(X, y, [0, 0, 1], loss=cr.losses.squared), "its own loss"),
        (lambda: cr.group_lasso(X, y, ["g", pd.NA, "h"]), "none missing"),
        (lambda: cr.group_lasso(X, y, "g,h"), "one label a column"),
        (lambda: cr.generalized_lasso(X, y, [[1, 2, 3], [1]]), "rectangular"),
    ],
)
def test_bad_input_is_named(make, words):
    with pytest.raises(cr.InputError, match=words):
        make()


UNDER_A_LIMIT = """
import resource
import numpy as np, psutil
import convexreg as cr

limit = psutil.Process().memory_info().vms + 450 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (limit, resource.getrlimit(resource.RLIMIT_AS)[1]))
# A MiB is 128 rows. The first X cannot be copied; the second can, but cannot then be centred.
for mebibytes in (500, 250, 20):
    n = 128 * mebibytes
    try:
        print(cr.lasso(np.broadcast_to(1.0, (n, 1024)), np.arange(n)))
    except cr.TooLargeError as error:
        print("refused:", error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_an_address_space_limit_is_respected():
    done = subprocess.run([sys.executable, "-c", UNDER_A_LIMIT], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    copy, centring, small = done.stdout.splitlines()
    assert "address space" in copy and centring.startswith("refused") and small.startswith("<Model")


def test_memory_is_checked_without_the_resource_module(monkeypatch):
    monkeypatch.setitem(sys.modules, "resource", None)
    require_memory(2**26, "A small array")
    with pytest.raises(cr.TooLargeError):
        require_memory(2**60, "A huge array")


def test_the_callers_arrays_and_the_model_are_separate():
    arrays = {"X": X.copy(), "y": y.copy(), "weights": np.arange(1.0, 7), "penalty_weights": np.ones(3)}
    before = {name: array.copy() for name, array in arrays.items()}
    model = cr.lasso(**arrays, standardize=True)
    expected = cr.lasso(**before, standardize=True).solve(lam=1)
    for name, array in arrays.items():
        assert (array == before[name]).all()
        array[:] = 7
    assert (model.solve(lam=1).fitted == expected.fitted).all()
    with pytest.raises(ValueError, match="read-only"):
        expected.coef[0] = 1


def test_a_data_frame_keeps_its_names_as_text():
    frame = pd.DataFrame(X, columns=["<b>a</b>", "1e3", "c"])
    fit = cr.lasso(frame, pd.Series(y)).solve(lam=0.1)
    assert "1e3" in str(fit) and "&lt;b&gt;a" in fit._repr_html_() and "<b>" not in fit._repr_html_()
    close(fit.predict(frame[["c", "1e3", "<b>a</b>"]]), fit.fitted)


OPTIONS = [{}, {"standardize": True, "intercept": False}, {"standardize": True, "weights": np.arange(120) % 4}]


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("method", [cr.lasso, cr.ridge, cr.fused_lasso])
@pytest.mark.parametrize("p", [20, 200])
def test_sparse_equals_dense(method, options, p):
    X, y = simulated(1, 120, p)
    X[np.abs(X) < 1] = 0
    X[:, 1] += 1e7 * options.get("intercept", True)
    sparse, dense = (method(A, y, **options).solve(lam=20) for A in (sp.csr_matrix(X), X))
    close(sparse.coef, dense.coef, 1e-9)
    close(sparse.fitted, dense.fitted, 1e-9)


def test_a_large_dense_design_is_centred_without_a_copy():
    X, y = simulated(2, 300, 400)
    fit, shifted = (cr.lasso(X + shift, y).solve(lam=30) for shift in (0, 1024))
    assert fit.model.problem.data.design.base is fit.model.X
    close(fit.coef, shifted.coef)


@pytest.fixture(scope="module")
def cluster():
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **settings) as local, Client(local) as client:
        yield client


@pytest.mark.xdist_group("dask")
@pytest.mark.parametrize("options", OPTIONS)
def test_a_dask_array_is_reduced_to_a_factor(cluster, options):
    X, y = simulated(3, 120)
    X += 1e6 * options.get("intercept", True)
    for method in (cr.lasso, cr.ridge, cr.fused_lasso):
        tall, whole = (method(da.from_array(X, chunks=(7, 3)), da.from_array(y), **options), method(X, y, **options))
        fit, expected = tall.solve(s=0.5), whole.solve(s=0.5)
        close([fit.lam, fit.loss], [expected.lam, expected.loss])
        close(fit.predict(X), expected.fitted)
    for needs_rows in (lambda: fit.fitted, lambda: cr.select.cv(tall), lambda: cr.inference.bootstrap(fit)):
        with pytest.raises(cr.InputError, match="needs the rows"):
            needs_rows()
    with pytest.raises(cr.InputError, match="NaN"):
        cr.lasso(da.from_array(spoiled(X, (50, 1), np.nan), chunks=20), y)


@pytest.mark.xdist_group("dask")
def test_a_cluster_gives_the_results_of_one_core(cluster):
    model = cr.lasso(*simulated(4))

    def work():
        return (
            cr.select.cv(model).fold_scores.tolist(),
            cr.inference.bootstrap(model.solve(s=0.5), draws=60).tolist(),
            str(cr.falsify(lambda X, y, t: X.T @ y, trials=50)),
            cr.check_solver(lambda X, y, lam: np.zeros(X.shape[1]), trials=1, shrink=False).kinds,
        )

    alone, tasks = work(), cluster.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
    with parallel_config("dask", n_jobs=-1):
        assert work() == alone
    assert cluster.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > tasks
