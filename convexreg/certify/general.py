"""KKT conditions for any declaration.

A subgradient of P is a dual solution of the cones that define P. The check takes one from the
candidate's witness, or finds the best one by a proximal step, and then verifies it against the
data. The values of P and of the constraints come from the declaration itself.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
from cvxpy.constraints import Equality

from convexreg.certify import descent
from convexreg.certify.certificate import LOOSE, SWAMPED, TOLERANCE, Balance, Bound, Certificate, Residual
from convexreg.certify.descent import GAP, ROUNDING
from convexreg.cones import newton as refine
from convexreg.cones.cones import NONNEG, SOC
from convexreg.cones.program import Block, Point, Residuals, Scales, stack
from convexreg.inputs import Array
from convexreg.problem.problem import Problem
from convexreg.problem.records import Candidate, Strength
from convexreg.problem.structure import Smooth
from convexreg.routes.conic import limits, loss_blocks
from convexreg.routes.conic.frame import Frame, sizes
from convexreg.routes.conic.rays import Ray
from convexreg.trees import expressions, properties

TINY = 1e-300
FAINT = 1e-5  # a term that pulls with less than this share of the others may be fading along a ray


def certify(problem: Problem, candidate: Candidate, strength: Strength) -> Certificate:
    coef, witness, p = candidate.coef, candidate.witness, problem.data.p
    here, size = np.append(coef, candidate.level), sizes(problem, coef=coef)
    if witness is not None:
        stated = witness.frame.strength
    else:
        stated = strength if candidate.lam is None or not strength.ball else Strength(False, candidate.lam)
    if stated == (False, math.inf):
        limits.lowest(problem)
    frame = Frame.near(problem, stated, size, coef)

    if problem.smooth:
        at = loss_blocks.local(problem, here)
        loss, pull = Block(at.gradient), loss_blocks.term_sizes(problem, at)
    else:
        loss, pull = loss_blocks.conic(problem), loss_blocks.units(problem).pull
    program = frame.program(loss, pull)
    block = program.block

    def measured(found: Point) -> tuple[Array, Array, Scales, Residuals]:
        x, z = np.concatenate([here, found.x[p + 1 : len(block.c)]]), found.z[: len(block.b)]
        scales = program.scales(x, z)
        return x, z, scales, program.residuals(x, z, scales)

    def nearest(start: Point | None) -> Point:
        if problem.smooth:
            return frame.proximal_step(at, start)
        nearby = loss_blocks.proximal(here, pull / loss_blocks.units(problem).size)
        return refine.settle(replace(program, block=stack([block, nearby], p + 1)), start)

    found = witness.point if witness is not None and frame.matches(witness.frame) else nearest(None)
    x, z, scales, F = measured(found)
    if TOLERANCE / 2 < F.largest < 1e-9 and (witness is None or witness.refined):
        other = nearest(Point(x, z))  # the witness may have been settled at another scale
        if measured(other)[3].largest < F.largest:
            found, (x, z, scales, F) = other, measured(other)
    tolerance = TOLERANCE if block.cones.kind.max(initial=0) <= SOC else LOOSE
    lam = frame.lam(found) if strength.ball else strength.value

    forces, row, column = [], 0, p + 1
    for part in (frame.weighted, frame.constraints, loss):
        own, rows = (np.r_[: p + 1, column : column + len(part.c) - p - 1], slice(row, row + len(part.b)))
        forces.append((part.gradient(x[own]) + part.A.T.times(z[rows], len(own)))[:p])
        row, column = rows.stop, column + len(part.c) - p - 1
    count = sum(c.size for c in problem.trees.constraints)
    bounds = _bounds(problem, coef, frame.constraints.bounds.T.times(z[len(frame.penalty.b) :], count))

    # Each inequality's slack and multiplier, as shares of their natural sizes.
    P, energy = problem.trees.penalty, float((scales.column * scales.x)[: p + 1].max())
    value, shares, outside, binding, slack_ball = problem.penalty_at(coef), [], [], [], False
    scale: Any
    if strength.ball or lam == math.inf:
        t = strength.value if strength.ball else limits.lowest(problem).value
        scale = float(properties.magnitude(P, coef, size[:p])) + TINY
        slack_ball = t - value > tolerance * scale
        if slack_ball and lam * scale <= 1e-3 * tolerance * energy:
            lam = 0.0  # a slack ball's dual is zero but for rounding
        shares.append(((t - value) / scale, lam * scale / energy))
    for constraint, bound in zip(problem.trees.constraints, bounds, strict=True):
        scale = properties.magnitude(constraint.expr, coef, size[:p]) + TINY
        scale = scale + sum(np.abs(expressions.evaluate(side, coef)) for side in constraint.args)
        if isinstance(constraint, Equality):
            outside.append(np.abs(bound.slack / scale))
            binding.append(np.ones(constraint.size, bool))
        else:
            binding.append(np.ravel(bound.slack <= tolerance * scale))
            shares.append((bound.slack / scale, bound.multiplier * scale / energy))
    outside += [-room for room, _ in shares] + [0.0 if math.isfinite(value) or stated == (False, 0) else math.inf]

    # The gap: complementarity, and any difference between the cones' objective and the true one.
    charge = lam * value if 0 < lam < math.inf else 0.0
    loss_value = problem.loss_at(coef, candidate.level)
    stated_value = (0.0 if stated.ball else charge) + (at.gradient @ here if problem.smooth else loss_value)
    s, objective = block.slack(x), abs(loss_value) + abs(charge)
    rounding = ROUNDING * (np.abs(z) @ (block.A.terms(x, len(z)) + np.abs(block.b)) + abs(block.offset))
    rounding += ROUNDING * (np.abs(block.c) + block.Q.terms(x, len(x))) @ np.abs(x)
    complementarity = max(abs(stated_value - block.objective(x)) + abs(s @ z) - rounding, 0.0)

    units = loss_blocks.units(problem)
    natural = units.pull[-1] * units.size[-1]
    objective += (ROUNDING * natural + descent.blur(problem.data.norms, coef) ** 2 * problem.squared) / GAP
    residual = F.stationarity * scales.column
    gap = complementarity + np.abs(residual[p:]) @ np.abs(x[p:])
    if problem.smooth:
        gap += descent.bound(problem.data.design, at.curvature, residual[:p], size[:p], GAP * objective / 4)
    else:
        # A loss with kinks has no curvature to absorb the rounding of the multipliers.
        gap += max(np.abs(residual[:p]) @ size[:p] - min(rounding, 1e3 * GAP * objective), 0.0)
    terms = pull[:p] if problem.squared else natural * np.abs(coef) / units.size[:p] ** 2 * (problem.data.norms > 0)

    touched = np.zeros(len(x))
    np.maximum.at(touched, block.A.col, np.abs(F.cone)[block.A.row])
    outward = block.cones.project(z / scales.z).z - z / scales.z
    certificate = Certificate(
        Residual(F.largest, tolerance),
        Residual(_largest(outside), tolerance),
        Residual(_largest([np.abs(outward)]), tolerance),
        Residual(_largest([np.minimum(room, push) for room, push in shares]), tolerance),
        Residual(gap / objective, GAP),
        lam,
        coef,
        Balance(
            forces[2],
            forces[0],
            forces[1],
            scales.column[:p],
            np.maximum(np.abs(F.stationarity), touched / 2)[:p],
            _slopes(frame.weighted, z)[:p],
        ),
        bounds,
        problem.data.labels,
        candidate.error,
        float(abs(F.stationarity[p])),
        candidate.error is None and bool(terms @ np.abs(coef) > SWAMPED * (natural + abs(loss_value))),
    )
    faint = np.abs(z / scales.z)[(block.cones.kind > NONNEG) & (np.bincount(block.A.row, minlength=len(z)) > 0)]
    fading = (faint < FAINT).any() or (isinstance(problem.loss, Smooth) and _has_faint_rows(problem, at))
    if certificate.ok and fading:
        # A point that is optimal is also optimal without the parts that exert no force on it.
        free = slack_ball or lam == 0 or not (strength.ball or forces[0].any())
        ray = limits.endless_descent(problem, Strength(False, 0.0) if free else strength, binding)
        return replace(certificate, falling=ray is not Ray.NONE)
    return certificate


def _has_faint_rows(problem: Problem, at: loss_blocks.Local) -> bool:
    curvature = problem.data.observed[1] * at.curvature
    return bool(curvature.min() < FAINT * max(curvature.max(), problem.data.observed[1].max()))


def _slopes(penalty: Block, z: Array) -> Array:
    """|A|'|z| over the penalty's inequalities: for the l1 norm it is lam, at zero and elsewhere."""
    sizes = penalty.cones.shared(np.abs(z[: len(penalty.b)])) * (penalty.cones.kind >= NONNEG)
    return penalty.A.T.terms(sizes, len(penalty.c))


def _largest(parts: list[Any]) -> float:
    return float(np.max([np.max(part, initial=0.0) for part in parts], initial=0.0))


def _bounds(problem: Problem, coef: Array, multipliers: Array) -> tuple[Bound, ...]:
    bounds, first = [], 0
    for index, constraint in enumerate(problem.trees.constraints):
        multiplier = multipliers[first : first + constraint.size].reshape(constraint.shape, order="F")
        slack = 0.0 - expressions.evaluate(constraint.expr, coef)
        bounds.append(Bound(f"constraint {index}", multiplier[()], slack[()]))
        first += constraint.size
    return tuple(bounds)


def best_level(problem: Problem, coef: Array) -> float:
    """The level that minimises the loss for these coefficients."""
    if problem.squared or not problem.data.intercept:
        return 0.0
    here = np.append(coef, 0.0)
    if not problem.smooth:
        frame = Frame(problem, Strength(False, 0.0), sizes(problem, coef=coef), Block(0 * here), Block(0 * here))
        program = frame.program(loss_blocks.conic(problem))
        return float(refine.settle(program.fixing(coef)).x[len(coef)])
    from scipy.optimize import brentq

    (y, w), eta = problem.data.observed, problem.eta(coef, 0.0)
    reach = np.abs(eta).max() + 200

    def slope(level: float) -> float:
        with np.errstate(over="ignore"):
            return float(np.arcsinh(min(w @ problem.loss.derivatives(eta + level, y)[0], 1e300)))  # type: ignore[attr-defined]

    if slope(-reach) * slope(reach) >= 0:  # one class only, so no level is best
        return 0.0
    return float(brentq(slope, -reach, reach, xtol=1e-17, rtol=1e-15, maxiter=500))
