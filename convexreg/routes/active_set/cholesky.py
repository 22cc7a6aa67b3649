"""R'R = G + lam diag(u) on the active columns, kept true as columns enter and leave.

R is upper triangular and fills R[:k, :k]. Its column i belongs to column order[i] of G.
"""

from __future__ import annotations

import math

from convexreg.inputs import Array
from convexreg.routes.jit import compiled, index

IN_SPAN = 1e-13  # a squared pivot is a difference from G_jj, so a smaller share of it is rounding


@compiled
def forward(R: Array, k: int, x: Array) -> None:
    """x = R^-T x"""
    for i in range(k):
        x[i] = solved = x[i] / R[i, i]
        for j in range(index(i + 1), index(k)):
            x[j] -= solved * R[i, j]


@compiled
def backward(R: Array, k: int, x: Array) -> None:
    """x = R^-1 x"""
    for i in range(k - 1, -1, -1):
        total = x[i]
        for j in range(index(i + 1), index(k)):
            total -= R[i, j] * x[j]
        x[i] = total / R[i, i]


@compiled
def pivot(G: Array, R: Array, order: Array, k: int, j: int, ridge: float, z: Array) -> float:
    """1 - |z|^2 / (G_jj + ridge), the share of column j's squared length outside the active span.

    Leaves z = R^-T G[active, j].
    """
    for i in range(k):
        z[i] = G[j, order[i]]
    forward(R, k, z)
    inside = 0.0
    for i in range(k):
        inside += z[i] * z[i]
    return 1 - inside / (G[j, j] + ridge)


@compiled
def add(G: Array, R: Array, order: Array, k: int, j: int, ridge: float, z: Array) -> bool:
    """Border R with column j, unless it is in the active span. Leaves z as `pivot` does."""
    share = pivot(G, R, order, k, j, ridge, z)
    if not share > IN_SPAN or k == len(R):
        return False
    for i in range(k):
        R[i, k] = z[i]
    R[k, k] = math.sqrt(share * (G[j, j] + ridge))
    order[k] = j
    return True


@compiled
def drop(R: Array, order: Array, k: int, at: int, z: Array) -> None:
    """Remove the active column in place `at`, and restore the triangle by Givens rotations.

    They turn z too, so that z = R^-T v stays true.
    """
    for i in range(k):
        for j in range(index(max(at, i - 1)), index(k - 1)):
            R[i, j] = R[i, j + index(1)]
    for i in range(at, k - 1):
        order[i] = order[i + 1]
        length = math.hypot(R[i, i], R[i + 1, i])
        cos = R[i, i] / length
        sin = R[i + 1, i] / length
        z[i], z[i + 1] = cos * z[i] + sin * z[i + 1], cos * z[i + 1] - sin * z[i]
        for j in range(index(i), index(k - 1)):
            upper, lower = R[i, j], R[i + 1, j]
            R[i, j] = cos * upper + sin * lower
            R[i + 1, j] = cos * lower - sin * upper
