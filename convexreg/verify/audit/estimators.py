"""Audit a fitted scikit-learn, celer or skglm estimator, on the problem that its settings state."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from convexreg import inputs
from convexreg.conventions import Translation, sklearn, sklearn_logistic, sklearn_ridge
from convexreg.errors import InputError
from convexreg.verify.audit.audit import DEFAULT_TOL, Audit, audit

KNOWN = {
    "sklearn": ("Lasso", "LassoLars", "LassoLarsIC", "ElasticNet", "Ridge", "LinearRegression", "LogisticRegression"),
    "celer": ("Lasso", "ElasticNet"),
    "skglm": ("Lasso", "WeightedLasso", "ElasticNet"),
}


def translate(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> Translation:
    """(model, lam) for a fitted scikit-learn, celer or skglm estimator, the CV variants too."""
    _require_translatable(estimator)
    fitted_on, given = getattr(estimator, "feature_names_in_", None), inputs.column_names(X)
    if fitted_on is not None and given and tuple(fitted_on) != given:
        raise InputError("The columns of X are not those that the estimator was fitted on, in that order.")
    inputs.require_same_row_order(X=X, y=y)

    name = type(estimator).__name__
    if name.startswith("Logistic"):
        return _translate_logistic(estimator, X, y, sample_weight)
    alpha = _number(_setting(estimator, "alpha", 0.0))
    shared = {
        "fit_intercept": estimator.fit_intercept,
        "positive": _setting(estimator, "positive", False),
        "sample_weight": sample_weight,
    }
    if name.startswith("Ridge"):
        return sklearn_ridge(X, y, alpha, **shared)
    l1_ratio = _setting(estimator, "l1_ratio", 1.0)
    return sklearn(X, y, alpha, l1_ratio, weights=_setting(estimator, "weights", None), **shared)


def _require_translatable(estimator: Any) -> None:
    package = type(estimator).__module__.split(".")[0]
    name = type(estimator).__name__
    known = KNOWN.get(package, ())
    if name.removesuffix("CV") not in known:
        raise InputError(
            f"{package}'s {name} cannot be translated; {', '.join(known or KNOWN['sklearn'])} and their CV "
            "variants can. State its problem as a Model, and call audit."
        )
    if not hasattr(estimator, "coef_"):
        raise InputError(f"This {name} is not fitted.")
    if np.ndim(estimator.coef_) > 1 and len(estimator.coef_) > 1:
        raise InputError(f"This {name} has several responses. Audit one at a time.")
    if getattr(estimator, "jitter", None):
        raise InputError("jitter adds noise to y, so the estimator solved another problem.")


def _translate_logistic(estimator: Any, X: Any, y: Any, sample_weight: Any) -> Translation:
    penalises_intercept = estimator.solver == "liblinear" and estimator.fit_intercept
    if penalises_intercept or estimator.class_weight is not None or not getattr(estimator, "refit", True):
        raise InputError("liblinear's penalised intercept, class_weight and refit=False cannot be translated.")
    penalty = getattr(estimator, "penalty", "")  # where it is set, it overrides C and l1_ratio
    C = math.inf if penalty is None else _number(_setting(estimator, "C", 1.0))
    stated_ratio = np.ravel(_setting(estimator, "l1_ratio", 0.0))[0] or 0.0
    l1_ratio = {"l1": 1.0, "l2": 0.0}.get(penalty or "", stated_ratio)
    labels = np.ravel(y) == estimator.classes_[1]
    return sklearn_logistic(X, labels, C, l1_ratio, estimator.fit_intercept, sample_weight)


def _setting(estimator: Any, name: str, default: Any) -> Any:
    """The value that cross-validation chose, or else the one that the estimator was given."""
    return getattr(estimator, f"{name}_", getattr(estimator, name, default))


def _number(value: Any) -> float:
    return np.asarray(value, dtype=float).item()


def audit_estimator(estimator: Any, X: Any, y: Any, *, sample_weight: Any = None, tol: float = DEFAULT_TOL) -> Audit:
    """`audit` for a fitted scikit-learn, celer or skglm estimator, on the problem that it states."""
    model, lam = translate(estimator, X, y, sample_weight)
    if np.size(estimator.coef_) != len(model.names):
        raise InputError(
            f"The estimator has {np.size(estimator.coef_)} coefficients, but X has {len(model.names)} columns."
        )
    return audit(model, np.ravel(estimator.coef_), intercept=estimator.intercept_, lam=lam, tol=tol)
