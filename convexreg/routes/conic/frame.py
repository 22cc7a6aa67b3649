"""A problem at one strength, stated as cone programs that are well scaled near one point."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from convexreg.cones import newton
from convexreg.cones.program import Block, Point, Program, stack
from convexreg.inputs import Array
from convexreg.problem.problem import Problem
from convexreg.problem.solution import UNPENALISED, Solution, Strength, Witness
from convexreg.routes.conic import loss_blocks
from convexreg.routes.conic.blocks import Compiled, Compiler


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


def even_sizes(problem: Problem) -> Array:
    """Sizes that are all equal in the penalty's units: those of the longest column."""
    return sizes(problem, (loss_blocks.units(problem).size[:-1] * problem.scale).min())


def compiler(problem: Problem, part: str) -> Compiler:
    """For the "penalty", the "rules" or "nothing", in the variables (beta, level)."""
    if (part, "compiler") not in problem.cache:
        terms = (
            problem.rules if part == "rules" else problem.penalty.terms if part == "penalty" and problem.penalty else ()
        )
        problem.cache[part, "compiler"] = Compiler(terms, problem.data.p, more=1)
    return problem.cache[part, "compiler"]


@dataclass(frozen=True, eq=False)
class Frame:
    """The blocks [penalty, constraints, loss], in that order."""

    problem: Problem
    strength: Strength
    size: Array
    penalty: Compiled  # at lam = 1
    constraints: Compiled

    @staticmethod
    def near(problem: Problem, strength: Strength, size: Array, coef: Array | None = None) -> Frame:
        points = [pattern(size[:-1])] if coef is None else [coef, pattern(size[:-1])]
        penalty = compiler(problem, "nothing" if strength == UNPENALISED else "penalty").near(points, not strength.ball)
        return Frame(problem, strength, size, penalty, compiler(problem, "rules").near(points))

    def matches(self, other: Frame) -> bool:
        """Whether a point of one frame means the same in the other."""
        return self.penalty is other.penalty and self.constraints is other.constraints

    @cached_property
    def weighted(self) -> Block:
        """The penalty's block at this strength."""
        ball, value = self.strength
        if ball and self.problem.penalty is not None:
            return self.penalty.block.at_most(value - self.problem.penalty.constant)
        return self.penalty.block * value

    def program(self, loss: Block, force: Array | None = None) -> Program:
        force = loss_blocks.units(self.problem).force if force is None else force
        return Program.of(stack([self.weighted, self.constraints.block, loss], len(self.size)), self.size, force)

    def whole(self) -> Program:
        """The declaration as one cone program."""
        if not self.problem.squared:
            return self.program(loss_blocks.conic(self.problem))
        at = loss_blocks.local(self.problem, np.zeros(len(self.size)))
        return self.program(loss_blocks.quadratic(self.problem, at))

    def lam(self, point: Point) -> float:
        """The ball's dual."""
        return max(float(point.z[len(self.penalty.block.b)]), 0.0) if self.strength.ball else self.strength.value

    def parts(self, point: Point) -> list[tuple[Array, Array]]:
        """Each block's own variables, and its multipliers."""
        shared, blocks = len(self.size), (self.weighted, self.constraints.block)
        own = np.split(point.x[shared:], np.cumsum([len(block.c) - shared for block in blocks]))
        return list(zip(own, np.split(point.z, np.cumsum([len(block.b) for block in blocks])), strict=True))

    def witness(self, point: Point, whole: bool = False) -> Witness:
        """The way back from the cone multipliers to a dual variable for each term.

        Unless `whole`, those that the checker can find exactly are left to it.
        """
        of_penalty, of_constraints, of_loss = self.parts(point)
        penalty = self.penalty.duals(*of_penalty, self.lam(point))
        loss = () if self.problem.smooth else loss_blocks.duals(self.problem, *of_loss)
        if (P := self.problem.penalty) is not None and not whole:
            plain = len(P.terms) - len(P.others)
            penalty = () if P.needs_no_witness else (*[None] * plain, *penalty[plain:])[: len(penalty)]
        return Witness(loss, penalty, self.constraints.duals(*of_constraints, 1.0))

    def proximal_step(self, here: Array, start: Point | None = None) -> Point:
        """Minimise the objective plus a proximal term, with a smooth loss linearised. It stays put at an optimum."""
        problem = self.problem
        if problem.smooth:
            at = loss_blocks.local(problem, here)
            return newton.solve(
                self.program(loss_blocks.proximal(here, loss_blocks.curvatures(problem, at), at.gradient)), start
            )
        size, force = loss_blocks.units(problem)
        program = self.program(loss_blocks.conic(problem))
        nearby = stack([program.block, loss_blocks.proximal(here, force / size)], len(here))
        return newton.solve(replace(program, block=nearby), start)


def with_step_witness(problem: Problem, found: Solution) -> Solution:
    """With the dual variables of a proximal step at its own lam."""
    frame = Frame.near(problem, Strength(False, found.lam), sizes(problem, coef=found.coef), found.coef)
    return found._replace(witness=frame.witness(frame.proximal_step(np.append(found.coef, found.level))))


class State(NamedTuple):
    """Where the cone route ended, so that it can start there again."""

    frame: Frame
    point: Point
