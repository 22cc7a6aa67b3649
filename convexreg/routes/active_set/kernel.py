"""The compiled lasso kernel. It minimises

    b'Gb / 2 - c'b + lam sum_j (w_j |b_j| + u_j b_j^2 / 2)

which is half the penalty form, with G = X'X, c = X'y, w = l1 / 2 and u = l2.
R is the upper Cholesky factor of G + lam diag(u) on the active columns, order[:k].
"""

from __future__ import annotations

import math
from typing import Any

import numba
import numpy as np

from convexreg.inputs import Array

EPS = 2.0**-52
NOISE = 8 * EPS  # a correlation is known to this share of the terms that make it
DEPENDENT = 1e-13  # a squared pivot below this share of G_jj puts column j in the active span
SMALL = 64
index: Any = np.uint64  # numba vectorises a loop only where its index cannot be negative
whole: Any = np.int64  # numba compiles a function anew for each literal integer that it is passed
OPTIONS: Any = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy", "no_cfunc_wrapper": True}
entry: Any = numba.njit(cache=True, nogil=True, **OPTIONS)
compiled: Any = numba.njit(**OPTIONS | {"no_cpython_wrapper": True})  # wrappers only cost compile time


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
def residual_correlations(G: Array, c: Array, order: Array, k: int, b: Array, out: Array) -> None:
    """out = c - G b, four rows to a pass: this loop waits on memory, not on arithmetic."""
    for j in range(len(c)):
        out[j] = c[j]
    for i in range(0, k, 4):
        p, q, r, s = order[i], order[min(i + 1, k - 1)], order[min(i + 2, k - 1)], order[min(i + 3, k - 1)]
        bp, bq, br, bs = b[p], b[q] * (i + 1 < k), b[r] * (i + 2 < k), b[s] * (i + 3 < k)
        for j in range(len(c)):
            out[j] -= bp * G[p, j] + bq * G[q, j] + br * G[r, j] + bs * G[s, j]


@compiled
def term_size(G: Array, c: Array, b: Array, j: int) -> float:
    size = abs(c[j])
    for i in range(len(c)):
        size += abs(G[j, i] * b[i])
    return size


@compiled
def pivot(G: Array, R: Array, order: Array, k: int, j: int, ridge: float, z: Array) -> float:
    """The share of column j's squared length outside the active span; z = R^-T G[active, j]."""
    for i in range(k):
        z[i] = G[j, order[i]]
    forward(R, k, z)
    inside = 0.0
    for i in range(k):
        inside += z[i] * z[i]
    return 1 - inside / (G[j, j] + ridge)


@compiled
def add(G: Array, R: Array, order: Array, k: int, j: int, ridge: float, z: Array) -> bool:
    """Border R with column j, unless it is dependent."""
    share = pivot(G, R, order, k, j, ridge, z)
    if not share > DEPENDENT or k == len(R):
        return False
    for i in range(k):
        R[i, k] = z[i]
    R[k, k] = math.sqrt(share * (G[j, j] + ridge))
    order[k] = j
    return True


@compiled
def drop(R: Array, order: Array, k: int, at: int, z: Array) -> None:
    """Remove the active column in place `at`, and restore the triangle by rotations.

    They turn z too, so that z = R^-T v stays true.
    """
    for i in range(k):
        for j in range(index(max(at, i - 1)), index(k - 1)):
            R[i, j] = R[i, j + index(1)]
    for i in range(at, k - 1):
        order[i] = order[i + 1]
        length = math.hypot(R[i, i], R[i + 1, i])
        cos, sin = R[i, i] / length, R[i + 1, i] / length
        z[i], z[i + 1] = cos * z[i] + sin * z[i + 1], cos * z[i + 1] - sin * z[i]
        for j in range(index(i), index(k - 1)):
            upper, lower = R[i, j], R[i + 1, j]
            R[i, j], R[i + 1, j] = cos * upper + sin * lower, cos * lower - sin * upper


