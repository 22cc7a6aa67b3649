"""The search for one fit after another, on a working set of columns."""

from __future__ import annotations

from copy import deepcopy
from typing import Any

import numpy as np

from convexreg.inputs import Array
from convexreg.memory import require_memory
from convexreg.problem.problem import Problem
from convexreg.problem.solution import ACCURATE, Stuck, Witness
from convexreg.routes.conic import loss_blocks
from convexreg.routes.proximal import maps
from convexreg.routes.proximal.equalities import MET, Equalities, equalities_of
from convexreg.routes.proximal.hessian import NO_INDEX, NO_MATRIX, NO_VECTOR, DenseColumns, Hessian, SparseColumns
from convexreg.routes.proximal.penalty import Penalty, Restated
from convexreg.routes.proximal.quadratic import Quadratic

FEW = 48  # with no more columns than this, take them all; and take no fewer at a time
NEAR = 0.5  # a fit at a lam within this factor foretells the columns of the next
ANTICIPATION = 0.88  # a column that would enter at this share of lam is taken in too
INFINITESIMAL = 2.0**-70  # a step so short that it moves no coefficient but the zeros
ROUGH = 1e-2  # of its first violation: how far a problem is solved while its columns may yet change
ASCENTS = 60  # steps on the multipliers of equalities; five are usual
IDLE = 0.2  # columns that are neither used nor wanted are dropped once they are this share of the set


