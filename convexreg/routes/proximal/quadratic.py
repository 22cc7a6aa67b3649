"""Minimise  x'Gx / 2 - c'x + lam P(x)  to rounding, by proximal steps and Newton steps in turn."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from convexreg.inputs import EPS, Array
from convexreg.problem.solution import Stuck
from convexreg.rounding import TINY, noise
from convexreg.routes.proximal import kernel
from convexreg.routes.proximal.hessian import along_face
from convexreg.routes.proximal.penalty import Penalty

FIRST_STEPS, MOST_STEPS = 8, 2000  # proximal steps between two Newton steps; each failure adds half as many again
STEPS_A_PIVOT = 40  # proximal steps that take about as long as one Newton step
ROUNDS = 100  # past these the problem is too ill-conditioned for gradient steps, and the cone route is quicker
MOST_WORK = 1e9  # products in one compiled call, which Ctrl-C has to wait for
BLAS_SPEED = 10  # a Cholesky factorisation does this many times the arithmetic of a proximal step, in equal time
FAST = 0.03  # a factor of the Hessian is kept while each step cuts the violation by this
NEARLY_ROUNDING = 2e-14  # a violation that an SVD's own rounding may keep up
ROUGH_SOLVE, FINE_SOLVE = 1e-2, 1e-5  # what conjugate gradients leave of a residual


class Quadratic:
    """It keeps the step length and the face's Cholesky factor from one solve to the next."""

    def __init__(self, G: Any, P: Penalty, L: float = 0.0) -> None:
        self.G, self.P, size = G, P, len(G.lengths)
        self.L = L if L > TINY else float(G.lengths.max(initial=0)) ** 2 + TINY
        self.label, self.sign = np.zeros(size, np.int64), np.zeros(size)
        self.inverse: Any = None  # of the Hessian on `factored_face`
        self.factored_face = b""
        self.is_curved = P.has_groups or bool(P.l2.any())  # so that the Hessian moves with lam or x
        self.work = G.work

    def predict(self, c: Array, x: Array, lam: float) -> None:
        """One Newton step with the factor at hand, if there is one."""
        if self.factored_face and self.P.has_faces:
            self._newton(c, x, self.G.times(x), lam, is_stale=False, accuracy=ROUGH_SOLVE)

    def minimise(self, c: Array, x: Array, lam: float, share: float = 0.0) -> None:
        """Moves x to the minimum, or until its violation is down to `share` of the first."""
        G_x, enough, last = self.G.times(x), kernel.AT_ROUNDING, math.inf
        used = int(np.count_nonzero(x))
        factoring = self.G.factoring_work(used) if self.G.is_worth_factoring(used) else 0
        steps = max(FIRST_STEPS, factoring // (BLAS_SPEED * self.work))
        is_on_face = bool(self.factored_face) and self.P.has_faces
        for _ in range(ROUNDS):
            count = 1 if is_on_face else min(steps, MOST_STEPS, 1 + int(MOST_WORK / self.work))
            goal = -share if last == math.inf else enough
            self.L, first, violation = kernel.descend(self.G, c, x, G_x, lam, self.P, self.L, count, goal)
            enough = max(enough, share * first) if last == math.inf else enough
            if violation <= enough:
                return
            steps += 0 if is_on_face else steps // 2
            if not self.P.has_faces:
                if last <= violation <= NEARLY_ROUNDING:
                    return
                last = violation
                continue
            is_stale = self.is_curved and (violation > FAST * last or (last == math.inf and not is_on_face))
            accuracy = FINE_SOLVE if is_on_face and not share else ROUGH_SOLVE
            is_stalled = is_on_face and violation > last / 2  # the face is wrong, and single steps do not mend it
            # Where gradient steps crawl, go from kink to kink as an active-set method does, for about as long.
            for _ in range(1 + min(steps, MOST_STEPS) // STEPS_A_PIVOT):
                if (end := self._newton(c, x, G_x, lam, is_stale, accuracy)) in (kernel.ON_THE_FACE, kernel.STAYED):
                    break
            is_on_face, last = end == kernel.ON_THE_FACE and not is_stalled, violation
        raise Stuck

    def slope(self, x: Array, lam: float) -> float:
        """dP / dlam along the face: -p'H^-1 p for P's gradient p, less what any equalities take back."""
        gradient = self._gradient(0 * x, x, 0 * x, 1.0)
        M = self._inverse_form(x, lam, [gradient, *self._equalities(len(gradient))])
        taken_back = M[0, 1:] @ np.linalg.lstsq(M[1:, 1:], M[0, 1:])[0] if len(M) > 1 else 0.0
        return float(taken_back - M[0, 0])

    def response(self, x: Array, lam: float) -> Array:
        """A H^-1 A': how A x falls as the equalities' multipliers rise."""
        return self._inverse_form(x, lam, self._equalities(len(self._gradient(x, x, x, 0.0))))

    def _equalities(self, dimension: int) -> list[Array]:
        return [along_face(row, self.label, self.sign, dimension) for row in self.G.A]

    def _inverse_form(self, x: Array, lam: float, vectors: list[Array]) -> Array:
        """V H^-1 V' on the face; zero where nothing holds x on it."""
        solved = [self._solve(x, lam, v, self.is_curved and k == 0, FINE_SOLVE) for k, v in enumerate(vectors)]
        return np.array([[0.0 if w is None else v @ w for v in vectors] for w in solved])

    def drift(self, terms: Array, x: Array, lam: float) -> Array | None:
        """How far rounding may have moved x, where c has these `terms`; None if nothing holds it on its face."""
        errors = EPS * noise(len(x)) * (terms + self.G.lengths * (self.G.lengths @ np.abs(x)))
        on_face = self._gradient(errors, x, 0 * x, 0.0)
        if not len(on_face):
            return 0 * x
        moved = self._solve(x, lam, on_face, False, ROUGH_SOLVE)
        return None if moved is None else (self.label >= 0) * moved[self.label]

    def _newton(self, c: Array, x: Array, G_x: Array, lam: float, is_stale: bool, accuracy: float) -> int:
        """One Newton step on the face of x. Says where it ended."""
        gradient = self._gradient(c, x, G_x, lam)
        if (step := self._solve(x, lam, gradient, is_stale, accuracy)) is None:
            return kernel.STAYED
        return kernel.move_on_face(self.G, c, x, G_x, lam, self.P, self.label, self.sign, step)

    def _gradient(self, c: Array, x: Array, G_x: Array, lam: float) -> Array:
        """Along the face of x, which becomes the current one."""
        gradient = np.zeros(len(x))
        return gradient[: kernel.gradient_on_face(c, x, G_x, lam, self.P, self.label, self.sign, gradient)]

    def _solve(self, x: Array, lam: float, right: Array, is_stale: bool, accuracy: float) -> Array | None:
        """(the Hessian on the face)^-1 right"""
        if not len(right) or not (self.is_curved or self.G.may_have_rank(len(right))):
            return None
        if not self.G.is_worth_factoring(len(right)):
            most = min(3 * len(right) + 20, 1 + int(MOST_WORK / self.work))
            face, solution = (self.P, self.label, self.sign), right.copy()
            return solution if kernel.conjugate_gradients(self.G, x, lam, *face, solution, accuracy, most) else None
        if (key := self.label.tobytes() + self.sign.tobytes()) != self.factored_face or is_stale:
            self.inverse = self.G.inverse(self.P, x, lam, self.label, self.sign, len(right))
            self.factored_face = key if self.inverse else b""
        return self.inverse and self.inverse(right)
