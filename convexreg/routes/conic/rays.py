"""Rays along which an objective falls for ever, ever more slowly, so that it has no minimum.

Far along such a ray the gradient passes any tolerance, so no KKT residual can reveal it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from enum import Enum
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.constraints import Inequality
from scipy.sparse.linalg import lsqr

from convexreg.cones import backends, newton
from convexreg.cones.canonical import canonical
from convexreg.cones.cones import EXP, NONNEG, POWER, SOC, ZERO, Cones, joined
from convexreg.cones.program import Block, Entries, Program, stack
from convexreg.inputs import Array
from convexreg.problem.problem import Problem
from convexreg.problem.solution import INFINITE_LAM, Strength
from convexreg.rounding import TINY
from convexreg.routes.conic import loss_blocks
from convexreg.routes.conic.blocks import Compiler
from convexreg.routes.conic.frame import sizes
from convexreg.terms.coupled import Coupled
from convexreg.terms.general import General
from convexreg.terms.groups import Groups
from convexreg.terms.smooth import Exponential
from convexreg.trees import properties
from convexreg.trees.affine import summands
from convexreg.trees.expressions import rebuilt
from convexreg.trees.rows import entries

SOLVED = 1e-12  # a ray counts once it meets its conditions to about rounding
# A solver's own ray is good to about ten digits. It must fall far more steeply than it bends or strays.
STEEP, STRAIGHT, INSIDE = 1e-6, 1e-7, 1e-9
EXACT = 1e-14  # what is left of its linear equations once they are solved: rounding


class Ray(Enum):
    NONE = "none"
    FOUND = "found"  # the objective falls strictly along it
    POSSIBLE = "possible"  # the tree does not tell whether the objective levels off


def fading_parts(problem: Problem) -> set[str]:
    """Which of "loss" and "penalty" might fall for ever toward a bound."""
    if "fading" not in problem.cache:
        parts = {"loss": problem.loss, "penalty": problem.penalty}
        problem.cache["fading"] = {name for name, part in parts.items() if part and any(map(_can_fade, part.terms))}
    return problem.cache["fading"]


def _can_fade(term: Any) -> bool:
    if isinstance(term, General):
        return properties.can_fade(term.tree, term.variable.size)
    if isinstance(term.function, Groups):  # as sqrt(1 + u^2) - u does
        A, b = term.argument.A, term.argument.b
        return A is not None and b is not None and bool(b[np.diff(A.indptr) == 0].any())
    return isinstance(term.function, Exponential | Coupled)


def endless_descent(problem: Problem, strength: Strength, binding: Sequence[Array] | None = None) -> Ray:
    """Whether the objective falls for ever along some ray, under the `binding` entries of each constraint."""
    is_charged = not strength.ball and 0 < strength.value < math.inf
    is_bounded = strength.ball or strength == INFINITE_LAM
    objectives = ["loss", "penalty"] if is_charged else ["loss"]
    if fading_parts(problem).isdisjoint(objectives):
        return Ray.NONE
    key = ("ray", is_charged, is_bounded, tuple(mask.tobytes() for mask in binding or ()))
    if key not in problem.cache:
        P, rules = problem.trees.penalty, _binding(problem, binding)
        if is_bounded:
            rules = [P <= 0, *rules]  # the size of a bound plays no part in its rays
        elif not is_charged:
            rules = [rule for rule in P.domain if isinstance(rule, Inequality) and rule.is_dcp()] + rules
        problem.cache[key] = search(problem, objectives, rules, sizes(problem))
    return problem.cache[key]


def _binding(problem: Problem, masks: Sequence[Array] | None) -> list[Any]:
    beta, _, constraints = problem.trees
    rules = []
    for number, constraint in enumerate(constraints):
        if masks is None or masks[number].all() or not isinstance(constraint, Inequality):
            rules.append(constraint)
        elif masks[number].any():
            rules.append(entries(constraint.expr, np.flatnonzero(masks[number]), None, beta) <= 0)
    return rules


def falls_steadily(program: Program) -> bool:
    """Whether the solver finds a feasible ray along which the objective falls at a constant rate."""
    block, ray = program.block, backends.solve(program)
    if not ray.unbounded:
        return False
    x, A = _without_noise(ray.point.x, program.size), block.A.matrix(len(block.b), len(block.c))
    is_level = np.isin(block.cones.kind, (ZERO, NONNEG)) & (np.abs(A @ x) <= STRAIGHT * (abs(A) @ np.abs(x)))
    level = sp.vstack([block.Q.matrix(len(x), len(x)), A[is_level]], format="csr")
    x = _onto_null_space(level, x)
    terms = block.cones.shared(abs(A) @ np.abs(x)) + TINY
    outside = block.cones.project(A @ x / terms).z
    falls = block.c @ x < -STEEP * np.abs(block.c) @ np.abs(x)
    is_straight = np.abs(level @ x) <= EXACT * (abs(level) @ np.abs(x))
    return bool(is_straight.all() and np.abs(outside).max(initial=0) <= INSIDE and falls)


def is_infeasible(program: Program) -> bool:
    """Whether the solver finds a z in the dual cone with A'z = 0 and b'z < 0. Then z'(b - A x) < 0 for every x."""
    block, z = program.block, _without_noise(backends.solve(program).point.z, 1 / program.row_size)
    A = block.A.matrix(len(block.b), len(block.c))
    z = block.cones.project(_onto_null_space(A.T, z) * program.row_size).z / program.row_size
    # One entry of an exponential or power cone may be far smaller than the others, and still matter.
    sizes = np.where(np.isin(block.cones.kind, (EXP, POWER)), np.abs(z), block.cones.shared(np.abs(z)))
    cancels = np.abs(A.T @ z) <= EXACT * (abs(A.T) @ sizes)
    return bool(cancels.all() and block.b @ z < -STRAIGHT * np.abs(block.b) @ np.abs(z))


