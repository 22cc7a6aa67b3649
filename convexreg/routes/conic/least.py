"""Cone problems with no loss in them: the least P, and the least P among the unpenalised fits."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from convexreg.cones import backends, newton
from convexreg.cones.canonical import canonical
from convexreg.cones.cones import NONNEG, ZERO, Cones
from convexreg.cones.program import Block, Entries, Point, Program, stack
from convexreg.errors import CertificationError
from convexreg.inputs import Array
from convexreg.problem.problem import Problem
from convexreg.problem.solution import Solution, Strength
from convexreg.rounding import TINY, numerical_rank
from convexreg.routes.conic import loss_blocks, rays
from convexreg.routes.conic.frame import Frame, State, even_sizes, sizes
from convexreg.routes.conic.rays import Ray
from convexreg.terms.constraints import ConeSet, Constraint
from convexreg.trees import expressions, properties

UNIT = Strength(False, 1.0)
SOLVED = 1e-9  # Newton's method ends far below this, or far above it where it has failed
ZERO_SHARE = 1e-14  # a variable under this share of its size is a zero
RAN_AWAY = 1e3  # a variable this many times its expected size was not scaled well enough
GAINS = 1e-12  # a relative fall in P that is more than rounding


class Lowest(NamedTuple):
    """The least P under the constraints (-inf if there is none), and rules that leave just its minimisers."""

    value: float
    minimisers: tuple[Constraint, ...] = ()


def minimum(block: Block, *guesses: Array) -> tuple[Point | None, Program]:
    """Minimise a block that has no loss to set its scale. The point is None if it runs away."""
    for size in guesses:
        for _ in range(2):
            program = Program.unforced(block, size)
            answer = backends.solve(program)
            if answer.unbounded:
                return None, program
            point = newton.polished(program, answer.point)
            point = point if point.error <= SOLVED else newton.solve(program)
            found = np.abs(point.x[: len(size)])
            ran = (found > RAN_AWAY * size).any()
            if point.error <= SOLVED and not ran:
                return point, program
            size = np.maximum(size, found)
    return None if ran else point, program


def cleaned(x: Array, program: Program) -> Array:
    return np.where(np.abs(x) > ZERO_SHARE * program.size, x, 0.0)


def vanishes(problem: Problem) -> bool:
    """Whether the least P is 0, at beta = 0."""
    if "vanishes" not in problem.cache:
        at_zero = (
            problem.penalty is not None
            and problem.penalty.is_nonneg
            and not problem.penalty_at(np.zeros(problem.data.p))
        )
        problem.cache["vanishes"] = at_zero and problem.allows_zero
    return problem.cache["vanishes"]


def lowest(problem: Problem) -> Lowest:
    if "lowest" not in problem.cache:
        zeros = problem.penalty.zeros if problem.penalty and vanishes(problem) else None
        problem.cache["lowest"] = _lowest(problem) if zeros is None else Lowest(0.0, zeros)
    return problem.cache["lowest"]


def _lowest(problem: Problem) -> Lowest:
    (beta, P, rules), zero, size = problem.trees, vanishes(problem), even_sizes(problem)
    unsettled = CertificationError("The least value of the penalty could not be settled.")
    if not zero and properties.can_fade(P, beta.size):
        ray = rays.search(problem, ["penalty"], rules, size)
        if ray is Ray.FOUND:
            return Lowest(-math.inf)
        if ray is Ray.POSSIBLE:
            raise unsettled
    frame = Frame.near(problem, UNIT, size)
    sharp = expressions.sharpened(P) if zero and not P.is_qpwa() else P
    penalty = frame.penalty.block if sharp is P else canonical(beta, beta.size + 1, sharp)
    constraints = frame.constraints.block
    whole = stack([penalty, constraints], len(size))
    point, program = minimum(whole, size, sizes(problem), np.ones(len(size)))
    if point is None and rays.falls_steadily(program):
        return Lowest(-math.inf)
    if point is None or point.error > SOLVED:
        raise unsettled
    x = cleaned(point.x, program)
    if not math.isfinite(value := 0.0 if zero else problem.penalty_at(x[: beta.size])):
        raise unsettled
    s, pressed = _slack_and_pressure(program, x, point)
    # The constraints are stated again anyway, so they are wanted here only for a curved face.
    if not pressed[len(penalty.b) :][constraints.cones.kind > NONNEG].any():
        whole, x, s, pressed = penalty, x[: len(penalty.c)], s[: len(penalty.b)], pressed[: len(penalty.b)]
    x = 0 * x if zero and not whole.b.any() and not s[pressed].any() else x
    return Lowest(value, (ConeSet(_minimisers(whole, x, s, pressed)),))


def _slack_and_pressure(program: Program, x: Array, point: Point) -> tuple[Array, Array]:
    """The slack with its rounding removed, and a mask of the cones that have a multiplier."""
    block = program.block
    s = block.slack(x)
    s *= block.cones.shared(np.abs(s) / program.row_size) > SOLVED
    return s, block.cones.shared(np.abs(point.z / program.scales(point.x, point.z).z)) > SOLVED


def _minimisers(block: Block, x: Array, s: Array, pressed: Array) -> Block:
    face = block.on_rays(s, pressed)
    return face.pinned(np.append(x, np.ones(len(face.c) - len(x))))


def least_penalised(problem: Problem, fit: Solution) -> Solution | None:
    """Among the fits with the loss of `fit`, the one of least P; None if that cannot be settled.

    They all share its dual variables.
    """
    shared = problem.data.p + 1
    if (same := _optimal_set(problem, fit)) is None:
        return fit
    frame = Frame.near(problem, UNIT, sizes(problem, coef=fit.coef), fit.coef)
    best, program = minimum(
        stack([frame.penalty.block, *same], shared), frame.size, sizes(problem), even_sizes(problem)
    )
    if best is None and (rays.falls_steadily(program) or properties.can_fade(problem.trees.penalty, shared - 1)):
        return fit
    if best is None or best.error > SOLVED:
        return None
    found, before = cleaned(best.x, program), problem.penalty_at(fit.coef)
    coef = found[: shared - 1]
    if np.abs(coef).max() < np.abs(fit.coef).max() / RAN_AWAY and coef.any():  # it was found at far too coarse a scale
        frame = Frame.near(problem, UNIT, sizes(problem, coef=coef), coef)
        best, program = minimum(stack([frame.penalty.block, *same], shared), frame.size)
        found = found if best is None or best.error > SOLVED else cleaned(best.x, program)
    if math.isfinite(before) and not problem.penalty_at(found[: shared - 1]) < before - GAINS * abs(before):
        return fit
    level = fit.level if _is_curved_at(problem, fit) else found[shared - 1]
    return fit._replace(coef=found[: shared - 1], level=level, error=None, state=None)


def _optimal_set(problem: Problem, fit: Solution) -> list[Block] | None:
    """Blocks that leave just the feasible points with as low a loss as `fit`; None if there is no other."""
    here = np.append(fit.coef, fit.level)
    same = _same_loss(problem, fit.coef) if _is_curved_at(problem, fit) else None
    if same is not None and len(same.b) == problem.data.p:
        return None
    if not isinstance(fit.state, State):
        rules = Frame.near(problem, UNIT, sizes(problem, coef=fit.coef), fit.coef).constraints.block
        return None if same is None else [rules, same]
    (frame, point), force = fit.state, loss_blocks.units(problem).force
    _, (own, z), (own_of_loss, z_of_loss) = frame.parts(point)
    rules = _pressed_face(Program.of(frame.constraints.block, frame.size, force), np.concatenate([here, own]), z)
    if same is not None:
        return [rules, same]
    loss = Program.of(loss_blocks.conic(problem), frame.size, force)
    return [rules, _pressed_face(loss, np.concatenate([here, own_of_loss]), z_of_loss)]


def _is_curved_at(problem: Problem, fit: Solution) -> bool:
    """Whether the loss is strictly convex about the fit, as Huber's is where every residual is small."""
    if problem.loss.is_strictly_convex:
        return True
    if not problem.loss.acts_entry_by_entry:
        return False
    eta, nudge = problem.eta(fit.coef, fit.level), SOLVED * problem.spread
    return all(problem.loss.derivatives(eta + step)[1].all() for step in (-nudge, nudge))


def _same_loss(problem: Problem, coef: Array) -> Block:
    """A loss that is curved in every row is as low only where the fit is the same."""
    data = problem.data
    X = (data.compressed[0] if problem.squared else data.design).dense()
    return same_fit(X, coef).widened(data.p, 1)


def same_fit(X: Array, point: Array) -> Block:
    """X x = X point, in orthogonal rows."""
    lengths = np.linalg.norm(X, axis=0)
    _, values, Vt = np.linalg.svd(X / (lengths + TINY), full_matrices=False)
    rows = Vt[: numerical_rank(values)] * lengths
    A = Entries.dense(rows, np.arange(len(rows)), np.arange(len(point)))
    return Block(np.zeros(len(point)), A=A, b=rows @ point, cones=Cones.scalars(ZERO, len(rows)))


def _pressed_face(program: Program, x: Array, z: Array) -> Block:
    """The part of an optimal set that one block of a solved problem defines."""
    x = cleaned(x, program)
    s, pressed = _slack_and_pressure(program, x, Point(x, z))
    face = program.block.on_rays(s, pressed)
    return face.complementary(np.append(x, np.ones(len(face.c) - len(x))), pressed)
