"""Can I trust this solver? Six lasso solvers, each at its defaults and at its tightest.

Prints the table of docs/scorecards.md. skglm takes some minutes to give up on the hard kinds.
For a part of it, give the problems of each kind and some names: scorecards.py 2 Lasso celer
"""

import sys
from importlib.metadata import version

import celer
import cvxpy as cp
import numpy as np
import skglm
import statsmodels.api as sm
from sklearn import linear_model

import convexreg as cr


def estimator(kind, **settings):
    def solver(X, y, alpha):
        fitted = kind(alpha=alpha, **settings).fit(X, y)
        return fitted.coef_, fitted.intercept_

    return solver


def statsmodels(**settings):
    def solver(X, y, alpha):
        model = sm.OLS(y, sm.add_constant(X, has_constant="add"))
        params = model.fit_regularized(alpha=np.r_[0, [alpha] * X.shape[1]], **settings).params
        return params[1:], params[0]

    return solver


def plain_cvxpy(**settings):
    def solver(X, y, alpha):
        beta, intercept = cp.Variable(X.shape[1]), cp.Variable()
        loss = cp.sum_squares(y - X @ beta - intercept) / (2 * len(y))
        cp.Problem(cp.Minimize(loss + alpha * cp.norm1(beta))).solve(**settings)
        return beta.value, intercept.value

    return solver


SOLVERS = {
    "Lasso": (lambda **s: estimator(linear_model.Lasso, **s), {"tol": 1e-15, "max_iter": 10**6}),
    "LassoLars": (lambda **s: estimator(linear_model.LassoLars, **s), {"max_iter": 10**5}),
    "celer": (lambda **s: estimator(celer.Lasso, **s), {"tol": 1e-15, "max_iter": 30, "max_epochs": 3000}),
    "skglm": (lambda **s: estimator(skglm.Lasso, **s), {"tol": 1e-15, "max_iter": 30, "max_epochs": 3000}),
    "statsmodels": (statsmodels, {"cnvrg_tol": 1e-15, "zero_tol": 1e-300, "maxiter": 200}),
    "cvxpy": (plain_cvxpy, {"solver": "CLARABEL", "tol_gap_abs": 1e-14, "tol_gap_rel": 1e-14, "tol_feas": 1e-14}),
}
trials = int(sys.argv[1]) if len(sys.argv) > 1 else 5
cards = {
    name: [
        cr.check_solver(make(**settings), convention="sklearn", intercept=True, trials=trials, shrink=False)
        for settings in ({}, tightest)
    ]
    for name, (make, tightest) in SOLVERS.items()
    if name in (sys.argv[2:] or SOLVERS)
}

print("| kind |", " | ".join(cards), "|\n|" + " --- |" * (1 + len(cards)))
for kind in cards["Lasso"][0].kinds:
    cells = [
        " / ".join(f"{c.kinds[kind].passed}{'*' * bool(c.kinds[kind].raised)}" for c in pair) for pair in cards.values()
    ]
    print(f"| `{kind}` |", " | ".join(cells), "|")
print("\n| solver | version | tightest settings |\n| --- | --- | --- |")
for name, (_, tightest) in SOLVERS.items():
    package = "scikit-learn" if name.startswith("Lasso") else name
    print(f"| {name} | {package} {version(package)} | `{', '.join(f'{k}={v!r}' for k, v in tightest.items())}` |")
