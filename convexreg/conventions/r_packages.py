"""The conventions of glmnet, lars, lasso2, MASS and gglasso, each followed by its inverse."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from convexreg import inputs, losses, penalties
from convexreg.conventions.translation import (
    CannotState,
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
from convexreg.errors import InputError
from convexreg.inputs import Array
from convexreg.model import catalogue
from convexreg.model.model import Model
from convexreg.problem.data import Data

CONSTANT = 1e-15  # centring leaves no more than this share of a constant column's length
SAME_FIT = 1e-9  # two certified fits of one problem agree to well within this


def glmnet(
    X: Any, y: Any, lambda_: float, alpha: float = 1.0, family: str = "gaussian", standardize: bool = True,
    intercept: bool = True, weights: Any = None, penalty_factor: Any = None, lower_limits: float = -math.inf,
) -> Translation:  # fmt: skip
    """RSS / 2W + lambda sum_j v_j (alpha |b_j| + (1 - alpha) b_j^2 / 2 s_y), with v rescaled to sum to p.

    s_y is the standard deviation of y (divisor W; about 0 without an intercept). The binomial
    family has NLL / W for its loss, and no s_y.
    """
    if family not in ("gaussian", "binomial") or np.ndim(lower_limits) or lower_limits not in (0, -math.inf):
        raise InputError("glmnet is translated for the gaussian and binomial families, with lower.limits 0 or -Inf.")
    loss = losses.squared if family == "gaussian" else losses.logistic
    constraints = sign_constraint(lower_limits == 0)
    model = Model(
        X, y, loss=loss, constraints=constraints, intercept=intercept, standardize=standardize, weights=weights
    )
    data = model.problem.data
    if not intercept:
        centred = Model(X, y, weights=weights).problem.data
        if (centred.norms < CONSTANT * data.norms).any():
            raise InputError("glmnet leaves out a constant column even without an intercept. Remove it.")

    v = _rescaled_penalty_factor(penalty_factor, data)
    strength = data.total * inputs.scalar(lambda_, "lambda")
    r = share(alpha, "alpha")
    if family == "binomial":
        return with_elastic_net(model, strength * r, strength * (1 - r) / 2, v)
    return with_elastic_net(model, 2 * strength * r, strength * (1 - r) / deviation_of_y(data), v)


def _rescaled_penalty_factor(penalty_factor: Any, data: Data) -> Array | None:
    if penalty_factor is None:
        return None
    in_order = inputs.by_name(penalty_factor, data.labels, "penalty.factor")
    v = inputs.weights(in_order, "penalty.factor", data.p)
    return v / (v.mean() or 1)


def deviation_of_y(data: Data) -> float:
    """glmnet's s_y, with 1 in place of 0."""
    return float(np.linalg.norm(data.target)) / math.sqrt(data.total) or 1.0


def glmnet_parameters(model: Model, lam: float) -> Parameters:
    P, data, scale = separable_penalty(model), model.problem.data, model.problem.scale
    l1, l2 = P.l1 / scale, P.l2 / scale**2  # on the columns that the penalty sees
    lam1 = strength_on(None, l1, lam)  # glmnet gives v a mean of 1
    lam2 = strength_on(None, l2, lam)
    binomial = model.loss is losses.logistic
    if binomial:
        strength, alpha = sum_and_ratio(lam1, 2 * lam2)
    else:
        strength, alpha = sum_and_ratio(lam1 / 2, lam2 * deviation_of_y(data))
    return {
        "intercept": model.intercept,
        "standardize": model.standardize,
        "weights": model.weights,
        "lower_limits": 0 if model.problem.constraints else None,
        "family": "binomial" if binomial else None,
        "penalty_factor": penalty_weights(l1, l2),
        "lambda_": strength / data.total,
        "alpha": alpha,
    }


def lars(
    X: Any, y: Any, lambda_: Any = None, s: Any = None, normalize: bool = True, intercept: bool = True
) -> Translation:
    """RSS / 2 + lambda sum_j |x_j|_2 |b_j|, or the fraction `s` of that norm."""
    model = catalogue.lasso(X, y, intercept=intercept)
    if inputs.flag(normalize, "normalize"):
        model = model.replace(penalty=penalties.weighted_l1(model.problem.data.norms))
    name, value = inputs.one_of(lambda_=lambda_, s=s)
    if name == "s":
        return Translation(model, model.solve(s=value).lam)
    return Translation(model, 2 * inputs.scalar(value, "lambda"))


def lars_parameters(model: Model, lam: float) -> Parameters:
    normalize = _scales_its_columns(model)
    lengths = model.problem.data.norms if normalize else None
    lam1 = strength_on(lengths, separable_penalty(model).l1, lam)
    return {"intercept": model.intercept, "normalize": normalize, "lambda_": lam1 / 2}


