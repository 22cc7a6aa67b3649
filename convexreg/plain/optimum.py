"""The certified optimum of a plain problem, or the verified reason why it has none."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from convexreg.certify.certificate import Certificate, Residual, Verdict
from convexreg.certify.policy import STALLED, WITH_CURVED_CONES, Policy
from convexreg.cones import backends, newton
from convexreg.cones.program import Block, Program
from convexreg.errors import CertificationError, InfeasibleError, UnboundedError
from convexreg.inputs import Array
from convexreg.plain.reading import AS_STATED
from convexreg.plain.scales import Scales
from convexreg.problem.problem import Problem
from convexreg.problem.solution import Solution
from convexreg.rounding import TINY
from convexreg.routes.conic import least, rays, subspace
from convexreg.routes.conic.frame import Frame
from convexreg.routes.conic.route import RESTATEMENTS, inside_domain
from convexreg.routes.judge import Answer, judge
from convexreg.terms.constraints import LinearConstraint
from convexreg.terms.term import Point

POLICY = WITH_CURVED_CONES  # one standard, whichever cones the problem has
OTHER_SIZES = (1e3, 1e-3, 1e6, 1e-6)  # times the guess, where that leads nowhere


def frame_at(problem: Problem, size: Array, point: Array | None = None) -> Frame:
    return Frame.near(problem, AS_STATED, np.exp2(np.round(np.log2(np.append(size, problem.spread)))), point)


def program_of(frame: Frame) -> Program:
    return frame.program(Block(np.zeros(len(frame.size))))


def verdict(scales: Scales, solution: Solution, policy: Policy) -> Answer:
    size = scales.at(solution.coef, policy.kkt)
    answer = judge(scales.sized(size, solution.coef), AS_STATED, solution, policy)
    found, x = answer.certificate, Point(solution.coef, np.abs(solution.coef), size)
    if not answer.ok:
        return answer
    multipliers = [np.ravel(bound.multiplier) for bound in found.constraints]
    slackness = Residual(idle_force(scales.problem, multipliers, x, found, policy), policy.kkt)
    if slackness.ok:
        return answer
    return answer._replace(certificate=replace(found, verdict=Verdict.inconclusive, slackness=slackness))


def idle_force(problem: Problem, multipliers: list[Any], x: Point, found: Certificate, policy: Policy) -> float:
    """The net force of the linear inequalities' multipliers that should be 0, as a share of each entry's own terms.

    Those are the negative ones and the ones with slack. The costs of two entries may be 1e13 apart.
    """
    force = np.zeros(len(x.value))
    for rule, multiplier in zip(problem.constraints, multipliers, strict=True):
        if isinstance(rule, LinearConstraint) and not rule.equality and multiplier is not None:
            slack, scale = rule.slack(x)
            force += rule.argument.adjoint(multiplier * ((multiplier < 0) | (slack > policy.kkt * scale)))
    return float((np.abs(force) / (found.balance.size + TINY)).max())


@np.errstate(all="ignore")
def optimum(scales: Scales) -> Answer:
    guess, failures = scales.guess(), list[Answer]()
    for size in (guess, np.ones(len(guess)), *(factor * guess for factor in OTHER_SIZES)):
        answers = [verdict(scales, solution, POLICY) for solution in _solutions(scales, size)]
        if certified := [answer for answer in answers if answer.ok]:
            return certified[-1]  # the best scaled
        failures += answers
        _require_optimum(scales, size)
        for failure in answers[::-1]:
            if (stalled := verdict(scales, failure.solution, STALLED)).ok:
                return stalled
    best = min(failures, key=lambda answer: np.nan_to_num(answer.certificate.worst, nan=np.inf), default=None)
    advice = "If a constraint has no interior, write it with ==."
    raise CertificationError(
        f"No answer to this problem could be certified. {advice}\n\n{best.certificate if best else ''}"
    )


def _solutions(scales: Scales, size: Array) -> Iterator[Solution]:
    """Solve, and state the problem anew at the scale of the answer, until that scale stands."""
    frame, start = frame_at(scales.sized(size), size), None
    for _ in range(RESTATEMENTS):
        point = newton.solve(program_of(frame), start)
        if not np.isfinite(point.x).all():
            return
        x = inside_domain(frame.problem, subspace.rounded(point.x[: len(size)], frame.size[:-1]))
        yield Solution(x, 0.0, 1.0, frame.witness(point, whole=True), "CLARABEL, refined")
        size, solved = scales.at(x, POLICY.kkt), frame
        frame = frame_at(scales.sized(size, x), size, x)
        start = point if frame.matches(solved) else None
        if start is not None and (frame.size == solved.size).all():
            return


def _require_optimum(scales: Scales, size: Array) -> None:
    frame = frame_at(scales.sized(size), size)
    program = program_of(frame)
    constraints = Program.unforced(frame.constraints.block, frame.size)
    if rays.is_infeasible(constraints):
        raise InfeasibleError("The constraints cannot all be met: a combination of them was found that nothing meets.")
    falls = rays.falls_steadily(program) or rays.endless_descent(frame.problem, AS_STATED) is rays.Ray.FOUND
    if falls and _is_feasible(replace(program, block=program.block * 0.0)):
        raise UnboundedError("The problem is unbounded: its objective improves for ever along a feasible ray.")


def _is_feasible(program: Program) -> bool:
    return newton.polished(program, backends.solve(program).point).error <= least.SOLVED
