"""A norm has the minimisers of its square, so in a ball the square-root loss is least squares."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from convexreg.problem.problem import Problem
from convexreg.problem.solution import UNPENALISED, Solution, Strength, Witness
from convexreg.routes.judge import Answer
from convexreg.terms.general import ConeDual


def accepts(problem: Problem) -> bool:
    return problem.loss_squared is not None


def solve(
    least_squares: Callable[[Problem, Strength], Answer | None],
    problem: Problem,
    strength: Strength,
    start: Solution | None,
) -> Iterator[Solution]:
    twin = problem.loss_squared
    if twin is None or not (strength.ball or strength == UNPENALISED):
        return
    if (answer := least_squares(twin, strength)) is None or not answer.ok:
        return
    # By the chain rule, every multiplier of the square is 2 sqrt(RSS) times the norm's.
    found, residual = answer.solution, np.sqrt(twin.loss_at(answer.solution.coef, 0.0))
    factor = 1 / (2 * residual) if residual else 0.0
    loss, penalty, constraints = (tuple(_times(factor, dual) for dual in duals) for duals in found.witness[:3])
    if loss and loss[0] is not None:  # the twin's residual is weighted, and has the other sign if this one's has
        (term,) = problem.loss.terms
        loss = (loss[0] * np.sign(term.argument.A.data) * term.function.weights[0],)
    witness = Witness(loss, penalty, constraints)
    yield found._replace(level=twin.origin.value, lam=factor * found.lam, witness=witness, doubtful=False)


def _times(factor: float, dual: Any) -> Any:
    if isinstance(dual, ConeDual):
        return dual._replace(z=factor * dual.z)
    return None if dual is None else factor * dual
