"""The lasso at one lam or one set of weights after another, for methods that are a sequence of lassos."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import scipy.linalg

from convexreg.inputs import EPS, Array
from convexreg.problem.problem import Problem
from convexreg.problem.solution import Witness
from convexreg.routes.active_set import reference


class LassoSearch:
    """Each solve starts from the one before. Nothing here is certified."""

    witness = Witness()

    def __init__(self, problem: Problem, points: int) -> None:
        assert problem.as_ridge is not None
        self.data, self.coef = problem.data, np.zeros(problem.data.p)
        self.work, self.top = reference.start(problem.data, problem.as_ridge, points > reference.FEW_POINTS)

    def minimise(self, lam: float, l1: Array | None = None, on_all_columns: bool = True) -> None:
        if l1 is not None:
            self.work.reweight(l1)
        if on_all_columns:
            coefs, notes = self.work.solve(np.array([lam]), self.top)
        else:
            coefs, notes = self.work.solve_within(np.array([lam]))
            coefs = self.work.spread(coefs)
        self.coef, (self._error, self._is_tied) = coefs[0], notes[0]

    def error(self, coef: Array) -> float | None:
        return None if self._is_tied else float(self._error)

    def slope(self) -> float:
        """dP / dlam"""
        P = self.work.P
        return float((P.l1 * np.sign(self.coef) + 2 * P.l2 * self.coef) @ self.work.slope())

    def keeps_its_signs_down_to_zero(self) -> bool:
        limit = self.coef - self.work.lam * self.work.slope()
        rounding = self._error * self.data.length / self.data.lengths
        return bool((limit * np.sign(self.coef) * (self.work.P.l1 > 0) >= -4 * rounding).all())

    @cached_property
    def at_zero(self) -> tuple[Array, Array, float]:
        """On this face: the fit at lam = 0, the shortest theta with X'theta = -(P's slope), and the fit's error."""
        active = np.flatnonzero(self.coef)
        lengths, slopes = self.data.lengths[active], (self.work.P.l1 * np.sign(self.coef))[active]
        Q, R = np.linalg.qr(self.data.design.take(active).dense() / lengths)
        parts = scipy.linalg.solve_triangular(R, self.data.target @ Q)
        error = EPS / scipy.linalg.lapack.dtrcon(R)[0]
        coef = np.zeros(self.data.p)
        coef[active] = parts * (np.abs(parts) > error * np.abs(parts).max()) / lengths
        return coef, -Q @ scipy.linalg.solve_triangular(R, slopes / lengths, trans="T"), error
