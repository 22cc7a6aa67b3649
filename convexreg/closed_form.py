"""Textbook formulas in NumPy alone. They share no code with any solver.

`b0` is the least-squares fit. No formula here fits an intercept: centre the data first.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from convexreg import inputs
from convexreg.inputs import Array


class Knots(NamedTuple):
    """Where a coefficient reaches zero, by falling t; `coefs` has one row a knot."""

    ts: Array
    lams: Array
    coefs: Array


def ols(X: ArrayLike, y: ArrayLike) -> Array:
    """(X'X)^-1 X'y, or the shortest solution where X'X is singular."""
    inputs.require_same_row_order(X=X, y=y)
    X, y = _finite(X, "X"), _finite(y, "y")
    norms = np.linalg.norm(X, axis=0)
    norms[norms == 0] = 1
    coef, _, rank, _ = np.linalg.lstsq(X / norms, y, rcond=None)
    if rank == X.shape[1]:
        return coef / norms
    return np.linalg.lstsq(X, y, rcond=None)[0]  # "shortest" is meant in the caller's units


def ridge(X: ArrayLike, y: ArrayLike, lam: float) -> Array:
    """(X'X + lam I)^-1 X'y, as least squares on X stacked over sqrt(lam) I."""
    inputs.require_same_row_order(X=X, y=y)
    X, y = _finite(X, "X"), _finite(y, "y")
    n, p = X.shape
    root = np.sqrt(_bound(lam, "lam"))
    if p > n and lam > 0:  # the same fit is the shortest (b, e) with X b + sqrt(lam) e = y
        return np.linalg.lstsq(np.hstack([X, root * np.eye(n)]), y, rcond=None)[0][:p]
    return ols(np.vstack([X, root * np.eye(p)]), np.concatenate([y, np.zeros(p)]))


def soft_threshold(b0: ArrayLike, gamma: float) -> Array:
    """sign(b0) (|b0| - gamma)+"""
    b0 = _finite(b0, "b0")
    return np.sign(b0) * np.maximum(np.abs(b0) - _bound(gamma, "gamma"), 0) + 0.0


def orthonormal_gamma(b0: ArrayLike, t: float) -> float:
    """gamma = ((sum of |b0_j| over the active set) - t)+ / (size of the active set).

    The active set holds the k largest |b0_j|, for the k that makes this value greatest.
    """
    sizes = np.sort(np.abs(_finite(b0, "b0")))[::-1]
    gammas = (np.cumsum(sizes) - _bound(t, "t")) / np.arange(1, len(sizes) + 1)
    return float(gammas.max(initial=0))


def orthonormal_lasso(b0: ArrayLike, t: float) -> Array:
    """soft_threshold(b0, orthonormal_gamma(b0, t)): the lasso ball's fit where X'X = cI."""
    return soft_threshold(b0, orthonormal_gamma(b0, t))


def orthonormal_ridge(b0: ArrayLike, t: float) -> Array:
    """min(1, sqrt(t) / |b0|) b0: the fit under sum b^2 <= t where X'X = cI."""
    b0 = _finite(b0, "b0")
    length = np.linalg.norm(b0)
    return b0 if _bound(t, "t") >= length**2 else np.sqrt(t) / length * b0


def orthonormal_knots(b0: ArrayLike) -> Knots:
    """t = sum_k (|b0_k| - |b0_j|)+ and lam = 2 |b0_j|, where coefficient j leaves and X'X = I.

    These are the "optimal estimations" of Xia (2015): the knots with 0 < t < sum |b0|.
    """
    b0 = _finite(b0, "b0")
    gammas = np.unique(np.abs(b0[b0 != 0]))[:-1]
    coefs = np.array([soft_threshold(b0, g) for g in gammas]).reshape(len(gammas), len(b0))
    return Knots(np.abs(coefs).sum(axis=1), 2 * gammas, coefs)


def two_variable_lasso(b0: ArrayLike, t: float) -> Array:
    """b_1 = clip(t/2 + (b0_1 - b0_2)/2, 0, t) and b_2 = t - b_1, for b0 >= 0 and t < b0_1 + b0_2.

    The two columns have equal length and any correlation. Other signs follow by symmetry.
    """
    b0 = _finite(b0, "b0")
    if b0.shape != (2,):
        raise ValueError(f"b0 must have two entries; its shape is {b0.shape}.")
    sizes = np.abs(b0)
    if _bound(t, "t") >= sizes.sum():
        return b0
    first = np.clip(t / 2 + (sizes[0] - sizes[1]) / 2, 0, t)
    return np.sign(b0) * np.array([first, t - first]) + 0.0


def _finite(value: ArrayLike, label: str) -> Array:
    array = inputs.floats(value, label)
    if not np.isfinite(array).all():
        raise ValueError(f"{label} holds NaN or infinity.")
    return array


def _bound(value: float, label: str) -> float:
    if not value >= 0:
        raise ValueError(f"{label} must not be negative; it is {value}.")
    return value
