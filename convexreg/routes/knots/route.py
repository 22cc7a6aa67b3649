"""The knots route: a smooth loss of a signal, with the penalty  sum_i w_i |(D b)_i|  for a banded D.

It keeps the signs of the non-zero differences, the knots. It minimises over their face, drops knots
that change sign, and adds those whose dual passes its bound. Every round lowers the objective.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from copy import copy
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from convexreg.inputs import Array
from convexreg.problem.problem import Problem
from convexreg.problem.solution import INFINITE_LAM, Solution, Strength, Witness
from convexreg.rounding import ROUNDING
from convexreg.routes import ball
from convexreg.routes.knots.banded import Banded, Face
from convexreg.terms.kinked import Kinked
from convexreg.terms.term import Map

NAME = "knots"
MAX_BAND = 8  # columns that a row of D may span
MIN_POINTS = 30  # on fewer the cone route is as quick
MANY_POINTS = 500  # from here on, compiled passes repay the loading of their compiler
MAX_BANDED = 20_000  # past this many points, a search by banded factors is slower than the cone route
NEWTON_STEPS = 200  # quadratic models of the loss; far from the answer each gains about 1 in eta
CONVERGED = 1e-9  # a step this small, next to eta, leaves an error of its square


class State(NamedTuple):
    face: Face
    lam: float


def accepts(problem: Problem) -> bool:
    if problem.as_ridge:
        return False
    if "signal" not in problem.cache:
        problem.cache["signal"] = _signal(problem)
    return problem.cache["signal"] is not None


def _signal(problem: Problem) -> Any:
    """X as a map, if each row observes one coefficient and the penalty is of this route's kind."""
    data = problem.data
    if data.p < MIN_POINTS or problem.rules or not problem.smooth or data.kept is None or not problem.layout.is_plain:
        return None
    X, _, w = data.rows
    if (D := _differences(problem)) is None or (X.nnz if sp.issparse(X) else np.count_nonzero(X)) > X.shape[0]:
        return None
    X = sp.csr_array(X if w is None else X[w > 0])
    if (np.diff(X.indptr) != 1).any() or (data.p > MAX_BANDED and _in_one_pass(problem) is None):
        return None
    # An intercept must be a constant added to the signal, which the penalty does not see.
    if data.intercept and ((np.abs(D.sum(axis=1)) > ROUNDING * abs(D).sum(axis=1)).any() or np.ptp(X.data) > 0):
        return None
    return Map(X)


def _in_one_pass(problem: Problem) -> Any:
    if "in one pass" not in problem.cache and problem.data.p >= MANY_POINTS:
        from convexreg.routes.knots.pieces import system_for  # loads numba

        problem.cache["in one pass"] = system_for(problem.penalty.terms[0].argument.A)  # type: ignore[union-attr]
    return problem.cache.get("in one pass")


def _differences(problem: Problem) -> Any:
    """D, if the penalty is a weighted l1 norm of D b, and D is banded with independent rows."""
    P = problem.penalty
    if P is None or P.constant or not len(P.terms) == len(P.composites) == 1:
        return None
    h, argument = P.terms[0].function, P.terms[0].argument
    if not isinstance(h, Kinked) or (h.low != -h.high).any():
        return None
    if argument.is_selection or not argument.is_echelon or np.any(argument.b):
        return None
    first, last = argument.ends
    return argument.A if (last - first).max() <= MAX_BAND else None


