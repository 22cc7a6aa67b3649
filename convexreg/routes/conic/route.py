"""The conic route: the declaration, well scaled, solved by a cone solver and then refined."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from dataclasses import replace

import numpy as np

from convexreg.certify.claim import coefficients
from convexreg.cones import backends, newton
from convexreg.cones.program import Point, Program
from convexreg.inputs import EPS, Array
from convexreg.problem.problem import Problem
from convexreg.problem.solution import ACCURATE, Solution, Strength
from convexreg.routes.conic import faint, loss_blocks, subspace
from convexreg.routes.conic.frame import Frame, State, even_sizes, pattern, sizes
from convexreg.routes.conic.loss_blocks import Form
from convexreg.routes.conic.subspace import Subspace
from convexreg.terms.constraints import LinearConstraint

RESTATEMENTS = 4  # an answer tells the scale better than any guess, but a few rounds are enough
NEWTON_STEPS = 80  # quadratic models of a smooth loss; far from the answer each gains about 1 in eta
CONVERGED = 1e-9  # a step in eta this small leaves an error of its square
QUADRATIC = 1e-3  # after a step in eta this small the next is far smaller, unless it is the model's rounding
SHRINKAGE = 64  # from one strength to the next, no coefficient's size is expected to fall by more
ROUNDS = 20  # of freeing zeros and ties; past these the whole problem is quicker
WIDE = 150  # with more columns than this, and than rows, holding zeros and ties fixed pays


def raw(problem: Problem, strength: Strength, solver: str) -> Solution:
    """The solver's own answer and dual."""
    frame = Frame.near(problem, strength, sizes(problem, _first_cap(problem, strength)))
    point, p = backends.solve(frame.whole(), solver).point, problem.data.p
    return Solution(point.x[:p], point.x[p], frame.lam(point), frame.witness(point), solver)


def solve(problem: Problem, strength: Strength, start: Solution | None, solver: str = "CLARABEL") -> Iterator[Solution]:
    """Refined answers, from one statement of the problem after another, until the caller is content."""
    first = sizes(problem, _first_cap(problem, strength))
    warm = start.state if start is not None and isinstance(start.state, State) else None
    if warm is None:
        frame, point = Frame.near(problem, strength, first), None
    else:
        size = np.maximum(first / SHRINKAGE, sizes(problem, coef=start.coef))  # type: ignore[union-attr]
        frame = Frame.near(problem, strength, size, warm.point.x[: problem.data.p])
        point = warm.point if frame.matches(warm.frame) else None
    last = yield from _restated(frame, point, solver, Form.GRAM)
    yield from faint.solve(problem, strength, last.point.x[: problem.data.p + 1], solver)
    if loss_blocks.has_spectral_form(problem):
        yield from _restated(last.frame, last.point, solver, Form.SPECTRAL)
    tried = [first] if warm is None else []
    unit = np.append(1 / problem.scale, first[-1])  # suits constraints far from the data's scale
    for size in (first, even_sizes(problem), sizes(problem), unit):
        if not any((size == earlier).all() for earlier in tried):
            tried.append(size)
            yield from _restated(Frame.near(problem, strength, size), None, solver, Form.GRAM)
    yield from _restated(Frame.near(problem, strength, first), None, solver, Form.LINK)


def _restated(frame: Frame, start: Point | None, solver: str, form: Form) -> Generator[Solution, None, State]:
    """Solve, and state the problem anew at the scale of the answer, until that scale stands."""
    problem, p = frame.problem, frame.problem.data.p
    point = start
    for _ in range(RESTATEMENTS):
        point = _minimise(frame, start, solver, form, point)
        visible = np.maximum(frame.size[:p], 2 * coefficients(problem, point.x[:p]).scale)
        coef = inside_domain(problem, subspace.rounded(point.x[:p], visible))
        solved, frame = frame, Frame.near(problem, frame.strength, sizes(problem, coef=coef), coef)
        start = point if frame.matches(solved) else None
        if start is not None:
            error = _error(problem, coef, point)
            is_accurate = error is not None and error <= ACCURATE
            doubtful = not is_accurate and form is Form.GRAM and loss_blocks.has_spectral_form(problem)
            # Only the spectral form's duals are more accurate than those that the checker would choose.
            witness = solved.witness(point, whole=form is Form.SPECTRAL)
            found = (coef, point.x[p], solved.lam(point), witness, f"{solver}, refined")
            stalled = point.error > newton.STALLING and len(point.x) > newton.LARGE
            yield (solution := Solution(*found, error, doubtful and not stalled, False, State(solved, point), stalled))
            if not witness.penalty and problem.penalty is not None and problem.penalty.others:
                # On columns of very different lengths the checker's own projection is too coarse.
                yield solution._replace(witness=solved.witness(point, whole=True))
            if (frame.size == solved.size).all() and (form is not Form.SPECTRAL or point.error <= newton.AT_ROUNDING):
                break
    assert point is not None
    return State(solved, point)


def inside_domain(problem: Problem, coef: Array) -> Array:
    """An entropy's optimum can be exp(-1000), which rounding may put just below the 0 where its domain ends."""
    for rule in problem.penalty.domain if problem.penalty else ():
        if isinstance(rule, LinearConstraint) and rule.argument.is_selection:
            outside = np.maximum(rule.argument(coef), 0)
            coef[rule.argument.A.indices] -= outside / rule.argument.A.data
    return coef


