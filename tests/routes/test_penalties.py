"""One table of methods, through the same identities. A new one joins with one line."""

import dataclasses

import cvxpy as cp
import numpy as np
import pytest
from helpers import close, simulated
from numpy.testing import assert_allclose
from oracle import assert_least, attempts
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import convexreg as cr
from convexreg import duals, losses
from convexreg.sklearn import ConvexRegressor

GROUPS = [0, 0, 0, 1, 1, 2, 3, 3]
TABLE = {
    "ridge": cr.ridge,
    "lasso": cr.lasso,
    "nonneg_lasso": cr.nonneg_lasso,
    "elastic_net": cr.elastic_net,
    "adaptive_lasso": cr.adaptive_lasso,
    "adaptive_elastic_net": lambda X, y: cr.adaptive_elastic_net(X, y, initial=np.arange(X.shape[1])),
    "group_lasso": lambda X, y: cr.group_lasso(X, y, np.arange(X.shape[1]) // 3),
    "sparse_group_lasso": lambda X, y: cr.sparse_group_lasso(X, y, np.arange(X.shape[1]) // 3),
    "fused_lasso": cr.fused_lasso,
    "generalized_lasso": lambda X, y: cr.generalized_lasso(X, y, np.tri(X.shape[1])),
    "trend_filter": cr.trend_filter,
    "slope": cr.slope,
    "sqrt_lasso": cr.sqrt_lasso,
    "group_sqrt_lasso": lambda X, y: cr.group_sqrt_lasso(X, y, np.arange(X.shape[1]) // 3),
    "huber": lambda X, y: cr.lasso(X, y, loss=losses.huber(1), weights=1 + np.arange(len(y)) % 3),
    "quantile": lambda X, y: cr.lasso(X, y, loss=losses.quantile(0.3), standardize=True),
    "logistic": lambda X, y: cr.elastic_net(X, np.sin(9 * y) + y / 9 > 0.3, loss=losses.logistic),
    "hinge": lambda X, y: cr.fused_lasso(X, np.sin(9 * y) + y / 9 > 0.3, loss=losses.hinge),
    "poisson": lambda X, y: cr.lasso(X, np.abs(y).round(), loss=losses.poisson),
    "own loss": lambda X, y: cr.ridge(X, y, loss=lambda eta, y: cp.square(cp.pos(y - eta)) + cp.abs(y - eta)),
    "nuclear norm": lambda X, y: cr.Model(X, y, lambda b: cp.normNuc(cp.reshape(b, (2, -1), order="F"))),
    "power cone": lambda X, y: cr.Model(X, y, lambda b: cp.pnorm(b, 1.7, approx=False)),
}


def holds_its_identities(model, t, unique=True, values=lambda lam: None):
    ball = model.solve(t=t)
    fit = model.solve(lam=ball.lam)
    assert ball.certificate.ok and fit.certificate.ok and ball.t == pytest.approx(t, rel=1e-11)
    assert ball.loss + ball.lam * ball.t == pytest.approx(fit.objective, rel=1e-12)
    if unique:
        close(fit.coef, ball.coef)
        assert ball.certificate.coef_error < 1e-8 and fit.certificate.coef_error < 1e-8
    assert_least(fit, 1e-12, values(fit.lam))
    low, high = duals.lambda_interval(model, t)
    assert low == pytest.approx(ball.lam) and duals.kkt(model, ball.coef, t=t).ok
    verdicts = [duals.kkt(model, ball.coef, lam=lam).ok for lam in (0.99 * low, low, 1.01 * high)]
    assert verdicts == [False, True, False]


def test_the_oracle_rejects_a_wrong_fit_and_its_own_silence(monkeypatch):
    fit = cr.fused_lasso(*simulated(0)).solve(lam=5)
    with pytest.raises(AssertionError, match="cvxpy reaches"):
        assert_least(dataclasses.replace(fit, point=1.001 * fit.coef))
    monkeypatch.setattr("oracle.SOLVERS", {})
    with pytest.raises(AssertionError, match="no answer"):
        assert_least(fit)


def test_the_table_covers_the_catalogue():
    assert set(cr.model.catalogue.CATALOGUE) - set(TABLE) == {"ols"}


@pytest.mark.parametrize("shape", [(60, 8), (12, 20)])
@pytest.mark.parametrize("name", TABLE)
def test_both_forms(name, shape):
    model = TABLE[name](*simulated(0, *shape))
    t = 0.4 * (model.full_radius or 1)
    holds_its_identities(model, t, unique=shape[0] > shape[1] and name not in ("quantile", "hinge"))


@pytest.mark.parametrize("name", TABLE)
def test_the_ends_and_the_path(name):
    model = TABLE[name](*simulated(1, 60))
    slack, top = model.solve(s=1.5), duals.lambda_max(model)
    assert slack.lam == 0 and slack.s == pytest.approx(1)
    assert model.solve(t=0).lam == top
    if top < np.inf:
        assert model.solve(lam=1.001 * top).t <= 1e-13 < model.solve(lam=0.99 * top).t
    assert (top == np.inf) == (name in ("ridge", "own loss"))
    path = model.path(s=[0.7, 0.2, 0.5])
    assert_allclose(path.ts, np.array([0.7, 0.2, 0.5]) * slack.t, rtol=1e-11)
    assert_allclose(duals.t_to_lambda(model, path.ts[1]), path.lams[1], rtol=1e-9)
    assert cr.crosscheck(model, s=0.5).agree


INVENTED = {  # each is P(k b) / k, so that the oracle can work at unit scale
    "hockey stick": lambda b, k=1: cp.sum(cp.maximum(b, -0.2 * b, 3 * b - 2 / k)),
    "range": lambda b, k=1: cp.max(b) - cp.min(b) + 0.1 * cp.norm2(b),
    "near isotonic": lambda b, k=1: cp.sum(cp.pos(-cp.diff(b))) + 0.3 * k * cp.sum_squares(b[::2]),
    "windows": lambda b, k=1: sum(cp.norm_inf(b[j : j + 3]) for j in range(6)),
    "nested tails": lambda b, k=1: sum(cp.norm2(b[j:]) for j in range(8)),
    "cubic": lambda b, k=1: k**2 * cp.sum(cp.power(cp.abs(b), 3)) + cp.norm1(b[:4]),
    "one-sided group": lambda b, k=1: cp.norm2(cp.pos(b)) + 2 * cp.norm1(cp.neg(b)),
    "huber of differences": lambda b, k=1: k * cp.sum(cp.huber(cp.diff(b), 0.3 / k)) + cp.abs(b[0]),
    "larger of two": lambda b, k=1: cp.maximum(cp.norm1(b[:5]), 2 * cp.norm2(b[3:])),
    "laplacian": lambda b, k=1: (
        k * cp.quad_form(b, 2 * np.eye(8) - np.eye(8, k=1) - np.eye(8, k=-1)) + cp.sum_largest(cp.abs(b), 2)
    ),
}


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
@pytest.mark.parametrize("name", INVENTED)
def test_an_invented_penalty_at_any_scale(name, scale):
    X, y = simulated(11)
    X = X * 10.0 ** np.array([0, 2, -2, 1, -1, 3, -3, 0])
    model, unit = cr.Model(X, scale * y, INVENTED[name]), cr.Model(X, y, lambda b: INVENTED[name](b, scale))

    def values(lam):
        yield from (scale**2 * value for value in attempts(unit, lam / scale))
        yield from attempts(model, lam)

    for s in (0.6, 0.05):
        holds_its_identities(model, s * model.full_radius, values=values)


def test_zeros_and_fusions_are_exact():
    fit = cr.fused_lasso(np.eye(6), [0.1, -0.1, 3.1, 2.9, 3, 0], intercept=False).solve(lam=1)
    assert fit.coef[[0, 1, 5]].tolist() == [0, 0, 0] and len(set(fit.coef[2:5])) == 1
    assert fit.coef[2] == pytest.approx(3 - 0.25 - 0.5 / 3, rel=1e-14)


@pytest.mark.parametrize("name", ["sparse_group_lasso", "fused_lasso", "total variation", "logistic"])
def test_a_subspace_gives_the_answer_of_the_whole_problem(name):
    method = TABLE.get(name, lambda X, y: cr.trend_filter(X, y, 1, standardize=True))
    model = method(*simulated(2, 30, 240))
    fit = model.solve(lam=model.lambda_max / 10)
    assert_least(fit, 1e-12)
    close(model.solve(t=fit.t).fitted, fit.fitted)


def test_lambda_max_of_seminorms_and_constraints():
    y = np.array([1.0, 2, 6, 3])
    variation = cr.trend_filter(np.eye(4), y, 1, intercept=False)
    assert variation.lambda_max == pytest.approx(2 * np.abs(np.cumsum(y - 3)).max(), rel=1e-13)
    assert variation.solve(t=0).coef == pytest.approx([3] * 4)
    boxed = cr.lasso(np.eye(4), y, intercept=False, constraints=lambda b: [b >= 1])
    assert boxed.lambda_max == pytest.approx(10, rel=1e-13)
    assert cr.ridge(np.eye(4), y, intercept=False, constraints=lambda b: [cp.sum(b) == 1]).lambda_max == np.inf
    assert cr.Model(np.eye(4), y, lambda b: cp.sum(cp.huber(b))).lambda_max == np.inf


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
@pytest.mark.parametrize("smooth", [cp.diff, lambda b: cp.pos(cp.abs(b) - 1)])
def test_a_term_with_no_slope_at_zero_leaves_lambda_max_alone(smooth, scale):
    X, y = simulated(5)
    X, y = X * np.geomspace(1e-3, 1e3, 8), y * scale
    model = cr.Model(X, y, lambda b: cp.norm1(b) + cp.sum_squares(smooth(b)))
    assert model.lambda_max == pytest.approx(2 * np.abs(X.T @ (y - y.mean())).max(), rel=1e-11)


def test_a_flat_stretch_reports_its_smallest_multiplier():
    model = cr.Model([[1.0]], [5], lambda b: cp.norm1(b) + cp.sum(cp.pos(b - 1)), intercept=False)
    assert model.solve(t=1).lam == pytest.approx(4) == duals.kkt(model, [1], t=1).lam
    assert duals.lambda_interval(model, 1) == pytest.approx((4, 8))


@pytest.mark.parametrize("standardize", [False, True])
def test_a_constraints_multiplier_is_the_price_of_its_bound(standardize):
    X, y = simulated(3)
    X = X * np.geomspace(0.1, 10, 8)

    def fit(total=0.0, cap=-30.0):
        def rules(b):
            return [cp.sum(b) == total, b[0] <= cap, cp.diff(b[5:]) >= 0]

        return cr.lasso(X, y, constraints=rules, standardize=standardize).solve(lam=5)

    total, cap, order = duals.multipliers(fit()).constraints
    assert total.multiplier == pytest.approx((fit(-1e-5).objective - fit(1e-5).objective) / 2e-5, rel=1e-6)
    assert cap.multiplier == pytest.approx(
        (fit(cap=-30 - 1e-5).objective - fit(cap=-30 + 1e-5).objective) / 2e-5, rel=1e-6
    )
    assert (order.multiplier >= 0).all() and np.abs(order.product).max() < 1e-12


@pytest.mark.parametrize(
    ("options", "strength", "error", "words"),
    [
        (
            {"penalty": lambda b: cp.norm1(b) + cp.sqrt(cp.abs(b[0]))},
            {"lam": 1},
            cr.InputError,
            r"DCP.*abs\(beta\[0\]\)",
        ),
        ({"penalty": lambda b: -cp.norm1(b)}, {"lam": 1}, cr.InputError, "concave"),
        ({"penalty": cp.abs}, {"lam": 1}, cr.InputError, "scalar"),
        ({"penalty": lambda b: np.abs(b).sum()}, {"lam": 1}, cr.InputError, "NumPy"),
        ({"penalty": lambda b: 1.0}, {"lam": 1}, cr.InputError, "cvxpy expression"),
        ({"penalty": lambda b: cp.norm1(b - cp.Parameter())}, {"lam": 1}, cr.InputError, "Parameter"),
        ({"constraints": lambda b: [b >= 1, cp.sum(b) <= 0]}, {}, cr.InfeasibleError, "cannot all be met"),
        ({"constraints": lambda b: [b >= 1e-9, b[0] <= 0]}, {}, cr.InfeasibleError, "cannot all be met"),
        ({"penalty": cp.norm1, "constraints": lambda b: [b >= 1]}, {"t": 7}, cr.InfeasibleError, "least value, 8"),
        ({"penalty": cp.sum, "loss": losses.quantile(0.5)}, {"lam": 1e4}, cr.UnboundedError, "unbounded"),
    ],
)
def test_a_bad_declaration_is_named(options, strength, error, words):
    with pytest.raises(error, match=words):
        cr.Model(*simulated(0), **options).solve(**strength)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_far_constraints_are_not_called_infeasible(scale):
    X, y = simulated(0)
    assert cr.lasso(X, scale * y, constraints=lambda b: [b[0] >= 1, b[1] <= -1]).solve(lam=scale).certificate.ok


@pytest.mark.parametrize(
    ("X", "y", "loss"),
    [
        ([[-2], [-1], [1], [2]], [0, 0, 1, 1], losses.logistic),
        ([[0], [0], [0], [1], [1]], [0, 1, 0, 1, 1], losses.logistic),
        ([[0], [0], [1], [1]], [2, 3, 0, 0], losses.poisson),
        ([[-2], [-1], [1], [2]], [0, 0, 1, 1], lambda eta, y: cp.logistic(eta) - cp.multiply(y, eta)),
    ],
)
def test_separable_data_need_a_penalty(X, y, loss):
    with pytest.raises(cr.UnboundedError):
        cr.ols(X, y, loss=loss).solve()
    fit = cr.lasso(X, y, loss=loss).solve(lam=1e-3)
    assert fit.certificate.ok and fit.s is None


@parametrize_with_checks([ConvexRegressor(), ConvexRegressor(cp.norm_inf, lam=0.1)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_the_estimator_in_a_grid_search():
    X, y = simulated(4)
    pipeline = make_pipeline(StandardScaler(), ConvexRegressor(cr.penalties.group(GROUPS)))
    search = GridSearchCV(pipeline, {"convexregressor__lam": [1, 1e4]}).fit(X, y)
    close(search.predict(X), cr.group_lasso(X, y, GROUPS, standardize=True).solve(lam=1).fitted)


@pytest.mark.parametrize("penalty", [lambda b: b[0], cp.sum, cp.max, cp.log_sum_exp])
def test_a_ray_in_the_null_space_is_not_certified(penalty):
    with pytest.raises(cr.UnboundedError):
        cr.Model([[1, -2], [2, -4], [3, -6]], [1, 2, 4], penalty).solve(lam=1)


def test_a_users_loss_with_no_minimum():
    def own(eta, y):
        return cp.logistic(eta) - cp.multiply(y, eta)

    with pytest.raises(cr.UnboundedError):
        cr.ols([[-2], [-1], [0], [0], [1], [2]], [0, 0, 0, 1, 1, 1], loss=own).solve()
    assert cr.nonneg_lasso([[-2], [-1], [1], [2]], [0, 0, 1, 1], loss=own).solve(lam=1).s is None


@pytest.mark.parametrize(
    "options",
    [
        {"penalty": cp.norm1, "constraints": lambda b: [cp.norm2(b - 2) <= 1]},
        {"penalty": cp.norm1, "constraints": lambda b: [cp.sum_squares(b - 2) <= 1]},
        {"penalty": lambda b: -cp.sum(cp.log(b))},
        {"penalty": lambda b: -cp.sum(cp.sqrt(b))},
        {"penalty": lambda b: cp.sum(cp.inv_pos(b))},
        {"penalty": lambda b: cp.sum(cp.exp(b))},
        {"penalty": lambda b: -cp.sum(cp.log(1 - b) + cp.log(1 + b))},
    ],
)
def test_a_least_penalty_that_no_lam_reaches(options):
    model = cr.Model(np.eye(2), [2, -1], intercept=False, **options)
    assert model.lambda_max == np.inf and (np.diff(model.path().ts) >= -1e-12).all()
    assert model.solve(lam=1).s != np.inf