@compiled
def descend(
    c: Array, w: Array, lam: float, nonneg: bool, R: Array, order: Array, k: int, sign: Array,
    b: Array, x: Array, z: Array,
) -> int:  # fmt: skip
    """Move b to the minimum over its face, dropping each column that reaches zero on the way."""
    for i in range(k):
        j = order[i]
        z[i] = c[j] - lam * w[j] * sign[j]
    forward(R, k, z)
    while True:
        for i in range(k):
            x[i] = z[i]
        backward(R, k, x)
        step, blocker = 1.0, whole(-1)
        for i in range(k):
            j = order[i]
            if (nonneg or w[j] > 0) and x[i] * sign[j] <= 0:
                share = b[j] / (b[j] - x[i]) if b[j] != 0 else 0.0
                if share <= step:
                    step, blocker = share, i
        for i in range(k):
            j = order[i]
            b[j] = x[i] if blocker < 0 else b[j] + step * (x[i] - b[j])
        if blocker < 0:
            return k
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
    """Trade dependent column j for an active one at the same fit and a lower penalty.

    Returns the new k, or -1 where the trade gains nothing, as with a duplicate column.
    """
    backward(R, k, z)  # column j is X[:, active] z
    gain, terms, step, blocker = -w[j], w[j], np.inf, whole(-1)
    for i in range(k):
        a = order[i]
        rate = side * z[i] * sign[a]
        gain, terms = gain + rate * w[a], terms + abs(rate) * w[a]
        matters = rate * rate * G[a, a] > 1e-16 * G[j, j]
        if (nonneg or w[a] > 0) and rate > 0 and matters and abs(b[a]) / rate < step:
            step, blocker = abs(b[a]) / rate, i
    if blocker < 0 or gain <= 1e-11 * terms:
        return -1
    for i in range(k):
        b[order[i]] -= step * side * z[i]
    b[order[blocker]] = sign[order[blocker]] = 0.0
    drop(R, order, k, blocker, z)
    if not add(G, R, order, k - 1, j, 0.0, z):
        return k - 1
    b[j], sign[j] = step * side, side
    return k


