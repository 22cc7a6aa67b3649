"""Audit a fitted scikit-learn, celer or skglm estimator, on the problem that its settings state."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from convexreg import inputs
from convexreg.conventions import Translation, sklearn, sklearn_logistic, sklearn_ridge
from convexreg.errors import InputError
from convexreg.verify.audit.audit import Audit, audit

KNOWN = {
    "sklearn": ("Lasso", "LassoLars", "LassoLarsIC", "ElasticNet", "Ridge", "LinearRegression", "LogisticRegression"),
    "celer": ("Lasso", "ElasticNet"),
    "skglm": ("Lasso", "WeightedLasso", "ElasticNet"),
}


def translate(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> Translation:
    """(model, lam) for a fitted scikit-learn, celer or skglm estimator, the CV variants too."""
    package, name = type(estimator).__module__.split(".")[0], type(estimator).__name__
    if name.removesuffix("CV") not in (known := KNOWN.get(package, ())):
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
    fitted_on, given = getattr(estimator, "feature_names_in_", None), inputs.column_names(X)
    if fitted_on is not None and given and tuple(fitted_on) != given:
        raise InputError("The columns of X are not those that the estimator was fitted on, in that order.")

    inputs.require_same_row_order(X=X, y=y)

    def setting(key: str, default: Any) -> Any:
        return getattr(estimator, f"{key}_", getattr(estimator, key, default))

    if name.startswith("Logistic"):
        charged = estimator.solver == "liblinear" and estimator.fit_intercept
        if charged or estimator.class_weight is not None or not getattr(estimator, "refit", True):
            raise InputError("liblinear's penalised intercept, class_weight and refit=False cannot be translated.")
        kind, C = getattr(estimator, "penalty", ""), np.asarray(setting("C", 1.0), dtype=float).item()
        r = {"l1": 1.0, "l2": 0.0}.get(kind, np.ravel(setting("l1_ratio", 0.0))[0] or 0.0)
        labels = np.ravel(y) == estimator.classes_[1]
        return sklearn_logistic(
            X, labels, C if kind is not None else math.inf, r, estimator.fit_intercept, sample_weight
        )
    shared = {
        "fit_intercept": estimator.fit_intercept,
        "positive": setting("positive", False),
        "sample_weight": sample_weight,
    }
    alpha = np.asarray(setting("alpha", 0.0), dtype=float).item()
    if name.startswith("Ridge"):
        return sklearn_ridge(X, y, alpha, **shared)
    return sklearn(X, y, alpha, setting("l1_ratio", 1.0), weights=setting("weights", None), **shared)


def audit_estimator(estimator: Any, X: Any, y: Any, *, sample_weight: Any = None, tol: float = 1e-4) -> Audit:
    """`audit` for a fitted scikit-learn, celer or skglm estimator, on the problem that it states."""
    model, lam = translate(estimator, X, y, sample_weight)
    if np.size(estimator.coef_) != len(model.names):
        raise InputError(
            f"The estimator has {np.size(estimator.coef_)} coefficients, but X has {len(model.names)} columns."
        )
    return audit(model, np.ravel(estimator.coef_), intercept=estimator.intercept_, lam=lam, tol=tol)
