"""Answers that owe nothing to convexreg: hand-written cvxpy, and the KKT conditions in fractions."""

import contextlib
import itertools
import warnings
from fractions import Fraction

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from convexreg.losses import poisson

ANY_SCALE = {"equilibrate_min_scaling": 1e-15, "equilibrate_max_scaling": 1e15, "equilibrate_max_iter": 60}
SOLVERS = [
    ("CLARABEL", {"tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11} | ANY_SCALE),
    ("CLARABEL", {}),
    ("SCS", {"eps_abs": 1e-9, "eps_rel": 1e-9, "max_iters": 5000}),
]
NEAR = 1e-5  # an oracle that ends further than this above us has not answered


def objective(model, lam, coef, intercept, loss=None):
    """The objective in the penalty form, from the user's functions and the raw arrays."""
    X, y, w = np.asarray(model.X), model.y, model.weights
    w = np.ones(len(y)) if w is None else w
    terms = (loss or model.loss)(X[w > 0] @ coef + intercept, y[w > 0])
    total = w[w > 0] @ terms if terms.size > 1 else cp.sum(terms)
    if getattr(model.loss, "__name__", "") == "square_root":
        total = cp.norm2(cp.multiply(np.sqrt(w), y - X @ coef - intercept))
    if model.penalty is None or lam == 0:
        return total
    sd = np.sqrt(np.average((X - np.average(X, 0, w)) ** 2, 0, w))
    return total + lam * model.penalty(cp.multiply(np.where(sd > 0, sd, 1), coef) if model.standardize else coef)


def attempts(model, lam, loss=None, centre=0.0):
    """The true objective at each answer that plain cvxpy gives, under a few changes of variable.

    A point that misses a constraint is charged at a price far above any multiplier. `loss` is the
    model's, rewritten for a solver's sake, and `centre` is about what eta will be.
    """
    X, y = np.asarray(model.X), model.y
    mean, sd = X.mean(axis=0) * model.intercept, np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    sizes = (y.std() / sd, 1 / sd, np.full(len(sd), y.std() / sd.max()), np.ones(len(sd)))
    # Nearly dependent columns need their singular vectors, and an objective that is far from tiny.
    _, d, Vt = np.linalg.svd((X - mean) / sd)
    d = np.pad(d, (0, len(sd) - len(d)))
    whitened = [(Vt.T * y.std() / np.maximum(d, cut * d[0]) / sd[:, None], 1e-4) for cut in (1e-6, 1e-4, 1e-2)]
    whitened.append((0 * Vt, 0.5))  # the intercept alone, since a huge lam magnifies a solver's near-zeros
    for (solver, settings), (T, share) in itertools.product(SOLVERS, [(np.diag(size), 1) for size in sizes] + whitened):
        u, level, size = cp.Variable(len(sd)), cp.Variable(), np.abs(T).max(axis=1)
        coef = (sp.csr_array(T) if share == 1 else T) @ u
        intercept = (centre + (size @ sd / len(sd) if share == 1 else y.std()) * level - mean @ coef) * model.intercept
        stated = objective(model, lam, coef, intercept, loss)
        rules = model.constraints(coef) if model.constraints else []
        u.value, level.value = np.zeros(len(sd)), 0.0
        scale = abs(stated.value) if 0 < abs(stated.value) < np.inf else 1.0
        u.value = None
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(cp.SolverError):
            cp.Problem(cp.Minimize(stated / (share * scale)), rules).solve(solver=solver, **settings)
        if u.value is not None:
            unit = 1 / sd.max() if model.loss is poisson else size.min() or 1  # its eta is not in y's units
            misses = sum(np.sum(rule.violation()) for rule in rules) / unit
            yield float(stated.value + 100 * scale * misses)


def assert_least(fit, rtol=1e-11, values=None):
    """No answer of plain cvxpy is better than `fit`, and at least one is as good.

    `values` are cvxpy's objectives, for a problem that it can solve only when restated by hand.
    """
    model = fit.model
    ours = float(objective(model, fit.lam, cp.Constant(fit.coef), fit.intercept).value)
    np.testing.assert_allclose(fit.loss + (fit.lam and fit.lam * fit.t), ours, rtol=1e-9)
    found = []
    for theirs in attempts(model, fit.lam) if values is None else values:
        assert not theirs < ours - rtol * abs(ours), f"cvxpy reaches {theirs!r}, and we only {ours!r}"
        if theirs <= ours + NEAR * abs(ours):
            return
        found.append(theirs)
    raise AssertionError(f"The oracle gave no answer near {ours!r}: {found}")


def is_exactly_optimal(X, y, w, l1, l2, nonneg, intercept, coef, lam, t=None):
    """Whether `coef` meets every KKT condition of  sum w r^2 + lam sum (l1 |b| + l2 b^2),  in fractions.

    With `t`, `lam` is the multiplier of the ball of that radius. An infinite lam holds P at 0.
    """
    exact = np.vectorize(lambda value: Fraction(*value.as_integer_ratio()), otypes=[object])
    X, y, w = (exact(np.asarray(a, dtype=float)) for a in (X, y, w))
    residual = y - X @ coef
    residual = residual - (w @ residual) / w.sum() * int(intercept)
    pull, size = 2 * (w * residual) @ X, l1 @ abs(coef) + l2 @ coef**2
    if (nonneg and min(coef) < 0) or (t is not None and (size > t or (size < t and lam > 0))):
        return False
    for g, b, v, u in zip(pull, coef, l1, l2, strict=True):
        if lam == np.inf and v + u > 0:
            holds = b == 0
        else:
            bound, g = (lam * v, g - 2 * lam * u * b) if v + u > 0 else (0, g)
            holds = g == (bound if b > 0 else -bound) if b else (g if nonneg else abs(g)) <= bound
        if not holds:
            return False
    return True
