"""Seeded hostile problems, solved with default settings and judged by an exact solution.

That solution's KKT conditions are checked in fractions, by code that shares nothing with convexreg.

The tests run a sample. `python tests/stress.py FIRST LAST` runs any range of seeds.
"""

import sys
from collections import Counter
from fractions import Fraction

import numpy as np
from flint import fmpq, fmpq_mat
from oracle import is_exactly_optimal

import convexreg as cr

KINDS = ["plain", "ties", "duplicates", "constant", "collinear", "scales", "means", "float32"]


def problem(seed):
    """A model, a strength, and the weights of its penalty as (l1, l2) before any scaling."""
    rng = np.random.default_rng(seed)
    kind = KINDS[seed % len(KINDS)]
    n, p = rng.choice([1, 2, 3, 5, 8, 15, 30]), rng.choice([1, 2, 3, 5, 8, 12, 20, 60])
    X = rng.normal(size=(n, p))
    if kind == "ties":
        X = rng.integers(-2, 3, size=(n, p))
    elif kind == "duplicates":
        X = X[:, rng.integers(0, max(p // 2, 1), p)] * rng.choice([1, -1, 2], p)
    elif kind == "constant":
        X[:, rng.integers(p)] = rng.choice([0, 1, 1e6 + 0.1])
    elif kind == "collinear":
        X = X[:, rng.integers(0, max(p // 2, 1), p)] + 10 ** -rng.uniform(2, 12) * rng.normal(size=(n, p))
    y = X @ (rng.integers(-3, 4, p) * (rng.random(p) < 0.5))
    y = y + (rng.integers(-2, 3, n) if kind == "ties" else rng.normal(size=n) * rng.choice([0, 0.1, 1, 1]))
    if kind == "scales":
        X, y = X * 10 ** rng.uniform(-9, 9, p), y * 10 ** rng.uniform(-9, 9)
    elif kind == "means":
        X, y = X + 10 ** rng.uniform(0, 9, p), y + 10 ** rng.uniform(0, 9)
    elif kind == "float32":
        X, y = X.astype(np.float32), y.astype(np.float32)
    options = {"intercept": rng.random() < 0.7, "standardize": rng.random() < 0.3}
    if rng.random() < 0.3:
        options["weights"] = np.append(1, rng.choice([0, 0.5, 1, 3], n - 1))
    method = rng.choice([cr.lasso] * 4 + [cr.nonneg_lasso, cr.ridge, cr.elastic_net, cr.ols])
    if method is cr.ols:
        return method(X, y, **options), {}, np.zeros((2, p))
    if rng.random() < 0.25:
        options["penalty_weights"] = rng.choice([0, 0.5, 1, 1, 2], p)
    model = method(X, y, **options)
    r = {cr.ridge: 0, cr.elastic_net: 0.5}.get(method, 1)
    weights = np.outer([r, 1 - r], options.get("penalty_weights", np.ones(p)))
    share = rng.choice([0, 1, 1.5, 0.5, rng.random(), rng.random(), 10 ** -rng.uniform(1, 10)])
    if rng.random() < 0.4:
        return model, {"t": share * (model.full_radius or 1.0)}, weights
    top = model.lambda_max if 0 < model.lambda_max < np.inf else float(n)
    return model, {"lam": share * top}, weights


def is_unique(model, used):
    """Whether the columns that two answers use are exactly independent."""
    rows = slice(None) if model.weights is None else model.weights > 0
    X = np.column_stack([model.X[:, used != 0], np.ones((len(model.y), int(model.intercept)))])[rows]
    return fmpq_mat([[fmpq(*v.as_integer_ratio()) for v in row] for row in X]).rank() == X.shape[1]


def is_proved(model, weights, truth, strength):
    """`solve` may itself have used exact arithmetic, so its answer is proved by code of our own."""
    l1, l2, scale = (np.array([Fraction(value) for value in a]) for a in (*weights, model.problem.scale))
    l1, l2 = l1 * scale, l2 * scale**2
    w = np.ones(len(model.y)) if model.weights is None else model.weights
    t, lam = strength.get("t"), strength.get("lam", 0)
    lam = truth.lam if t is not None else lam if lam == np.inf else Fraction(lam)
    stated = model.X, model.y, w, l1, l2, model.constraints is not None, model.intercept
    return is_exactly_optimal(*stated, truth.coef, lam, t and Fraction(t))


def verdict(seed):
    """What is wrong with the default answer to this problem, or None."""
    model, strength, weights = problem(seed)
    fit, data, P = model.solve(**strength), model.problem.data, model.problem.as_ridge
    if "t" in strength and P.l2.any():  # irrational, so go by the multiplier
        if not (fit.lam == 0 and fit.t <= strength["t"] * (1 + 1e-12)) and abs(fit.t - strength["t"]) > 1e-12 * fit.t:
            return "radius"
        strength = {"lam": fit.lam}
    truth = cr.exact.solve(model, **strength)
    if not is_proved(model, weights, truth, strength):
        return "exact arithmetic"
    coef = truth.coef.astype(float)
    scale = max(np.linalg.norm(data.target), np.abs(coef * data.norms).max())
    rounding = 1e-15 * np.abs(fit.coef) @ data.norms * (fit.solver == "exact")  # of an exact answer to doubles
    if np.linalg.norm(data.design.predict(fit.coef - coef)) > 1e-9 * scale + rounding:
        return "fitted values"
    if "t" in strength and abs(fit.lam - truth.lam) > 1e-7 * truth.lam:
        # At the end of the path the last bit of t decides between a tiny lam and none.
        ends = [
            cr.exact.solve(model, t=Fraction(strength["t"]) * k).lam
            for k in (1 + Fraction(1, 10**13), 1 - Fraction(1, 10**13))
        ]
        if not ends[0] <= fit.lam <= ends[1] and fit.lam > 1e-13 * model.lambda_max:
            return "multiplier"
    if abs(fit.t - truth.t) > 1e-7 * truth.t + 1e-12 * P.value(scale / (data.norms + (data.norms == 0))) and (
        fit.lam > 0 or not P.l2.any()
    ):
        return "penalty"
    differs = np.abs((fit.coef - coef) * data.norms) > 1e-7 * scale
    if differs.any() and (is_unique(model, np.abs(fit.coef) + np.abs(coef)) or (fit.lam * P.l2[differs] > 0).any()):
        return "coefficients"
    return None


if __name__ == "__main__":
    tally = Counter()
    for seed in range(*map(int, sys.argv[1:])):
        try:
            found = verdict(seed)
        except (cr.InputError, cr.CertificationError) as error:
            found = f"refused: {type(error).__name__}"
        tally[found or "right"] += 1
        if found:
            print(seed, KINDS[seed % len(KINDS)], found, flush=True)
    print(dict(tally))
