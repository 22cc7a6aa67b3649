"""A few equations A x = b, by the augmented Lagrangian: the loss gains  mu'(A x - b) + |A x - b|^2 / 2."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from convexreg.inputs import Array
from convexreg.problem.problem import Problem
from convexreg.terms.constraints import LinearConstraint

STIFFNESS = 2.0  # the term's curvature, over a column's. More would slow the gradient steps, and less the multipliers
MET = 3e-14  # of the largest entry of x: above what the steps can resolve, and under the checker's tolerance
FIRST_DAMPING = 1e-3  # so that a step is at most a thousand plain ones, until Newton's have proved good
LEAST_DAMPING = 1e-12  # lets equations that repeat one another be solved


def equalities_of(problem: Problem) -> list[LinearConstraint]:
    """Those that tie coefficients together. Any other is a bound."""
    linear = [rule for rule in problem.rules if isinstance(rule, LinearConstraint)]
    return [rule for rule in linear if rule.equality and rule.needs_witness]


class Equalities:
    def __init__(self, problem: Problem, units: Array, curvature: float) -> None:
        """`curvature` is the loss's, along a column of unit length."""
        self.problem, self.rules = problem, equalities_of(problem)
        A = sp.vstack([rule.argument.A for rule in self.rules]).toarray()
        self.factors = (STIFFNESS * curvature) ** 0.5 / np.linalg.norm(A / problem.data.lengths, axis=1)
        self.factors = np.nan_to_num(self.factors * np.count_nonzero(A, axis=1) ** 0.25, posinf=0.0)
        self.A = self.factors[:, None] * A / units
        self.b = -self.factors * np.concatenate([rule.argument.b for rule in self.rules])
        self.mu: Array = np.zeros(len(self.b))
        self.restart()

    def restart(self) -> None:
        self.step: Array = 0 * self.mu
        self.rise: float = 0.0  # of the dual along that step, to first order
        self.damping = FIRST_DAMPING

    def miss(self, columns: Array, x: Array) -> Array:
        return self.A[:, columns] @ x - self.b

    def value(self, columns: Array, x: Array) -> float:
        miss = self.miss(columns, x)
        return float(miss @ (self.mu + miss / 2))

    def gradient(self, columns: Array, x: Array) -> Array:
        """In all of x."""
        return (self.mu + self.miss(columns, x)) @ self.A

    def hold(self, columns: Array, x: Array) -> bool:
        terms = np.abs(self.A[:, columns]) @ np.maximum(np.abs(x), (x != 0) * np.abs(x).max(initial=0)) + np.abs(self.b)
        return bool((np.abs(self.miss(columns, x)) <= MET * terms).all())

    def ascend(self, miss: Array, S: Array) -> None:
        """A damped Newton step on the dual, whose gradient is `miss` and whose Hessian on this face is -S.

        S lies between 0 and I, so with a damping of 1 the step is the plain one, which is always safe.
        """
        if (slope := float(miss @ self.step)) < -self.rise / 2:  # the last step went well past the top
            back = slope / (slope - self.rise)
            self.mu, self.step, self.rise = self.mu - back * self.step, (1 - back) * self.step, (1 - back) * self.rise
            self.damping = min(max(30 * self.damping, FIRST_DAMPING), 1.0)
            return
        self.step = np.linalg.solve(S + self.damping * (np.eye(len(S)) - S), miss)
        self.mu, self.rise = self.mu + self.step, float(miss @ self.step)
        self.damping = max(self.damping / 30, LEAST_DAMPING)

    def multipliers(self) -> tuple[Array | None, ...]:
        """One for each of the problem's rules. A bound's is left to the checker."""
        ends = np.cumsum([len(rule.argument.b) for rule in self.rules])
        found = dict(zip(self.rules, np.split(self.factors * self.mu, ends), strict=False))
        return tuple(found.get(rule) for rule in self.problem.rules)  # type: ignore[call-overload]
