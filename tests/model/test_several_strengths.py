"""Named penalties, each with its own lam or t."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
import real
from features import columns, latent
from helpers import close, simulated

import convexreg as cr

FUSED = {"sparse": cp.norm1, "flat": cr.penalties.difference(1)}
MODELS = {
    "simulated": lambda: cr.Model(*simulated(0), FUSED),
    "spectra": lambda: cr.Model(*real.spectra(), FUSED, standardize=True),
    "Boston": lambda: cr.Model(*real.boston(), {"sparse": cp.norm1, "flat": cp.sum_squares}),
    "latent": lambda: cr.Model(*simulated(0), {"sparse": latent, "flat": cr.penalties.difference(1)}),
    "matrix": lambda: cr.Model(simulated(0)[0], columns(*simulated(0)), {"sparse": cp.norm1, "flat": cp.normNuc}),
    "logistic": lambda: cr.Model(simulated(0)[0], simulated(0)[1] > 3, FUSED, loss=cr.losses.logistic),
}


def fitted(name):
    model = MODELS[name]()
    top = model.lambda_max["sparse"]
    return model, model.solve(lam={"sparse": top / 40, "flat": top / 60})


@pytest.mark.parametrize("name", MODELS)
def test_each_penalty_may_be_a_ball_with_its_lam_as_multiplier(name):
    model, fit = fitted(name)
    assert fit.objective == pytest.approx(model.declare(lam=fit.lam).solve("CLARABEL"), rel=1e-7)
    for balls in (["flat"], ["sparse"], ["sparse", "flat"]):
        at = {"t": {k: fit.t[k] for k in balls}, "lam": {k: fit.lam[k] for k in fit.lam if k not in balls}}
        ball = model.solve(**at)
        close(ball.fitted, fit.fitted, 1e-8)
        assert ball.lam == pytest.approx(fit.lam, rel=1e-7) and ball.t == pytest.approx(fit.t, rel=1e-9)
        assert cr.duals.kkt(model, fit.coef, **at).ok and not cr.duals.kkt(model, 0.99 * fit.coef, **at).ok
        assert cr.audit(model, fit.coef, **at).optimal and not cr.audit(model, 0.9 * fit.coef, **at).optimal
    assert cr.duals.t_to_lambda(model, fit.t) == pytest.approx(fit.lam, rel=1e-7)
    assert cr.duals.lambda_to_t(model, fit.lam) == pytest.approx(fit.t)
    for key, interval in cr.duals.lambda_interval(model, fit.t).items():
        assert interval == pytest.approx((fit.lam[key],) * 2, rel=1e-6)
    assert "flat <= t" in str(cr.duals.multipliers(ball)) and "flat" in str(ball)


def test_two_lams_are_the_catalogues_fused_lasso():
    X, y = simulated(0)
    fit = cr.Model(X, y, FUSED).solve(lam={"flat": 3, "sparse": 9})
    close(fit.coef, cr.fused_lasso(X, y, 0.75).solve(lam=12).coef)
    assert fit.t == pytest.approx({"sparse": np.abs(fit.coef).sum(), "flat": np.abs(np.diff(fit.coef)).sum()})
    assert isinstance(fit, cr.Fit) and pickle.loads(pickle.dumps(fit)).lam == {"sparse": 9, "flat": 3}


def test_two_bounds_have_cvxpys_multipliers():
    """The fused lasso as Tibshirani, Saunders, Rosset, Zhu and Knight (2005) state it."""
    X, y = simulated(0)
    b, level = cp.Variable(8), cp.Variable()
    rules = [cp.norm1(b) <= 5, cp.norm1(cp.diff(b)) <= 2]
    cp.Problem(cp.Minimize(cp.sum_squares(y - X @ b - level)), rules).solve("CLARABEL")
    model = cr.Model(X, y, FUSED)
    fit = model.solve(t={"sparse": 5, "flat": 2})
    close(list(fit.lam.values()), [rule.dual_value for rule in rules], 1e-5)
    assert cr.crosscheck(model, t=fit.t).agree


@pytest.mark.parametrize("off", [{"lam": {"flat": 0}}, {"t": {"flat": 1e3}}, {"t": {"flat": np.inf}}])
@pytest.mark.parametrize("other", [cr.penalties.difference(1), latent])
def test_a_penalty_that_does_not_bind_is_not_there(off, other):
    X, y = simulated(0)
    at = {"lam": {"sparse": 9} | off.get("lam", {}), "t": off.get("t")}
    fit = cr.Model(X, y, {"sparse": cp.norm1, "flat": other}).solve(**at)
    close(fit.coef, cr.lasso(X, y).solve(lam=9).coef)
    value = other(cp.Constant(fit.coef))
    value, rules = value if isinstance(value, tuple) else (value, [])
    assert fit.lam["flat"] == 0 and fit.t["flat"] == pytest.approx(
        cp.Problem(cp.Minimize(value), rules).solve(), rel=1e-6
    )


@pytest.mark.parametrize("at", [{"lam": {"sparse": 2, "flat": np.inf}}, {"lam": {"sparse": 2}, "t": {"flat": 0}}])
def test_a_penalty_held_at_zero(at):
    X, y = simulated(0)
    close(cr.Model(X, y, FUSED).solve(**at).coef, np.repeat(cr.lasso(X.sum(axis=1), y).solve(lam=2 * 8).coef, 8))


def test_paths_cross_validation_and_the_bootstrap():
    X, y = simulated(0)
    model, folds, lams, ts = cr.Model(X, y, FUSED), np.arange(40) % 4, [20, 5, 1], [1, 4]
    found = cr.select.cv(model, lams={"sparse": lams}, ts={"flat": ts}, folds=folds)
    for k, t in enumerate(ts):
        one = cr.lasso(X, y, constraints=lambda b, t=t: [cp.norm1(cp.diff(b)) <= t])
        expected = cr.select.cv(one, lams=lams, folds=folds)
        close(found.score[:, k], expected.score)
        close(found.score_se[:, k], expected.score_se)
        close(model.path({"sparse": lams}, ts={"flat": t}).coefs, one.path(lams).coefs)
    i, k = np.unravel_index(found.score.argmin(), (3, 2))
    assert found.best == {"sparse": lams[i], "flat": ts[k]} and found.fit.lam["sparse"] == lams[i] and str(found)
    assert str(model.path()) and model.path().ts["flat"][0] == 0
    fit = model.solve(t={"sparse": 5, "flat": 2})
    assert np.abs(cr.inference.bootstrap(fit, draws=3)[:, 1:]).sum(axis=1) == pytest.approx(5)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m: m.solve(lam=1), "must be dicts"),
        (lambda m: m.solve(lam={"sparse": 1}), "they name 'sparse'"),
        (lambda m: m.solve(lam={"sparse": 1, "flat": 1}, t={"flat": 1}), "once"),
        (lambda m: m.solve(lam={"sparse": 1, "flta": 1}), "'flta'"),
        (lambda m: m.solve(lam={"sparse": -1, "flat": 1}), "lam\\['sparse'\\] must not be negative"),
        (lambda m: m.solve(t={"sparse": -1, "flat": 1}), "cannot all be met"),
        (lambda m: m.solve(s=0.5), "give each a lam"),
        (lambda m: m.path({"sparse": [1, 2], "flat": [1, 2, 3]}), "one length"),
        (lambda m: cr.select.gcv(m), "select.cv|This needs"),
        (lambda m: cr.exact.solve(m, lam=1), "several"),
        (lambda m: m.replace(penalty={}), "one or more"),
        (lambda m: m.replace(penalty=cp.norm1).solve(lam={"sparse": 1}), "one number"),
    ],
)
def test_a_bad_call_is_named(call, cause):
    with pytest.raises(cr.InputError, match=cause):
        call(cr.Model(*simulated(0), FUSED))