def _error(problem: Problem, coef: Array, point: Point) -> float | None:
    drift = point.drift and point.drift(len(coef))
    if drift is None:  # Newton's system may be singular in its other variables alone
        drift = loss_blocks.drift(problem, point.x[: len(coef) + 1], max(point.error, EPS))
    return None if drift is None else problem.relative(drift, coef)


def _first_cap(problem: Problem, strength: Strength) -> float:
    """How large the coefficients can be before the penalty forbids them."""
    size, force = (a[:-1] for a in loss_blocks.units(problem))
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
            affordable = cap <= natural.min() or not strength.value * cost > 100 * force @ capped
        if affordable:
            break
        cap /= 8
    return cap


def _minimise(frame: Frame, start: Point | None, solver: str, form: Form, near: Point | None) -> Point:
    problem, (n, p) = frame.problem, frame.problem.data.design.shape
    if not problem.smooth:
        return newton.solve(frame.whole(), start, solver)
    if form is Form.SPECTRAL and near is not None:
        return _smooth(frame, None, near._replace(z=near.z[: len(frame.weighted.b)]), solver, form)
    if solver != "CLARABEL" and start is None and not problem.squared:
        start = backends.solve(frame.whole(), solver).point
    is_dense = problem.penalty is not None and problem.penalty.ignores_small_entries
    if solver == "CLARABEL" and form is Form.GRAM and p > max(n, WIDE) and not is_dense:
        return _on_subspaces(frame, start)
    return _smooth(frame, None, start, solver, form)


def _smooth(frame: Frame, space: Subspace | None, start: Point | None, solver: str, form: Form) -> Point:
    """Minimise a smooth loss, by one quadratic model after another."""
    problem, shared = frame.problem, len(frame.size)
    here = np.zeros(shared)  # a quadratic is its own model about any point, and about 0 nothing cancels
    if start is not None and (form is Form.SPECTRAL or not problem.squared):
        here = space.expand(start.x[:shared]) if space else start.x[:shared]
    last = np.inf
    for _ in range(NEWTON_STEPS):
        at = loss_blocks.local(problem, here)
        point = start = _minimise_model(frame, at, space, start, solver, form)
        if problem.squared:
            break
        step = point.x[:shared] - here
        moved = problem.eta(step[:-1], step[-1])
        length = np.abs(moved).max() / problem.spread
        if not length > CONVERGED or last <= min(length, QUADRATIC):
            break
        last = length
        here = here + loss_blocks.trusted_share(problem, at, step, moved) * step
    return point


def _minimise_model(
    frame: Frame, at: loss_blocks.Local, space: Subspace | None, start: Point | None, solver: str, form: Form
) -> Point:
    problem = frame.problem
    if form is Form.SPECTRAL:
        has_multiplier = start is not None and len(start.z) >= len(frame.weighted.b)
        return newton.solve(_spectral(frame, at, frame.lam(start) if start and has_multiplier else 0.0), start, solver)
    force = None if problem.squared else loss_blocks.gradient_terms(problem, at)
    program = frame.program(loss_blocks.quadratic(problem, at, space, form), force)
    if space is None:
        return newton.solve(program, start, solver)
    point = newton.solve(program.within(*space), start, solver)
    return point._replace(x=space.expand(point.x))


def _spectral(frame: Frame, at: loss_blocks.Local, lam: float) -> Program:
    """The quadratic model in the singular vectors of X, scaled by the objective at the point itself."""
    problem, size, force = frame.problem, *loss_blocks.units(frame.problem)
    coef, level = at.point[:-1], at.point[-1]
    charge = lam * abs(problem.penalty_at(coef)) if lam else 0.0
    loss = problem.loss_at(coef, level) if problem.loss.is_nonneg else float(np.abs(at.first).sum()) * problem.spread
    energy = max(loss + np.nan_to_num(charge, posinf=0.0), EPS * size[-1] * force[-1])
    block = loss_blocks.spectral(problem, at, frame.size)
    program = frame.program(block, energy / frame.size)
    # A stiff direction can move only as far as the objective allows.
    stiff, sizes = len(program.size) - len(block.c) + block.Q.row, program.size.copy()
    own = block.Q.row >= len(frame.size)
    sizes[stiff[own]] = np.minimum(sizes[stiff[own]], np.sqrt(energy / block.Q.value[own]))
    return replace(program, size=sizes)


def _on_subspaces(frame: Frame, start: Point | None) -> Point:
    """For p > n: solve with most zeros and ties held, and let a proximal step name those to free."""
    problem, shared = frame.problem, len(frame.size)
    n, p = problem.data.design.shape
    here, size = np.zeros(shared) if start is None else start.x[:shared], frame.size[:p]
    room, solved = (
        max(n // 2, 20) if problem.allows_zero and not problem.confines else p,
        None,
    )  # how many to free in one round

    def distance(point: Point) -> float:
        return float(np.abs((point.x[:p] - here[:p]) / size).max())

    for _ in range(ROUNDS):
        step = frame.proximal_step(here)
        if solved and distance(step) <= subspace.SAME:
            return Point(np.concatenate([here, step.x[shared:]]), step.z, step.error, solved.drift)
        space = subspace.spanning(here[:p], step.x[:p], size, problem.scale, room)
        if len(space.columns) > p // 2 + n or room > 4 * p:  # holding the rest no longer pays
            break
        solved = _smooth(frame, space, None if problem.squared else solved, "CLARABEL", Form.GRAM)
        if distance(solved) <= CONVERGED:
            room *= 2
        here = solved.x[:shared]
    return _smooth(frame, None, None, "CLARABEL", Form.GRAM)
