"""A problem at one strength, stated as cone programs that are well scaled near one point."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from convexreg.cones import newton as refine
from convexreg.cones.canonical import canonical
from convexreg.cones.program import Block, Point, Program, stack
from convexreg.inputs import Array
from convexreg.problem.problem import Problem
from convexreg.problem.records import Strength
from convexreg.routes.conic import loss_blocks
from convexreg.trees import expressions


def pattern(size: Array) -> Array:
    """A point with entries of the given sizes, at which no penalty is likely to be special."""
    wave = np.cos(2.4 * np.arange(len(size)))
    return size * (wave + np.sign(wave)) / 2


def sizes(problem: Problem, cap: float = math.inf, coef: Array | None = None) -> Array:
    """Sizes for (beta, level): what the data suggest, but at most `cap` in the penalty's units."""
    size = loss_blocks.units(problem).size.copy()
    if coef is not None and coef.any():
        cap = np.abs(coef * problem.scale).max()
    size[:-1] = np.minimum(size[:-1], cap / problem.scale)
    if coef is not None:
        size[:-1] = np.maximum(size[:-1], np.abs(coef))
    return np.exp2(np.round(np.log2(size)))


def compiled(problem: Problem, part: str, *points: Array) -> Block:
    """The "penalty", the "ball" or the "constraints" as a block that is balanced near `points`."""
    beta, P, constraints = problem.trees
    if part == "constraints":
        roots = [side for constraint in constraints for side in constraint.args]
    else:
        roots = [P]
    if (part, "curved") not in problem.cache:  # a quadratic objective needs no cones
        curved = any(expressions.curved_atoms(root, pattern(np.ones(beta.size))) for root in roots)
        problem.cache[part, "curved"] = curved and not (part == "penalty" and P.is_qpwa())
    atoms: dict[int, tuple[float, float]] = {}
    for root in roots if problem.cache[part, "curved"] else []:
        atoms |= expressions.curved_atoms(root, *points)
    for known, block in problem.cache.get(part, []):
        if known.keys() == atoms.keys() and all(1 / 6 < known[a][0] / atoms[a][0] < 6 for a in atoms):
            return block
    objective: Any = cp.Constant(0.0)
    if part == "constraints":
        bounded = [c.copy([expressions.balanced(side, atoms) for side in c.args]) for c in constraints]
    elif part == "ball":
        bounded = [expressions.balanced(P, atoms) <= 0]
    else:
        objective, bounded = expressions.balanced(P, atoms), []
    block = canonical(beta, beta.size + 1, objective, bounded)
    problem.cache[part] = [(atoms, block), *problem.cache.get(part, [])[:7]]
    return block


class Lowest(NamedTuple):
    """The least P under the constraints (-inf if there is none), and the block of its minimisers."""

    value: float
    minimisers: Block | None


@dataclass(frozen=True, eq=False)
class Frame:
    """The blocks [penalty, constraints, loss], in that order. lam = inf keeps P at its least."""

    problem: Problem
    strength: Strength
    size: Array
    penalty: Block  # at lam = 1, or at t = 0
    constraints: Block

    @staticmethod
    def near(problem: Problem, strength: Strength, size: Array, coef: Array | None = None) -> Frame:
        points = [pattern(size[:-1])] if coef is None else [coef, pattern(size[:-1])]
        if strength == (False, math.inf):
            penalty = problem.cache["lowest"].minimisers
        elif strength == (False, 0):
            penalty = _domain(problem)
        else:
            penalty = compiled(problem, "ball" if strength.ball else "penalty", *points)
        return Frame(problem, strength, size, penalty, compiled(problem, "constraints", *points))

    def matches(self, other: Frame) -> bool:
        """Whether a point of one frame means the same in the other."""
        return self.penalty is other.penalty and self.constraints is other.constraints

    @property
    def weighted(self) -> Block:
        """The penalty's block at this strength."""
        ball, value = self.strength
        if ball:
            return replace(
                self.penalty, b=self.penalty.b + self.penalty.bounds.times(np.array([value]), len(self.penalty.b))
            )
        return self.penalty * value if 0 < value < math.inf else self.penalty

    def program(self, loss: Block, pull: Array | None = None) -> Program:
        pull = loss_blocks.units(self.problem).pull if pull is None else pull
        return Program.of(stack([self.weighted, self.constraints, loss], len(self.size)), self.size, pull)

    def whole(self) -> Program:
        """The declaration as one cone program."""
        if not self.problem.squared:
            return self.program(loss_blocks.conic(self.problem))
        at = loss_blocks.local(self.problem, np.zeros(len(self.size)))
        return self.program(loss_blocks.quadratic(self.problem, at))

    def lam(self, point: Point) -> float:
        """The ball's dual."""
        if not self.strength.ball:
            return self.strength.value
        return float(self.penalty.bounds.T.times(point.z, 1)[0])

    def proximal_step(self, at: loss_blocks.Local, start: Point | None = None) -> Point:
        """Minimise the linearised loss + penalty + a proximal term. It stays put at an optimum."""
        weights = loss_blocks.curvatures(self.problem, at)
        program = self.program(loss_blocks.proximal(at.point, weights, at.gradient))
        return refine.settle(program, start)


def domain_rules(P: Any) -> list[Any]:
    return [c for c in P.domain if c.variables() and isinstance(c, cp.constraints.Inequality) and c.is_dcp()]


def _domain(problem: Problem) -> Block:
    """At lam = 0 all that is left of the penalty is where it is defined."""
    if "domain" not in problem.cache:
        beta, P, _ = problem.trees
        problem.cache["domain"] = canonical(beta, beta.size + 1, cp.Constant(0.0), domain_rules(P))
    return problem.cache["domain"]


class Witness(NamedTuple):
    frame: Frame
    point: Point
    refined: bool = True
