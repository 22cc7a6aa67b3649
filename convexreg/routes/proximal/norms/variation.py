"""sum_j weights_j |x_{j+1} - x_j|: total variation, and with an l1 norm the fused lasso."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from convexreg.inputs import Array
from convexreg.problem.problem import Problem
from convexreg.rounding import ROUNDING
from convexreg.routes.jit import compiled
from convexreg.routes.knots.pieces import denoise
from convexreg.routes.proximal.norms.base import AT_ONCE
from convexreg.terms.term import Composite


class Variation(NamedTuple):
    weights: Array
    factors: Array  # row j of the declared differences is factors_j (x_{j+1} - x_j)

    def take(self, columns: Array) -> Variation:
        """All the columns are taken, or none."""
        return self

    def dual(self, x: Array, gradient: Array, lam: float) -> Array:
        """The u of the declared differences that leaves the separable term least to cancel.

        It is known at each jump. Between jumps it is the dual of denoising what they leave of the gradient.
        """
        signs = np.sign(np.diff(x))
        at_jumps = lam * self.weights * signs
        rest, flattened = np.diff(at_jumps, prepend=0, append=0) - gradient, np.empty(len(x))
        denoise(np.ones(len(x)), rest, lam * self.weights * (signs == 0), flattened)
        return (at_jumps + np.cumsum(flattened - rest)[:-1]) / self.factors

    def value(self, x: Array) -> float:
        total = 0.0
        for j in range(len(x) - 1):
            total += self.weights[j] * abs(x[j + 1] - x[j])
        return total

    def shrink_first(self, x: Array, step: float) -> None:
        """A soft threshold keeps the order of neighbours, so it can come afterwards (Friedman et al., 2007)."""
        ones, bounds = np.empty(len(x)), np.empty(len(x))
        for j in range(len(x)):
            ones[j], bounds[j] = 1.0, step * self.weights[min(j, len(x) - 2)]
        denoise(ones, x, bounds, x)

    def face(self, x: Array, label: Array, sign: Array, slope: Array) -> int:
        dimension = 0
        for j in range(len(x)):
            if j > 0 and x[j] != x[j - 1]:
                signed = self.weights[j - 1] if x[j] > x[j - 1] else -self.weights[j - 1]
                slope[j] += signed
                slope[j - 1] -= signed
            if label[j] == 0:
                dimension += j == 0 or x[j] != x[j - 1]
                label[j] = dimension - 1
        return dimension

    def first_tie(self, x: Array, direction: Array) -> float:
        time = np.inf
        for j in range(1, len(x)):
            time = min(time, meeting(x, direction, j))
        return time

    def tie(self, x: Array, direction: Array, time: float, moved: Array) -> None:
        for j in range(1, len(x)):
            meets = moved[j] != 0 and meeting(x, direction, j) <= AT_ONCE * time
            if meets or x[j] == x[j - 1]:
                moved[j] = moved[j - 1]


@compiled
def meeting(x: Array, direction: Array, j: int) -> float:
    """When entry j meets the one before."""
    jump, closing = x[j] - x[j - 1], direction[j - 1] - direction[j]
    return jump / closing if jump * closing > 0 else np.inf


def read(problem: Problem, term: Composite) -> tuple[Variation, Array] | None:
    h, A, units = term.function, term.argument.A.sorted_indices(), problem.scale
    neighbours = np.arange(1, 2 * len(units) - 1) // 2  # 0, 1, 1, 2, 2, ...
    if not np.array_equal(A.indices, neighbours) or (np.diff(A.indptr) != 2).any() or (h.low != -h.high).any():
        return None
    left, right = (A.data / units[neighbours]).reshape(-1, 2).T
    if (np.abs(left + right) > ROUNDING * np.abs(right)).any():
        return None
    return Variation(h.high * np.abs(right), right.copy()), units
