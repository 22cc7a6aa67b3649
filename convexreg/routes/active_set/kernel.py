"""min b'Gb / 2 - c'b + lam sum_j (w_j |b_j| + u_j b_j^2 / 2) at given lams, by a compiled active-set method.

Each round finds the minimum over the current face, then lets in columns with |g_j| > lam w_j.
Every round lowers the objective, so ties cannot make it cycle. `face.py` has the notation.
"""

from __future__ import annotations

import math

from convexreg.inputs import Array
from convexreg.rounding import ROUNDING
from convexreg.routes.active_set.cholesky import add, backward, forward
from convexreg.routes.active_set.face import descend, exchange, finish, residual_correlations, term_size
from convexreg.routes.jit import compiled, entry, index, whole

SMALL = 64  # active columns, past which LAPACK factors the system sooner than `refactor` does
LEAST_BATCH = 4  # columns that may enter in one round
PAUSE_AFTER = 2e9  # operations: compiled code is deaf to Ctrl-C until it returns

# A violation above the sum of these is taken as real, which spares adding up the terms of g_j.
CLEAR_OF_FIT = 1e-9  # of |y| |x_j|
CLEAR_OF_BOUND = 1e-3  # of lam w_j


@entry
def minimise(
    G: Array, c: Array, w: Array, u: Array, nonneg: bool, R: Array, order: Array, k: int,
    sign: Array, b: Array, lams: Array, factored: float, y_norm: float, coefs: Array,
    slope: Array, notes: Array, scratch: Array,
) -> tuple[int, int]:  # fmt: skip
    """Solve at each lam in turn, starting from b. `factored` is the lam whose ridge term R holds.

    Fills a row of `coefs` and of `notes` for each lam, and `slope` = db/dlam at the last one.
    Returns k and how many lams are done. If that is not all, call again with the rest.
    """
    m = len(c)
    g, violation, x = scratch[0], scratch[1], scratch[2]
    has_ridge = m > 0 and u[argmax(u)] > 0
    batch = LEAST_BATCH
    operations = 0.0
    for point in range(len(lams)):
        lam = lams[point]
        if has_ridge and lam != factored:
            if k > SMALL and point > 0:
                return k, point
            k = refactor(G, u, lam, R, order, k, sign, b, x)

        for _ in range(20 * m + 100):  # only rounding could use up this many rounds
            before = k
            k = descend(c, w, lam, nonneg, R, order, k, sign, b, x, violation)
            dropped = before - k
            if 4 * dropped > batch:  # much of the last batch was let in for nothing
                batch = max(LEAST_BATCH, batch // 2)
            else:
                batch = min(2 * batch, 16 + k // 2)
            operations += (dropped + 1) * 3.0 * k * k + 1.0 * k * m
            if operations > PAUSE_AFTER:
                return k, point

            residual_correlations(G, c, order, k, b, g)
            violations(G, c, w, u, lam, nonneg, sign, b, g, y_norm, violation)

            # Let in the worst violators. One in the active span can enter only alone, by exchange.
            added, exchanged = 0, False
            while added < batch:
                j = argmax(violation)
                if violation[j] <= 0:
                    break
                violation[j] = 0.0
                side = 1.0 if g[j] > 0 else -1.0
                if add(G, R, order, k, j, lam * u[j], x):
                    sign[j] = side
                    k += 1
                    added += 1
                elif added > 0:
                    break
                elif lam > 0:
                    after = exchange(G, w, nonneg, R, order, k, sign, b, j, side, x)
                    if after >= 0:
                        k, exchanged = after, True
                        break
            operations += 1.0 * added * k * k
            if added == 0 and not exchanged:
                break
        finish(G, c, w, u, lam, nonneg, R, order, k, sign, b, g, y_norm, coefs[point], notes[point], x, violation)

    # Differentiating stationarity in lam gives  R'R db/dlam = -(w sign + u b).
    for i in range(k):
        j = order[i]
        x[i] = -(w[j] * sign[j] + u[j] * b[j])
    forward(R, k, x)
    backward(R, k, x)
    for i in range(k):
        slope[order[i]] = x[i]
    return k, len(lams)


@compiled
def violations(
    G: Array, c: Array, w: Array, u: Array, lam: float, nonneg: bool, sign: Array, b: Array,
    g: Array, y_norm: float, out: Array,
) -> None:  # fmt: skip
    """out_j = (|g_j| - lam w_j) / sqrt(G_jj + lam u_j) for an inactive column; 0 if that is only rounding.

    Its square is twice what the objective would fall if b_j alone moved.
    """
    for j in range(len(c)):
        out[j] = 0.0
        pressure = g[j] if nonneg else abs(g[j])
        excess = pressure - lam * w[j]
        if excess > 0 and sign[j] == 0:
            clear = CLEAR_OF_FIT * y_norm * math.sqrt(G[j, j]) + CLEAR_OF_BOUND * lam * w[j]
            if excess > clear or excess > ROUNDING * term_size(G, c, b, j):
                out[j] = excess / math.sqrt(G[j, j] + lam * u[j])


@compiled
def argmax(values: Array) -> int:
    """NumPy's own takes longer to compile."""
    best = whole(0)
    for j in range(len(values)):
        if values[j] > values[best]:
            best = j
    return best


@compiled
def refactor(G: Array, u: Array, lam: float, R: Array, order: Array, k: int, sign: Array, b: Array, z: Array) -> int:
    """R'R = G + lam diag(u) for a new lam. Drops the columns that it leaves dependent, and returns the new k."""
    kept = whole(0)
    for i in range(k):
        j = order[i]
        if add(G, R, order, kept, j, lam * u[j], z):
            kept += 1
        else:
            b[j] = sign[j] = 0.0
    return kept


@entry
def gather(G: Array, u: Array, lam: float, active: Array, system: Array) -> None:
    """system = G + lam diag(u) on the active columns, above its diagonal."""
    for i in range(len(active)):
        row = G[active[i]]
        for j in range(index(i), index(len(active))):
            system[i, j] = row[index(active[j])]
        system[i, i] += lam * u[active[i]]
