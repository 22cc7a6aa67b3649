"""scikit-learn estimators for any penalty."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from convexreg import datasets, inputs, losses, penalties
from convexreg.errors import InputError
from convexreg.model.fit import Fit
from convexreg.model.model import Model

PENALTIES: dict[str, Any] = {"l1": penalties.l1, "l2_squared": penalties.l2_squared}


class _Convex(BaseEstimator):
    def __init__(
        self,
        penalty: Any = "l1",
        *,
        lam: Any = None,
        t: Any = None,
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

    def _validated(self, X: Any, y: Any, **checks: Any) -> tuple[Any, Any]:
        X = _convertible(X, "X")
        self._column_names = inputs.column_names(X)
        return validate_data(self, X, y, accept_sparse=["csc", "csr"], dtype=np.float64, **checks)

    def _solve(self, X: Any, y: Any, loss: Any, sample_weight: Any) -> Fit:
        if np.isscalar(sample_weight):
            sample_weight = np.full(len(y), sample_weight)
        penalty = self.penalty
        if isinstance(penalty, str):
            penalty = PENALTIES.get(penalty, penalty)
        model = Model(
            _with_names(X, self._column_names),
            y,
            penalty,
            loss=loss,
            constraints=self.constraints,
            intercept=self.fit_intercept,
            standardize=self.standardize,
            weights=sample_weight,
        )
        unset = self.lam is self.t is self.s is None and self.penalty is not None
        fit = model.solve(lam=1.0 if unset else self.lam, t=self.t, s=self.s, solver=self.solver)
        self.lam_, self.t_, self.certificate_ = fit.lam, fit.t, fit.certificate
        self.mean_ = model.problem.mean
        return fit

    def _eta(self, X: Any) -> Any:
        check_is_fitted(self)
        X = _convertible(X, "X")
        names = inputs.column_names(X)
        X = validate_data(self, X, accept_sparse=["csc", "csr"], reset=False)
        # scikit-learn compares only the names of a frame's columns, and only if they are text.
        if names and self._column_names and names != self._column_names:
            raise InputError("The columns of X are not those that the estimator was fitted on, in that order.")
        return X @ self.coef_.T + self.intercept_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class ConvexRegressor(RegressorMixin, _Convex):
    """sum_i w_i loss(eta_i, y_i) + lam P(beta), or the loss under P(beta) <= t, or at the share s.

    Give at most one of `lam`, `t` and `s`; with none, lam is 1. There is no factor 1/n, so
    scikit-learn's Lasso(alpha) is lam = 2 n alpha. `penalty` is a function, a dict of them, "l1",
    "l2_squared" or None. After `fit`: `coef_`, `intercept_`, `lam_`, `t_`, `certificate_`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> ConvexRegressor:
        inputs.require_same_row_order(X=X, y=y, sample_weight=sample_weight)
        X, y = self._validated(X, _convertible(y, "y"), y_numeric=True)
        fit = self._solve(X, y, self.loss or losses.squared, sample_weight)
        self.coef_, self.intercept_ = fit.coef.copy(), fit.intercept
        return self

    def predict(self, X: Any) -> Any:
        """intercept + X coef, or the probability or mean for a logistic or Poisson loss."""
        eta = self._eta(X)
        return eta if self.mean_ is None else self.mean_(eta)


class ConvexClassifier(ClassifierMixin, _Convex):
    """The same, under the logistic loss for two classes and the multinomial loss for more.

    scikit-learn's LogisticRegression(C) is lam = 1 / C with "l1", and 1 / (2 C) with "l2_squared".
    `loss` may be the multinomial, or any loss of labels 0 and 1 for two classes, such as the hinge.
    As in scikit-learn, `coef_` has one row for two classes, and else one for each.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> ConvexClassifier:
        inputs.require_same_row_order(X=X, y=y, sample_weight=sample_weight)
        X, y = self._validated(X, inputs.computed(y))
        check_classification_targets(y)
        if sample_weight is not None and not np.isscalar(sample_weight):  # a class of no weight is not there
            weights = inputs.weights(sample_weight, "sample_weight", len(y), "rows")
            X, y, sample_weight = (
                (X[weights > 0], y[weights > 0], weights[weights > 0]) if weights.any() else (X, y, weights)
            )
        self.classes_, numbers = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("A classifier needs two or more classes, but y has only one class.")
        loss = self.loss or (losses.logistic if len(self.classes_) == 2 else losses.multinomial)
        if loss is not losses.multinomial and len(self.classes_) > 2:
            raise InputError("Only binary classification is supported by any loss but the multinomial.")
        fit = self._solve(X, numbers, loss, sample_weight)
        self.coef_, self.intercept_ = np.array(fit.coef.T, ndmin=2), np.array(fit.intercept, ndmin=1)
        return self

    def decision_function(self, X: Any) -> Any:
        """eta for each class; for two classes, the second's lead."""
        eta = self._eta(X)
        return eta if len(self.classes_) > 2 else eta[:, 0] if eta.shape[1] == 1 else eta[:, 1] - eta[:, 0]

    def predict(self, X: Any) -> Any:
        scores = self.decision_function(X)
        return self.classes_[scores.argmax(axis=1) if scores.ndim > 1 else 1 * (scores > 0)]

    @available_if(lambda self: self.loss in (None, losses.logistic, losses.multinomial))
    def predict_proba(self, X: Any) -> Any:
        scores = self.decision_function(X)
        return softmax(scores if scores.ndim > 1 else np.column_stack([0 * scores, scores]), axis=1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.loss in (None, losses.multinomial)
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
