"""Points that come close to passing, and problems whose minimum does not exist."""

import cvxpy as cp
import numpy as np
import pytest
import real
import statsmodels.api as sm
from helpers import close, simulated
from oracle import assert_least

import convexreg as cr
from convexreg import duals, losses

FADING = {
    "1000 logistic": lambda m: 1000 * cp.logistic(-m),
    "logistic / 1e6": lambda m: cp.logistic(-m) / 1e6,
    "slow logistic": lambda m: cp.logistic(-m / 50),
    "shifted logistic": lambda m: cp.logistic(30 - m),
    "exponential": lambda m: cp.exp(-m),
    "inverse": lambda m: cp.inv_pos(m + 9),
    "smooth hinge": lambda m: cp.norm(cp.vstack([np.ones(m.size), m]), 2, axis=0) - m,
    "one scalar": lambda m: cp.log_sum_exp(cp.hstack([0, -m])),
    "masks": lambda m: (
        cp.multiply(np.arange(m.size) < 2, cp.exp(-m)) + cp.multiply(np.arange(m.size) >= 2, cp.logistic(-m))
    ),
}
SEPARATED = np.array([[-2.0], [-1], [1], [2], [3], [4]]), np.array([0, 0, 1, 1, 1, 1])
TOUCHING = np.array([[0.0], [1], [3], [3], [4], [9]]), np.array([0, 0, 0, 1, 1, 1])  # the classes meet at 3
OVERLAPPING = np.array([[0.0], [1], [3.01], [3], [4], [9]]), np.array([0, 0, 0, 1, 1, 1])


def of_margin(function):
    return lambda eta, y: function(cp.multiply(2 * y - 1, eta))


@pytest.mark.parametrize("name", FADING)
def test_separable_data_have_no_fit_under_any_fading_loss(name):
    loss = of_margin(FADING[name])
    for X, y in (SEPARATED, TOUCHING):
        with pytest.raises(cr.UnboundedError):
            cr.ols(X, y, loss=loss).solve()
    assert_least(cr.ols(*OVERLAPPING, loss=loss).solve(), 1e-9)


def test_a_loss_that_reaches_its_bound_is_not_called_unbounded():
    assert cr.ols(*SEPARATED, loss=of_margin(lambda m: cp.pos(1 - m) ** 2)).solve().loss < 1e-20


@pytest.mark.parametrize("loss", [losses.logistic, of_margin(FADING["1000 logistic"])])
def test_a_far_bound_on_separated_data_is_not_called_slack(loss):
    boxed, ball = cr.ols(*TOUCHING, loss=loss, constraints=lambda b: [b <= 200]), cr.lasso(*TOUCHING, loss=loss)
    assert not duals.kkt(boxed, [60]).ok and not duals.kkt(ball, [60], t=200).ok and not duals.kkt(ball, [60], lam=0).ok
    assert boxed.solve().coef == pytest.approx([200], rel=1e-14) == ball.solve(t=200).coef
    near = ball.solve(t=8)
    assert near.t == pytest.approx(8) and near.lam > 0


@pytest.mark.parametrize("t", [40, 100, 600, 1e6])
def test_the_multiplier_of_a_ball_on_separated_data_is_the_nearest_rows_term(t):
    """Two rows lie on the boundary and the next is one unit off, so the loss is 2 log 2 + exp(-t) + ..."""
    x = np.r_[np.zeros(20), np.ones(9), 3, 3, 4, 6, 6, 9, 12]
    model = cr.lasso(x, np.arange(36) >= 30, loss=losses.logistic)
    fit = model.solve(t=t)
    assert fit.t == pytest.approx(t, rel=1e-14)
    assert fit.lam > 0 and fit.lam == pytest.approx(np.exp(-t), rel=1e-10, abs=1e-320)
    if t < 700:
        assert model.solve(lam=np.exp(-t)).coef == pytest.approx([t], rel=1e-13)


@pytest.mark.parametrize("t", [50, 300, 5000])
def test_a_level_with_no_counts_takes_all_that_the_other_rows_leave_of_the_ball(t):
    rng = np.random.default_rng(0)
    X, empty = rng.normal(size=(60, 3)), np.arange(60) < 8
    y = rng.poisson(np.exp(1 + X[:, 0] / 2)) * ~empty
    others = sm.GLM(y[~empty], sm.add_constant(X[~empty]), sm.families.Poisson()).fit(tol=1e-14).params[1:]
    fit = cr.lasso(np.c_[X, empty], y, loss=losses.poisson).solve(t=t)
    np.testing.assert_allclose(fit.coef, [*others, np.abs(others).sum() - t], rtol=1e-9)


@pytest.mark.parametrize("t", [100, 500, 5000])
def test_separable_classes_in_a_wide_ball_take_the_widest_margin(t):
    """Petal length alone parts setosa from versicolor, between 1.9 and 3.0, and no l1 unit vector does better."""
    frame = real.table("datasets", "iris")[:100]
    fit = cr.lasso(frame.iloc[:, :4], frame.Species == "setosa", loss=losses.logistic).solve(t=t)
    np.testing.assert_allclose(fit.coef, [0, 0, -t, 0], rtol=1e-12)
    assert fit.lam > 0 and -fit.intercept / fit.coef[2] == pytest.approx(2.45, abs=1 / t)


