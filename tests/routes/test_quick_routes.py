"""Each quick route, held to the cone route and to plain cvxpy by one table."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from helpers import close, simulated
from oracle import assert_least

import convexreg as cr
from convexreg import losses
from convexreg.routes.proximal import maps
from convexreg.routes.proximal.penalty import restated


def groups(X):
    return np.arange(X.shape[1]) * 7 % (X.shape[1] // 3)  # not in order


def binary(y):
    return np.sin(9 * y) + (y - y.mean()) / y.std() > 0


def counts(y):
    return np.exp((y - y.mean()) / y.std()).round()


def boxed(b):
    return [b >= -0.3, b[:4] <= 1, b[5] >= 0.1]


def tied(b):
    return [cp.sum(b[:9]) == 1, b >= -0.5, b[10:13] == 2 * b[:3]]


def tilted(b):
    return cp.sum(cp.maximum(b, -0.3 * b)) + 0.1 * cp.sum_squares(b[::2])


TABLE = {  # name -> (the route, the model)
    "group": ("proximal", lambda X, y, **o: cr.group_lasso(X, y, groups(X), **o)),
    "sparse-group": ("proximal", lambda X, y, **o: cr.sparse_group_lasso(X, y, groups(X), **o)),
    "one group, and free columns": ("proximal", lambda X, y, **o: cr.Model(X, y, lambda b: cp.norm2(b[3:]), **o)),
    "SLOPE": ("proximal", cr.slope),
    "l1 and top-k": (
        "proximal",
        lambda X, y, **o: cr.Model(X, y, lambda b: cp.norm1(b) + cp.sum_largest(cp.abs(b), 3), **o),
    ),
    "bounded": ("proximal", lambda X, y, **o: cr.lasso(X, y, constraints=boxed, **o)),
    "fused": ("proximal", cr.fused_lasso),
    "total variation": ("proximal", lambda X, y, **o: cr.trend_filter(X, y, 1, **o)),
    "logistic fused": ("proximal", lambda X, y, **o: cr.fused_lasso(X, binary(y), loss=losses.logistic, **o)),
    "square-root fused": ("square root", lambda X, y, **o: cr.fused_lasso(X, y, loss=losses.square_root, **o)),
    "zero sum": ("proximal", lambda X, y, **o: cr.lasso(X, y, constraints=lambda b: [cp.sum(b) == 0], **o)),
    "equalities and bounds": ("proximal", lambda X, y, **o: cr.elastic_net(X, y, constraints=tied, **o)),
    "logistic group, zero sum": (
        "proximal",
        lambda X, y, **o: cr.group_lasso(
            X, binary(y), groups(X), loss=losses.logistic, constraints=lambda b: [cp.sum(b) == 0], **o
        ),
    ),
    "tilted": ("proximal", lambda X, y, **o: cr.Model(X, y, tilted, **o)),
    "logistic": ("proximal", lambda X, y, **o: cr.elastic_net(X, binary(y), loss=losses.logistic, **o)),
    "logistic group": (
        "proximal",
        lambda X, y, **o: cr.group_lasso(X, binary(y), groups(X), loss=losses.logistic, **o),
    ),
    "Poisson": ("proximal", lambda X, y, **o: cr.nonneg_lasso(X, counts(y), loss=losses.poisson, **o)),
    "Huber": ("proximal", lambda X, y, **o: cr.lasso(X, y, loss=losses.huber(1), **o)),
    "Huber SLOPE": ("proximal", lambda X, y, **o: cr.slope(X, y, loss=losses.huber(1), **o)),
    "square-root": ("square root", cr.sqrt_lasso),
    "quantile": ("simplex", lambda X, y, **o: cr.lasso(X, y, loss=losses.quantile(0.3), **o)),
    "hinge": ("simplex", lambda X, y, **o: cr.lasso(X, binary(y), loss=losses.hinge, **o)),
}
SETTINGS = {  # name -> (n, p, the kind of X, options)
    "tall": (120, 21, np.array, {"standardize": True}),
    "wide": (44, 66, np.array, {"weights": np.arange(44) % 4}),
    "sparse": (90, 60, sp.csc_array, {"weights": 1 + np.arange(90) % 2}),
    "no intercept": (60, 54, np.array, {"intercept": False}),
}


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("name", TABLE)
def test_a_quick_route_gives_the_cone_routes_answer(name, setting):
    (route, method), (n, p, kind, options) = TABLE[name], SETTINGS[setting]
    X, y = simulated(3, n, p)
    X = X * (np.random.default_rng(0).random(X.shape) < 0.4) if kind is sp.csc_array else X
    model, dense = method(kind(X), y, **options), method(X, y, **options)
    lams = min(model.lambda_max, 300) * np.geomspace(0.9, 0.15, 6)
    fit, cones, path = model.solve(lam=lams[-1]), dense.solve(lam=lams[-1], solver="CLARABEL"), model.path(lams)
    assert fit.solver == route and fit.objective == pytest.approx(cones.objective, rel=1e-12)
    assert_least(cones, 1e-9)
    on_path = np.append(path.intercepts[-1], path.coefs[-1])
    if cones.certificate.coef_error is not None:
        for found in (np.append(fit.intercept, fit.coef), on_path):
            close(found, np.append(cones.intercept, cones.coef), 1e-9)
        assert fit.active.tolist() == cones.active.tolist() and fit.certificate.coef_error < 1e-9
        assert model.solve(t=fit.t).loss == pytest.approx(fit.loss, rel=1e-10)
    assert cr.duals.kkt(model, path.coefs[2], intercept=path.intercepts[2], lam=lams[2]).ok


@pytest.mark.parametrize("name", ["group", "sparse-group", "SLOPE", "l1 and top-k", "bounded", "fused"])
def test_a_proximal_map_is_the_minimiser_that_cvxpy_finds(name):
    rng = np.random.default_rng(0)
    model = TABLE[name][1](np.eye(12), 2 * rng.normal(size=12), intercept=False)
    (P, units, _), stated = restated(model.problem), model.declare(lam=1.5)
    stated.solve("CLARABEL", tol_gap_abs=1e-12, tol_gap_rel=1e-12)
    x = model.y * units
    maps.prox(P, x, 1.5 / 2)
    close(x / units, stated.variables()[0].value, 1e-5)


@pytest.mark.parametrize("response", ["continuous", "tied", "classes"])
@pytest.mark.parametrize("intercept", [True, False])
def test_a_tall_linear_program_starts_from_inside(response, intercept):
    X, y = simulated(0, 1100, 30)
    y = {"continuous": y, "tied": y.round(), "classes": binary(y)}[response]
    loss = losses.hinge if response == "classes" else losses.quantile(0.7)
    model = cr.lasso(X.round() if response == "tied" else X, y, loss=loss, intercept=intercept)
    top = model.lambda_max
    path = model.path(top * np.array([1.0001, 0.999, 0.3, 0.02]))
    assert path.ts[0] == 0 < path.ts[1]
    fit = path.at(lam=path.lams[-1])
    assert fit.solver == "simplex" and fit.t == pytest.approx(path.ts[-1], rel=1e-9)
    assert_least(fit, 1e-10)


@pytest.mark.parametrize("strength", [{"lam": 0}, {"lam": 1}, {"t": 0}, {"t": 1}])
@pytest.mark.parametrize("loss", [losses.square_root, losses.quantile(0.5), losses.huber(1)])
def test_a_constant_response_is_its_intercept(loss, strength):
    fit = cr.lasso(simulated(0, 70, 54)[0], np.full(70, 2.0), loss=loss).solve(**strength)
    assert np.abs(fit.coef).max() < 1e-14 and fit.intercept == pytest.approx(2, rel=1e-14)


def test_a_signal_that_costs_no_penalty_is_its_own_fit():
    model = cr.trend_filter(np.eye(20), np.full(20, 2.0), 1, intercept=False)
    assert model.lambda_max == 0
    close(model.solve(lam=1).coef, model.y)


def test_slope_on_columns_of_very_different_lengths_pivots():
    X, y = simulated(1, 40, 60)
    model = cr.slope((X + 3) * 10.0 ** (np.arange(60) % 6 - 2), y)
    fit = model.solve(lam=5)
    assert fit.solver == "proximal"
    assert_least(fit, 1e-9)


def test_a_square_root_lasso_just_short_of_interpolating():
    model = cr.sqrt_lasso(*simulated(0, 30, 90))
    low, high = 1e-3, model.lambda_max
    for _ in range(12):
        fit = model.solve(lam=(low * high) ** 0.5)
        low, high = (fit.lam, high) if fit.loss < 1e-10 else (low, fit.lam)
        assert fit.solver == "square root"
    assert_least(model.solve(lam=high), 1e-9)


def test_a_square_root_lasso_that_interpolates_is_basis_pursuit():
    X, y = simulated(0, 30, 90)
    b, level = cp.Variable(90), cp.Variable()
    least = cp.Problem(cp.Minimize(cp.norm1(b)), [X @ b + level == y]).solve("HIGHS")
    path = cr.sqrt_lasso(X, y).path([1e-2, 1e-4])
    np.testing.assert_allclose(path.ts, least, rtol=1e-10)
    assert (fit := path.at(lam=1e-3)).solver == "square root" and fit.loss < 1e-12


@pytest.mark.parametrize(("n", "p", "kind"), [(200, 40, np.array), (40, 200, np.array), (600, 900, sp.csc_array)])
@pytest.mark.parametrize("points", [1, 20])
def test_ridge_by_its_normal_equations(n, p, kind, points):
    rng = np.random.default_rng(0)
    X, y, u = rng.normal(size=(n, p)) * (rng.random((n, p)) < 0.1), rng.normal(size=n), rng.uniform(0.5, 2, p)
    path = cr.ridge(kind(X), y, penalty_weights=u).path(np.geomspace(1, 100, points))
    stacked = np.vstack([X - X.mean(axis=0), np.diag(np.sqrt(u))])
    close(path.coefs[0], np.linalg.lstsq(stacked, np.append(y - y.mean(), np.zeros(p)))[0], 1e-11)


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("seed", range(4))
def test_a_long_signal_in_one_pass(order, seed):
    rng, n = np.random.default_rng(seed), 700
    y, w = np.cumsum(rng.normal(size=n)), rng.choice([0.5, 1, 4], n)
    D = np.diff(np.diff(np.eye(n), axis=0) / rng.uniform(0.2, 1, (n - 1, 1)), order - 1, axis=0)
    model = cr.generalized_lasso(sp.eye_array(n), y, sp.csr_array(D), weights=w, intercept=seed % 2)
    fit = model.solve(lam=10.0**seed)
    assert fit.solver == "knots"
    close(fit.fitted, model.solve(lam=fit.lam, solver="CLARABEL").fitted, 1e-8)


@pytest.mark.parametrize("name", ["SLOPE", "logistic group", "quantile"])
def test_threads_can_share_a_model(name):
    model = TABLE[name][1](*simulated(0, 80, 120))
    lams = model.lambda_max * np.geomspace(0.8, 0.1, 8)
    with ThreadPoolExecutor(4) as pool:
        fits = list(pool.map(lambda lam: model.solve(lam=lam), lams))
    assert {fit.solver for fit in fits} == {TABLE[name][0]}
    np.testing.assert_allclose([fit.t for fit in fits], model.path(lams).ts, rtol=1e-9)


def test_compiled_code_needs_no_cache_folder(tmp_path):
    """numba is told of one place to cache, and it is under a file."""
    (tmp_path / "file").touch()
    (tmp_path / "double.py").write_text(
        "from convexreg.routes.jit import entry\n@entry\ndef double(x):\n    return 2 * x\nprint(double(21))\n"
    )
    (tmp_path / "__pycache__").touch()
    nowhere = str(tmp_path / "file" / "cache")
    env = os.environ | {"NUMBA_CACHE_DIR": nowhere, "XDG_CACHE_HOME": nowhere, "HOME": nowhere}
    assert subprocess.check_output([sys.executable, tmp_path / "double.py"], env=env, text=True) == "42\n"
