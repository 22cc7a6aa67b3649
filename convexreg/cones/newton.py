"""F(x, z) = (Qx + c + A'z, z - projection(z - s)) = 0,  with s = b - A x: a cone program's KKT conditions.

Semismooth Newton on F takes a solver's 8 digits to all 16. An error is the largest entry of F,
each over its scale.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from convexreg.cones import backends, jacobian
from convexreg.cones.cones import NONNEG
from convexreg.cones.pivoting import to_first_kinks
from convexreg.cones.program import Point, Program, Scales
from convexreg.inputs import EPS, Array
from convexreg.rounding import noise

AT_ROUNDING = 2e-14  # an error below this is rounding
CONVERGED = 4 * EPS  # no step can improve on an error this small
STALLING = 4 * AT_ROUNDING  # from here on, a step that fails to halve the error is only stirring rounding

# The scale of an auxiliary variable's stationarity, as a share of what the loss can feel.
# The first ignores a weak term's noise; the second shows that term's active set.
WEAKEST = (1.0, 1e-8)

# The Jacobian's shift falls with the error, so that it does not slow the last steps.
SHIFT_PER_ERROR = 1e-3
LEAST_SHIFT = 1e-13  # a smaller one would be lost in the rounding of the factorisation
GREATEST_SHIFT = 1e-9  # a greater one would hide real but weak curvature
HELD_BY_SHIFT = 1e-4  # if the shift accounts for this share of the error, the face is flat along the step
REUSE_BELOW = 1e-9  # under this error the Jacobian hardly changes, so its factors serve while they converge fast
FAST = 100  # the fall in the error, in one step, that counts as fast
LONG_MOVE = 1e-3  # of a variable's scale: after a longer move, the scales are out of date

FAR = 1e4  # no variable is expected to move by this many times its size
OUTLYING = 1e3  # times that distance: only a constant this far out is worth a second solve

DENSE = 5000  # entries of Q, past which each iteration of the solver is costly, so it first stops early
LONG = 30_000  # variables: in so long a chain, Newton's method needs every digit that the solver can give
LOOSE, TIGHT, TIGHTEST = 1e-8, 1e-10, 1e-14  # the solver's tolerances, from its default to near rounding

STEPS_FROM_LOOSE, STEPS_FROM_NEARBY, STEPS_FROM_TIGHT = 6, 10, 40  # few where a better start is to be had
LARGE, HUGE = 2000, 500_000  # variables, and entries of A: a Newton step then costs a good part of the solver's run
PATIENCE = 3  # such steps with no gain, after which Newton's method is only wandering


def is_costly(program: Program) -> bool:
    """With flat cones a step that gains nothing is still a pivot, so only a huge program counts."""
    block = program.block
    return len(block.A.row) > HUGE or (len(program.size) > LARGE and not block.cones.polyhedral)


def solve(program: Program, start: Point | None = None, solver: str = "CLARABEL") -> Point:
    """Solve to machine precision: by Newton from a nearby `start`, else from the solver's answer."""
    if start is not None:
        point = refine(program, start, STEPS_FROM_NEARBY)
        if point.error <= AT_ROUNDING:
            return point
    clipped = _without_outliers(program)
    if clipped is not None:
        point = refine(program, _from_solver(clipped, solver), STEPS_FROM_NEARBY)
        if point.error <= AT_ROUNDING:
            return point
    return _from_solver(program, solver)


def _without_outliers(program: Program) -> Program | None:
    """The program with its far constants drawn in, if it has any.

    A row far out on a linear piece has the same slope at any distance, but its cost would drown
    the solver's objective. The answer is only a start for Newton's method on the true program.
    """
    block, shared = program.block, program.size[: len(program.force)]
    if not np.abs(block.b).max(initial=0) > FAR * program.row_size.min(initial=np.inf):
        return None
    without_constants = Program.of(replace(block, b=0 * block.b), shared, program.force)
    limit = FAR * without_constants.row_size
    outlying = (block.cones.kind <= NONNEG) & (np.abs(block.b) > OUTLYING * limit)
    if not outlying.any():
        return None
    b = np.where(outlying, np.copysign(limit, block.b), block.b)
    return Program.of(replace(block, b=b), shared, program.force)