@pytest.mark.parametrize(
    ("rows", "step", "response", "order"), [(40, 2, "fat", 1), (30, 2, "water", 1), (45, 3, "protein", 2)]
)
@pytest.mark.parametrize("s", [0.1, 0.5, 0.9])
def test_a_certified_fit_of_spectra_is_as_good_as_the_lasso_in_differences(rows, step, response, order, s):
    X, y = real.spectra(rows, step, response)
    model, p = cr.trend_filter(X, y, order), X.shape[1]
    basis = np.linalg.matrix_power(np.tri(p), order)
    lasso = cr.lasso(X @ basis, y, penalty_weights=np.arange(p) >= order)
    right = lasso.solve(s=s)
    assert model.solve(t=right.t).loss == pytest.approx(right.loss, rel=1e-7)
    wrong = basis @ lasso.solve(s=0.98 * s).coef
    assert not duals.kkt(model, wrong, lam=right.lam).ok


@pytest.mark.parametrize("lam", [1e9, 1e12, 1e15, 1e18, 1e30])
@pytest.mark.parametrize("order", [1, 2, 3])
def test_a_huge_lam_does_not_widen_the_tolerance(order, lam):
    X, y = (np.asarray(a) for a in cr.datasets.diabetes())
    model, B = cr.trend_filter(X, y, order), np.vander(np.arange(10.0), order)
    right = B @ np.linalg.lstsq((X - X.mean(axis=0)) @ B, y - y.mean())[0]
    assert not duals.kkt(model, 0 * right, lam=lam).ok and not duals.kkt(model, np.full(10, 0.25), lam=lam).ok
    assert not cr.audit(model, 0 * right, lam=lam).optimal
    close(model.solve(lam=lam).coef, right, 1e-9)


@pytest.mark.parametrize("fill", [1e12, 1e20, -9.96921e36])
@pytest.mark.parametrize("loss", [losses.huber(30), losses.quantile(0.3), lambda eta, y: cp.abs(y - eta)])
def test_a_fill_value_in_y_acts_through_its_sign_alone(loss, fill):
    X, y = cr.datasets.diabetes()
    mild, wild = (cr.lasso(X, np.r_[v, y[1:]], loss=loss, standardize=True) for v in (np.sign(fill) * 1e3, fill))
    right = mild.solve(lam=20)
    assert_least(right)
    close(wild.solve(lam=20).coef, right.coef)
    for wrong in (0 * right.coef, 1.05 * right.coef):
        assert not cr.audit(wild, wrong, lam=20).optimal and not duals.kkt(wild, wrong, lam=20).ok
    assert cr.audit(wild, right.coef, lam=20).optimal


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize(
    "data",
    [
        real.seatbelts,
        lambda: real.regression("datasets", "quakes", "stations"),
        lambda: real.regression("MASS", "Insurance", "Holders"),
    ],
)
def test_lambda_max_of_a_poisson_lasso(data, standardize):
    X, y = data()
    model = cr.lasso(X, y, loss=losses.poisson, standardize=standardize)
    right = np.abs((X / (X.std(axis=0) if standardize else 1)).T @ (y - y.mean())).max()
    assert duals.lambda_max(model) == pytest.approx(right, rel=1e-10)
    assert duals.lambda_interval(model, 0) == (model.lambda_max, np.inf)


@pytest.mark.parametrize(
    "options",
    [
        {"penalty": lambda b: cp.pnorm(b, 1.5)},
        {"penalty": cp.norm2},
        {"penalty": cp.norm_inf},
        {"penalty": cr.penalties.group(np.arange(13) // 3)},
        {"penalty": cr.penalties.l1, "loss": losses.huber(3)},
        {"penalty": cr.penalties.l1, "loss": losses.square_root},
        {"penalty": cr.penalties.fused(0.5), "loss": losses.poisson},
    ],
)
def test_every_coefficient_is_zero_at_lambda_max(options):
    first, second = (cr.Model(*real.boston(), standardize=True, **options) for _ in range(2))
    top = first.lambda_max
    assert not second.solve(lam=top).coef.any() and not first.path([top]).coefs.any()
    assert second.solve(lam=(1 - 1e-6) * top).coef.any()


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize(
    "penalty",
    [
        lambda v: cr.penalties.group([0, 0, 1, 1, 2, 2], v[::2]),
        lambda v: lambda b: v @ cp.abs(b),
        lambda v: lambda b: cp.norm1(cp.multiply(v, b)) + cp.norm_inf(cp.multiply(v, b)),
        lambda v: cr.penalties.weighted_l1(v),
        lambda v: cr.penalties.weighted_l2_squared(v**2),
        lambda v: cr.penalties.weighted_l1(v * [1, 1, 0, 1, 1, 1]),
    ],
)
def test_an_audit_does_not_depend_on_a_columns_units(penalty, unit):
    (X, y), v = simulated(0, 300, 6), np.array([unit, unit, 1, 1, 1, 1])
    plain, scaled = cr.Model(X, y, penalty(np.ones(6))), cr.Model(X * v, y, penalty(v))
    right = plain.solve(lam=60).coef
    for column, error, optimal in ((0, 1e-8, True), (2, 1e-8, True), (0, 1e-2, False), (2, 1e-2, False)):
        coef = right + error * (np.arange(6) == column)
        first, second = cr.audit(plain, coef, lam=60), cr.audit(scaled, coef / v, lam=60)
        assert first.optimal == second.optimal == optimal
        assert second.violation == pytest.approx(first.violation, rel=0.02)