class Search:
    """The working set's variables are x = units * beta. A subclass has the loss."""

    gradient: Array  # of the loss, in all of x, at the last fit
    level = 0.0

    def __init__(self, problem: Problem, restated: Restated) -> None:
        self.problem, (self.P, self.units, self.is_sparse), design = problem, restated, problem.data.design
        self.P = self.P._replace(norm=deepcopy(self.P.norm))  # a sort writes to it, and threads may share the problem
        self.equalities = Equalities(problem, self.units, self._curvature) if equalities_of(problem) else None
        self.unbounded = self.P._replace(lower=self.P.lower / INFINITESIMAL, upper=self.P.upper / INFINITESIMAL)
        self.columns, self.x, self.lam = NO_INDEX, NO_VECTOR, 0.0
        self.B: Any = (SparseColumns if design.sparse else DenseColumns)(design.shape[0])
        self.quadratic = Quadratic(Hessian.of_gram(NO_MATRIX), self.P.take(self.columns))
        self.c = NO_VECTOR  # of the last quadratic model

    @property
    def coef(self) -> Array:
        return self._in_beta(self.x)

    @property
    def penalty(self) -> float:
        return self.problem.penalty_at(self.coef)

    @property
    def witness(self) -> Witness:
        """The dual variables that the checker cannot find for itself."""
        assert self.problem.penalty is not None
        of_penalty: tuple[Array | None, ...] = ()
        if not self.problem.penalty.needs_no_witness:
            gradient = self.quadratic.G.times(self.x) - self.c + 2 * self.lam * self.P.l2 * self.x
            of_norm = self.P.norm.dual(self.x, gradient, self.lam)
            of_penalty = (*[None] * len(self.problem.penalty.separable.terms), of_norm)
        return Witness((), of_penalty, self.equalities.multipliers() if self.equalities else ())

    def slope(self) -> float:
        """dP / dlam"""
        return self.quadratic.slope(self.x, self.lam) if len(self.x) and self.P.has_faces else 0.0

    def error(self, coef: Array) -> float | None:
        """An estimate of the coefficients' error, relative to the size of the fit."""
        terms = self._force * self.problem.data.lengths[self.columns] / self.units[self.columns]
        moved = self.quadratic.drift(terms, self.x, self.lam) if len(self.x) else self.x
        error = None if moved is None else self.problem.relative(self._in_beta(moved), coef)
        may_be_one_of_many = (
            self.problem.loss.is_coupled or not self.P.has_faces
        )  # what then holds x is not in the Hessian
        return None if may_be_one_of_many and error is not None and error > ACCURATE else error

    def first_lam(self) -> float:
        """Half the lam at which the steepest column, moving alone, would gain nothing."""
        steepest = np.abs(self.gradient) == np.abs(self.gradient).max()
        step = -self.gradient * steepest
        return float(step @ step / (maps.value(self.P, step) or 1.0) / 2) or 1.0

    def minimise(self, lam: float) -> None:
        if is_near := NEAR * lam < self.lam < lam / NEAR:
            self._predict(lam)
        self._minimise_lagrangian(lam, 0.0 if is_near else ROUGH)
        if self.equalities:
            self._meet(self.equalities)

    def _meet(self, equalities: Equalities) -> None:
        equalities.restart()
        for _ in range(ASCENTS):
            if equalities.hold(self.columns, self.x):
                self.x[np.abs(self.x) <= MET * np.abs(self.x).max(initial=0)] = (
                    0  # a multiplier at the end of its range
                )
                return
            response = self.quadratic.response(self.x, self.lam) if self.x.any() else np.diag(0 * equalities.b)
            equalities.ascend(equalities.miss(self.columns, self.x), response)
            self._minimise_lagrangian(self.lam, 0.0)
        raise Stuck

    def _minimise_lagrangian(self, lam: float, share: float) -> None:
        self.lam = lam
        if len(self.columns) == 0 and (first := self._first_columns()).size:
            self._change(None, first)
        if len(self.columns) == len(self.units):
            return self._minimise_on_columns(0.0)
        self._admit(may_drop=True)
        while True:
            if len(self.columns):
                self._minimise_on_columns(share)
            self.gradient = self._gradient() + self._of_equalities()
            outside = self._stepped(lam)
            outside[self.columns] = 0
            if outside.any():
                self._admit(may_drop=share > 0)
            elif share:
                share = 0.0
            else:
                return None

    def _first_columns(self) -> Array:
        if len(self.units) <= FEW or not self.is_sparse:
            return np.arange(len(self.units))
        return np.flatnonzero((self.P.lower > 0) | (self.P.upper < 0))

    def _stepped(self, lam: float) -> Array:
        """Where a very short proximal step would go, over its length."""
        stepped = -self.gradient
        stepped[self.columns] += self.x / INFINITESIMAL
        maps.prox(self.unbounded, stepped, lam)
        return stepped

    def _admit(self, may_drop: bool) -> None:
        """Take in the outside columns that a proximal step would move most."""
        stepped = self._stepped(ANTICIPATION * self.lam)
        scores = self.P.by_group(np.abs(stepped))
        is_idle = (scores[self.columns] == 0) & (self.x == 0)
        scores[self.columns] = 0
        new = np.flatnonzero(scores)
        if len(new) > (room := FEW + np.count_nonzero(self.x) // 2):
            new = new[scores[new] >= np.partition(scores[new], -room)[-room]]
        is_worth_dropping = may_drop and np.count_nonzero(is_idle) > IDLE * len(is_idle) + FEW / 4
        if len(new) or is_worth_dropping:
            self._change(np.flatnonzero(~is_idle) if is_worth_dropping else None, new)

    def _change(self, kept: Array | None, new: Array) -> None:
        if kept is not None:
            self.columns, self.x = self.columns[kept], self.x[kept]
        self.columns = np.append(self.columns, new)
        self.x = np.append(self.x, np.clip(0.0, self.P.lower[new], self.P.upper[new]))
        if not self.problem.data.design.sparse:
            require_memory(48 * len(self.columns) * self.problem.data.n, "The working set")
        self._model(self._hessian_after(kept, new), self.P.take(self.columns))

    def _model(self, hessian: Hessian, P: Penalty) -> None:
        if self.equalities:
            hessian = hessian.with_equalities(self.equalities.A[:, self.columns])
        self.quadratic = Quadratic(hessian, P, self.quadratic.L)

    def _of_equalities(self) -> Any:
        """Their part of the gradient."""
        return self.equalities.gradient(self.columns, self.x) if self.equalities else 0.0

    def _in_beta(self, x: Array) -> Array:
        beta = np.zeros(len(self.units))
        beta[self.columns] = x / self.units[self.columns]
        return beta

    @property
    def _shift(self) -> Array:
        """The column means that the design leaves in B."""
        shift = self.problem.data.design.shift
        return np.zeros(len(self.columns)) if shift is None else shift[self.columns] / self.units[self.columns]

    @property
    def _force(self) -> float:
        """The length of the vector whose products with the columns make the gradient."""
        return 2 * self.problem.data.length

    @property
    def _curvature(self) -> float:
        """About the loss's second derivative along a column of unit length."""
        size, force = loss_blocks.units(self.problem)
        return float(force[-1] / size[-1] / self.problem.data.total)

    def _predict(self, lam: float) -> None:
        """Move x toward the fit at a nearby `lam`."""
        raise NotImplementedError

    def _gradient(self) -> Array:
        raise NotImplementedError

    def _hessian_after(self, kept: Array | None, new: Array) -> Hessian:
        """Bring B up to date with `columns`, and return the loss's Hessian on them."""
        raise NotImplementedError

    def _minimise_on_columns(self, share: float) -> None:
        """To rounding, or until the violation is down to `share` of what it was."""
        raise NotImplementedError


class LeastSquares(Search):
    def __init__(self, problem: Problem, restated: Restated, whole: bool) -> None:
        """If `whole`, the working set is all of X'X from the start."""
        super().__init__(problem, restated)
        design, self.whole = problem.data.design, whole and not problem.data.design.sparse
        self.gradient = self.first_gradient = -2 * problem.data.correlations / self.units
        self.weights = np.full(design.shape[0], 2.0) if design.root is None else 2 * design.root**2

    def _first_columns(self) -> Array:
        return np.arange(len(self.units)) if self.whole else super()._first_columns()

    def _predict(self, lam: float) -> None:
        if len(self.x):
            self.quadratic.predict(self.c, self.x, lam)

    def _gradient(self) -> Array:
        design, fit = self.problem.data.design, self.B.predict(self.x) - self._shift @ self.x
        residual = (fit if design.root is None else design.root * fit) - self.problem.data.target
        return 2 * design.correlate(residual) / self.units

    def _hessian_after(self, kept: Array | None, new: Array) -> Hessian:
        data = self.problem.data
        if self.whole:
            return Hessian.of_gram(np.ascontiguousarray(data.gram * (2 / self.units) / self.units[:, None]))
        self.B.change(kept, data.design.take(new).base, 1 / self.units[new], None)
        return self.B.enlarged(self.quadratic.G, kept, self.weights, self._shift, 2 * data.total)

    def _minimise_on_columns(self, share: float) -> None:
        self.c = -self.first_gradient[self.columns]
        if self.equalities:
            self.c += (self.equalities.b - self.equalities.mu) @ self.quadratic.G.A
        self.quadratic.minimise(self.c, self.x, self.lam, share)
