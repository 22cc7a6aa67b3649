"""The range of lam for which a point solves the penalty form, for any declaration.

Its ends are rates: the most loss that a unit of P can buy from this point, and the least that giving
up a unit must cost. Each is a linear problem over the cone of feasible directions.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from convexreg.cones import backends, newton
from convexreg.cones.cones import NONNEG, SOC, ZERO, Cones, joined
from convexreg.cones.program import NOTHING, Block, Entries, Point, Program, stack
from convexreg.errors import CertificationError
from convexreg.inputs import Array
from convexreg.problem.problem import Problem
from convexreg.problem.solution import Strength, Witness
from convexreg.routes.conic import loss_blocks
from convexreg.routes.conic.frame import Frame, even_sizes, sizes
from convexreg.routes.conic.least import SOLVED, UNIT, cleaned

ACCURATE = 1e-11  # for a rate to be believed
UNBOUNDED = 1e10  # a direction this many times its size has run away
AT_APEX = 1e-12  # a slack under this share of its terms is zero
WEAKEST = 1e-14  # a term with this share of the objective still shapes the cone
CLEAR_FALL = 1e-10  # of the most delicate coefficient's worth
GRADIENT_ERROR = 1e-12  # ten times what a certified gradient may be off by, as a share of its terms


class Rate(NamedTuple):
    value: float
    witness: Witness | None = None  # shows that a finite rate is a valid multiplier


class Directions:
    """The penalty, the constraints and the loss, each linearised over its tangent cone at a point."""

    def __init__(self, problem: Problem, coef: Array, level: float) -> None:
        here, self.size = np.append(coef, level), even_sizes(problem)
        self.frame = Frame.near(problem, UNIT, sizes(problem, coef=coef) if coef.any() else self.size, coef)
        self.force = loss_blocks.units(problem).force
        if problem.smooth:
            at = loss_blocks.local(problem, here)
            loss, self.force = Block(at.gradient), np.maximum(self.force, loss_blocks.gradient_terms(problem, at))
        else:
            loss = loss_blocks.conic(problem)
        blocks = (self.frame.penalty.block, self.frame.constraints.block, loss)
        self.parts, own, self.mixes = zip(*(_tangent(block, here, self.frame.size) for block in blocks), strict=True)
        self.x = np.concatenate([here, *own])

    def least(self) -> Rate:
        """The least valid multiplier; inf if the loss can fall at no first-order cost in P."""
        program = self._program(1.0)
        if (rate := self._rate(program)) is not None:
            return rate
        if _descends_for_free(program):
            return Rate(math.inf)
        raise CertificationError("The least multiplier could not be found.")

    def greatest(self) -> Rate:
        """The greatest valid multiplier, at a point from which P can fall."""
        if (rate := self._rate(self._program(-1.0))) is None:
            raise CertificationError("The greatest multiplier could not be found.")
        return rate

    def _program(self, way: float) -> Program:
        """The least change in the loss when P changes by at most one unit, up or down."""
        penalty = self.parts[0]
        unit = np.abs(penalty.c * Program.of(penalty, self.size, self.force).size).max() or 1.0
        return Program.of(stack([penalty.at_most(way * unit), *self.parts[1:]], len(self.size)), self.size, self.force)

    def _rate(self, program: Program) -> Rate | None:
        answer = backends.solve(program)
        point = newton.polished(program, answer.point)
        if point.error > newton.AT_ROUNDING and not answer.unbounded:
            point = min(point, newton.solve(program), key=lambda found: found.error)
        if point.error > ACCURATE or np.abs(point.x / program.size).max() > UNBOUNDED:
            return None
        budget = len(self.parts[0].b)
        lam, z = max(float(point.z[budget]), 0.0), np.delete(point.z, budget) @ sp.block_diag(self.mixes)
        return Rate(lam, replace(self.frame, strength=Strength(False, lam)).witness(Point(self.x, z)))


def _descends_for_free(program: Program) -> bool:
    """Whether the loss falls along a direction of unit size that adds nothing to P."""
    block, shared, count = program.block, len(program.force), len(program.size)
    box = (len(block.b) + np.arange(2 * count), np.tile(np.arange(count), 2), np.repeat([1.0, -1.0], count))
    room = program.size * np.where(np.arange(count) < shared, 1, 100)
    cones = Cones.product([block.cones, Cones.scalars(NONNEG, 2 * count)])
    boxed = replace(block, A=Entries(*joined([block.A, box])), b=np.concatenate([0 * block.b, room, room]), cones=cones)
    point = newton.solve(replace(program, block=boxed, row_size=np.concatenate([program.row_size, room, room])))
    noise = GRADIENT_ERROR * program.force @ np.abs(point.x[:shared])
    least_fall = max(CLEAR_FALL * (program.force * room[:shared]).min(), noise)
    return bool(point.error <= ACCURATE and boxed.objective(point.x) < -least_fall)


def _tangent(block: Block, here: Array, size: Array) -> tuple[Block, Array, Any]:
    """The block's gradient at `here`, over the directions that its constraints allow from there.

    Also returns its own variables at that point, and the matrix that made the new rows from the old.
    """
    program = Program.unforced(block, size)
    x, z = _own_variables(program, here)
    cones, s = block.cones, block.slack(x) / program.row_size
    apex = cones.shared(np.abs(s)) <= AT_APEX
    # A second-order cone's normal at s is s mirrored; for the other cones it is z.
    squares = np.bincount(cones.number, s * s, len(cones.starts))
    touches = 2 * s[cones.starts] ** 2 <= (1 + 10 * AT_APEX) * squares
    mirrored = np.where(cones.opens, s, -s) * touches[cones.number]
    normal = np.where(cones.kind == SOC, mirrored, z * (cones.kind > SOC)) * ~apex
    # A cone at its apex stays whole, and one on its boundary becomes a half-space.
    kept, edge = np.flatnonzero(apex | (cones.kind == ZERO)), cones.shared(np.abs(normal)) > 0
    faces = int((edge & cones.opens).sum())
    target = np.concatenate([np.arange(len(kept)), len(kept) + np.cumsum(cones.opens[edge]) - 1])
    weights = np.concatenate([np.ones(len(kept)), normal[edge]])
    mix = sp.csr_array((weights, (target, np.append(kept, np.flatnonzero(edge)))), shape=(len(kept) + faces, len(s)))
    A = (mix @ block.A.matrix(len(s), len(x))).tocoo()
    entries = Entries(A.row.astype(int), A.col.astype(int), A.data).where(A.data != 0)
    shape = Cones.product([cones.take(kept), Cones.scalars(NONNEG, faces)])
    return Block(block.gradient(x), NOTHING, entries, np.zeros(len(shape.kind)), shape), x[len(here) :], mix


def _own_variables(program: Program, here: Array) -> tuple[Array, Array]:
    """The block's variables and multipliers, with the shared ones held `here`."""
    x, z = np.zeros(len(program.size)), np.zeros(len(program.row_size))
    if len(x) > len(here):
        fixed = program.fixing(here)
        rough = newton.solve(fixed)
        fine = newton.refine(fixed, rough, 40, weakest=WEAKEST)
        x, z = (fine if fine.error <= SOLVED else rough)[:2]
    return np.concatenate([here, cleaned(x, program)[len(here) :]]), z
