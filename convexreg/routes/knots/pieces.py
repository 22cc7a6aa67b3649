"""Faces of first and second differences in one pass: a fit that is flat, or straight, between its knots.

Both solve  diag(h) b + D'u = c  as `Banded` does, in a twentieth of its time and with a few digits less.
Their systems are well conditioned, so the error in b is its rounding.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from convexreg.inputs import Array
from convexreg.rounding import ROUNDING
from convexreg.routes.jit import compiled, entry
from convexreg.routes.knots.banded import DAMPING, Face


def system_for(D: Any) -> Flat | Straight | None:
    """If D holds first differences, or divided second differences, each with a factor of its own."""
    order = D.shape[1] - D.shape[0]
    if order not in (1, 2) or D.nnz != (order + 1) * D.shape[0]:
        return None
    D = D if D.has_sorted_indices else D.sorted_indices()
    bands = [D.data[k :: order + 1] for k in range(order + 1)]
    if (D.indices[order :: order + 1] - D.indices[:: order + 1] != order).any():
        return None
    if (np.abs(sum(bands)) > ROUNDING * np.abs(bands[1])).any():
        return None
    if order == 1:
        return Flat(np.array(bands[1]))
    gaps = np.cumprod(np.append(1.0, bands[0] / bands[2]))
    return Straight(bands[2] * gaps[1:], gaps) if gaps.min() > 0 and gaps.max() < np.inf else None


class Flat:
    """(D b)_i = factors_i (b_{i+1} - b_i)"""

    def __init__(self, factors: Array) -> None:
        self.factors = factors

    def factor(self, h: Array, free: Array) -> None:
        self.h, self.free = h, free

    def solve(self, c: Array, coef: Array, u: Array) -> Face:
        coef, v = np.empty(len(c)), u * self.factors
        _flat(_damped(self.h), c, self.free, v, coef)
        return Face(coef, v / self.factors, np.diff(coef) * self.factors, ROUNDING * coef)

    def signs(self, h: Array, c: Array, bound: Array) -> Array:
        """Of the differences of the minimiser of  b'diag(h)b / 2 - c'b + bound'|D b|."""
        denoise(_damped(h), c, bound * np.abs(self.factors), b := np.empty(len(c)))
        return np.sign(np.diff(b) * self.factors)


class Straight:
    """(D b)_i = factors_i times the change of slope at point i + 1, where the points lie `gaps` apart."""

    def __init__(self, factors: Array, gaps: Array) -> None:
        self.factors, self.gaps = factors, gaps

    def factor(self, h: Array, free: Array) -> None:
        self.h, self.nodes = h, np.concatenate([[0], 1 + np.flatnonzero(~free), [len(h) - 1]])

    def solve(self, c: Array, coef: Array, u: Array) -> Face:
        coef, v, bends = np.empty(len(c)), np.zeros(len(c)), np.zeros(len(c))
        v[1:-1] = u * self.factors
        _straight(_damped(self.h), c, self.gaps, self.nodes, v, coef, bends)
        return Face(coef, v[1:-1] / self.factors, bends[1:-1] * self.factors, ROUNDING * coef)


def _damped(h: Array) -> Array:
    return h if h.min() > 0 else np.maximum(h, DAMPING * h.max())


@entry
def _flat(h: Array, c: Array, free: Array, v: Array, b: Array) -> None:
    """h_j b_j + v_{j-1} - v_j = c_j. A piece's equations add up to its value, and then give its v one by one."""
    first, n = 0, len(b)
    while first < n:
        last, weight, total = first, h[first], c[first]
        while last < n - 1 and free[last]:
            last += 1
            weight, total = weight + h[last], total + c[last]
        left, right = v[first - 1] if first else 0.0, v[last] if last < n - 1 else 0.0
        value, miss = (total - left + right) / weight, left - right
        for j in range(first, last + 1):
            miss += h[j] * value - c[j]
        for j in range(first, last):  # each point takes its share of what rounding leaves over
            left += (h[j] * value - c[j]) - miss * (h[j] / weight)
            v[j] = left
        for j in range(first, last + 1):
            b[j] = value - miss / weight
        first = last + 1


