"""The ends of a path for any penalty: the least P, the unpenalised fit, and the multiplier's range."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.constraints import Equality

from convexreg.cones import backends
from convexreg.cones import newton as refine
from convexreg.cones.canonical import canonical
from convexreg.cones.cones import NONNEG, SOC, ZERO, Cones, joined
from convexreg.cones.program import NOTHING, Block, Entries, Point, Program, stack
from convexreg.errors import CertificationError, InfeasibleError, UnboundedError
from convexreg.inputs import Array
from convexreg.problem.problem import Problem
from convexreg.problem.records import Candidate, Strength
from convexreg.problem.rows import entries
from convexreg.problem.structure import Smooth
from convexreg.routes.conic import loss_blocks, rays
from convexreg.routes.conic.frame import Frame, Lowest, Witness, compiled, domain_rules, pattern, sizes
from convexreg.routes.conic.rays import Ray
from convexreg.trees import expressions, properties

UNIT = Strength(False, 1.0)
SETTLED = 1e-9  # Newton's method ends far below this, or far above it where it has failed


def _minimum(block: Block, *guesses: Array) -> tuple[Point | None, Program]:
    """Minimise a block that has no loss to set its scale. The point is None if it is unbounded."""
    for size in guesses:
        for _ in range(2):
            program = Program.of(block, size, np.zeros(len(size)))
            energy = np.max((np.abs(block.c) + block.Q.terms(program.size, len(block.c))) * program.size)
            program = replace(program, pull=(energy or 1.0) / size)
            answer = backends.solve(program)
            if answer.unbounded:
                return None, program
            point = refine.polished(program, answer.point)
            found = np.abs(point.x[: len(size)])
            if point.error <= 1e-9 and (found <= 1e3 * size).all():
                return point, program
            ran, size = (found > 1e3 * size).any(), np.maximum(size, found)
    return None if ran else point, program


def _guesses(problem: Problem) -> list[Array]:
    natural = sizes(problem)
    return [sizes(problem, (natural[:-1] * problem.scale).min()), natural, np.ones(len(natural))]


def zero_is_feasible(problem: Problem) -> bool:
    values = [(c, expressions.evaluate(c.expr, np.zeros(problem.data.p))) for c in problem.trees.constraints]
    return all(np.all(v == 0 if isinstance(c, Equality) else v <= 0) for c, v in values)


def require_feasible(problem: Problem) -> None:
    """Raise if the least total violation of the constraints is clearly above zero."""
    if "feasible" in problem.cache or zero_is_feasible(problem):
        return
    beta, _, constraints = problem.trees
    misses = [cp.abs(c.expr) if isinstance(c, Equality) else cp.pos(c.expr) for c in constraints]
    total = cp.sum([cp.sum(miss) for miss in misses])
    start = float(expressions.evaluate(total, np.zeros(beta.size)))
    guesses = [np.full(beta.size + 1, size) for size in (start if 0 < start < math.inf else 1.0, 1.0)]
    point, _ = _minimum(canonical(beta, beta.size + 1, total), *guesses)
    if point is not None and point.error <= 1e-9:
        coef = point.x[: beta.size]
        spread = np.full(beta.size, np.abs(coef).max())
        for index, (c, miss) in enumerate(zip(constraints, misses, strict=True)):
            if (expressions.evaluate(miss, coef) > 1e-9 * properties.magnitude(c.expr, coef, spread)).any():
                raise InfeasibleError(
                    f"The constraints cannot all be met: the nearest point breaks constraint "
                    f"{index} by {expressions.evaluate(miss, coef).max():.6g}."
                )
    problem.cache["feasible"] = True


def plainly_zero(problem: Problem) -> bool:
    """Whether the least P is 0, at beta = 0."""
    if "plainly zero" not in problem.cache:
        vanishes = problem.trees.penalty.is_nonneg() and problem.penalty_at(np.zeros(problem.data.p)) == 0
        problem.cache["plainly zero"] = vanishes and zero_is_feasible(problem)
    return problem.cache["plainly zero"]


def lowest(problem: Problem) -> Lowest:
    """The least P under the constraints, and the block that holds beta to its minimisers."""
    if "lowest" not in problem.cache:
        problem.cache["lowest"] = _lowest(problem)
    return problem.cache["lowest"]


def _lowest(problem: Problem) -> Lowest:
    beta, P, rules = problem.trees
    guesses, zero = _guesses(problem), plainly_zero(problem)
    unsettled = CertificationError("The least value of the penalty could not be settled.")
    if not zero and problem.can_fade["penalty"]:
        ray = rays.search(problem, ["penalty"], rules, guesses[0])
        if ray is Ray.FOUND:
            return Lowest(-math.inf, None)
        if ray is Ray.POSSIBLE:
            raise unsettled
    near = pattern(guesses[0][:-1])
    sharp = expressions.sharpened(P) if zero and not P.is_qpwa() else P
    penalty = compiled(problem, "penalty", near) if sharp is P else canonical(beta, beta.size + 1, sharp)
    constraints = compiled(problem, "constraints", near)
    point, program = _minimum(whole := stack([penalty, constraints], beta.size + 1), *guesses)
    if point is None and _falls_along_a_ray(program):
        return Lowest(-math.inf, None)
    if point is None or point.error > SETTLED:
        raise unsettled
    x = np.where(np.abs(point.x) > 1e-14 * program.size, point.x, 0.0)
    value = 0.0 if zero else problem.penalty_at(x[: beta.size])
    if not math.isfinite(value):
        raise unsettled
    s = whole.slack(x)
    s *= whole.cones.shared(np.abs(s) / program.reach) > 1e-9
    held = whole.cones.shared(np.abs(point.z / program.scales(point.x, point.z).z)) > 1e-9
    # The frame states the constraints again, so they are wanted here only for a curved face.
    if not held[len(penalty.b) :][constraints.cones.kind > NONNEG].any():
        whole, x, s, held = penalty, x[: len(penalty.c)], s[: len(penalty.b)], held[: len(penalty.b)]
    x = 0 * x if zero and not whole.b.any() and not s[held].any() else x
    face = whole.on_rays(s, held)
    return Lowest(value, face.pinned(np.append(x, np.ones(len(face.c) - len(x)))))


def least_penalised(problem: Problem, fit: Candidate) -> Candidate:
    """Among the fits with the loss of `fit`, the one of least P."""
    data, shared = problem.data, problem.data.p + 1
    point = np.append(fit.coef, fit.level)
    loss = None if problem.smooth else loss_blocks.conic(problem)
    if loss is not None and loss.cones.polyhedral:
        same = loss.pinned(fit.witness.point.x[np.r_[:shared, shared - len(loss.c) : 0]])
    else:  # the loss is strictly convex, so its minimisers share eta
        X = (data.compressed[0] if problem.squared else data.design).dense() / np.where(data.norms > 0, data.norms, 1)
        _, values, Vt = np.linalg.svd(X, full_matrices=False)
        rows = Vt[values > 1e-13 * values[0]] * data.norms
        if len(rows) == data.p:
            return fit
        A = Entries.dense(rows, np.arange(len(rows)), np.arange(data.p))
        same = Block(np.zeros(shared), A=A, b=rows @ fit.coef, cones=Cones.scalars(ZERO, len(rows)))
    frame = Frame.near(problem, UNIT, sizes(problem, coef=fit.coef), fit.coef)
    best, program = _minimum(stack([frame.penalty, frame.constraints, same], shared), frame.size)
    if best is None:
        return fit
    if best.error > SETTLED:
        raise CertificationError("Which of the unpenalised fits has the least penalty could not be settled.")
    found = np.where(np.abs(best.x) > 1e-14 * program.size, best.x, 0.0)[:shared]
    before = problem.penalty_at(fit.coef)
    if not problem.penalty_at(found[:-1]) < before - 1e-12 * abs(before):
        return fit
    level = found[-1] if loss is not None and loss.cones.polyhedral else point[-1]
    return fit._replace(coef=found[:-1], level=level, witness=None)


class Range(NamedTuple):
    """The valid multipliers, and the subgradients that prove the least of them."""

    low: float
    high: float
    witness: Witness | None


def interval(problem: Problem, coef: Array, level: float, upper: bool = True) -> Range:
    """The range of lam for which (coef, level) solves the penalty form.

    Its ends are rates: the most loss that a unit of P can buy from this point, and the least
    that giving up a unit must cost. Each is a linear problem over the tangent cone.
    """
    shared, here = problem.data.p + 1, np.append(coef, level)
    frame = Frame.near(problem, UNIT, sizes(problem, coef=coef) if coef.any() else _guesses(problem)[0], coef)
    loss = Block(loss_blocks.local(problem, here).gradient) if problem.smooth else loss_blocks.conic(problem)
    # The blocks' own variables at this point, each in the scale of its own objective.
    parts: list[Block] = []
    mixes: list[Any] = []
    own = [here]
    for block in (frame.penalty, frame.constraints, loss):
        x, z = np.zeros(len(block.c)), np.zeros(len(block.b))
        program = Program.of(block, frame.size, np.zeros(shared))
        if len(block.c) > shared:
            energy = np.max((np.abs(block.c) + block.Q.terms(program.size, len(x))) * program.size)
            pinned = replace(program, pull=(energy or 1.0) / frame.size).fixing(here)
            blunt = refine.settle(pinned)
            keen = refine.newton(pinned, blunt, 40, keen=1e-14)  # the weakest term shapes the cone too
            x, z, _ = keen if keen.error <= 1e-9 else blunt
        x = np.where(np.abs(x) > 1e-14 * program.size, x, 0.0)
        x[:shared] = here
        part, mix = _tangent(block, x, z, program.reach)
        parts, own, mixes = [*parts, part], [*own, x[shared:]], [*mixes, mix]
    rate = np.flatnonzero(parts[0].c)
    size, pull = _guesses(problem)[0], loss_blocks.units(problem).pull
    if problem.smooth:  # the gradient is known only to the rounding of its terms
        pull = np.maximum(pull, loss_blocks.term_sizes(problem, loss_blocks.local(problem, here)))
    ends, witness = [], None
    for direction in (1.0, -1.0)[: 1 + upper]:
        reach = np.abs(parts[0].c * Program.of(parts[0], size, pull).size).max() or 1.0
        row = Entries(np.zeros(len(rate), int), rate, parts[0].c[rate])
        bound = Entries(np.zeros(1, int), np.zeros(1, int), np.ones(1))
        A = Entries(*joined([row, parts[0].A._replace(row=parts[0].A.row + 1)]))
        cones = Cones.product([Cones.scalars(NONNEG, 1), parts[0].cones])
        budget = Block(0 * parts[0].c, NOTHING, A, np.append(direction * reach, parts[0].b), cones, 0.0, bound)
        program = Program.of(stack([budget, *parts[1:]], shared), size, pull)
        answer = backends.solve(program)
        point = refine.polished(program, answer.point)
        settled = point.error <= 1e-11 and np.abs(point.x / program.size).max() < 1e10
        if settled:
            ends.append(max(float(point.z[0]), 0.0))
            if direction > 0 and ends[0] > 0:
                proof = Point(np.concatenate(own), point.z[1:] @ sp.block_diag(mixes))
                witness = Witness(replace(frame, strength=Strength(False, ends[0])), proof)
        elif direction > 0 and _descends_for_free(program):
            ends.append(math.inf)
        else:
            raise CertificationError("The range of the multiplier could not be settled.")
    return Range(ends[0], max(ends), witness)


def _descends_for_free(program: Program) -> bool:
    """Whether the loss falls along a direction of unit size that adds nothing to P."""
    block, shared, count = program.block, len(program.pull), len(program.size)
    box = (len(block.b) + np.arange(2 * count), np.tile(np.arange(count), 2), np.repeat([1.0, -1.0], count))
    room = program.size * np.where(np.arange(count) < shared, 1, 100)
    cones = Cones.product([block.cones, Cones.scalars(NONNEG, 2 * count)])
    boxed = replace(block, A=Entries(*joined([block.A, box])), b=np.concatenate([0 * block.b, room, room]), cones=cones)
    point = refine.settle(replace(program, block=boxed, reach=np.concatenate([program.reach, room, room])))
    terms = program.pull @ np.abs(point.x[:shared])  # rounding in the gradient must not pass for a descent
    least = max(1e-10 * (program.pull * room[:shared]).min(), 1e-12 * terms)
    return point.error <= 1e-11 and boxed.objective(point.x) < -least


def _tangent(block: Block, x: Array, z: Array, reach: Array) -> tuple[Block, Any]:
    """The block's gradient at x, over the directions that its constraints allow from there."""
    cones, s = block.cones, block.slack(x) / reach
    apex = cones.shared(np.abs(s)) <= 1e-12
    # A second-order cone's normal at s is s mirrored; for the other cones it is z.
    touches = 2 * s[cones.starts] ** 2 <= (1 + 1e-11) * np.add.reduceat(s * s, cones.starts) if len(s) else s > 0
    mirrored = np.where(cones.opens, s, -s) * touches[cones.number]
    normal = np.where(cones.kind == SOC, mirrored, z * (cones.kind > SOC)) * ~apex
    edge = cones.shared(np.abs(normal)) > 0
    kept = np.flatnonzero(apex | (cones.kind == ZERO))
    faces = int((edge & cones.opens).sum())
    target = np.concatenate([np.arange(len(kept)), len(kept) + np.cumsum(cones.opens[edge]) - 1])
    weights = np.concatenate([np.ones(len(kept)), normal[edge]])
    mix = sp.csr_array((weights, (target, np.append(kept, np.flatnonzero(edge)))), shape=(len(kept) + faces, len(s)))
    A = (mix @ sp.csr_array((block.A.value, (block.A.row, block.A.col)), shape=(len(s), len(x)))).tocoo()
    entries = Entries(A.row.astype(int), A.col.astype(int), A.data).where(A.data != 0)
    shape = Cones.product([cones.take(kept), Cones.scalars(NONNEG, faces)])
    return Block(block.gradient(x), NOTHING, entries, np.zeros(len(shape.kind)), shape), mix


