"""Who influences whom? The two-step lasso for spatial weights (Ahrens and Bhattacharjee, 2015).

Outcomes follow y = W y + x + noise, so the other regions' outcomes are endogenous. The first
lasso predicts them from the exogenous x, and the second regresses each outcome on those predictions.
"""

import numpy as np

import convexreg as cr

regions, periods, rng = 12, 400, np.random.default_rng(0)
W = 0.35 * (np.eye(regions, k=1) + np.eye(regions, k=-1))
x = rng.normal(size=(periods, regions))
y = np.linalg.solve(np.eye(regions) - W, (x + 0.5 * rng.normal(size=x.shape)).T).T


def post_lasso(X, response, own):
    """Least squares on the columns that BIC's lasso keeps; the region's own x is not penalised."""
    model = cr.lasso(X, response, standardize=True, penalty_weights=np.arange(X.shape[1]) != own)
    kept, coef = cr.select.bic(model).fit.active, np.zeros(X.shape[1])
    coef[kept] = cr.ols(X[:, kept], response).solve().coef
    return coef


predicted = np.column_stack([x @ post_lasso(x, y[:, i], own=i) for i in range(regions)])
estimate = np.zeros_like(W)
for i in range(regions):
    others = np.arange(regions) != i
    estimate[i, others] = post_lasso(np.c_[x[:, i], predicted[:, others]], y[:, i], own=0)[1:]

print(f"true links found: {np.count_nonzero(estimate[W > 0])} of {np.count_nonzero(W)}")
print(f"false links: {np.count_nonzero(estimate[W == 0])}; largest error: {np.abs(estimate - W).max():.2f}")
