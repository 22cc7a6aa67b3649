"""The conic route: the declaration, well scaled, solved by a cone solver and then refined."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from convexreg.declarations.inputs import EPS, Array
from convexreg.declarations.problem import Problem
from convexreg.declarations.records import Candidate, Strength
from convexreg.solvers import backends, loss_blocks, refine
from convexreg.solvers.frame import Frame, Witness, pattern, sizes
from convexreg.solvers.program import Point


def raw(problem: Problem, strength: Strength, solver: str) -> Candidate:
    """The solver's own answer and dual."""
    frame = Frame.near(problem, strength, sizes(problem, _first_cap(problem, strength)))
    point = backends.solve(frame.whole(), solver).point
    coef, level = point.x[: problem.data.p], point.x[problem.data.p]
    return Candidate(coef, frame.lam(point), solver, level, witness=Witness(frame, point, refined=False))


def candidates(
    problem: Problem, strength: Strength, solver: str = "CLARABEL", warm: Witness | None = None
) -> Iterator[Candidate]:
    """Refined answers, from one scaling after another, until the caller has a certified one."""
    p, natural = problem.data.p, loss_blocks.units(problem).size[:-1] * problem.scale
    first = sizes(problem, _first_cap(problem, strength))
    even = np.append(1 / problem.scale, first[-1])  # suits constraints far from the data's scale
    attempts = [first, sizes(problem, natural.min()), sizes(problem), even, first]
    for attempt, size in enumerate(attempts):
        if 0 < attempt < 4 and any((size == earlier).all() for earlier in attempts[:attempt]):
            continue
        coef = None if warm is None else warm.point.x[:p]
        frame = Frame.near(problem, strength, size if coef is None else np.maximum(size / 64, sizes(problem, coef=coef)), coef)
        start = warm.point if warm is not None and frame.matches(warm.frame) else None
        warm = None
        for _ in range(4):
            point = _minimise(frame, start, solver, gram=attempt < 4)
            coef = _rounded(frame, point.x[:p])
            # The answer tells the scale better than any guess, so state the problem anew there.
            solved, frame = frame, Frame.near(problem, strength, sizes(problem, coef=coef), coef)
            start = point if frame.matches(solved) else None
            if start is not None:
                witness = Witness(solved, point)
                yield Candidate(coef, max(solved.lam(point), 0.0), f"{solver}, refined", point.x[p], witness=witness)
                if (frame.size == solved.size).all():
                    break


def _first_cap(problem: Problem, strength: Strength) -> float:
    """How large the coefficients can be before the penalty forbids them."""
    size, pull = (a[:-1] for a in loss_blocks.units(problem))
    natural, base = size * problem.scale, problem.penalty_at(np.zeros(len(size)))
    cap = float(natural.max())
    if strength.ball and not strength.value > base:
        return cap
    for _ in range(60):
        capped = np.minimum(size, cap / problem.scale)
        cost = problem.penalty_at(pattern(capped)) - base
        if strength.ball:
            affordable = not cost > 10 * len(size) * (strength.value - base)
        else:
            affordable = cap <= natural.min() or not strength.value * cost > 100 * pull @ capped
        if affordable:
            break
        cap /= 8
    return cap


def _rounded(frame: Frame, coef: Array) -> Array:
    """Make exact the zeros and the ties that Newton's method left a few rounding errors off."""
    size, sign = frame.size[:-1], np.sign(coef)
    values = np.where(np.abs(coef) <= 16 * EPS * size, 0.0, np.abs(coef))
    order = np.argsort(values)
    reach = 16 * EPS * np.maximum(values, np.minimum(size, values.max()))[order]
    apart = np.append(True, np.diff(values[order]) > np.minimum(reach[1:], reach[:-1]))
    starts = np.flatnonzero(apart)
    middles = (starts + np.append(starts[1:], len(order))) // 2
    values[order] = values[order][middles][np.cumsum(apart) - 1]
    return sign * values + 0.0


def _minimise(frame: Frame, start: Point | None, solver: str, gram: bool) -> Point:
    problem, (n, p) = frame.problem, frame.problem.data.design.shape
    if not problem.smooth:
        return refine.settle(frame.whole(), start, solver)
    if solver != "CLARABEL" and start is None and not problem.squared:
        start = backends.solve(frame.whole(), solver).point
    if solver == "CLARABEL" and gram and p > max(n, 150):
        return _on_working_set(frame, start)
    return _on_columns(frame, np.arange(p), start, solver, gram)


def _on_columns(frame: Frame, columns: Array, start: Point | None, solver: str, gram: bool) -> Point:
    """Minimise a smooth loss over some columns, by one quadratic model after another."""
    problem, shared = frame.problem, len(frame.size)
    fixed = np.ones(shared, dtype=bool)
    fixed[columns] = fixed[-1] = False
    here = np.zeros(shared) if start is None or problem.squared else start.x[:shared] * ~fixed
    for _ in range(80):
        at = loss_blocks.local(problem, here)
        pull = None if problem.squared else loss_blocks.term_sizes(problem, at)
        program = frame.program(loss_blocks.quadratic(problem, at, columns, gram), pull)
        start = refine.settle(program.fixing(fixed) if fixed.any() else program, start, solver)
        if problem.squared:
            break
        step = start.x[:shared] - here
        moved = problem.eta(step[:-1], step[-1])
        if not np.abs(moved).max() > 1e-9:
            break
        # The model is trusted as far as the loss stays under a slightly steeper parabola.
        bend, value, share = problem.data.observed[1] * at.curvature @ moved**2, problem.loss_at(here[:-1], here[-1]), 1.0
        while share * np.abs(moved).max() > 0.1:
            trial = here + share * step
            if problem.loss_at(trial[:-1], trial[-1]) <= value + share * (at.gradient @ step + 0.8 * bend):
                break
            share /= 2
        here = here + share * step
    assert start is not None
    return start


def _on_working_set(frame: Frame, start: Point | None) -> Point:
    """For p > n: solve on a few columns, and let one proximal step name those that are missing."""
    problem, shared = frame.problem, len(frame.size)
    n, p = problem.data.design.shape
    here = np.zeros(shared) if start is None else start.x[:shared]
    chosen, solved = np.abs(here[:-1]) > 1e-12 * frame.size[:-1], False
    while True:
        step = frame.proximal_step(loss_blocks.local(problem, here), start)
        gain = np.abs(step.x[:p]) / frame.size[:-1] * ~chosen
        new = np.flatnonzero(gain > 16 * EPS)
        if solved and not len(new):
            return Point(np.concatenate([here, step.x[shared:]]), step.z, step.error)
        room = p if problem.constraints else max(n // 4, int(chosen.sum()) // 2, 20)
        chosen[new[np.argsort(-gain[new])[:room]]] = True
        if chosen.sum() > max(p // 2, 2 * n):
            return _on_columns(frame, np.arange(p), None, "CLARABEL", True)
        start = _on_columns(frame, np.flatnonzero(chosen), start if not solved else None, "CLARABEL", True)
        here, solved = start.x[:shared] * np.append(chosen, True), True
