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
from convexreg.rounding import DEPENDENT, TINY, numerical_rank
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
NO_LEAST_VALUE = "The least value of the penalty could not be found."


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
        P = problem.penalty
        is_least_at_zero = P is not None and P.is_nonneg and problem.penalty_at(np.zeros(problem.data.p)) == 0
        problem.cache["vanishes"] = is_least_at_zero and problem.allows_zero
    return problem.cache["vanishes"]


def lowest(problem: Problem) -> Lowest:
    if "lowest" not in problem.cache:
        zeros = problem.penalty.zeros if problem.penalty and vanishes(problem) else None
        problem.cache["lowest"] = _lowest(problem) if zeros is None else Lowest(0.0, zeros)
    return problem.cache["lowest"]


def _lowest(problem: Problem) -> Lowest:
    (beta, P, rules), is_zero, size = problem.trees, vanishes(problem), even_sizes(problem)
    if not is_zero and properties.can_fade(P, beta.size):
        ray = rays.search(problem, ["penalty"], rules, size)
        if ray is Ray.FOUND:
            return Lowest(-math.inf)
        if ray is Ray.POSSIBLE:
            raise CertificationError(NO_LEAST_VALUE)
    frame = Frame.near(problem, UNIT, size)
    penalty = frame.penalty.block
    if is_zero and not P.is_qpwa() and (sharp := expressions.sharpened(P)) is not P:
        penalty = canonical(beta, beta.size + 1, sharp)
    whole = stack([penalty, frame.constraints.block], len(size))
    point, program = minimum(whole, size, sizes(problem), np.ones(len(size)))
    if point is None and rays.falls_steadily(program):
        return Lowest(-math.inf)
    if point is None or point.error > SOLVED:
        raise CertificationError(NO_LEAST_VALUE)
    value = 0.0 if is_zero else problem.penalty_at(cleaned(point.x, program)[: beta.size])
    if not math.isfinite(value):
        raise CertificationError(NO_LEAST_VALUE)
    return Lowest(value, (ConeSet(_minimisers(program, point, penalty, is_zero)),))


def _minimisers(program: Program, point: Point, penalty: Block, is_zero: bool) -> Block:
    """The optimal face of a program that begins with the block `penalty`."""
    block, x = program.block, cleaned(point.x, program)
    s, pressed = _slack_and_pressure(program, x, point)
    rows = len(penalty.b)
    if not (pressed & (block.cones.kind > NONNEG))[rows:].any():  # flat constraints are stated again anyway
        block, x, s, pressed = penalty, x[: len(penalty.c)], s[:rows], pressed[:rows]
    if is_zero and not block.b.any() and not s[pressed].any():  # the face is a cone, so take its apex
        x = 0 * x
    face = block.on_rays(s, pressed)
    return face.pinned(np.append(x, np.ones(len(face.c) - len(x))))


def _slack_and_pressure(program: Program, x: Array, point: Point) -> tuple[Array, Array]:
    """The slack with its rounding removed, and a mask of the cones that have a multiplier."""
    block = program.block
    s = block.slack(x)
    s *= block.cones.shared(np.abs(s) / program.row_size) > SOLVED
    return s, block.cones.shared(np.abs(point.z / program.scales(point.x, point.z).z)) > SOLVED


def least_penalised(problem: Problem, fit: Solution) -> Solution | None:
    """Among the fits with the loss of `fit`, the one of least P; None if that cannot be found.

    They all share its dual variables.
    """
    if (optimal_set := _optimal_set(problem, fit)) is None:
        return fit
    p = problem.data.p

    def least_near(coef: Array, *other_sizes: Array) -> tuple[Point | None, Program]:
        frame = Frame.near(problem, UNIT, sizes(problem, coef=coef), coef)
        return minimum(stack([frame.penalty.block, *optimal_set], p + 1), frame.size, *other_sizes)

    best, program = least_near(fit.coef, sizes(problem), even_sizes(problem))
    if best is None:  # P may have no least value there, and then any fit will do
        return fit if rays.falls_steadily(program) or properties.can_fade(problem.trees.penalty, p) else None
    if best.error > SOLVED:
        return None
    x = cleaned(best.x, program)
    if 0 < np.abs(x[:p]).max() < np.abs(fit.coef).max() / RAN_AWAY:  # it was found at far too coarse a scale
        best, program = least_near(x[:p])
        if best is not None and best.error <= SOLVED:
            x = cleaned(best.x, program)
    before = problem.penalty_at(fit.coef)
    if math.isfinite(before) and not problem.penalty_at(x[:p]) < before - GAINS * abs(before):
        return fit
    level = fit.level if _has_one_fit(problem, fit) else x[p]
    return fit._replace(coef=x[:p], level=level, error=None, state=None)


def _optimal_set(problem: Problem, fit: Solution) -> list[Block] | None:
    """Blocks that leave just the feasible points with as low a loss as `fit`; None if there is no other."""
    here = np.append(fit.coef, fit.level)
    same = _same_loss(problem, fit.coef) if _has_one_fit(problem, fit) else None
    if same is not None and len(same.b) == problem.data.p:
        return None
    if not isinstance(fit.state, State):
        rules = Frame.near(problem, UNIT, sizes(problem, coef=fit.coef), fit.coef).constraints.block
        return None if same is None else [rules, same]
    frame, point = fit.state
    force = loss_blocks.units(frame.problem).force
    _, (own, z), (own_of_loss, z_of_loss) = frame.parts(point)
    rules = _pressed_face(Program.of(frame.constraints.block, frame.size, force), np.concatenate([here, own]), z)
    if same is not None:
        return [rules, same]
    loss = Program.of(loss_blocks.conic(problem), frame.size, force)
    return [rules, _pressed_face(loss, np.concatenate([here, own_of_loss]), z_of_loss)]


def _has_one_fit(problem: Problem, fit: Solution) -> bool:
    """Whether the loss rises with any change in eta: it is curved in every row, or every row is on its kink."""
    if problem.loss.is_strictly_convex or problem.loss.is_coupled or _passes_through_every_row(problem, fit):
        return True
    if not problem.loss.acts_entry_by_entry:
        return False
    eta, nudge = problem.eta(fit.coef, fit.level), SOLVED * problem.spread
    return all(problem.loss.derivatives(eta + step)[1].all() for step in (-nudge, nudge))


def _passes_through_every_row(problem: Problem, fit: Solution) -> bool:
    rules, eta = problem.loss.zeros if problem.loss.is_nonneg else None, problem.eta(fit.coef, fit.level)
    if not rules or len(rules) > 1 or not rules[0].equality or not rules[0].argument.is_selection:
        return False
    misses = rules[0].argument.preimage(np.ones(len(eta))) * rules[0].value(eta)
    return len(misses) == len(eta) and bool(np.abs(misses).max() <= SOLVED * problem.spread)


def _same_loss(problem: Problem, coef: Array) -> Block:
    data = problem.data
    X = (data.compressed[0] if problem.squared else data.design).dense()
    if problem.loss.is_coupled:  # a log-sum-exp is flat along the shifts that its Hessian ignores, at 0 as anywhere
        Z = X / np.sqrt(data.observed[1])[:, None] / data.lengths
        values, vectors = np.linalg.eigh(problem.loss.hessian(np.zeros(len(Z)), Z))
        X = vectors.T[values > DEPENDENT * values[-1]] * data.lengths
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