def _tolerances(program: Program, solver: str) -> list[float]:
    """What to ask of the solver, in turn."""
    if len(program.size) > LONG or len(program.block.A.row) > HUGE:
        return [TIGHTEST]
    if solver != "CLARABEL":
        return [TIGHT]
    if len(program.block.Q.row) > DENSE:
        return [LOOSE, TIGHT, TIGHTEST]
    return [TIGHT, TIGHTEST]


def _from_solver(program: Program, solver: str) -> Point:
    best = Point(program.size * 0, program.row_size * 0)
    for tolerance in _tolerances(program, solver):
        rough = backends.solve(program, solver, tolerance).point
        point = refine(program, rough, STEPS_FROM_LOOSE) if tolerance == LOOSE else polished(program, rough)
        if point.error <= best.error:
            best = point
        if best.error <= AT_ROUNDING:
            break
    return best


def polished(program: Program, start: Point) -> Point:
    """`refine` from a solver's answer, with each of the scales in WEAKEST until one serves."""
    best = start
    for weakest in WEAKEST[: 1 if is_costly(program) else None]:
        point = refine(program, start, STEPS_FROM_TIGHT, weakest)
        if point.error <= best.error:
            best = point
        if best.error <= AT_ROUNDING:
            break
    return best


def refine(program: Program, start: Point, steps: int, weakest: float = WEAKEST[0]) -> Point:
    """The point of least error that up to `steps` steps of  (x, z) -= (J + shift I)^-1 F  meet."""
    x = _resized(start.x, len(program.block.c))
    z = _resized(start.z, len(program.block.b))
    best = Point(x, z)
    last_error = np.inf
    patience, last_gain = PATIENCE if is_costly(program) else steps, 0
    inverse = None
    with np.errstate(all="ignore"):
        scales = program.scales(x, z, weakest)
        for step in range(steps):
            F = program.residuals(x, z, scales)
            error = F.largest
            last_gain = step if error < best.error or error < last_error / FAST else last_gain
            if not np.isfinite(error) or step - last_gain >= patience:
                break
            if error <= max(best.error, CONVERGED):
                active = program.block.cones.shared(np.abs(F.projection.z)) > 0
                best = Point(x, z * active, error)
            # One step past convergence gives the small entries their own digits.
            stalled = best.error <= STALLING and error > last_error / 2
            if last_error <= CONVERGED or stalled:
                break

            slow = error > max(last_error / FAST, AT_ROUNDING)
            if inverse is None or slow or error > REUSE_BELOW:
                shift = min(max(SHIFT_PER_ERROR * error, LEAST_SHIFT), GREATEST_SHIFT)
                inverse = jacobian.inverse(program, scales, F.projection, shift)
            move = -inverse(np.concatenate([F.stationarity, F.cone]))
            length = np.abs(move).max()
            dx = move[: len(x)] * scales.x
            dz = move[len(x) :] * scales.z
            if error > AT_ROUNDING and shift * length > HELD_BY_SHIFT * error:
                x, z = to_first_kinks(program, scales, x, z, dx, dz)
            else:
                x, z = x + dx, z + dz

            last_error = error
            if length > LONG_MOVE:
                scales = program.scales(x, z, weakest)
                inverse = None
    if inverse is None:
        return best
    return best._replace(drift=partial(_drift, inverse, shift, scales, best.error))


def _drift(inverse: jacobian.Inverse, shift: float, scales: Scales, error: float, count: int) -> Array | None:
    """J^-1 (noise of the error's size), in the first `count` variables; None if they are not isolated."""
    errors = max(error, EPS) * noise(len(scales.x) + len(scales.z))
    moved = inverse(errors)[:count]
    # Along a direction that only the shift holds, the inverse undoes the shift, and `again` is `moved`.
    again = inverse(np.append(shift * moved, np.zeros(len(errors) - count)))[:count]
    isolated = np.abs(again).max() <= np.abs(moved).max() / 4
    return moved * scales.x[:count] if isolated else None


def _resized(values: Array, size: int) -> Array:
    """A start from another program shares its leading entries; the loss's own come last."""
    if len(values) == size:
        return values
    return np.concatenate([values, np.zeros(size)])[:size]