def _scales_its_columns(model: Model) -> bool:
    """Unequal l1 weights may be the columns' lengths. The round trip tells whether they are."""
    return bool(np.ptp(separable_penalty(model).l1) > 0) or model.standardize


def lasso2(
    X: Any, y: Any, bound: float = 0.5, absolute_t: bool = False, standardize: bool = True, intercept: bool = True
) -> Translation:
    """RSS / 2 under sum_j sd_j |b_j| <= bound (divisor n - 1), a share of the full norm unless `absolute_t`."""
    model = catalogue.lasso(X, y, intercept=intercept)
    if inputs.flag(standardize, "standardize"):
        model = model.replace(penalty=penalties.weighted_l1(_sample_deviations(model.problem.data)))
    fit = model.solve(t=bound) if inputs.flag(absolute_t, "absolute_t") else model.solve(s=bound)
    return Translation(model, fit.lam)


def _sample_deviations(data: Data) -> Array:
    return data.norms / math.sqrt(data.n - 1)


def lasso2_parameters(model: Model, lam: float) -> Parameters:
    standardize = _scales_its_columns(model)
    sizes = np.abs(model.solve(lam=lam).coef)
    if standardize:
        sizes = sizes * _sample_deviations(model.problem.data)
    return {"intercept": model.intercept, "standardize": standardize, "absolute_t": True, "bound": float(sizes.sum())}


def _same_fit(theirs: Translation, ours: Translation) -> bool:
    """A ball may have many multipliers, so it is the fits that must agree."""
    their_fit = theirs.model.solve(lam=theirs.lam)
    our_fit = ours.model.solve(lam=ours.lam)
    return np.allclose(their_fit.fitted, our_fit.fitted, rtol=SAME_FIT, atol=0)


def lm_ridge(X: Any, y: Any, lambda_: float = 0.0, intercept: bool = True) -> Translation:
    """RSS + lambda sum_j (s_j b_j)^2, where s_j is the root mean square of the column as it is fitted."""
    model = catalogue.ridge(X, y, intercept=intercept, standardize=intercept)
    if not intercept:
        model = model.replace(penalty=penalties.weighted_l2_squared(_mean_squares(model)))
    return Translation(model, inputs.scalar(lambda_, "lambda"))


def _mean_squares(model: Model) -> Array:
    data = model.problem.data
    return data.deviations**2 if model.intercept else data.norms**2 / len(model.y)


def lm_ridge_parameters(model: Model, lam: float) -> Parameters:
    lam2 = strength_on(_mean_squares(model), separable_penalty(model).l2, lam)
    return {"intercept": model.intercept, "lambda_": lam2}


def gglasso(
    X: Any, y: Any, lambda_: float, group: Any = None, loss: str = "ls", pf: Any = None, intercept: bool = True
) -> Translation:
    """RSS / 2n + lambda sum_g pf_g |b_g|_2; for loss="logit", NLL / n with y in {-1, 1} or {0, 1}."""
    if loss not in ("ls", "logit"):
        raise InputError('gglasso is translated for the losses "ls" and "logit".')
    inputs.require_same_row_order(X=X, y=y)
    y = inputs.vector(y, "y")
    if loss == "ls":
        model = Model(X, y, intercept=intercept)
    else:
        model = Model(X, np.where(y == -1, 0, y), loss=losses.logistic, intercept=intercept)
    if group is None:
        group = range(len(model.names))
    model = model.replace(penalty=penalties.group(group, pf))
    return Translation(model, _gglasso_divisor(model) * inputs.scalar(lambda_, "lambda"))


def _gglasso_divisor(model: Model) -> int:
    """What gglasso divides our loss by."""
    n = model.problem.data.n
    return n if model.loss is losses.logistic else 2 * n


def gglasso_parameters(model: Model, lam: float) -> Parameters:
    P = model.penalty
    if not isinstance(P, penalties.Group) or P.labels is None or model.standardize:
        raise CannotState
    return {
        "intercept": model.intercept,
        "loss": "logit" if model.loss is losses.logistic else None,
        "group": P.labels + 1,  # R counts from 1
        "pf": P.weights,
        "lambda_": lam / _gglasso_divisor(model),
    }


def _same_groups(theirs: Translation, ours: Translation) -> bool:
    their_groups, our_groups = theirs.model.penalty, ours.model.penalty
    same_labels = np.array_equal(their_groups.labels, our_groups.labels)
    return same_labels and np.array_equal(their_groups.weights, our_groups.weights)


INVERSES: dict[Callable[..., Translation], Inverse] = {
    glmnet: Inverse(glmnet_parameters),
    lars: Inverse(lars_parameters),
    lasso2: Inverse(lasso2_parameters, _same_fit),
    lm_ridge: Inverse(lm_ridge_parameters),
    gglasso: Inverse(gglasso_parameters, _same_groups),
}