class Signal:
    """The state of the search. Each solve starts from the one before."""

    def __init__(self, problem: Problem, start: State | None, system: Any) -> None:
        assert problem.penalty is not None
        (term,), self.problem, self.X = problem.penalty.terms, problem, problem.cache["signal"]
        self.weights, self.system = term.function.high, system
        zeros = np.zeros(problem.data.p), np.zeros(len(self.weights))
        self.face = start.face if start else Face(zeros[0], zeros[1], zeros[1], zeros[0])

    def minimise(self, lam: float) -> None:
        """Newton's method on the loss, with each quadratic model minimised exactly."""
        for _ in range(NEWTON_STEPS):
            before = self.face
            gradient, h = self._derivatives(before.coef)
            self.face = self._minimise_model(h, h * before.coef - gradient, lam)
            step = self.face.coef - before.coef
            if self.problem.squared or (np.abs(step) <= CONVERGED * (self.problem.spread + np.abs(before.coef))).all():
                return
            share, value = 1.0, self._objective(before, lam)
            while self._objective(self.face, lam) > value + ROUNDING * abs(value) and share > ROUNDING:
                share, self.face = share / 2, _between(before, self.face, 0.5)

    def slope(self) -> float:
        """dP / dlam on the current face."""
        signs = np.sign(self.face.differences)
        moved = self.system.solve(0 * self.face.coef, 0 * self.face.coef, self.weights * signs)
        return float(self.weights * signs @ moved.differences)

    @property
    def penalty(self) -> float:
        return float(self.weights @ np.abs(self.face.differences))

    def _derivatives(self, coef: Array) -> tuple[Array, Array]:
        problem, eta = self.problem, self.X(coef)
        if problem.squared:
            y, w = problem.data.response, problem.data.observed[1]
            first, second = 2 * w * (eta - ((y - problem.origin.anchor) - problem.origin.offset)), 2 * w
        else:
            first, second = problem.loss.derivatives(eta)
        return self.X.adjoint(first), self.X.squared.adjoint(second)

    def _objective(self, face: Face, lam: float) -> float:
        charge = lam * self.weights @ np.abs(face.differences) if lam < math.inf else 0.0
        return float(np.nan_to_num(self.problem.loss.value(self.X(face.coef)) + charge, nan=np.inf))

    def _minimise_model(self, h: Array, c: Array, lam: float) -> Face:
        """Minimise  b'diag(h)b / 2 - c'b + lam P(b)."""
        bound = lam * self.weights

        def on_face(signs: Array, start: Face) -> Face:
            self.system.factor(h, signs == 0)
            return self.system.solve(c, start.coef, np.where(signs == 0, start.u, np.copysign(bound, signs)))

        def gain(new: Face, old: Face) -> float:
            in_loss = (c - h * (new.coef + old.coef) / 2) @ (new.coef - old.coef)
            return float(in_loss + bound @ (np.abs(old.differences) - np.abs(new.differences)))

        face, signs = self.face, np.sign(self.face.differences) * (lam < math.inf)
        if hasattr(self.system, "signs") and lam < math.inf:
            signs = self.system.signs(h, c, bound)
        for _ in range(20 * len(signs)):
            target = bold = on_face(signs, face)
            kept = signs
            while (crossed := kept * bold.differences < 0).any():  # try dropping them all at once
                bold = on_face(kept := kept * ~crossed, face)
            if kept is not signs and not gain(bold, face) > 0:
                face, signs = _to_first_crossing(face, target, signs)
                continue
            face, signs = bold, np.sign(bold.differences)
            if not len(entering := _peaks(np.abs(face.u) / bound * (signs == 0))):
                break
            signs[entering] = np.sign(face.u[entering])
        return face


def _between(first: Face, second: Face, share: float) -> Face:
    return Face(*(a + share * (b - a) for a, b in zip(first, second, strict=True)))


def _to_first_crossing(face: Face, target: Face, signs: Array) -> tuple[Face, Array]:
    """Move toward `target` until a difference reaches zero, and drop that knot."""
    crosses = signs * target.differences < 0
    times = np.where(crosses, face.differences / (face.differences - target.differences), np.inf)
    moved, stays = _between(face, target, times.min()), times > times.min()
    return moved._replace(differences=moved.differences * stays), signs * stays


def _peaks(pressure: Array) -> Array:
    """In each run of duals that pass their bounds, the one that passes it most."""
    past = np.flatnonzero(pressure > 1 + 2 * ROUNDING)
    run = np.cumsum(np.diff(past, prepend=-2) > 1)
    highest = np.maximum.reduceat(pressure[past], np.flatnonzero(np.diff(run, prepend=0))) if len(past) else past
    return past[pressure[past] == highest[run - 1]]


def solve(problem: Problem, strength: Strength, start: Solution | None) -> Iterator[Solution]:
    state = start.state if start is not None and isinstance(start.state, State) else None
    if (quick := _in_one_pass(problem)) is not None:
        for solution in _solve(Signal(problem, state, copy(quick)), strength, state):
            yield solution
            state = solution.state
    assert problem.penalty is not None
    yield from _solve(Signal(problem, state, Banded(problem.penalty.terms[0].argument.A)), strength, state)


def _solve(signal: Signal, strength: Strength, warm: State | None) -> Iterator[Solution]:
    problem = signal.problem
    if strength in (INFINITE_LAM, Strength(True, 0.0)):
        lam = _lambda_max(signal)
    elif strength.ball:
        lam = ball.multiplier(signal, strength.value, warm.lam if warm else _lambda_max(signal) / 2)
    else:
        signal.minimise(lam := strength.value)
    if 0 < lam < math.inf:
        coef, u, _, last_step = signal.face
        level = 0.0 if problem.squared else float(problem.data.x_mean.value @ coef)
        isolated = signal.system.h.all() and not problem.data.intercept
        error = problem.relative(last_step, coef) if isolated else None
        yield Solution(coef, level, lam, Witness(penalty=(u,)), NAME, error, least=True, state=State(signal.face, lam))


def _lambda_max(signal: Signal) -> float:
    signal.minimise(math.inf)
    return float(np.abs(signal.face.u / signal.weights).max())
