"""The catalogue. Each method is a loss, a penalty and constraints, and returns a Model.

`options` are Model's: loss, constraints, intercept, standardize, weights and offset.
`penalty_weights` are the v_j >= 0; a zero leaves its column unpenalised.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from convexreg import inputs, losses, penalties
from convexreg.errors import InputError
from convexreg.model.model import Model
from convexreg.penalties import ZeroAt
from convexreg.rounding import TINY


def ols(X: Any, y: Any, **options: Any) -> Model:
    """RSS, with no penalty: `solve()` takes no strength."""
    return Model(X, y, None, **options)


def ridge(X: Any, y: Any, *, penalty_weights: Any = None, **options: Any) -> Model:
    """RSS with P = sum_j v_j beta_j^2 (Hoerl and Kennard, 1970)."""
    return Model(X, y, penalties.weighted_l2_squared(penalty_weights), **options)


def lasso(X: Any, y: Any, *, penalty_weights: Any = None, **options: Any) -> Model:
    """RSS with P = sum_j v_j |beta_j| (Tibshirani, 1996)."""
    return Model(X, y, penalties.weighted_l1(penalty_weights), **options)


def nonneg_lasso(X: Any, y: Any, *, constraints: Any = None, **options: Any) -> Model:
    """RSS with P = sum_j v_j |beta_j|, under beta >= 0 (Wu, Yang and Liu, 2014)."""
    return lasso(X, y, constraints=_both(penalties.nonnegative, constraints), **options)


def elastic_net(X: Any, y: Any, l1_ratio: float = 0.5, *, penalty_weights: Any = None, **options: Any) -> Model:
    """RSS with P = sum_j v_j (r |beta_j| + (1 - r) beta_j^2), r = l1_ratio (Zou and Hastie, 2005)."""
    return Model(X, y, penalties.elastic_net(l1_ratio, penalty_weights, penalty_weights), **options)


def adaptive_lasso(X: Any, y: Any, gamma: float = 1.0, *, initial: Any = None, **options: Any) -> Model:
    """RSS with P = sum_j |beta_j| / |initial_j|^gamma (Zou, 2006); see `adaptive_elastic_net`."""
    return adaptive_elastic_net(X, y, 1, gamma, initial=initial, **options)


def adaptive_elastic_net(
    X: Any,
    y: Any,
    l1_ratio: float = 0.5,
    gamma: float = 1.0,
    *,
    initial: Any = None,
    penalty_weights: Any = None,
    **options: Any,
) -> Model:
    """RSS with P = sum_j v_j (r |beta_j| / |initial_j|^gamma + (1 - r) beta_j^2) (Zou and Zhang, 2009).

    `initial` is in the caller's units, and is the unpenalised fit by default. Where it is zero,
    a penalised coefficient is held at zero.
    """
    model = lasso(X, y, penalty_weights=penalty_weights, **options)
    data = model.problem.given
    if len(model.problem.layout.shape) > 1:
        raise InputError(
            "The adaptive methods take a vector of coefficients. For a matrix, write the weights into a penalty."
        )
    v = np.ones(data.p) if penalty_weights is None else data.per_column(penalty_weights, "penalty_weights")
    initial = model.solve(lam=0).coef if initial is None else data.per_column(initial, "initial")
    size = np.abs(initial) * model.problem.layout.coef(model.problem.scale)
    adapted = v * np.where(size > 0, size, 1.0) ** -inputs.scalar(gamma, "gamma")
    model = model.replace(penalty=penalties.elastic_net(l1_ratio, adapted, v))
    held = np.flatnonzero((size == 0) & (v > 0))
    if len(held):
        model = model.replace(constraints=_both(ZeroAt(held), model.constraints))
    return model


def group_lasso(X: Any, y: Any, groups: Any, *, group_weights: Any = None, **options: Any) -> Model:
    """RSS with P = sum_g v_g |beta_g|_2 and v_g = sqrt(size) by default (Yuan and Lin, 2006)."""
    return Model(X, y, penalties.group(groups, group_weights), **options)


def multitask_lasso(X: Any, Y: Any, *, penalty_weights: Any = None, **options: Any) -> Model:
    """RSS over the columns of Y, with P = sum_j v_j |row j of beta|_2 (Obozinski, Taskar and Jordan, 2010)."""
    return Model(X, Y, penalties.weighted_row_norms(penalty_weights), **options)


def sparse_group_lasso(
    X: Any, y: Any, groups: Any, l1_ratio: float = 0.5, *, group_weights: Any = None, **options: Any
) -> Model:
    """RSS with P = r |beta|_1 + (1 - r) sum_g v_g |beta_g|_2 (Simon et al., 2013)."""
    return Model(X, y, penalties.sparse_group(groups, l1_ratio, group_weights), **options)


def fused_lasso(X: Any, y: Any, l1_ratio: float = 0.5, **options: Any) -> Model:
    """RSS with P = r |beta|_1 + (1 - r) |diff beta|_1 (Tibshirani et al., 2005).

    `l1_ratio=0` is total variation alone, and `loss=losses.hinge` is that paper's classifier.
    """
    return Model(X, y, penalties.fused(l1_ratio), **options)


def generalized_lasso(X: Any, y: Any, D: Any, **options: Any) -> Model:
    """RSS with P = |D beta|_1 (Tibshirani and Taylor, 2011)."""
    return Model(X, y, penalties.generalized(D), **options)


def trend_filter(X: Any, y: Any, order: int = 2, **options: Any) -> Model:
    """RSS with P = |diff(beta, order)|_1: order 1 gives flat pieces, 2 straight ones (Kim et al., 2009).

    For a signal, X is the identity and `intercept=False`.
    """
    return Model(X, y, penalties.difference(order), **options)


def slope(X: Any, y: Any, slope_weights: Any = None, *, q: float | None = None, **options: Any) -> Model:
    """RSS with P = sum_j v_j |beta|_(j), by default v_j = Phi^-1(1 - q j / 2p) with q = 0.1.

    From Bogdan et al. (2015).
    """
    from scipy.special import ndtri

    if slope_weights is not None and q is not None:
        raise InputError("q only sets the default weights. Give slope_weights or q, not both.")
    model = ols(X, y, **options)
    if slope_weights is None:
        q = 0.1 if q is None else inputs.scalar(q, "q", TINY, 1)
        ranks = np.arange(1, (count := model.problem.layout.coefs.stop) + 1) / count
        slope_weights = -ndtri(q * ranks / 2)
    return model.replace(penalty=penalties.slope(slope_weights))


def sqrt_lasso(X: Any, y: Any, **options: Any) -> Model:
    """sqrt(RSS) with P = sum_j v_j |beta_j| (Belloni, Chernozhukov and Wang, 2011)."""
    return lasso(X, y, **_with_square_root_loss(options))


def group_sqrt_lasso(X: Any, y: Any, groups: Any, **options: Any) -> Model:
    """sqrt(RSS) with P = sum_g v_g |beta_g|_2 (Bunea, Lederer and She, 2013)."""
    return group_lasso(X, y, groups, **_with_square_root_loss(options))


def _with_square_root_loss(options: dict[str, Any]) -> dict[str, Any]:
    if options.get("loss", losses.square_root) is not losses.square_root:
        raise InputError("A square-root method has its own loss. For another loss, use lasso or group_lasso.")
    return options | {"loss": losses.square_root}


def _both(first: Any, second: Any) -> Any:
    """One function for two sets of constraints, either of which may be None."""
    if first and second:
        return partial(_joined, first, second)
    return first or second


def _joined(first: Any, second: Any, beta: Any) -> list[Any]:
    more = second(beta)
    if not isinstance(more, list | tuple):
        more = [more]
    return [*more, *first(beta)]


CATALOGUE = {
    method.__name__: method
    for method in (
        *(ols, ridge, lasso, nonneg_lasso, elastic_net, adaptive_lasso, adaptive_elastic_net),
        *(group_lasso, sparse_group_lasso, fused_lasso, generalized_lasso, trend_filter, slope),
        *(sqrt_lasso, group_sqrt_lasso),
    )
}
