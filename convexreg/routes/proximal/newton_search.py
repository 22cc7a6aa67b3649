"""The search for any smooth loss, by one quadratic model after another."""

from __future__ import annotations

import math

import numpy as np

from convexreg.inputs import EPS, Array
from convexreg.problem.problem import Problem
from convexreg.problem.solution import Stuck
from convexreg.rounding import ROUNDING
from convexreg.routes.intercept import best_level
from convexreg.routes.proximal import maps
from convexreg.routes.proximal.hessian import Hessian
from convexreg.routes.proximal.penalty import Restated
from convexreg.routes.proximal.search import Search

STEPS = 200  # quadratic models; far from the answer each gains about 1 in eta
HALVINGS = 60  # more than a double has bits
FAST = 0.04  # a Hessian is kept while each step is shorter than the last by this factor
CONVERGED = 4 * EPS  # what is left of a step, as a share of eta
ROUGH_MODEL = 1e-2  # of its first violation: how far each model is minimised
TRUSTED_STEP = 0.1  # of the spread of eta; over such a step a logistic or exponential term is nearly its parabola


class NewtonSearch(Search):
    """eta = B x + intercept. Each model centres B at its curvature-weighted means, which sets the intercept apart."""

    def __init__(self, problem: Problem, restated: Restated) -> None:
        super().__init__(problem, restated)
        self.intercept = best_level(problem, np.zeros(problem.data.p))
        self._stand_at(np.full(problem.data.n, self.intercept))
        self.gradient = self._gradient()
        self.before: tuple[float, Array, float] | None = None  # (lam, x on all columns, intercept) of an earlier fit
        self.is_fresh = False  # whether the Hessian was taken where we stand
        # Where the loss has straight pieces, a share of a secant's curvature keeps each model bounded.
        self.damping = 0.0 if problem.smooth else 0.1
        self.secant = float(np.abs(self.first).sum() / problem.data.total / problem.spread) * problem.data.observed[1]

    @property
    def level(self) -> float:  # type: ignore[override]
        return self.intercept + float(self._shift @ self.x)

    @property
    def _force(self) -> float:
        return float(np.linalg.norm(self.first / self.problem.predictor.root))

    def _stand_at(self, eta: Array) -> None:
        self.eta, self.is_fresh = eta, False
        self.first, self.second = self.problem.loss.derivatives(eta)

    def _predict(self, lam: float) -> None:
        """Carry on in a line through the last two fits, against log lam."""
        whole = np.zeros(len(self.units))
        whole[self.columns] = self.x
        before, self.before = self.before, (self.lam, whole, self.intercept)
        if before is None or before[0] == self.lam or not len(self.x):
            return
        if 0 < (ahead := math.log(lam / self.lam) / math.log(self.lam / before[0])) < 2:
            x = self.x + ahead * (self.x - before[1][self.columns]) * (self.x != 0)
            maps.stop_at_kinks(self.quadratic.P, self.x, x)
            self.x, self.intercept = x, self.intercept + ahead * (self.intercept - before[2])
            self._stand_at(self.B.predict(x) + self.intercept)

    def _gradient(self) -> Array:
        return self.problem.predictor.adjoint(self.first) / self.units

    def _hessian_after(self, kept: Array | None, new: Array) -> Hessian:
        data = self.problem.data
        holds_weights = data.design.root is None and data.rows.weights is not None
        unweighted = 1 / np.sqrt(data.observed[1]) if holds_weights else None
        self.B.change(kept, data.design.take(new).base, 1 / self.units[new], unweighted)
        if self.x[len(self.x) - len(new) :].any():
            self._stand_at(self.B.predict(self.x) + self.intercept)
        return self._hessian()

    def _hessian(self) -> Hessian:
        curvature = self.second + self.damping * self.secant if self.damping else self.second
        self.total = float(curvature.sum())
        if not 0 < self.total < math.inf:
            raise Stuck
        self.means = self.B.correlate(curvature) * (self.problem.data.intercept / self.total)
        self.is_fresh = True
        return self._hessian_at(curvature)

    def _hessian_at(self, curvature: Array) -> Hessian:
        return self.B.hessian(curvature, self.means, self.total)

    def _minimise_on_columns(self, share: float) -> None:
        first = last = math.inf
        wants_hessian = not self.is_fresh
        for _ in range(STEPS):
            if wants_hessian:
                self._model(self._hessian(), self.quadratic.P)
            size = self._step_toward(*self._minimum_of_model())
            rate = min(size / last, 1.0) if last < math.inf else 1.0
            first = min(first, size) if first == math.inf else first
            if size * rate <= max(CONVERGED, share * first):  # the next step would be about that long
                return
            wants_hessian, last = rate > FAST and last < math.inf, size
        raise Stuck

    def _minimum_of_model(self) -> tuple[Array, float]:
        in_intercept = float(self.first.sum()) * self.problem.data.intercept
        gradient = self.B.correlate(self.first) - in_intercept * self.means
        if self.equalities:
            gradient += self._of_equalities()[self.columns]
        self.c, x = self.quadratic.G.times(self.x) - gradient, self.x.copy()
        self.quadratic.minimise(self.c, x, self.lam, ROUGH_MODEL)
        return x, self.intercept - in_intercept / self.total - float(self.means @ (x - self.x))

    def _step_toward(self, x: Array, intercept: float) -> float:
        """As far as the objective falls. Returns the whole step's size, next to eta's."""
        problem, eta = self.problem, self.B.predict(x) + intercept
        length = float(np.abs(eta - self.eta).max())
        if not length < math.inf:
            raise Stuck
        is_whole = True
        if length > TRUSTED_STEP * problem.spread or not problem.smooth:
            before = self._objective(self.eta, self.x)
            for _ in range(HALVINGS):
                if self._objective(eta, x) <= before + ROUNDING * abs(before):
                    break
                eta, x, intercept = (eta + self.eta) / 2, (x + self.x) / 2, (intercept + self.intercept) / 2
                is_whole = False
        self.damping = self.damping / 4 if is_whole else min(max(self.damping, EPS * (not problem.smooth)) * 30, 1.0)
        self.x, self.intercept = x, intercept
        self._stand_at(eta)
        return length / (problem.spread + float(np.abs(eta).max()))

    def _objective(self, eta: Array, x: Array) -> float:
        of_equalities = self.equalities.value(self.columns, x) if self.equalities else 0.0
        return float(self.problem.loss.value(eta)) + self.lam * maps.value(self.quadratic.P, x) + of_equalities
