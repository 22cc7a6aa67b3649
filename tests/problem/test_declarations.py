"""The problem that is solved is the one that was written, once and for all."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
import real
import statsmodels.api as sm
from helpers import close, simulated
from oracle import assert_least
from scipy.optimize import minimize

import convexreg as cr
from convexreg import duals, inference, losses, select


def censored(top):
    return lambda eta, y: cp.multiply(y < top, cp.square(y - eta)) + cp.multiply(y >= top, cp.pos(y - eta) ** 2)


def class_weighted(cut):
    return lambda eta, y: cp.multiply(np.where(y > cut, 5.0, 1.0), cp.square(y - eta))


def capped(top):
    return lambda eta, y: cp.square(y - eta) + 20 * cp.pos(eta - top)


def lopsided(cut):
    return lambda eta, y: cp.maximum(y - eta, cp.multiply(np.where(y > cut, 0.2, 3.0), eta - y))


def relative(cut):
    return lambda eta, y: cp.huber(cp.multiply(1 / (1 + np.abs(y - cut)), y - eta), 0.5)


@pytest.mark.parametrize("z_scored", [False, True])
@pytest.mark.parametrize("kind", [censored, class_weighted, capped, lopsided, relative])
@pytest.mark.parametrize("seed", range(4))
def test_a_loss_that_reads_y_is_solved_as_written(seed, kind, z_scored):
    rng = np.random.default_rng(seed)
    X = rng.exponential(size=(50, 3))
    y = X @ rng.uniform(5, 30, 3) + 3 * rng.normal(size=50) + rng.choice([0, 100])
    y = (y - y.mean()) / y.std() if z_scored else y
    top = np.quantile(y, rng.uniform(0.5, 0.9))
    model = cr.lasso(X, np.minimum(y, top) if kind is censored else y, loss=kind(top))
    fit = model.solve(lam=model.lambda_max * rng.uniform(0.01, 0.5))
    assert_least(fit)
    assert cr.audit(model, fit.coef, lam=fit.lam).optimal and not cr.audit(model, 1.05 * fit.coef, lam=fit.lam).optimal


def test_a_large_mean_of_y_costs_a_typed_loss_no_digits():
    X, y = simulated(0)
    y = np.round(y * 2**16) / 2**16  # so that adding 2**30 is exact
    near, far = (cr.lasso(X, y + shift, loss=lambda eta, y: cp.huber(y - eta)).solve(lam=2) for shift in (0, 2**30))
    close(far.coef, near.coef, 1e-12)


def test_a_loss_that_was_changed_on_the_way_is_not_certified(monkeypatch):
    monkeypatch.setattr("convexreg.trees.affine.translated", lambda expr, x, origin: expr)
    with pytest.raises(cr.CertificationError):
        cr.lasso(*simulated(0), loss=capped(5)).solve(lam=1)


def test_crosscheck_hears_plain_cvxpy(monkeypatch):
    model = cr.lasso(*simulated(0), loss=class_weighted(3))
    assert cr.crosscheck(model, lam=5).agree
    other = cr.lasso(*simulated(0), loss=class_weighted(4))
    declare = type(model.problem).declare
    monkeypatch.setattr(type(model.problem), "declare", lambda _, strength: declare(other.problem, strength))
    report = cr.crosscheck(model, lam=5)
    assert not report.agree and "plain cvxpy finds a lower objective" in str(report)


def test_each_function_is_called_once():
    calls, (X, y) = [], simulated(1)

    def counted(function):
        return lambda *arguments: calls.append(function) or function(*arguments)

    parts = [cp.norm1, losses.huber(1), lambda b: [b[0] <= 1]]
    model = cr.Model(X, y, counted(parts[0]), loss=counted(parts[1]), constraints=counted(parts[2]))
    fit = model.solve(lam=3)
    select.cv(model.replace(standardize=True), lams=[3, 1], folds=2)
    inference.bootstrap(fit, draws=2)
    assert cr.audit(model, 0.5 * fit.coef, lam=3).cause and cr.crosscheck(model, lam=3).agree
    assert sorted(map(parts.index, calls)) == [0, 1, 2]


def test_what_a_function_closes_over_is_taken_with_it():
    (X, y), v, columns, cap, M = simulated(2), np.ones(8), np.array([0, 1]), [1.0], [1.0]

    def make():
        return cr.Model(
            X,
            y,
            lambda b: v @ cp.abs(b) + cp.norm2(b[columns]),
            loss=lambda eta, y: cp.huber(y - eta, M[0]),
            constraints=lambda b: [b <= cap[0]],
        )

    model, twin = make(), make()
    scores, objective = select.cv(twin, lams=[9, 1]).score, twin.solve(lam=3).objective
    v[:4], columns[:], cap[0], M[0] = 0, [5, 6], 9.0, 7.0
    close(select.cv(model, lams=[9, 1]).score, scores)
    assert model.declare(lam=3).solve(solver="CLARABEL") == pytest.approx(objective, rel=1e-7)
    assert model.replace(standardize=False).solve(lam=3).objective == pytest.approx(objective, rel=1e-12)


LIMIT = [1.0]


def under_the_limit(beta):
    return [beta <= LIMIT[0]]


def test_a_pickled_model_keeps_its_declaration():
    stored = pickle.dumps(cr.ols(np.eye(2), [3, 0], intercept=False, constraints=under_the_limit))
    LIMIT[0] = 2.0
    assert pickle.loads(stored).solve().coef == pytest.approx([1, 0])


def test_resampling_keeps_an_offset_with_its_row():
    X, y = real.regression("MASS", "Insurance", "Claims", ["Group", "Age"])
    offset = np.log(real.table("MASS", "Insurance").Holders.to_numpy())
    fit = cr.Model(X, y, loss=lambda eta, y: losses.poisson(eta + offset, y)).solve()
    for draw, found in enumerate(inference.bootstrap(fit, draws=3, seed=4)):
        rows = np.random.default_rng([4, draw]).integers(64, size=64)
        glm = sm.GLM(y[rows], sm.add_constant(X)[rows], sm.families.Poisson(), offset=offset[rows])
        close(found, glm.fit(tol=1e-13).params, 1e-8)


PER_ROW = {  # each is a function of the rows' own constants c
    "precision": lambda c: lambda eta, y: cp.multiply(c, cp.square(y - eta)),
    "dead zone": lambda c: lambda eta, y: cp.square(cp.pos(cp.abs(y - eta) - c)) + 0.1 * (y - eta) ** 2,
    "stacked": lambda c: lambda eta, y: cp.norm(cp.vstack([c, y - eta]), 2, axis=0),
    "sum": lambda c: lambda eta, y: c @ cp.huber(y - eta) + cp.sum_squares(y - eta + c),
    "masks": lambda c: lambda eta, y: cp.sum_squares((y - eta)[c > 1]) + 3 * cp.sum(cp.huber((y - eta)[c <= 1])),
    "norm": lambda c: lambda eta, y: 3 * cp.norm2(cp.multiply(c, y - eta)),
    "python sum": lambda c: lambda eta, y: sum(c[i] * cp.square(y[i] - eta[i]) for i in range(len(y))),
}


@pytest.mark.parametrize("name", PER_ROW)
def test_a_resample_is_the_loss_declared_on_those_rows(name):
    (X, y), c = simulated(3, 30, 3), np.linspace(0.3, 2, 30)
    fit = cr.ridge(X, y, loss=PER_ROW[name](c)).solve(lam=1)
    rows = np.random.default_rng([0, 0]).integers(30, size=30)
    by_hand = cr.ridge(X[rows], y[rows], loss=PER_ROW[name](c[rows])).solve(t=fit.t)
    close(inference.bootstrap(fit, draws=2)[0, 1:], by_hand.coef, 1e-8)


def test_a_fold_keeps_each_rows_constants():
    (X, y), c, w = simulated(3, 30, 3), np.linspace(0.3, 2, 30), np.arange(30) % 3
    typed = cr.lasso(X, y, loss=lambda eta, y: cp.square(y - c - eta), weights=w)
    close(*(select.cv(m, lams=[9, 1]).score for m in (typed, cr.lasso(X, y - c, weights=w))))


@pytest.mark.parametrize(
    "loss",
    [
        lambda eta, y: cp.square(cp.cumsum(y - eta)),
        lambda eta, y: sum(cp.log_sum_exp(eta[y >= y[i]]) - eta[i] for i in range(0, 20, 3)),
    ],
)
def test_a_loss_that_ties_rows_together_is_not_resampled(loss):
    fit = cr.ridge(*simulated(0, 20, 2), loss=loss, intercept=False).solve(lam=1)
    with pytest.raises(cr.InputError, match="ties rows together"):
        inference.bootstrap(fit, draws=2)


def test_a_response_needs_a_known_link():
    X, y = simulated(0)
    for loss in (losses.huber(1), losses.quantile(0.3), losses.square_root, class_weighted(0)):
        fit = cr.lasso(X, y, loss=loss).solve(lam=0.1)
        assert (fit.predict(response=True) == fit.fitted).all()
    for loss in (losses.hinge, lambda eta, y: cp.exp(eta + 1) - cp.multiply(y, eta), lambda e, y: (np.exp(y) - e) ** 2):
        with pytest.raises(cr.InputError, match="no link"):
            cr.lasso(X, y > 3, loss=loss).solve(lam=1).predict(response=True)


@pytest.mark.parametrize(
    ("penalty", "formula"),
    [
        (lambda b: cp.pnorm(b, 1.9996), lambda b: np.linalg.norm(b, 1.9996)),
        (lambda b: cp.norm(b, 1.0004), lambda b: np.linalg.norm(b, 1.0004)),
        (lambda b: cp.sum(cp.abs(b) ** 1.333), lambda b: np.sum(np.abs(b) ** 1.333)),
        (lambda b: cp.sum(cp.abs(b) ** 2**0.5), lambda b: np.sum(np.abs(b) ** 2**0.5)),
        (lambda b: -cp.geo_mean(b, [1, np.pi, 2]), lambda b: -np.prod(b ** (np.array([1, np.pi, 2]) / (3 + np.pi)))),
    ],
)
def test_an_exponent_is_the_one_that_was_written(penalty, formula):
    y = np.array([2.0, 3, 7])
    fit = cr.Model(np.eye(3), y, penalty, intercept=False).solve(lam=1)
    best = minimize(lambda b: np.sum((y - b) ** 2) + formula(b), y, method="BFGS", jac="3-point", tol=1e-12)
    assert fit.t == pytest.approx(formula(fit.coef), rel=1e-13)
    close(fit.coef, best.x, 1e-7)


@pytest.mark.parametrize(
    "penalty",
    [
        lambda b: cp.sum(cp.huber(b[1:], 0.7, t=b[0])) + b[0],
        lambda b: cp.quad_over_lin(b[1:], b[0]) + b[0],
        lambda b: cp.quad_over_lin(b[1:3], b[0]) + 2 * b[0] + cp.norm1(b[3:]),
    ],
)
def test_a_perspective_takes_its_limit_at_zero(penalty):
    model = cr.Model(*simulated(0, 30, 6), penalty)
    assert model.solve(t=model.solve(lam=8).t).lam == pytest.approx(8, rel=1e-9)
    top = duals.lambda_max(model)
    assert not model.solve(lam=1.001 * top).coef.any() and model.solve(lam=0.999 * top).coef.any()


def test_no_option_is_dropped():
    (X, y), v = simulated(0, 40, 4), np.array([100, 100, 0, 1])
    size = np.abs(np.linalg.lstsq(np.c_[X, np.ones(40)], y)[0][:4])
    close(
        *(
            m.solve(lam=9).coef
            for m in (cr.adaptive_lasso(X, y, penalty_weights=v), cr.lasso(X, y, penalty_weights=v / size))
        )
    )
    model = cr.lasso(X, y)
    for call in (
        lambda: model.replace(standardize="False"),
        lambda: model.replace(intercept=False),
        lambda: model.solve(lam=1, refine="False"),
        lambda: cr.slope(X, y, [4, 3, 2, 1], q=0.2),
        lambda: inference.summary(model.solve(lam=1), "bootstrap", sigma=1),
        lambda: cr.check_solver(print, convention="sklearn", form="t"),
        lambda: duals.kkt(model, {"(Intercept)": 1, "x0": 0, "x1": 0, "x2": 0, "x3": 0}, intercept=2, lam=1),
    ):
        with pytest.raises(cr.InputError):
            call()
