"""The conventions of scikit-learn, celer, skglm and statsmodels, each followed by its inverse."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from convexreg import inputs, losses
from convexreg.conventions.translation import (
    Inverse,
    Parameters,
    Translation,
    penalty_weights,
    separable_penalty,
    share,
    sign_constraint,
    strength_on,
    sum_and_ratio,
    with_elastic_net,
)
from convexreg.inputs import Array
from convexreg.model import catalogue
from convexreg.model.model import Model

LEAST_C = 1e-300  # 1 / C must be a double


def sklearn(
    X: Any, y: Any, alpha: float = 1.0, l1_ratio: float = 1.0, fit_intercept: bool = True,
    positive: bool = False, sample_weight: Any = None, weights: Any = None,
) -> Translation:  # fmt: skip
    """RSS / 2W + alpha sum_j v_j (r |b_j| + (1 - r) b_j^2 / 2), where v is celer's and skglm's `weights`."""
    model = Model(X, y, intercept=fit_intercept, weights=sample_weight, constraints=sign_constraint(positive))
    strength = model.problem.data.total * inputs.scalar(alpha, "alpha")
    r = share(l1_ratio, "l1_ratio")
    return with_elastic_net(model, 2 * strength * r, strength * (1 - r), weights)


def sklearn_parameters(model: Model, lam: float) -> Parameters:
    P = separable_penalty(model)
    v = penalty_weights(P.l1, P.l2)
    alpha, l1_ratio = _alpha_and_ratio(model, lam, v)
    return {**_shared_settings(model), "weights": v, "alpha": alpha, "l1_ratio": l1_ratio}


def _alpha_and_ratio(model: Model, lam: float, v: Array | None) -> tuple[float, float]:
    """Solves  lam1 = 2 W alpha r,  lam2 = W alpha (1 - r)."""
    P, W = separable_penalty(model), model.problem.data.total
    lam1 = strength_on(v, P.l1, lam)
    lam2 = strength_on(v, P.l2, lam)
    return sum_and_ratio(lam1 / (2 * W), lam2 / W)


def _shared_settings(model: Model) -> Parameters:
    return {
        "fit_intercept": model.intercept,
        "sample_weight": model.weights,
        "positive": True if model.problem.constraints else None,
    }


def sklearn_ridge(
    X: Any, y: Any, alpha: float = 1.0, fit_intercept: bool = True, positive: bool = False, sample_weight: Any = None
) -> Translation:
    """RSS + alpha |b|^2"""
    model = catalogue.ridge(X, y, intercept=fit_intercept, weights=sample_weight, constraints=sign_constraint(positive))
    return Translation(model, inputs.scalar(alpha, "alpha"))


def sklearn_ridge_parameters(model: Model, lam: float) -> Parameters:
    return {**_shared_settings(model), "alpha": strength_on(None, separable_penalty(model).l2, lam)}


def sklearn_logistic(
    X: Any, y: Any, C: float = 1.0, l1_ratio: float = 0.0, fit_intercept: bool = True, sample_weight: Any = None
) -> Translation:
    """C NLL + r |b|_1 + (1 - r) |b|^2 / 2, for two classes coded 0 and 1."""
    model = Model(X, y, loss=losses.logistic, intercept=fit_intercept, weights=sample_weight)
    strength = 1 / inputs.scalar(C, "C", LEAST_C)
    r = share(l1_ratio, "l1_ratio")
    return with_elastic_net(model, strength * r, strength * (1 - r) / 2)


def sklearn_logistic_parameters(model: Model, lam: float) -> Parameters:
    P = separable_penalty(model)
    lam1 = strength_on(None, P.l1, lam)
    lam2 = strength_on(None, P.l2, lam)
    strength, l1_ratio = sum_and_ratio(lam1, 2 * lam2)
    C = 1 / strength if strength else math.inf
    return {"fit_intercept": model.intercept, "sample_weight": model.weights, "C": C, "l1_ratio": l1_ratio}


def statsmodels(X: Any, y: Any, alpha: Any = 0.0, L1_wt: float = 1.0, intercept: bool = False) -> Translation:
    """RSS / 2n + sum_j alpha_j (L1_wt |b_j| + (1 - L1_wt) b_j^2 / 2), as in OLS.fit_regularized.

    `intercept` stands for a constant column whose alpha is 0.
    """
    alpha = inputs.by_name(alpha, inputs.column_names(X), "alpha")
    if not np.ndim(alpha):
        return sklearn(X, y, alpha, L1_wt, intercept)
    alphas = inputs.weights(alpha, "alpha")
    largest = alphas.max()
    return sklearn(X, y, largest, L1_wt, intercept, weights=alphas / (largest or 1))


def statsmodels_parameters(model: Model, lam: float) -> Parameters:
    alpha, l1_ratio = _alpha_and_ratio(model, lam, None)
    return {"intercept": model.intercept, "alpha": alpha, "L1_wt": l1_ratio}


INVERSES: dict[Callable[..., Translation], Inverse] = {
    sklearn: Inverse(sklearn_parameters),
    sklearn_ridge: Inverse(sklearn_ridge_parameters),
    sklearn_logistic: Inverse(sklearn_logistic_parameters),
    statsmodels: Inverse(statsmodels_parameters),
}
