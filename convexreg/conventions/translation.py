"""What the conventions share: the two strengths of an elastic net, and the test of a round trip."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from convexreg import inputs, penalties
from convexreg.inputs import Array
from convexreg.model.model import Model
from convexreg.problem.elastic import Elastic

UNIFORM = 1e-14  # penalty weights this close, as a share of the largest, differ only by rounding
SAME_WEIGHTS = 1e-12  # a round trip sums over the columns, so it loses a few digits

Parameters = dict[str, Any]  # None leaves a parameter at the package's default


class Translation(NamedTuple):
    model: Model
    lam: float


class CannotState(Exception):
    """The model's penalty is not of a kind that the package has."""


def share(value: Any, label: str) -> float:
    return inputs.scalar(value, label, 0, 1)


def sign_constraint(positive: Any) -> Any:
    return penalties.nonnegative if inputs.flag(positive, "positive") else None


def sum_and_ratio(on_l1: float, on_l2: float) -> tuple[float, float]:
    """(a + b, a / (a + b)): two strengths as one strength and a mix. No penalty counts as a lasso."""
    total = on_l1 + on_l2
    return total, on_l1 / total if total else 1.0


def with_elastic_net(model: Model, lam1: float, lam2: float, v: Any = None) -> Translation:
    """sum_j v_j (lam1 |b_j| + lam2 b_j^2), as a mix and a strength."""
    lam, l1_ratio = sum_and_ratio(lam1, lam2)
    return Translation(model.replace(penalty=penalties.elastic_net(l1_ratio, v, v)), lam)


def separable_penalty(model: Model) -> Elastic:
    P = model.problem.separable
    if P is None:
        raise CannotState
    return P


def penalty_weights(l1: Array, l2: Array) -> Array | None:
    """The v of  sum_j v_j (a |b_j| + c b_j^2),  up to a factor; None where all are equal."""
    v = l1 if l1.any() else l2
    return v if np.ptp(v) > UNIFORM * v.max() else None


def strength_on(unit: Array | None, wanted: Array, lam: float) -> float:
    """c with  c unit = lam wanted,  if the two are proportional. A `unit` of None is all ones."""
    if lam == math.inf:  # inf times a zero weight has no value
        raise CannotState
    total = len(wanted) if unit is None else unit.sum()
    return float(lam * wanted.sum() / total) if total else 0.0


def same_loss_and_constraints(theirs: Model, ours: Model) -> bool:
    return (
        theirs.loss is ours.loss
        and theirs.constraints is ours.constraints
        and theirs.intercept == ours.intercept
        and (theirs.weights is None) == (ours.weights is None)
    )


def same_weights(theirs: Translation, ours: Translation) -> bool:
    """Whether lam P charges the same for each |b_j| and each b_j^2."""
    return np.allclose(_charges(theirs), _charges(ours), rtol=SAME_WEIGHTS, atol=0)


def _charges(translation: Translation) -> Array:
    P = separable_penalty(translation.model)
    return translation.lam * np.array([P.l1, P.l2])


class Inverse(NamedTuple):
    """`propose(model, lam)` gives a package's parameters, and `same_penalty(theirs, ours)` tests them."""

    propose: Callable[[Model, float], Parameters]
    same_penalty: Callable[[Translation, Translation], bool] = same_weights
