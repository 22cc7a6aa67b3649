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

Loss = Callable[[Any, Array], Any]
__all__ = ["hinge", "huber", "logistic", "poisson", "quantile", "square_root", "squared"]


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
    labels = (-1, 1) if y.min() < 0 else (0, 1)
    _require(np.isin(y, labels), y, "hinge", "in {0, 1} or {-1, 1}")
    signs = np.where(y > 0, 1.0, -1.0)
    return cp.pos(1 - cp.multiply(signs, eta))


def logistic(eta: Any, y: Array) -> Any:
    """log(1 + exp(eta)) - y eta, with y in {0, 1}."""
    _require(np.isin(y, (0, 1)), y, "logistic", "in {0, 1}")
    return cp.logistic(cp.multiply(1 - 2 * y, eta))


def poisson(eta: Any, y: Array) -> Any:
    """exp(eta) - y eta, with y >= 0."""
    _require(y >= 0, y, "Poisson", ">= 0")
    return cp.exp(eta) - cp.multiply(y, eta)


def _require(valid: Array, y: Array, loss: str, rule: str) -> None:
    if not valid.all():
        raise InputError(f"The {loss} loss needs y {rule}, but y holds {y[~valid][0]:g}.")