def _onto_null_space(M: Any, ray: Array) -> Array:
    """The ray with M ray = 0, by the least change of each entry relative to itself."""
    scaled = sp.diags_array(1 / (abs(M) @ np.abs(ray) + TINY)) @ M @ sp.diags_array(ray)
    if not scaled.nnz or not np.isfinite(scaled.data).all():
        return ray
    share = 1 - lsqr(scaled, scaled @ np.ones(len(ray)), atol=INSIDE, btol=INSIDE)[0]
    return ray * share * (np.abs(share) > STRAIGHT)


def _without_noise(ray: Array, size: Array) -> Array:
    """A ray is then held to its own terms, entry by entry, so that no guess at a size can make it pass."""
    return ray * (np.abs(ray / size) > INSIDE * np.abs(ray / size).max(initial=0))


def search(problem: Problem, objectives: Sequence[str], rules: Sequence[Any], size: Array) -> Ray:
    """Look for a direction that keeps to `rules`, raises none of `objectives` in the long run, and bends one.

    `objectives` names "loss" or "penalty". An analytic convex function that is not affine along a
    line is strictly convex there, so if it never rises it falls strictly.
    """
    p = problem.data.p
    link = loss_blocks.predictor(problem) if "loss" in objectives else Block(np.zeros(p + 1))
    shared = len(link.c)
    direction = cp.Variable(shared)
    beta, eta = direction[:p], direction[p + 1 :][: len(problem.data.target)] if "loss" in objectives else None
    blocks, analytic = [link], True
    for name in objectives:
        if name == "loss" and problem.squared:
            blocks.append(_recession(canonical(direction, shared, cp.Constant(0.0), [eta == 0])))
            continue
        tree, argument = (problem.declared_loss, eta) if name == "loss" else (problem.trees.penalty, beta)
        fading, others, shown = _split(tree, argument)
        blocks.append(_never_rises(canonical(direction, shared, fading), canonical(direction, shared, others), shared))
        analytic = analytic and shown
    moved = [rebuilt(rule, lambda _: beta) for rule in rules]
    blocks.append(_recession(canonical(direction, shared, cp.Constant(0.0), moved)))
    if problem.confines:
        confines = Compiler(problem.confines, p).near([np.ones(p)]).block
        blocks.append(_recession(confines.widened(p, shared - p)))
    bend, solved = _greatest_bend(stack(blocks, shared), size)
    if bend < 0.5:  # it is 0 or 1
        return Ray.NONE
    return Ray.FOUND if analytic and solved else Ray.POSSIBLE


