"""Compiled steps on one face of

    b'Gb / 2 - c'b + lam sum_j (w_j |b_j| + u_j b_j^2 / 2),  under b >= 0 if `nonneg`.

This is half the penalty form, with G = X'X, c = X'y, w = l1 / 2 and u = l2. A face is the active
columns order[:k] with their signs; sign_j = 0 marks an inactive column. On it the objective is a
quadratic, whose Hessian has the Cholesky factor R. The residual correlations are g = c - G b.
A column has a kink at zero if `nonneg` or w_j > 0; any other may change sign freely.
"""

from __future__ import annotations

import math

import numpy as np

from convexreg.inputs import EPS, Array
from convexreg.rounding import ROUNDING
from convexreg.routes.active_set.cholesky import add, backward, drop, forward, pivot
from convexreg.routes.jit import compiled, whole

ERROR, TIED = range(2)  # the entries of a note on an answer

NEGLIGIBLE_PART = 1e-16  # a part with this share of a column's squared length is lost in G's rounding
LEAST_GAIN = 1e-11  # of its terms: the gain comes through a solve, so it is known less well than a sum
AT_BOUND = 64 * EPS  # of a correlation's terms: generous, as a false tie costs only a second opinion
NEARLY_IN_SPAN = 1e-5  # a squared pivot under this share magnifies rounding enough to decide a tie


@compiled
def residual_correlations(G: Array, c: Array, order: Array, k: int, b: Array, out: Array) -> None:
    """out = c - G b, four rows to a pass: this loop waits on memory, not on arithmetic."""
    for j in range(len(c)):
        out[j] = c[j]
    for i in range(0, k, 4):
        # Past the end, the last row is repeated with a coefficient of zero.
        p = order[i]
        q = order[min(i + 1, k - 1)]
        r = order[min(i + 2, k - 1)]
        s = order[min(i + 3, k - 1)]
        bp = b[p]
        bq = b[q] * (i + 1 < k)
        br = b[r] * (i + 2 < k)
        bs = b[s] * (i + 3 < k)
        for j in range(len(c)):
            out[j] -= bp * G[p, j] + bq * G[q, j] + br * G[r, j] + bs * G[s, j]


@compiled
def term_size(G: Array, c: Array, b: Array, j: int) -> float:
    """|c_j| + sum_i |G_ji b_i|, the size of the terms that make up g_j."""
    size = abs(c[j])
    for i in range(len(c)):
        size += abs(G[j, i] * b[i])
    return size


@compiled
def descend(
    c: Array, w: Array, lam: float, nonneg: bool, R: Array, order: Array, k: int, sign: Array,
    b: Array, x: Array, z: Array,
) -> int:  # fmt: skip
    """Move b to x = (R'R)^-1 (c - lam w sign), the minimum over its face, and return the new k.

    A column that meets its kink on the way is dropped, and the move goes on in the smaller face.
    """
    for i in range(k):
        j = order[i]
        z[i] = c[j] - lam * w[j] * sign[j]
    forward(R, k, z)
    while True:
        for i in range(k):
            x[i] = z[i]
        backward(R, k, x)

        # The ratio test: the share of the way to x at which the first kink lies.
        step, blocker = 1.0, whole(-1)
        for i in range(k):
            j = order[i]
            if (nonneg or w[j] > 0) and x[i] * sign[j] <= 0:
                share = b[j] / (b[j] - x[i]) if b[j] != 0 else 0.0
                if share <= step:
                    step, blocker = share, i
        if blocker < 0:
            for i in range(k):
                b[order[i]] = x[i]
            return k

        for i in range(k):
            j = order[i]
            b[j] += step * (x[i] - b[j])
        b[order[blocker]] = 0.0
        for i in range(k - 1, -1, -1):
            j = order[i]
            if (nonneg or w[j] > 0) and x[i] * sign[j] <= 0 and b[j] * sign[j] <= 0:
                b[j] = sign[j] = 0.0
                drop(R, order, k, i, z)
                k -= 1


