"""Which method predicts best? Median model error, on the first example of Tibshirani (1996)."""

import numpy as np

import convexreg as cr
from convexreg import select

truth = np.array([3, 1.5, 0, 0, 2, 0, 0, 0])
V = 0.5 ** np.abs(np.subtract.outer(range(8), range(8)))
methods = {
    "least squares": lambda X, y: cr.ols(X, y).solve(),
    "ridge, by GCV": lambda X, y: select.gcv(cr.ridge(X, y, standardize=True)).fit,
    "best subset, by GCV": lambda X, y: select.best_subset(cr.ols(X, y)).fit,
    "lasso, by GCV": lambda X, y: select.gcv(cr.lasso(X, y, standardize=True)).fit,
    "lasso, by CV": lambda X, y: select.cv(cr.lasso(X, y, standardize=True)).fit,
}

rng, errors = np.random.default_rng(0), []
for _ in range(50):
    X = rng.multivariate_normal(np.zeros(8), V, 20, method="cholesky")
    y = X @ truth + 3 * rng.normal(size=20)
    errors.append([select.model_error(fit(X, y), truth, V) for fit in methods.values()])

for name, error in zip(methods, np.median(errors, axis=0), strict=True):
    print(f"{name:20} {error:.2f}")
