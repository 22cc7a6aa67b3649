"""Other packages' parameters, as a Model and its lam, and back.

Each convention is one function that takes the package's own parameters with its own defaults.
Write `lambda_` for R's `lambda`, and `_` for a dot. W is the sum of the weights.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from convexreg import inputs, losses, penalties
from convexreg.errors import InputError
from convexreg.inputs import Array
from convexreg.model import catalogue as methods
from convexreg.model.model import Model

__all__ = ["CONVENTIONS", "from_model", "to_model"]


class Translation(NamedTuple):
    model: Model
    lam: float


def _mixed(model: Model, lam1: float, lam2: float, v: Any = None) -> Translation:
    """sum_j v_j (lam1 |b_j| + lam2 b_j^2), as a mix and a strength."""
    r = lam1 / (lam1 + lam2) if lam1 + lam2 else 1.0
    return Translation(model.replace(penalty=penalties.elastic_net(r, v, v)), lam1 + lam2)


def _share(value: Any, label: str) -> float:
    return inputs.scalar(value, label, 0, 1)


def _sign(positive: Any) -> Any:
    return penalties.nonnegative if inputs.flag(positive, "positive") else None


def sklearn(
    X: Any, y: Any, alpha: float = 1.0, l1_ratio: float = 1.0, fit_intercept: bool = True,
    positive: bool = False, sample_weight: Any = None, weights: Any = None,
) -> Translation:  # fmt: skip
    """RSS / 2W + alpha sum_j v_j (r |b_j| + (1 - r) b_j^2 / 2), where v is celer's and skglm's `weights`."""
    model = Model(X, y, intercept=fit_intercept, weights=sample_weight, constraints=_sign(positive))
    strength, r = (model.problem.data.total * inputs.scalar(alpha, "alpha"), _share(l1_ratio, "l1_ratio"))
    return _mixed(model, 2 * strength * r, strength * (1 - r), weights)


def sklearn_ridge(
    X: Any, y: Any, alpha: float = 1.0, fit_intercept: bool = True, positive: bool = False, sample_weight: Any = None
) -> Translation:
    """RSS + alpha |b|^2"""
    model = methods.ridge(X, y, intercept=fit_intercept, weights=sample_weight, constraints=_sign(positive))
    return Translation(model, inputs.scalar(alpha, "alpha"))


def sklearn_logistic(
    X: Any, y: Any, C: float = 1.0, l1_ratio: float = 0.0, fit_intercept: bool = True, sample_weight: Any = None
) -> Translation:
    """C NLL + r |b|_1 + (1 - r) |b|^2 / 2, for two classes coded 0 and 1."""
    model = Model(X, y, loss=losses.logistic, intercept=fit_intercept, weights=sample_weight)
    strength, r = 1 / inputs.scalar(C, "C", 1e-300), _share(l1_ratio, "l1_ratio")
    return _mixed(model, strength * r, strength * (1 - r) / 2)


def statsmodels(X: Any, y: Any, alpha: Any = 0.0, L1_wt: float = 1.0, intercept: bool = False) -> Translation:
    """RSS / 2n + sum_j alpha_j (L1_wt |b_j| + (1 - L1_wt) b_j^2 / 2), as in OLS.fit_regularized.

    `intercept` stands for a constant column whose alpha is 0.
    """
    alpha = inputs.by_name(alpha, inputs.column_names(X), "alpha")
    v = inputs.weights(alpha, "alpha") if np.ndim(alpha) else None
    top = alpha if v is None else v.max()
    return sklearn(X, y, top, L1_wt, intercept, weights=None if v is None else v / (top or 1))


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
    options = {"intercept": intercept, "standardize": standardize, "weights": weights}
    model = Model(X, y, loss=loss, constraints=_sign(lower_limits == 0), **options)
    data = model.problem.data
    if not intercept and (Model(X, y, weights=weights).problem.data.norms < data.norms * 1e-15).any():
        raise InputError("glmnet leaves out a constant column even without an intercept. Remove it.")
    penalty_factor = inputs.by_name(penalty_factor, data.labels, "penalty.factor")
    v = None if penalty_factor is None else inputs.weights(penalty_factor, "penalty.factor", data.p)
    strength, r = data.total * inputs.scalar(lambda_, "lambda"), _share(alpha, "alpha")
    s_y = float(np.linalg.norm(data.target)) / math.sqrt(data.total) or 1.0
    lams = (
        (2 * strength * r, strength * (1 - r) / s_y) if family == "gaussian" else (strength * r, strength * (1 - r) / 2)
    )
    return _mixed(model, *lams, None if v is None else v / (v.mean() or 1))


def _scaled_lasso(X: Any, y: Any, intercept: bool, scale: Callable[[Array, int], Array] | None) -> Model:
    model = methods.lasso(X, y, intercept=intercept)
    data = model.problem.data
    return model.replace(penalty=penalties.weighted_l1(scale(data.norms, data.n))) if scale else model


def lars(
    X: Any, y: Any, lambda_: Any = None, s: Any = None, normalize: bool = True, intercept: bool = True
) -> Translation:
    """RSS / 2 + lambda sum_j |x_j|_2 |b_j|, or the fraction `s` of that norm."""
    model = _scaled_lasso(X, y, intercept, (lambda norms, n: norms) if inputs.flag(normalize, "normalize") else None)
    name, value = inputs.one_of(lambda_=lambda_, s=s)
    return Translation(model, model.solve(s=value).lam if name == "s" else 2 * inputs.scalar(value, "lambda"))


def lasso2(
    X: Any, y: Any, bound: float = 0.5, absolute_t: bool = False, standardize: bool = True, intercept: bool = True
) -> Translation:
    """RSS / 2 under sum_j sd_j |b_j| <= bound (divisor n - 1), a share of the full norm unless `absolute_t`."""
    model = _scaled_lasso(
        X,
        y,
        intercept,
        (lambda norms, n: norms / math.sqrt(n - 1)) if inputs.flag(standardize, "standardize") else None,
    )
    return Translation(
        model, (model.solve(t=bound) if inputs.flag(absolute_t, "absolute_t") else model.solve(s=bound)).lam
    )


def lm_ridge(X: Any, y: Any, lambda_: float = 0.0, intercept: bool = True) -> Translation:
    """RSS + lambda sum_j (s_j b_j)^2, where s_j is the root mean square of the column as it is fitted."""
    model = methods.ridge(X, y, intercept=intercept, standardize=intercept)
    if not intercept:
        model = model.replace(penalty=penalties.weighted_l2_squared(model.problem.data.norms**2 / len(model.y)))
    return Translation(model, inputs.scalar(lambda_, "lambda"))


def gglasso(
    X: Any, y: Any, lambda_: float, group: Any = None, loss: str = "ls", pf: Any = None, intercept: bool = True
) -> Translation:
    """RSS / 2n + lambda sum_g pf_g |b_g|_2; for loss="logit", NLL / n with y in {-1, 1} or {0, 1}."""
    if loss not in ("ls", "logit"):
        raise InputError('gglasso is translated for the losses "ls" and "logit".')
    inputs.require_same_row_order(X=X, y=y)
    y = inputs.vector(y, "y")
    model = Model(
        X,
        y if loss == "ls" else np.where(y == -1, 0, y),
        loss=losses.squared if loss == "ls" else losses.logistic,
        intercept=intercept,
    )
    model = model.replace(penalty=penalties.group(range(len(model.names)) if group is None else group, pf))
    return Translation(model, (2 if loss == "ls" else 1) * len(y) * inputs.scalar(lambda_, "lambda"))


CONVENTIONS: dict[str, Callable[..., Translation]] = {
    **{
        f.__name__: f
        for f in (sklearn, sklearn_ridge, sklearn_logistic, statsmodels, glmnet, lars, lasso2, lm_ridge, gglasso)
    },
    **{"celer": sklearn, "skglm": sklearn, "scikit_learn": sklearn, "mass": lm_ridge, "l1ce": lasso2},
}


def lookup(convention: str) -> Callable[..., Translation]:
    name = str(convention).lower().replace("-", "_").replace(".", "_")
    if name not in CONVENTIONS:
        raise InputError(f"Unknown convention {convention!r}; the choices are {', '.join(CONVENTIONS)}.")
    return CONVENTIONS[name]


def parameters(convention: str) -> list[str]:
    """The names that a convention takes. The first is its strength."""
    return list(inspect.signature(lookup(convention)).parameters)[2:]


def to_model(convention: str, X: Any, y: Any, **params: Any) -> Translation:
    """(model, lam) for what the package solves when it is given `params`.

    >>> to_model("sklearn", [[0], [1], [3]], [1, 2, 2], alpha=0.5).lam  # 2 n alpha
    3.0
    """
    params = {"lambda_" if name == "lambda" else name.replace(".", "_"): v for name, v in params.items()}
    function = lookup(convention)
    try:
        inspect.signature(function).bind(X, y, **params)
    except TypeError as error:
        raise InputError(f"{convention} takes {', '.join(parameters(convention))}: {error}.") from None
    return function(X, y, **params)


def from_model(convention: str, model: Model, lam: float) -> dict[str, Any]:
    """The package's parameters for the same problem, or a refusal if it cannot state that problem."""
    lam, problem, names = inputs.scalar(lam, "lam"), model.problem, parameters(convention)
    function, logistic = lookup(convention), model.loss is losses.logistic
    refusal = InputError(
        f"{convention} cannot state this model: no setting of {', '.join(names)} gives its loss, penalty and scaling."
    )
    offered = {
        **dict.fromkeys(("intercept", "fit_intercept"), model.intercept),
        **dict.fromkeys(("standardize", "normalize"), model.standardize),
        "sample_weight" if "sample_weight" in names else "weights": model.weights,
        "positive": model.constraints is not None or None,
        "lower_limits": 0 if model.constraints else None,
        "family": "binomial" if logistic else None,
        "loss": "logit" if logistic and function is gglasso else None,
    }
    params = {name: value for name, value in offered.items() if name in names and value is not None}
    if function is gglasso:
        if not isinstance(P := model.penalty, penalties.Group) or P.labels is None or model.standardize:
            raise refusal
        params |= {"group": P.labels + 1, "pf": P.weights, "lambda_": lam / (1 if logistic else 2) / problem.data.n}
    else:
        if (P := model.problem.separable) is None:
            raise refusal
        mixing = [name for name in names if name in ("l1_ratio", "L1_wt") or (name == "alpha" and function is glmnet)]
        shape = (
            (P.l1 / problem.scale if P.l1.any() else P.l2 / problem.scale**2)
            if "standardize" in names
            else P.l1 + P.l2 * (not P.l1.any())
        )
        if function in (sklearn, glmnet) and np.ptp(shape) > 1e-14 * shape.max():
            params["weights" if function is sklearn else "penalty_factor"] = shape
        elif function in (lars, lasso2) and np.ptp(P.l1) > 0:
            params["normalize" if function is lars else "standardize"] = True
        if function is lasso2:
            probe = function(model.X, model.y, bound=0, absolute_t=True, **params).model
            params |= {"absolute_t": True, "bound": probe.problem.penalty_at(model.solve(lam=lam).coef)}
        else:
            # Each term is linear in the package's strength, so one probe of each gives its rate.
            parts = []
            for share, wanted in ((1.0, P.l1), (0.0, P.l2)):
                unit = _terms(function(model.X, model.y, **params, **{names[0]: 1.0}, **dict.fromkeys(mixing, share)))[
                    int(not share)
                ]
                parts.append(lam * wanted.sum() / unit.sum() if unit.any() else 0.0)
            params |= {names[0]: sum(parts)} | dict.fromkeys(mixing, parts[0] / sum(parts) if any(parts) else 1.0)
    if function is sklearn_logistic:  # C is the inverse of a strength
        params["C"] = 1 / params["C"] if params["C"] else math.inf
    back = function(model.X, model.y, **params)
    same = back.model.loss is model.loss and back.model.constraints is model.constraints
    same = same and back.model.intercept == model.intercept
    same = same and (back.model.weights is None) == (model.weights is None)
    if same and function is lasso2:
        same = np.allclose(back.model.solve(lam=back.lam).fitted, model.solve(lam=lam).fitted, rtol=1e-9, atol=0)
    elif same and function is not gglasso:
        same = np.allclose(_terms(back), _terms(Translation(model, lam)), rtol=1e-12, atol=0)
    if not same:
        raise refusal
    return params


def _terms(translation: Translation) -> Array:
    P = translation.model.problem.separable
    assert P is not None
    return translation.lam * np.array([P.l1, P.l2])
