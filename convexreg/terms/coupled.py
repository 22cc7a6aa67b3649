"""Smooth functions that tie entries together: the log-sum-exps of the multinomial and Cox likelihoods.

Each is  sum_k weights_k log(sum of exp(a_j) over a set k).  Within set k, the shares p_j = exp(a_j) / sum are
probabilities. The gradient adds up weights_k p, and the Hessian is  diag(gradient) - sum_k weights_k p p'.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from convexreg.inputs import Array
from convexreg.rounding import ROUNDING
from convexreg.terms.smooth import Smooth
from convexreg.terms.term import Plane, Point
from convexreg.trees.atoms import RunningLogSumExp

LONGEST_SHIFT = 0.5  # p (1 + d - mean d) is then never negative


class Sets(NamedTuple):
    """Set k ends before entry ends_k. On it, sqrt(weights_k) p is factors_k times `shares`."""

    shares: Array
    factors: Array
    ends: Array
    are_nested: bool  # whether each starts at the first entry, and not where the one before ends


class Coupled(Smooth):
    """`derivatives` gives the Hessian's diagonal part, which bounds it from above."""

    is_nonneg = False

    def sets(self, a: Array) -> Sets:
        raise NotImplementedError

    def shares(self, a: Array) -> Any:
        """The matrix with a row  sqrt(weights_k) p  for each set."""
        raise NotImplementedError

    def covers(self, amounts: Array) -> bool:
        """Whether each set's weight can be dealt out among its members to give `amounts`: then h(a) >= amounts'a."""
        raise NotImplementedError

    def minorant(self, a: Point, weight: Any, u: Any) -> Plane:
        """The witness is a shift d of `a`, too small for a double to hold.

        It tilts each set's p to p (1 + d - mean d). Their Kullback-Leibler divergence is at most the mean of d^2.
        """
        gradient = self.derivatives(a.value)[0]
        if u is None:
            return Plane(weight * gradient, weight * gradient)
        d, shares = np.clip(u, -LONGEST_SHIFT, LONGEST_SHIFT), self.shares(a.value)
        slope = gradient + (gradient * d - shares.T @ (shares @ d))
        return Plane(weight * slope, weight * gradient, weight * gradient @ d**2)

    def _tolerance(self) -> float:
        return ROUNDING * float(self.weights.sum())


@dataclass(frozen=True, eq=False)
class LogSumExp(Coupled):
    """The sets are consecutive runs of `sizes` entries."""

    sizes: Array

    @cached_property
    def starts(self) -> Array:
        return np.cumsum(self.sizes) - self.sizes

    def _exponentials(self, a: Array) -> tuple[Array, Array, Array]:
        """Each set's largest entry, exp(a) over that one's, and its sum in each set."""
        largest = np.maximum.reduceat(a, self.starts, axis=-1)
        scaled = np.exp(a - np.repeat(largest, self.sizes, axis=-1))
        return largest, scaled, np.add.reduceat(scaled, self.starts, axis=-1)

    def _probabilities(self, a: Array, factors: Array) -> Array:
        _, scaled, sums = self._exponentials(a)
        return scaled * np.repeat(factors / sums, self.sizes, axis=-1)

    def value(self, a: Array) -> Any:
        largest, _, sums = self._exponentials(a)
        return (largest + np.log(sums)) @ self.weights

    def expression(self, a: Any) -> Any:
        parts = []
        for size in np.unique(self.sizes):  # one atom for all sets of a size compiles far sooner
            same = np.flatnonzero(self.sizes == size)
            parts.append(self.weights[same] @ cp.log_sum_exp(a[self.starts[same, None] + np.arange(size)], axis=1))
        return sum(parts[1:], parts[0])

    def derivatives(self, a: Array) -> tuple[Array, Array]:
        return (both := self._probabilities(a, self.weights)), both

    def sets(self, a: Array) -> Sets:
        return Sets(
            self._probabilities(a, np.sqrt(self.weights)), np.ones(len(self.sizes)), self.starts + self.sizes, False
        )

    def shares(self, a: Array) -> Any:
        return sp.csr_array((self.sets(a).shares, np.arange(len(a)), np.append(self.starts, len(a))))

    def covers(self, amounts: Array) -> bool:
        misses = np.add.reduceat(amounts, self.starts) - self.weights
        return bool(amounts.min() >= 0 and np.abs(misses).max() <= self._tolerance())


class RiskSets(Coupled):
    """Set k holds the entries up to k, as in a list of patients from the last to leave to the first."""

    def _exponentials(self, a: Array) -> tuple[Array, Array, Array]:
        largest = a.max(axis=-1, keepdims=True)
        return largest, (scaled := np.exp(a - largest)), np.cumsum(scaled, axis=-1)

    def value(self, a: Array) -> Any:
        largest, _, sums = self._exponentials(a)
        return (largest + np.log(sums)) @ self.weights

    def expression(self, a: Any) -> Any:
        return self.weights @ RunningLogSumExp(a)

    def derivatives(self, a: Array) -> tuple[Array, Array]:
        _, scaled, sums = self._exponentials(a)
        return (both := scaled * _from_the_end(self.weights / sums)), both

    def sets(self, a: Array) -> Sets:
        (_, scaled, sums), last = self._exponentials(a), np.flatnonzero(self.weights)
        return Sets(scaled, np.sqrt(self.weights[last]) / sums[last], last + 1, True)

    def shares(self, a: Array) -> Any:
        from scipy.sparse.linalg import LinearOperator

        scaled, factors, ends, _ = self.sets(a)
        stretches = sp.csr_array((scaled, np.arange(len(a)), np.append(0, ends)), (len(ends), len(a)))

        def times(V: Array) -> Array:
            return (np.cumsum(stretches @ V, axis=0).T * factors).T

        def adjoint(v: Array) -> Array:
            return _from_the_end(factors * v) @ stretches

        return LinearOperator(stretches.shape, times, adjoint, times, float)

    def covers(self, amounts: Array) -> bool:
        """An entry can be served by its own set and the later ones (Hall's condition)."""
        spare = _from_the_end(self.weights - amounts)
        return bool(amounts.min() >= 0 and spare.min() >= -self._tolerance() and spare[0] <= self._tolerance())


def _from_the_end(values: Array) -> Array:
    """Entry j is the sum of those from j on."""
    return np.cumsum(values[..., ::-1], axis=-1)[..., ::-1]