@entry
def settle(
    G: Array, c: Array, w: Array, u: Array, nonneg: bool, R: Array, order: Array, k: int,
    sign: Array, b: Array, lams: Array, factored: float, length: float, coefs: Array,
    slope: Array, notes: Array, scratch: Array,
) -> tuple[int, int]:  # fmt: skip
    """Solve at each lam in turn by an active-set method that starts from b.

    Every step lowers the objective, so ties cannot make it cycle. Fills a row of `coefs` and of
    `notes` (estimated error, tied) for each lam, and `slope` = db/dlam at the last one.
    Returns k and how many lams are done: it pauses on long work, to let Ctrl-C through.
    `factored` is the lam whose ridge term R holds.
    """
    m = len(c)
    g, excess, x = scratch[0], scratch[1], scratch[2]
    batch, work, curved = 4, 0.0, u[largest(u)] > 0 if m else False
    for point in range(len(lams)):
        lam = lams[point]
        if lam != factored and curved:
            if k > SMALL and point > 0:
                return k, point  # LAPACK factors a large system sooner
            k = refactor(G, u, lam, R, order, k, sign, b, x)
        for _ in range(20 * m + 100):
            before = k
            k = descend(c, w, lam, nonneg, R, order, k, sign, b, x, excess)
            batch = max(4, batch // 2) if 4 * (before - k) > batch else min(2 * batch, 16 + k // 2)
            work += (before - k + 1) * 3.0 * k * k + 1.0 * k * m
            if work > 2e9:
                return k, point
            residual_correlations(G, c, order, k, b, g)
            for j in range(m):
                excess[j] = (g[j] if nonneg else abs(g[j])) - lam * w[j]
                if (
                    excess[j] > 0
                    and sign[j] == 0
                    and (
                        excess[j] > 1e-9 * length * math.sqrt(G[j, j]) + 1e-3 * lam * w[j]
                        or excess[j] > NOISE * term_size(G, c, b, j)
                    )
                ):
                    excess[j] /= math.sqrt(G[j, j] + lam * u[j])
                else:
                    excess[j] = 0.0
            added, moved = 0, False
            while added < batch and not moved:
                j = largest(excess)
                if excess[j] <= 0:
                    break
                excess[j], side = 0.0, 1.0 if g[j] > 0 else -1.0
                if add(G, R, order, k, j, lam * u[j], x):
                    sign[j], k, added = side, k + 1, added + 1
                elif added > 0:
                    break
                elif lam > 0:
                    after = exchange(G, w, nonneg, R, order, k, sign, b, j, side, x)
                    moved, k = after >= 0, after if after >= 0 else k
            work += 1.0 * added * k * k
            if added == 0 and not moved:
                break
        finish(G, c, w, u, lam, nonneg, R, order, k, sign, b, g, length, coefs[point], notes[point], x, excess)
    for i in range(k):
        j = order[i]
        x[i] = -(w[j] * sign[j] + u[j] * b[j])
    forward(R, k, x)
    backward(R, k, x)
    for i in range(k):
        slope[order[i]] = x[i]
    return k, len(lams)


@compiled
def largest(values: Array) -> int:
    best = whole(0)
    for j in range(len(values)):
        if values[j] > values[best]:
            best = j
    return best


@compiled
def refactor(G: Array, u: Array, lam: float, R: Array, order: Array, k: int, sign: Array, b: Array, z: Array) -> int:
    """Factor the active system anew: its ridge term has moved with lam."""
    kept = whole(0)
    for i in range(k):
        j = order[i]
        if add(G, R, order, kept, j, lam * u[j], z):
            kept += 1
        else:
            b[j] = sign[j] = 0.0
    return kept


@compiled
def finish(
    G: Array, c: Array, w: Array, u: Array, lam: float, nonneg: bool, R: Array, order: Array,
    k: int, sign: Array, b: Array, g: Array, length: float, coef: Array, note: Array, x: Array, probe: Array,
) -> None:  # fmt: skip
    """Refine once, round noise to zero, and note how far rounding could have moved the answer."""
    terms = length * length
    for i in range(k):
        j = order[i]
        terms += G[j, j] * b[j] * b[j]
        x[i] = g[j] - lam * (w[j] * sign[j] + u[j] * b[j])
        probe[i] = EPS * math.sqrt(G[j, j]) * (((i * i * 0.7548776662 + i * 0.381966) % 1) * 4 - 1.7)
    forward(R, k, x)
    backward(R, k, x)
    forward(R, k, probe)
    backward(R, k, probe)
    scale, error = math.sqrt(terms), 0.0
    for i in range(k):
        j = order[i]
        curvature = G[j, j] + lam * u[j]
        error = max(error, abs(probe[i]) * math.sqrt(curvature), EPS * curvature / R[i, i] ** 2)
        coef[j] = b[j] + x[i]
        pull = (coef[j] * sign[j] if nonneg or w[j] > 0 else abs(coef[j])) * curvature / NOISE
        if pull < 2 * math.sqrt(k * G[j, j]) * scale and pull < 2 * term_size(G, c, b, j):
            coef[j] = 0.0
    note[0] = error * scale / length if length > 0 else 0.0
    for j in range(len(c)):  # a nearly dependent column at its bound could replace an active one
        slack = lam * w[j] - (g[j] if nonneg else abs(g[j]))
        if sign[j] == 0 and slack < 64 * EPS * scale * math.sqrt(G[j, j]) and G[j, j] > 0:
            if pivot(G, R, order, k, j, lam * u[j], x) < 1e-5:
                note[1] = 1.0
                return


@entry
def next_knot(
    G: Array, c: Array, w: Array, nonneg: bool, R: Array, order: Array, k: int, sign: Array,
    b: Array, lam: float, length: float, note: Array, work: Array,
) -> tuple[int, float]:  # fmt: skip
    """Follow the lasso path from b at lam down to its next knot (LARS with the lasso rule).

    Ties are settled one column at a time, lowest number first, which cannot cycle (Murty's rule).
    Returns k and the knot's lam; b holds the fit there. `work` is six rows of zeros.
    """
    m = len(c)
    d, g, rate, x, zero, barred = work[0], work[1], work[2], work[3], work[4], work[5]
    residual_correlations(G, c, order, k, b, g)
    for _ in range(20 * m + 100):
        for i in range(k):
            x[i] = w[order[i]] * sign[order[i]]
        forward(R, k, x)
        backward(R, k, x)
        for j in range(m):
            d[j] = 0.0
        for i in range(k):
            d[order[i]] = x[i]
        residual_correlations(G, zero, order, k, d, rate)  # g moves by `rate` as lam falls by 1
        step, who, side = lam, whole(-1), 0.0
        for j in range(m):
            if sign[j] != 0:
                if (nonneg or w[j] > 0) and d[j] * sign[j] < 0:
                    here = abs(b[j]) * G[j, j] <= NOISE * term_size(G, c, b, j)
                    reach = 0.0 if here else -b[j] / d[j]
                    if reach < step and -d[j] * sign[j] * G[j, j] > 1e-13 * term_size(G, w, d, j):
                        step, who = reach, j
            elif barred[j] == 0:
                for s in (1.0, -1.0):
                    closing, slack = s * rate[j] + w[j], lam * w[j] - s * g[j]
                    if (s > 0 or not nonneg) and closing > 0 and slack < closing * step:
                        noise = 4 * NOISE * term_size(G, c, b, j)
                        real = closing > 1e-13 * term_size(G, w, d, j) and closing * lam > slack + noise
                        if real and step > 0:
                            step, who, side = slack / closing if slack > noise else 0.0, j, s
        if step > 0:
            for j in range(m):
                b[j] += step * d[j]
                g[j] += step * rate[j]
            # Refining at each knot keeps rounding from piling up along the path.
            finish(G, c, w, zero, lam - step, nonneg, R, order, k, sign, b, g, length, b, note, x, rate)
            if who >= 0:
                b[who] = 0.0
            return k, lam - step
        if sign[who] != 0:
            for i in range(k):
                if order[i] == who:
                    drop(R, order, k, i, x)
                    break
            b[who] = sign[who] = 0.0
            k -= 1
            for j in range(m):
                barred[j] = 0.0
        elif add(G, R, order, k, who, 0.0, x):
            sign[who] = side
            k += 1
        else:
            barred[who] = 1.0
    return k, 0.0
