"""Ridge by the normal equations on X's shorter side. They cost a tenth of an SVD, but square its condition."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from convexreg.inputs import EPS, Array
from convexreg.problem.data import Data
from convexreg.rounding import noise
from convexreg.routes.active_set.reference import Points

FEW_POINTS = 12  # so many Cholesky factorisations cost about one eigendecomposition


def at_lams(data: Data, u: Array, lams: Array) -> Points:
    """min |y - X b|^2 + lam sum_j u_j b_j^2,  for positive u. An error of NaN marks a failure."""
    n, p = data.design.shape
    coefs, moved = _by_columns(data, u, lams) if n >= p else _by_rows(data, u, lams)
    errors = np.abs(moved * data.norms).max(axis=1) / (data.length or 1)
    return Points(lams, coefs, np.maximum(errors, EPS), np.zeros(len(lams), bool))


def _by_columns(data: Data, u: Array, lams: Array) -> tuple[Array, Array]:
    """(X'X + lam diag(u)) b = X'y. Returns b, and how far rounding may have moved it."""
    root, lam = np.sqrt(u), lams[:, None]
    gram = data.gram if (u == 1).all() else data.gram / root / root[:, None]
    inverse, right = _shifted_inverse(gram, lams), data.correlations / root
    x = inverse(np.broadcast_to(right, (len(lams), data.p)))
    x += inverse(right - x @ gram - lam * x)  # restores the digits of the short columns
    coefs = x / root
    terms = np.hypot(data.length, np.linalg.norm(coefs * data.norms, axis=1, keepdims=True))
    return coefs, inverse(EPS * terms * noise(data.p) * data.norms / root) / root


def _by_rows(data: Data, u: Array, lams: Array) -> tuple[Array, Array]:
    """b = diag(u)^-1 X'v,  where  (X diag(u)^-1 X' + lam I) v = y.  One step of refinement tells the error."""
    design, y = data.design, np.broadcast_to(data.target, (len(lams), len(data.target)))
    inverse = _shifted_inverse(design.kernel(1 / u), lams)
    v = inverse(y)
    coefs = design.correlate(v) / u
    step = design.correlate(inverse(y - design.predict(coefs) - lams[:, None] * v)) / u
    return coefs + step, step


def _shifted_inverse(A: Array, lams: Array) -> Callable[[Array], Array]:
    """Rows r -> rows (A + lam I)^-1 r, each with its own lam."""
    if len(lams) > FEW_POINTS:
        values, U = np.linalg.eigh(A)
        return lambda rows: (rows @ U / (np.maximum(values, 0) + lams[:, None])) @ U.T
    factors = []
    for lam in lams:
        shifted = np.array(A.T, order="F")
        shifted.flat[:: len(A) + 1] += lam
        factor, failed = dpotrf(shifted, lower=True, overwrite_a=True, clean=False)
        factors.append(factor * np.nan if failed else factor)
    return lambda rows: np.array([dpotrs(f, row, lower=True)[0] for f, row in zip(factors, rows, strict=True)])