@entry
def denoise(h: Array, c: Array, bound: Array, b: Array) -> None:
    """b = argmin  b'diag(h)b / 2 - c'b + bound'|diff b|,  by dynamic programming (Johnson, 2013).

    The least cost of b_0 ... b_j, given b_j, has a piecewise-linear slope.
    Each step cuts that slope off at +-bound_j, and notes where. Its corners lie in `place[low:high]`, with the
    change that each makes to the slope's line  gain * b + offset.
    """
    n = len(h)
    place, gains, offsets = np.empty(2 * n), np.empty(2 * n), np.empty(2 * n)
    lowest, highest, low, high, cut = np.empty(n), np.empty(n), n, n, 0.0
    for j in range(n):
        limit, gain, offset = bound[j] if j < n - 1 else 0.0, h[j], -c[j] - cut
        while low < high and gain * place[low] + offset < -limit:
            gain, offset, low = gain + gains[low], offset + offsets[low], low + 1
        lowest[j], low = (-limit - offset) / gain, low - 1
        place[low], gains[low], offsets[low] = lowest[j], gain, offset + limit
        gain, offset = h[j], -c[j] + cut
        while low + 1 < high and gain * place[high - 1] + offset > limit:
            gain, offset, high = gain - gains[high - 1], offset - offsets[high - 1], high - 1
        highest[j], cut = (limit - offset) / gain, limit
        place[high], gains[high], offsets[high], high = highest[j], -gain, limit - offset, high + 1
    b[n - 1] = lowest[n - 1]
    for j in range(n - 2, -1, -1):
        b[j] = min(max(b[j + 1], lowest[j]), highest[j])


@entry
def _straight(h: Array, c: Array, gaps: Array, nodes: Array, v: Array, b: Array, bends: Array) -> None:
    """h_j b_j + (the change of v's slope at j) = c_j. In the hat functions on `nodes` that is tridiagonal."""
    m = len(nodes)
    diagonal, beside, right, widths = np.zeros(m), np.zeros(m), np.zeros(m), np.zeros(m)
    diagonal[m - 1], right[m - 1] = h[-1], c[-1]
    for k in range(m - 1):
        for j in range(nodes[k], nodes[k + 1]):
            widths[k] += gaps[j]
        along, slope_of_v = 0.0, (v[nodes[k + 1]] - v[nodes[k]]) / widths[k]
        near, both, far, to_near, to_far = 0.0, 0.0, 0.0, -slope_of_v, slope_of_v
        for j in range(nodes[k], nodes[k + 1]):
            t = along / widths[k]
            near, both, far = near + h[j] * (1 - t) ** 2, both + h[j] * t * (1 - t), far + h[j] * t * t
            to_near, to_far, along = to_near + c[j] * (1 - t), to_far + c[j] * t, along + gaps[j]
        diagonal[k], diagonal[k + 1], beside[k] = diagonal[k] + near, diagonal[k + 1] + far, both
        right[k], right[k + 1] = right[k] + to_near, right[k + 1] + to_far
    for k in range(1, m):
        diagonal[k] -= beside[k - 1] ** 2 / diagonal[k - 1]
        right[k] -= beside[k - 1] * right[k - 1] / diagonal[k - 1]
    b[-1] = right[m - 1] / diagonal[m - 1]
    for k in range(m - 2, -1, -1):
        first, last = nodes[k], nodes[k + 1]
        value = (right[k] - beside[k] * b[last]) / diagonal[k]
        slope = (b[last] - value) / widths[k]
        bends[first], bends[last] = slope, bends[last] - slope
        _fill_piece(h, c, gaps, first, last, value, slope, widths[k], v, b)


@compiled
def _fill_piece(
    h: Array, c: Array, gaps: Array, first: int, last: int, value: float, slope: float, width: float, v: Array, b: Array
) -> None:
    """b on its line, and v by summing the residuals twice, tilted so that it meets its value at the far end."""
    b[first], along, slope_of_v, height = value, gaps[first], 0.0, 0.0
    for j in range(first + 1, last):
        b[j], v[j] = value + slope * along, height
        slope_of_v += c[j] - h[j] * b[j]
        height, along = height + slope_of_v * gaps[j], along + gaps[j]
    tilt, along = (v[last] - v[first] - height) / width, gaps[first]
    for j in range(first + 1, last):
        v[j] += v[first] + tilt * along
        along += gaps[j]
