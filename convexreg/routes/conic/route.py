"""The conic route: the declaration, well scaled, solved by a cone solver and then refined."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from convexreg.cones import backends
from convexreg.cones import newton as refine
from convexreg.cones.program import Point
from convexreg.problem.problem import Problem
from convexreg.problem.records import Candidate, Strength
from convexreg.routes.conic import loss_blocks, subspace
from convexreg.routes.conic.frame import Frame, Witness, pattern, sizes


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
        frame = Frame.near(
            problem, strength, size if coef is None else np.maximum(size / 64, sizes(problem, coef=coef)), coef
        )
        start = warm.point if warm is not None and frame.matches(warm.frame) else None
        warm = None
        for _ in range(4):
            point = _minimise(frame, start, solver, gram=attempt < 4)
            coef = subspace.rounded(point.x[:p], frame.size[:p])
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


def _minimise(frame: Frame, start: Point | None, solver: str, gram: bool) -> Point:
    problem, (n, p) = frame.problem, frame.problem.data.design.shape
    if not problem.smooth:
        return refine.settle(frame.whole(), start, solver)
    if solver != "CLARABEL" and start is None and not problem.squared:
        start = backends.solve(frame.whole(), solver).point
    if solver == "CLARABEL" and gram and p > max(n, 150):
        return _on_subspaces(frame, start)
    return _smooth(frame, None, start, solver, gram)


def _smooth(frame: Frame, space: subspace.Subspace | None, start: Point | None, solver: str, gram: bool) -> Point:
    """Minimise a smooth loss, by one quadratic model after another."""
    problem, shared = frame.problem, len(frame.size)
    here = np.zeros(shared) if start is None or problem.squared else start.x[:shared]
    here = space.expand(here) if space else here
    for _ in range(80):
        at = loss_blocks.local(problem, here)
        pull = None if problem.squared else loss_blocks.term_sizes(problem, at)
        program = frame.program(loss_blocks.quadratic(problem, at, space, gram), pull)
        start = refine.settle(program.within(*space) if space else program, start, solver)
        start = start._replace(x=space.expand(start.x)) if space else start
        if problem.squared:
            break
        step = start.x[:shared] - here
        moved = problem.eta(step[:-1], step[-1])
        if not np.abs(moved).max() > 1e-9:
            break
        # The model is trusted as far as the loss stays under a slightly steeper parabola.
        bend, value, share = (
            problem.data.observed[1] * at.curvature @ moved**2,
            problem.loss_at(here[:-1], here[-1]),
            1.0,
        )
        while share * np.abs(moved).max() > 0.1:
            trial = here + share * step
            if problem.loss_at(trial[:-1], trial[-1]) <= value + share * (at.gradient @ step + 0.8 * bend):
                break
            share /= 2
        here = here + share * step
    assert start is not None
    return start


def _on_subspaces(frame: Frame, start: Point | None) -> Point:
    """For p > n: solve with most zeros and ties held, and let a proximal step name those to free."""
    problem, shared = frame.problem, len(frame.size)
    n, p = problem.data.design.shape
    here, size = np.zeros(shared) if start is None else start.x[:shared], frame.size[:p]
    room, solved = p if problem.constraints else max(n // 2, 20), None
    for _ in range(60):
        step = frame.proximal_step(loss_blocks.local(problem, here))
        space = subspace.spanning(here[:p], step.x[:p], size, problem.scale, room)
        if solved and np.abs((step.x[:p] - here[:p]) / size).max() <= 1e-13:
            return Point(np.concatenate([here, step.x[shared:]]), step.z, step.error)
        if len(space.columns) > p // 2 + n or room > 4 * p:
            break
        solved = _smooth(frame, space, None if problem.squared else solved, "CLARABEL", True)
        room *= 2 if np.abs((solved.x[:p] - here[:p]) / size).max() <= 1e-9 else 1
        here = solved.x[:shared]
    return _smooth(frame, None, None, "CLARABEL", True)
