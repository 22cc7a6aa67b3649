"""Losses: functions of the linear predictor `eta` and the response `y`, one entry a row.

None carries a factor 1/2 or 1/n.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg import inputs
from convexreg.errors import InputError
from convexreg.inputs import Array
from convexreg.trees.atoms import RunningLogSumExp

Loss = Callable[[Any, Array], Any]
__all__ = ["cox", "hinge", "huber", "logistic", "multinomial", "poisson", "quantile", "square_root", "squared"]


def squared(eta: Any, y: Array) -> Any:
    """(y - eta)^2"""
    return cp.square(y - eta)


def square_root(eta: Any, y: Array) -> Any:
    """sqrt(sum_i w_i (y_i - eta_i)^2), one number for all rows."""
    return cp.norm2(y - eta)


def huber(M: float) -> Loss:
    """r^2 where |r| <= M, and 2 M |r| - M^2 beyond, with r = y - eta."""
    if not 0 < inputs.scalar(M, "M") < np.inf:
        raise InputError(f"M must be positive and finite; it is {M}.")
    return partial(_huber, float(M))


def _huber(M: float, eta: Any, y: Array) -> Any:
    return cp.huber(y - eta, M)


def quantile(tau: float) -> Loss:
    """max(tau r, (tau - 1) r), with r = y - eta."""
    if inputs.scalar(tau, "tau", 0, 1) in (0, 1):
        raise InputError(f"tau must lie strictly between 0 and 1; it is {tau}.")
    return partial(_quantile, float(tau))


def _quantile(tau: float, eta: Any, y: Array) -> Any:
    return cp.maximum(tau * (y - eta), (tau - 1) * (y - eta))


def hinge(eta: Any, y: Array) -> Any:
    """max(0, 1 - y eta), with y in {-1, 1}; the labels {0, 1} mean the same."""
    return cp.pos(1 - cp.multiply(_signs(y, "hinge"), eta))


def logistic(eta: Any, y: Array) -> Any:
    """log(1 + exp(-y eta)), with y in {-1, 1}; the labels {0, 1} mean the same."""
    return cp.logistic(cp.multiply(-_signs(y, "logistic"), eta))


def _signs(y: Array, loss: str) -> Array:
    _require(np.isin(y, (-1, 1) if y.min() < 0 else (0, 1)), y, loss, "in {0, 1} or {-1, 1}")
    return np.where(y > 0, 1.0, -1.0)


def poisson(eta: Any, y: Array) -> Any:
    """exp(eta) - y eta, with y >= 0."""
    _require(y >= 0, y, "Poisson", ">= 0")
    return cp.exp(eta) - cp.multiply(y, eta)


def multinomial(eta: Any, y: Array) -> Any:
    """log(sum_k exp(eta_k)) - eta_y. y holds labels, and eta has a column for each, in sorted order."""
    classes, numbers = inputs.numbered(y, "y")
    return cp.log_sum_exp(eta, axis=1) - cp.sum(cp.multiply(np.eye(len(classes))[numbers], eta), axis=1)


def cox(eta: Any, y: Array, weights: Array | None = None) -> Any:
    """status_i (log(sum of w_j exp(eta_j) over time_j >= time_i) - eta_i): minus Breslow's partial log-likelihood.

    y has the columns (time, status), with status 1 for an event and 0 for a censored time. There is no intercept.
    """
    time, status = np.asarray(y, dtype=float).T
    _require(np.isin(status, (0, 1)), status, "Cox", "to have a status in {0, 1}")
    latest_first = np.argsort(-time, kind="stable")
    last_at_risk = np.searchsorted(-time[latest_first], -time, side="right") - 1
    risks = RunningLogSumExp((eta if weights is None else eta + np.log(weights))[latest_first])
    return cp.multiply(status, risks[last_at_risk] - eta)


def shape_of_eta(loss: Loss, y: Array) -> tuple[int, ...]:
    """That of y, but for the two losses whose y is no target."""
    if loss is multinomial:
        if y.ndim != 1 or (classes := len(np.unique(y))) < 2:
            raise InputError("The multinomial loss needs y to hold one label a row, of two or more classes.")
        return len(y), classes
    if loss is cox and (y.shape[1:] != (2,) or not y[:, 1].any()):
        raise InputError("The Cox loss needs y to have the two columns (time, status), with at least one event.")
    if loss is square_root and y.ndim == 2:
        raise InputError("The square-root loss takes one column of y.")
    return y.shape[:1] if loss is cox else y.shape


def _require(valid: Array, y: Array, loss: str, rule: str) -> None:
    if not valid.all():
        raise InputError(f"The {loss} loss needs y {rule}, but y holds {y[~valid][0]:g}.")
