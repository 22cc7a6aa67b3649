"""An interior-point method for the dual program on tall data, where each pivot would read every row.

It has the form  min c'w  subject to  Z'theta + u = 0  and a box on w = (theta, u),  with the coefficients as
multipliers (Portnoy and Koenker, 1997). Its steps are Mehrotra's.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from convexreg.inputs import Array

STEPS = 60  # twenty are usual
TO_BOUNDARY = 0.9995  # of the longest step that stays inside
SHIFT = 1e-13  # of the diagonal: lets repeated columns be factored


class Box(NamedTuple):
    lower: Array
    upper: Array


def solve(Z: Array, y: Array, thetas: Box, us: Box, accuracy: float) -> tuple[Array, Array]:
    """(coefficients, theta), with the duality gap at the share `accuracy` of its first value."""
    n, boxed = len(y), np.flatnonzero(us.lower < us.upper)
    lower, upper = (np.append(of_theta, of_u[boxed]) for of_theta, of_u in zip(thetas, us, strict=True))
    c, right = np.append(y, np.zeros(len(boxed))), -us.lower * (us.lower == us.upper)

    def times(w: Array) -> Array:
        return w[:n] @ Z + np.bincount(boxed, w[n:], Z.shape[1])

    def adjoint(x: Array) -> Array:
        return np.append(Z @ x, x[boxed])

    slack = np.array([upper - lower] * 2) / 2  # w - lower, and upper - w
    x, sign = np.zeros(Z.shape[1]), np.array([[1.0], [-1.0]])
    z = np.maximum(sign * c, 0) + (np.abs(y) @ slack[0, :n] / n or 1.0) / slack  # so that c - A'x = z[0] - z[1]
    goal = accuracy * np.vdot(slack, z)
    for _ in range(STEPS):
        if not (gap := np.vdot(slack, z)) > goal:
            break
        D = 1 / (z / slack).sum(axis=0)
        scaled = Z * np.sqrt(D[:n, None])
        normal = scaled.T @ scaled
        normal[boxed, boxed] += D[n:]
        normal.flat[:: len(normal) + 1] *= 1 + SHIFT
        factor, failed = dpotrf(normal.T, overwrite_a=True)
        if failed:
            break
        miss, wanted = right - times(lower + slack[0]), np.zeros(slack.shape)  # each slack times its z
        for _ in ("predictor", "corrector"):
            q = (sign * (z - wanted / slack)).sum(axis=0)
            dx = dpotrs(factor, miss + times(D * q))[0]
            ds = sign * (D * (adjoint(dx) - q))
            dz = (wanted - z * ds) / slack - z
            primal, dual = _longest(slack, ds), _longest(z, dz)
            left = np.vdot(slack + primal * ds, z + dual * dz) / gap
            wanted = left**3 * gap / slack.size - ds * dz
        slack, z, x = slack + primal * ds, z + dual * dz, x + dual * dx
    return x, (lower + slack[0])[:n]


def _longest(values: Array, steps: Array) -> float:
    return TO_BOUNDARY / max(float(-(steps / values).min()), TO_BOUNDARY)