def _split(tree: Any, argument: Any) -> tuple[Any, Any, bool]:
    """The summands that can fade, all the others, and whether the former are analytic.

    Entries of zero weight are left out, since their cones would still bar some directions.
    """
    parts, linear, _ = summands(tree, argument.size)
    fading, others, analytic = [cp.Constant(0.0)], [linear @ argument], True
    for weights, atom in parts:
        used = np.flatnonzero(weights)
        if len(used) == atom.size:
            vector = cp.vec(rebuilt(atom, lambda _: argument), order="C")
        else:
            vector = entries(atom, used, None, argument)
        if properties.can_fade(atom, argument.size):
            fading.append(weights[used] @ vector)
            analytic = analytic and properties.is_analytic(atom, argument.size)
        else:
            others.append(weights[used] @ vector)
    return sum(fading), sum(others), analytic


def _recession(block: Block) -> Block:
    """The directions in which the block's feasible set has no end."""
    cones, A = block.cones, block.A
    # With no constants left, s exp(r / s) <= t at s = 0 says r <= 0 <= t, which is linear.
    firsts = cones.starts[cones.kind[cones.starts] == EXP]
    firsts = firsts[np.bincount(A.row, minlength=len(block.b))[firsts + 1] == 0]
    kind, opens, sign = cones.kind.copy(), cones.opens.copy(), np.ones(len(block.b))
    kind[firsts], kind[firsts + 1], kind[firsts + 2] = NONNEG, ZERO, NONNEG
    opens[firsts + 1] = opens[firsts + 2] = True
    sign[firsts] = -1
    A = A._replace(value=A.value * sign[A.row])
    return replace(block, A=A, b=0 * block.b, cones=Cones(kind, opens, cones.exponent))


def _never_rises(fading: Block, others: Block, shared: int) -> Block:
    """The directions along which the two blocks' sum never rises, with minus the bend as objective.

    The bend adds up how far each curved cone of `fading` moves from its apex.
    """
    cones = fading.cones
    closes = np.append(cones.opens[1:], True)[: len(cones.opens)]
    outward = (cones.kind == SOC) * cones.opens + (cones.kind == POWER) * ~closes
    outward = outward + (cones.kind == EXP) * np.where(cones.opens, -1.0, 1.0)
    both = _recession(stack([fading, others], shared))
    level = both.pinned(np.zeros(len(both.c)))
    return replace(level, c=fading.A.T.times(outward, len(level.c)))


def _greatest_bend(block: Block, size: Array) -> tuple[float, bool]:
    """The greatest bend, as a share of a cap on it, and whether its direction is accurate."""
    used = np.flatnonzero(block.c)
    if not len(used):
        return 0.0, True
    cap = Entries(np.full(len(used), len(block.b)), used, -block.c[used])
    cones = Cones.product([block.cones, Cones.scalars(NONNEG, 1)])
    unit = float(np.abs(block.c) @ Program.of(block, size, 0 * size).size)
    capped = replace(block, A=Entries(*joined([block.A, cap])), b=np.append(block.b, unit), cones=cones)
    point = newton.solve(Program.of(capped, size, unit / size))
    return float(-capped.c @ point.x / unit), point.error <= SOLVED
