"""Fits of separated data, where some rows' terms are too small to show beside the others.

Far from the boundary a logistic or Poisson term is exp(a), with a near -100, say. Those faint rows still
decide the coefficients that the other rows leave free. So hold the others' fit, and minimise the
logarithm of the faint rows' sum.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.special import logsumexp

from convexreg.cones import newton
from convexreg.cones.canonical import canonical
from convexreg.cones.program import Block, Program, stack
from convexreg.inputs import Array
from convexreg.problem.problem import Problem
from convexreg.problem.solution import Solution, Strength
from convexreg.rounding import ROUNDING
from convexreg.routes.conic import loss_blocks, subspace
from convexreg.routes.conic.frame import Frame, sizes, with_step_witness
from convexreg.routes.conic.least import SOLVED, UNIT, same_fit
from convexreg.terms.smooth import Exponential, Logistic

FAINT = math.log(1e-8)  # below this a, log(1 + exp(a)) is exp(a) to 16 decimal places
COARSER = 8  # an exponential cone's answer is this much coarser than the rounding of its exponents
RESTATEMENTS = 3  # the coefficients may grow a thousandfold from where the last route stalled


class Tails(NamedTuple):
    """On `rows`, the loss is a constant plus exp(slopes * eta + offsets)."""

    rows: Array
    slopes: Array
    offsets: Array


def solve(problem: Problem, strength: Strength, stalled: Array, solver: str) -> Iterator[Solution]:
    """From the point (beta, level) at which the loss stopped showing any gain."""
    if not loss_blocks.has_spectral_form(problem) or (tails := _tails(problem, stalled)) is None:
        return
    p, root = problem.data.p, np.sqrt(problem.data.observed[1])
    X = np.column_stack([problem.data.design.dense() / root[:, None], np.full(len(root), 1.0 * problem.data.intercept)])
    held = same_fit(np.delete(X, tails.rows, axis=0), stalled)
    if len(held.b) == p + problem.data.intercept:
        return
    exponents, here = tails.slopes[:, None] * X[tails.rows], stalled
    deviations = problem.data.lengths / problem.data.total**0.5
    for _ in range(RESTATEMENTS):
        is_charged = not strength.ball and strength.value > 0
        frame = Frame.near(problem, UNIT if is_charged else strength, sizes(problem, coef=here[:p]), here[:p])
        loss = _loss(exponents, tails.offsets - (math.log(strength.value) if is_charged else 0), is_charged)
        frame = replace(frame, size=np.append(frame.size[:p], max(frame.size[p], abs(here[p]))))
        whole = stack([frame.weighted, frame.constraints.block, held, loss], p + 1)
        point = newton.solve(Program.unforced(whole, frame.size), solver=solver)
        here = point.x[: p + 1]
        if point.error <= SOLVED:
            lam = _multiplier(frame.lam(point), exponents @ here + tails.offsets) if strength.ball else strength.value
            coef = subspace.rounded(here[:p], COARSER * np.abs(exponents * here).sum(axis=1).max() / deviations)
            drift = point.drift and point.drift(p)
            error = None if drift is None else problem.relative(drift, coef)
            yield with_step_witness(problem, Solution(coef, here[p], lam, route=f"{solver}, refined", error=error))


def _tails(problem: Problem, point: Array) -> Tails | None:
    curved = [term for term in problem.loss.composites if isinstance(term.function, Exponential)]
    if len(curved) != 1 or not curved[0].argument.is_selection:
        return None
    (term,), eta = curved, problem.eta(point[:-1], point[-1])
    A, a = term.argument.matrix(len(eta)), term.argument(eta)
    side = -np.sign(a) if isinstance(term.function, Logistic) else np.ones(len(a))  # log(1 + exp(a)) - a fades too
    slopes, weights = side * A.data, term.function.weights
    gradient, expected = problem.loss.derivatives(eta)[0][A.indices], weights * slopes * np.exp(side * a)
    levels_off = np.abs(gradient - expected) <= ROUNDING * np.abs(weights * slopes)
    if not (faint := (side * a < FAINT) & levels_off).any():
        return None
    offsets = side * term.argument(0 * eta) + np.log(weights)
    return Tails(A.indices[faint], slopes[faint], offsets[faint])


def _loss(exponents: Array, offsets: Array, is_charged: bool) -> Block:
    """sum exp(exponents x + offsets) where a penalty is added to it, and otherwise its logarithm."""
    a = cp.Variable(len(offsets))
    block = canonical(a, a.size, cp.sum(cp.exp(a)) if is_charged else cp.log_sum_exp(a))
    return block.composed(sp.csr_array(exponents), offsets)


def _multiplier(of_logarithm: float, exponents: Array) -> float:
    """By the chain rule. One that underflows is rounded up, since 0 would call the ball slack."""
    return max(of_logarithm * math.exp(logsumexp(exponents)), math.ulp(0.0)) if of_logarithm > 0 else 0.0