def endless_descent(problem: Problem, strength: Strength, binding: Sequence[Array] | None = None) -> Ray:
    """Whether the objective falls for ever along some ray, under the `binding` entries of each constraint."""
    charged = not strength.ball and 0 < strength.value < math.inf
    if not (problem.can_fade["loss"] or (charged and problem.can_fade["penalty"])):
        return Ray.NONE
    beta, P, constraints = problem.trees
    binding = [np.ones(c.size, bool) for c in constraints] if binding is None else binding
    bounded = strength.ball or strength.value == math.inf
    key = ("ray", charged, bounded, *(mask.tobytes() for mask in binding))
    if key not in problem.cache:
        rules = [P <= 0] if bounded else [] if charged else domain_rules(P)  # a bound's size plays no part
        for constraint, mask in zip(constraints, binding, strict=True):
            if mask.all():
                rules.append(constraint)
            elif mask.any():
                rules.append(entries(constraint.expr, np.flatnonzero(mask), None, beta) <= 0)
        problem.cache[key] = rays.search(problem, ["loss", "penalty"] if charged else ["loss"], rules, sizes(problem))
    return problem.cache[key]


def require_no_endless_descent(problem: Problem, strength: Strength) -> None:
    if endless_descent(problem, strength) is Ray.FOUND:
        raise UnboundedError(
            "The problem is unbounded: the objective falls for ever along a direction that costs no "
            "penalty, as it does where the data are separable. Add a penalty, or raise lam."
        )


def require_bounded(problem: Problem, strength: Strength) -> None:
    """Raise if the objective has no minimum, once a ray that shows this is verified."""
    require_no_endless_descent(problem, strength)
    if not isinstance(problem.loss, Smooth) or not problem.trees.penalty.is_nonneg():
        if _falls_along_a_ray(Frame.near(problem, strength, sizes(problem)).whole()):
            raise UnboundedError("The problem is unbounded: the objective falls without limit.")


def _falls_along_a_ray(program: Program) -> bool:
    """Whether the solver finds a feasible ray along which the objective falls at a steady rate."""
    block, ray = program.block, backends.solve(program)
    if not ray.unbounded:
        return False
    x = ray.point.x / np.abs(ray.point.x / program.size).max()
    flat = np.abs(block.Q.times(x, len(x))) <= 1e-7 * block.Q.terms(program.size, len(x))
    escape = block.cones.project(block.A.times(x, len(block.b)) / program.reach).z
    falls = block.c @ x < -1e-6 * np.abs(block.c) @ np.abs(x)
    return bool(flat.all() and np.abs(escape).max(initial=0) <= 1e-9 and falls)