@compiled
def exchange(
    G: Array, w: Array, nonneg: bool, R: Array, order: Array, k: int, sign: Array, b: Array,
    j: int, side: float, z: Array,
) -> int:  # fmt: skip
    """Move along (db_j, db_active) = side (1, -v), where x_j = X_active v, until a column leaves.

    The fit stays the same. z is R v, as `add` left it on refusing column j. Returns the new k,
    or -1 where the penalty would not fall, as with a duplicate column.
    """
    backward(R, k, z)
    gain = -w[j]  # the rate at which the penalty falls
    terms = w[j]
    step, blocker = np.inf, whole(-1)
    for i in range(k):
        a = order[i]
        rate = side * z[i] * sign[a]  # at which |b_a| falls
        gain += rate * w[a]
        terms += abs(rate) * w[a]
        shrinks = rate > 0 and rate * rate * G[a, a] > NEGLIGIBLE_PART * G[j, j]
        if shrinks and (nonneg or w[a] > 0) and abs(b[a]) / rate < step:
            step, blocker = abs(b[a]) / rate, i
    if blocker < 0 or gain <= LEAST_GAIN * terms:
        return -1

    for i in range(k):
        b[order[i]] -= step * side * z[i]
    b[order[blocker]] = sign[order[blocker]] = 0.0
    drop(R, order, k, blocker, z)
    if not add(G, R, order, k - 1, j, 0.0, z):
        return k - 1
    b[j] = step * side
    sign[j] = side
    return k


@compiled
def finish(
    G: Array, c: Array, w: Array, u: Array, lam: float, nonneg: bool, R: Array, order: Array,
    k: int, sign: Array, b: Array, g: Array, y_norm: float, coef: Array, note: Array, x: Array, probe: Array,
) -> None:  # fmt: skip
    """coef = b + (R'R)^-1 (g - lam (w sign + u b)): one step of iterative refinement.

    Coefficients that are only rounding become zero. The note says how far rounding could have
    moved the answer, as a share of |y|, and whether it hides a tie.
    """
    terms = y_norm * y_norm
    for i in range(k):
        j = order[i]
        terms += G[j, j] * b[j] * b[j]
        x[i] = g[j] - lam * (w[j] * sign[j] + u[j] * b[j])
        # A fixed pattern with no structure stands in for the rounding errors of g.
        pattern = ((i * i * 0.7548776662 + i * 0.381966) % 1) * 4 - 1.7
        probe[i] = EPS * math.sqrt(G[j, j]) * pattern
    forward(R, k, x)
    backward(R, k, x)
    forward(R, k, probe)
    backward(R, k, probe)

    scale = math.sqrt(terms)  # the size of the residual's terms
    error = 0.0
    for i in range(k):
        j = order[i]
        curvature = G[j, j] + lam * u[j]
        error = max(error, abs(probe[i]) * math.sqrt(curvature), EPS * curvature / R[i, i] ** 2)
        coef[j] = b[j] + x[i]
        # The coefficient is zero if its part in g_j is within the rounding of g_j's terms.
        # The first test is a cheap bound on the second.
        size = coef[j] * sign[j] if nonneg or w[j] > 0 else abs(coef[j])
        hidden_by = size * curvature / ROUNDING
        if hidden_by < 2 * math.sqrt(k * G[j, j]) * scale and hidden_by < 2 * term_size(G, c, b, j):
            coef[j] = 0.0
    note[ERROR] = error * scale / y_norm if y_norm > 0 else 0.0

    # An inactive column at its bound, and nearly in the active span, could replace an active one.
    for j in range(len(c)):
        pressure = g[j] if nonneg else abs(g[j])
        at_bound = lam * w[j] - pressure < AT_BOUND * scale * math.sqrt(G[j, j])
        if sign[j] == 0 and at_bound and G[j, j] > 0:
            if pivot(G, R, order, k, j, lam * u[j], x) < NEARLY_IN_SPAN:
                note[TIED] = 1.0
                return
