"""The set of all solutions: whether it is one point, and how far each coefficient ranges over it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from convexreg.inputs import Array
from convexreg.model.fit import Fit
from convexreg.problem.elastic import Elastic
from convexreg.rounding import has_independent_columns, numerical_rank

HUGE_LAM = 1e200  # stands in for inf, so that lam times a zero weight is 0
TIED = 1e-11  # of lam: a correlation this near its bound is on it, as lam itself is computed
CORRELATION_ROUNDING = 1e-14  # of a correlation's terms
IN_NULL_SPACE = 1e-10  # a smaller entry of an orthonormal null basis is rounding
NEGLIGIBLE = 1e-9  # of the largest term of the fit: the linear programs resolve no less
MOST_COLUMNS = 300  # each takes two linear programs


@dataclass(frozen=True, eq=False)
class Solutions:
    """All the solutions of least squares with a separable penalty P, of which `best` is one.

    They share X coef, and so the gradients, whose signs fix those of the coefficients.
    """

    best: Fit
    P: Elastic

    @cached_property
    def columns(self) -> Array:
        """The equicorrelation set: the columns that a solution may use, less those that a ridge term pins."""
        lam, balance = min(self.best.lam, HUGE_LAM), self.best.certificate.balance
        bound = lam * self.P.l1 * (1 - TIED) - CORRELATION_ROUNDING * balance.size
        at_bound = self.P.pressure(-balance.gradient) >= bound
        usable = at_bound | (self.best.coef != 0)
        return np.flatnonzero(usable & (lam * self.P.l2 == 0))

    @cached_property
    def _lengths(self) -> Array:
        norms = self.best.model.problem.data.norms[self.columns]
        return np.where(norms > 0, norms, 1)

    @cached_property
    def _design(self) -> Array:
        """X on those columns, each at unit length."""
        return self.best.model.problem.data.design.take(self.columns).dense() / self._lengths

    @cached_property
    def _signs(self) -> Array:
        """The sign that each of those coefficients must keep; 0 where it may take either."""
        if self.P.nonneg:
            return np.ones(len(self.columns))
        has_kink = self.best.lam * self.P.l1[self.columns] > 0
        return np.where(has_kink, -np.sign(self.best.certificate.balance.gradient[self.columns]), 0.0)

    @cached_property
    def unique(self) -> bool | None:
        """None where that is not known."""
        if self.ranges is not None:
            least, greatest = self.ranges.T
            return bool((least == greatest).all())
        return False if self._can_move_freely() else None

    def _can_move_freely(self) -> bool:
        """Whether some small step keeps the fit, and is stopped neither by a sign nor by the ball."""
        best = self.best
        if self._only_the_ball_bounds_them and best.t >= best.strength.value * (1 - NEGLIGIBLE):
            return False
        either_way = (best.coef[self.columns] != 0) | (self._signs == 0)
        return not has_independent_columns(self._design[:, either_way])

    @property
    def _only_the_ball_bounds_them(self) -> bool:
        return self.best.strength.ball and self.best.lam == 0

    @cached_property
    def ranges(self) -> Array | None:
        """Each coefficient's least and greatest value, one row a column; None where they are not known."""
        best = self.best
        ranges = np.column_stack([best.coef, best.coef])
        if has_independent_columns(self._design):
            return ranges
        if len(self.columns) > MOST_COLUMNS or self._only_the_ball_bounds_them:
            return None

        largest_term = np.abs(best.coef[self.columns] * best.model.problem.data.norms[self.columns]).max()
        units = (largest_term or 1) / self._lengths
        x = best.coef[self.columns] / units
        null = _null_space(self._design)
        for i in np.flatnonzero(np.abs(null).max(axis=1, initial=0) > IN_NULL_SPACE):
            for end, direction in enumerate((-1, 1)):
                move = direction * self._furthest(direction * null[i], null, x)
                if abs(move) > NEGLIGIBLE:
                    value = x[i] + move
                    ranges[self.columns[i], end] = value * units[i] if abs(value) > NEGLIGIBLE else 0.0
        return ranges + 0.0

    def _furthest(self, gain: Array, null: Array, x: Array) -> float:
        """max gain'z, such that x + null z keeps its signs."""
        from scipy.optimize import linprog

        signed = self._signs != 0
        signs = self._signs[signed]
        found = linprog(-gain, -signs[:, None] * null[signed], signs * x[signed], bounds=(None, None))
        return -found.fun if found.status == 0 else math.inf


def _null_space(matrix: Array) -> Array:
    """An orthonormal basis, one vector to a column."""
    rows, columns = matrix.shape
    _, singular_values, right = np.linalg.svd(matrix, full_matrices=rows < columns)
    return right[numerical_rank(singular_values) :].T
