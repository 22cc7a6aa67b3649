"""Which of 500 variables matter? Screen and clean (Wasserman and Roeder, 2009).

One third of the rows fits a lasso path, one third chooses its point, and the last third, which
the screening never saw, tests the survivors.
"""

import numpy as np

import convexreg as cr

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 500))
y = X[:, [3, 141, 259]] @ [2, -1.5, 1] + rng.normal(size=300)
fitting, choosing, testing = np.split(rng.permutation(300), 3)

lasso = cr.lasso(X[fitting], y[fitting], standardize=True)
supports = [np.flatnonzero(coef) for coef in lasso.path().coefs if 0 < np.count_nonzero(coef) <= 30]


def held_out_error(columns):
    refit = cr.ols(X[fitting][:, columns], y[fitting]).solve()
    return np.mean((y[choosing] - refit.predict(X[choosing][:, columns])) ** 2)


screened = min(supports, key=held_out_error)
table = cr.inference.summary(cr.ols(X[testing][:, screened], y[testing]).solve())
cleaned = screened[table.p[1:] < 0.05 / len(screened)]
print("screened:", screened, "\ncleaned: ", cleaned)
