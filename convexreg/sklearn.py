"""A scikit-learn estimator for any penalty."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from convexreg import datasets, inputs, losses, penalties
from convexreg.errors import InputError
from convexreg.model.model import Model

PENALTIES: dict[str, Any] = {"l1": penalties.l1, "l2_squared": penalties.l2_squared}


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
        inputs.require_same_row_order(X=X, y=y, sample_weight=sample_weight)
        X, y = _convertible(X, "X"), _convertible(y, "y")
        names = inputs.column_names(X)
        X, y = validate_data(self, X, y, accept_sparse=["csc", "csr"], dtype=np.float64, y_numeric=True)
        if np.isscalar(sample_weight):
            sample_weight = np.full(len(y), sample_weight)
        penalty = self.penalty
        if isinstance(penalty, str):
            penalty = PENALTIES.get(penalty, penalty)
        model = Model(
            _with_names(X, names),
            y,
            penalty,
            loss=self.loss or losses.squared,
            constraints=self.constraints,
            intercept=self.fit_intercept,
            standardize=self.standardize,
            weights=sample_weight,
        )
        unset = self.lam is self.t is self.s is None and self.penalty is not None
        fit = model.solve(lam=1.0 if unset else self.lam, t=self.t, s=self.s, solver=self.solver)
        self.coef_, self.intercept_ = fit.coef.copy(), fit.intercept
        self.lam_, self.t_, self.certificate_ = fit.lam, fit.t, fit.certificate
        self.mean_ = model.problem.mean
        self._column_names = names
        return self

    def predict(self, X: Any) -> Any:
        """intercept + X coef, or the probability or mean for a logistic or Poisson loss."""
        check_is_fitted(self)
        X = _convertible(X, "X")
        names = inputs.column_names(X)
        X = validate_data(self, X, accept_sparse=["csc", "csr"], reset=False)
        # scikit-learn compares only the names of a frame's columns, and only if they are text.
        if names and self._column_names and names != self._column_names:
            raise InputError("The columns of X are not those that the estimator was fitted on, in that order.")
        eta = X @ self.coef_ + self.intercept_
        return eta if self.mean_ is None else self.mean_(eta)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _convertible(value: Any, label: str) -> Any:
    """`value` in memory, unless scikit-learn's conversion to an array would misread it."""
    value = inputs.computed(value)
    inputs.require_convertible(value, label)
    return value


def _with_names(X: Any, names: tuple[str, ...] | None) -> Any:
    """The converted X with its columns' names again, so that labelled weights can be matched to them."""
    if names is None:
        return X
    if isinstance(X, np.ndarray):
        return datasets.named(X, names)
    X.columns = names  # a sparse matrix that scikit-learn made from a frame
    return X
