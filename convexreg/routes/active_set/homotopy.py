"""The lasso path from knot to knot, compiled: LARS with the lasso rule. `face.py` has the notation.

As lam falls by s on one face, b becomes b + s d and g becomes g + s rate, where R'R d = w sign
and rate = -G d. A knot is where an active b_j meets zero, or an inactive g_j meets +-lam w_j.
"""

from __future__ import annotations

from convexreg.inputs import Array
from convexreg.rounding import ROUNDING
from convexreg.routes.active_set.cholesky import add, backward, drop, forward
from convexreg.routes.active_set.face import finish, residual_correlations, term_size
from convexreg.routes.jit import compiled, entry, whole

STATIONARY = 1e-13  # of its terms: a rate comes through a solve, so a smaller one may be a rounded zero
ON_BOUND = 4 * ROUNDING  # of the terms of g_j, which also carries the rounding of b and of lam


@entry
def next_knot(
    G: Array, c: Array, w: Array, nonneg: bool, R: Array, order: Array, k: int, sign: Array,
    b: Array, lam: float, y_norm: float, note: Array, scratch: Array,
) -> tuple[int, float]:  # fmt: skip
    """Move b from the fit at lam to the fit at the next knot below. Returns k and the knot's lam.

    The columns that change at lam itself do so one at a time, lowest number first, which cannot
    cycle (Murty's rule). `scratch` is six rows of zeros.
    """
    m = len(c)
    d, g, rate, x, zero = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    in_span = scratch[5]  # 1 for a column that R has refused
    residual_correlations(G, c, order, k, b, g)
    for _ in range(20 * m + 100):  # only rounding could use up this many pivots
        for i in range(k):
            x[i] = w[order[i]] * sign[order[i]]
        forward(R, k, x)
        backward(R, k, x)
        for j in range(m):
            d[j] = 0.0
        for i in range(k):
            d[order[i]] = x[i]
        residual_correlations(G, zero, order, k, d, rate)
        step, column, side = first_event(G, c, w, nonneg, sign, b, g, lam, d, rate, in_span)

        if step > 0:
            for j in range(m):
                b[j] += step * d[j]
                g[j] += step * rate[j]
            # Refining at each knot keeps rounding from piling up along the path.
            finish(G, c, w, zero, lam - step, nonneg, R, order, k, sign, b, g, y_norm, b, note, x, rate)
            if column >= 0:
                b[column] = 0.0
            return k, lam - step

        if sign[column] != 0:
            at = whole(0)
            while order[at] != column:
                at += 1
            drop(R, order, k, at, x)
            b[column] = sign[column] = 0.0
            k -= 1
            for j in range(m):  # the span has shrunk
                in_span[j] = 0.0
        elif add(G, R, order, k, column, 0.0, x):
            sign[column] = side
            k += 1
        else:
            in_span[column] = 1.0
    return k, 0.0


@compiled
def first_event(
    G: Array, c: Array, w: Array, nonneg: bool, sign: Array, b: Array, g: Array, lam: float,
    d: Array, rate: Array, in_span: Array,
) -> tuple[float, int, float]:  # fmt: skip
    """(s, j, side): the least fall s of lam at which a column j leaves, or enters with the sign `side`.

    j is -1 if the face lasts until lam = 0.
    """
    step, column, entering_side = lam, whole(-1), 0.0
    for j in range(len(c)):
        if sign[j] != 0:
            # It leaves where  b_j + s d_j = 0.
            shrinking = -d[j] * sign[j]
            if shrinking > 0 and (nonneg or w[j] > 0):
                at_zero = abs(b[j]) * G[j, j] <= ROUNDING * term_size(G, c, b, j)
                fall = 0.0 if at_zero else -b[j] / d[j]
                if fall < step and shrinking * G[j, j] > STATIONARY * term_size(G, w, d, j):
                    step, column = fall, j
        elif in_span[j] == 0:
            # It enters where  side (g_j + s rate_j) = (lam - s) w_j,  that is  s = slack / closing.
            for side in (1.0, -1.0):
                if nonneg and side < 0:
                    break
                slack = lam * w[j] - side * g[j]
                closing = side * rate[j] + w[j]
                if step > 0 and closing > 0 and slack < closing * step:
                    noise = ON_BOUND * term_size(G, c, b, j)
                    before_the_end = closing * lam > slack + noise
                    if before_the_end and closing > STATIONARY * term_size(G, w, d, j):
                        step = slack / closing if slack > noise else 0.0
                        column, entering_side = j, side
    return step, column, entering_side
