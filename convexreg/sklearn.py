"""A scikit-learn estimator for any penalty."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from convexreg import datasets, inputs, losses, penalties
from convexreg.model.model import Model


class ConvexRegressor(RegressorMixin, BaseEstimator):
    """sum_i w_i loss(eta_i, y_i) + lam P(beta), or the loss under P(beta) <= t, or at the share s.

    Give at most one of `lam`, `t` and `s`; with none, lam is 1. There is no factor 1/n, so
    scikit-learn's Lasso(alpha) is lam = 2 n alpha. `penalty` is a function, "l1",
    "l2_squared" or None. After `fit`: `coef_`, `intercept_`, `lam_`, `t_`, `certificate_`.
    """

    def __init__(
        self,
        penalty: Any = "l1",
        *,
        lam: float | None = None,
        t: float | None = None,
        s: float | None = None,
        loss: Any = None,
        constraints: Any = None,
        fit_intercept: bool = True,
        standardize: bool = False,
        solver: str = "auto",
    ) -> None:
        self.penalty, self.loss, self.constraints = penalty, loss, constraints
        self.lam, self.t, self.s = lam, t, s
        self.fit_intercept, self.standardize, self.solver = fit_intercept, standardize, solver

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> ConvexRegressor:
        inputs.require_no_categories(X, "X")
        inputs.require_same_row_order(X=X, y=y, sample_weight=sample_weight)
        X, y = validate_data(self, X, y, accept_sparse=["csc", "csr"], dtype=np.float64, y_numeric=True)
        if hasattr(self, "feature_names_in_") and isinstance(X, np.ndarray):  # for a penalty with labelled weights
            X = datasets.named(X, self.feature_names_in_)
        named: dict[str, Any] = {"l1": penalties.l1, "l2_squared": penalties.l2_squared}
        model = Model(
            X,
            y,
            named.get(self.penalty, self.penalty) if isinstance(self.penalty, str) else self.penalty,
            loss=self.loss or losses.squared,
            constraints=self.constraints,
            intercept=self.fit_intercept,
            standardize=self.standardize,
            weights=np.full(len(y), sample_weight) if np.isscalar(sample_weight) else sample_weight,
        )
        unset = self.lam is self.t is self.s is None and self.penalty is not None
        fit = model.solve(lam=1.0 if unset else self.lam, t=self.t, s=self.s, solver=self.solver)
        self.coef_, self.intercept_ = fit.coef.copy(), fit.intercept
        self.lam_, self.t_, self.certificate_ = fit.lam, fit.t, fit.certificate
        self.mean_ = model.problem.mean
        return self

    def predict(self, X: Any) -> Any:
        """intercept + X coef, or the probability or mean for a logistic or Poisson loss."""
        check_is_fitted(self)
        eta = validate_data(self, X, accept_sparse=["csc", "csr"], reset=False) @ self.coef_ + self.intercept_
        return eta if self.mean_ is None else self.mean_(eta)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
