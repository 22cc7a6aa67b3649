"""How far the objective could still fall, given what is left over from stationarity."""

from __future__ import annotations

import numpy as np
import scipy.sparse.linalg as sparse_linalg

from convexreg.inputs import EPS, Array
from convexreg.problem.design import Design

GAP = 1e-9  # the share of the objective that a certified answer may leave to be gained
ROUNDING = 16 * EPS  # what a short sum of products may lose, as a share of its terms
MAX_DENSE = 2e7  # entries of X, past which a factorisation would cost more than the fit


def bound(design: Design, curvature: Array | float, residual: Array, radius: Array, enough: float) -> float:
    """A bound on  -residual'd - sum_i curvature_i (X d)_i^2 / 2  over all |d_j| <= radius_j.

    Any split  residual = X'(sqrt(curvature) u) + rest  gives the bound  |u|^2 / 2 + radius'|rest|.
    The search for a good u stops at u = 0 if that bound is already under `enough`.
    """
    plain = float(radius @ np.abs(residual))
    if plain <= enough or not np.isfinite(plain):
        return plain
    used = np.flatnonzero(radius)
    X, root, residual, radius = design.take(used), np.sqrt(curvature), residual[used], radius[used]
    u = _ridge(X, root * np.ones(X.shape[0]), radius, radius * residual, np.sqrt(enough) / 4)
    rest = residual - X.correlate(root * u)
    return min(plain, float(u @ u / 2 + radius @ np.abs(rest)))


def _ridge(X: Design, root: Array, radius: Array, target: Array, damping: float) -> Array:
    """argmin |B u - target|^2 + damping^2 |u|^2, with B = diag(radius) X' diag(root)."""
    if X.shape[0] * X.shape[1] <= (1e5 if X.sparse else MAX_DENSE):
        U, d, Vt = np.linalg.svd(root[:, None] * X.dense() * radius, full_matrices=False)
        return U @ (d / (d**2 + damping**2) * (Vt @ target))
    B = sparse_linalg.LinearOperator(
        X.shape[::-1], lambda u: radius * X.correlate(root * u), lambda v: root * X.predict(radius * v)
    )
    return sparse_linalg.lsmr(B, target, damping, atol=EPS, btol=EPS, conlim=0, maxiter=500)[0]


def blur(norms: Array, coef: Array) -> np.float64:
    """How far rounding the coefficients to doubles can move the weighted fit."""
    return np.float64(ROUNDING * np.abs(coef) @ norms)
