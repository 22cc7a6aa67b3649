"""Semismooth Newton on the KKT conditions of a cone program: from 8 digits to all 16."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from convexreg.cones import backends
from convexreg.cones.cones import NONNEG, Projection, joined
from convexreg.cones.program import Point, Program, Scales
from convexreg.inputs import EPS, Array
from convexreg.rounding import signs

WEAKEST = (1.0, 1e-8)  # a blunt scale ignores a weak term's noise; a weakest one shows its active set
SETTLED = 2e-14  # a residual below this is rounding
FAR = 1e4  # no variable is expected to move by this many times its size


def solve(program: Program, start: Point | None = None, solver: str = "CLARABEL") -> Point:
    """Solve to machine precision: by Newton from a nearby `start`, else from the solver's answer."""
    if start is not None and (point := refine(program, start, 10)).error <= SETTLED:
        return point
    if (tame := _without_outliers(program)) is not None:
        if (point := refine(program, _afresh(tame, solver), 10)).error <= SETTLED:
            return point
    return _afresh(program, solver)


def _without_outliers(program: Program) -> Program | None:
    """The program with its far constants drawn in, if it has any.

    A row far out on a linear piece pulls alike at any distance, but its cost would drown the
    solver's objective. The answer is only a start for Newton's method on the true program.
    """
    block, shared = program.block, program.size[: len(program.force)]
    if not np.abs(block.b).max(initial=0) > FAR * program.row_size.min(initial=np.inf):
        return None
    limit = FAR * Program.of(replace(block, b=0 * block.b), shared, program.force).row_size
    far = (block.cones.kind <= NONNEG) & (np.abs(block.b) > 1e3 * limit)
    if not far.any():
        return None
    return Program.of(replace(block, b=np.where(far, np.copysign(limit, block.b), block.b)), shared, program.force)


def _afresh(program: Program, solver: str) -> Point:
    # A dense block makes each iteration costly, and a long chain needs every digit to be had.
    dense, long = len(program.block.Q.row) > 5000, len(program.size) > 30_000
    best = Point(program.size * 0, program.row_size * 0)
    for tolerance in [1e-14] if long else [1e-8] * dense + [1e-10, 1e-14] if solver == "CLARABEL" else [1e-10]:
        rough = backends.solve(program, solver, tolerance).point
        point = refine(program, rough, 6) if tolerance > 1e-9 else polished(program, rough)
        best = point if point.error <= best.error else best
        if best.error <= SETTLED:
            break
    return best


def polished(program: Program, start: Point) -> Point:
    best = start
    for weakest in WEAKEST:
        point = refine(program, start, 40, weakest)
        best = point if point.error <= best.error else best
        if best.error <= SETTLED:
            break
    return best


def refine(program: Program, start: Point, steps: int, weakest: float = WEAKEST[0]) -> Point:
    """The best point that Newton's method meets on  F = (Qx + c + A'z, z - projection(z - s))."""
    x, z = _fitted(start.x, len(program.block.c)), _fitted(start.z, len(program.block.b))
    best, last, step = Point(x, z), np.inf, None
    with np.errstate(all="ignore"):
        scales = program.scales(x, z, weakest)
        for _ in range(steps):
            F = program.residuals(x, z, scales)
            error = F.largest
            if not np.isfinite(error):
                break
            if error <= max(best.error, 4 * EPS):
                best = Point(x, z * (program.block.cones.shared(np.abs(F.projection.z)) > 0), error)
            if last <= 4 * EPS or (best.error <= 4 * SETTLED and error > last / 2):
                break  # one step past convergence gives the small entries their own digits
            if step is None or error > max(last / 100, SETTLED) or error > 1e-9:
                shift = float(np.clip(error * 1e-3, 1e-13, 1e-9))
                step = linearised(program, scales, F.projection, shift)
            move, last = -step(np.concatenate([F.stationarity, F.cone])), error
            dx, dz = move[: len(x)] * scales.x, move[len(x) :] * scales.z
            if error > SETTLED and shift * np.abs(move).max() > 1e-4 * error:
                x, z = _to_first_kinks(program, scales, x, z, dx, dz)
            else:
                x, z = x + dx, z + dz
            if np.abs(move).max() > 1e-3:
                scales, step = program.scales(x, z, weakest), None
    return best if step is None else best._replace(drift=partial(_drift, step, shift, scales, best.error))


def _drift(step: Callable[[Array], Array], shift: float, scales: Scales, error: float, count: int) -> Array | None:
    """The Newton step that errors of the residual's size would cause in the first `count` variables."""
    noise = max(error, EPS) * signs(len(scales.x) + len(scales.z))
    moved = step(noise)[:count]
    # Along a direction that only the shift holds, the step undoes the shift.
    again = step(np.append(shift * moved, np.zeros(len(noise) - count)))[:count]
    return moved * scales.x[:count] if np.abs(again).max() <= np.abs(moved).max() / 4 else None


def _to_first_kinks(program: Program, scales: Scales, x: Array, z: Array, dx: Array, dz: Array) -> tuple[Array, Array]:
    """A step that only the shift keeps finite says which way to go, not how far.

    As in the simplex method, stop at the first inequality that it crosses, and switch that one.
    Inequalities that share no variable are switched together.
    """
    block, A = program.block, program.block.A
    s, ds = block.slack(x) / scales.row, -A.times(dx, len(z)) / scales.row
    u, du = z / scales.z - s, dz / scales.z - ds
    crosses = (block.cones.kind == NONNEG) & ((u > 0) != (u + du > 0))
    time = np.where(crosses, -u / du, np.inf)
    share = min(time.min(initial=1.0), 1.0)
    if not block.cones.polyhedral:
        curved = block.cones.kind > NONNEG
        share = min(share, 0.5 / max(np.abs(du[curved]).max(), 0.5))
    first = np.full(len(x), np.inf)
    np.minimum.at(first, A.col, time[A.row])
    later = (
        np.bincount(
            A.row,
            (time[A.row] > first[A.col] * (1 + 1e-9)) & (np.abs(dx / scales.x)[A.col] > 1e-3 * np.abs(du)[A.row]),
            len(z),
        )
        > 0
    )
    switched = crosses & ~later & (u <= 0) | crosses & (time <= share * np.where(u > 0, 30, 1 + 1e-9))
    s = s + share * ds
    past = s + np.sign(du) * (1e-3 * np.abs(s) + 1e-20)
    return x + share * dx, np.where(switched, past * scales.z, z + share * dz)


def _fitted(values: Array, size: int) -> Array:
    """A start from another program shares its leading entries; the loss's own come last."""
    return values if len(values) == size else np.concatenate([values, np.zeros(size)])[:size]


def linearised(program: Program, scales: Scales, D: Projection, shift: float) -> Callable[[Array], Array]:
    """F -> J^-1 F in scaled units. The shift picks a nearby solution where there are many.

    With u = z - s, the unknowns are dx, dz and R'du, which keeps a large cone's block sparse.
    """
    block = program.block
    n, m = len(block.c), len(block.b)
    A = block.A.scaled(1 / scales.row, scales.x)
    B = block.A.scaled(scales.z, 1 / scales.column)
    active = D.diagonal[A.row] != 0
    curved = np.zeros(m, dtype=bool)
    curved[D.right[0]] = True
    # An idle row just sets its z to zero, so its column can move to the right-hand side.
    live = (D.diagonal != 0) | curved
    idle, B, index = B.where(~live[B.row]), B.where(live[B.row]), n + np.cumsum(live) - 1
    first = n + int(live.sum())
    size = first + D.terms
    diagonal = np.concatenate([np.full(n, shift), 1 - D.diagonal[live] + shift, np.full(D.terms, -1.0)])
    parts = [
        block.Q.scaled(1 / scales.column, scales.x),
        (B.col, index[B.row], B.value),
        (index[A.row[active]], A.col[active], -(D.diagonal[A.row] * A.value)[active]),
        (np.arange(size), np.arange(size), diagonal),
    ]
    if D.terms:
        R = sp.csr_array((D.right[2], (D.right[1], D.right[0])), shape=(D.terms, m))
        RA = (R @ sp.csr_array((A.value, (A.row, A.col)), shape=(m, n))).tocoo()
        parts.append((index[D.left[0]], first + D.left[1], -D.left[2]))
        parts.append((first + D.right[1], index[D.right[0]], D.right[2]))
        parts.append((first + RA.row, RA.col, RA.data))
    inverse = _factor(*joined(parts), size)

    def step(F: Array) -> Array:
        dz = F[n:].copy()
        solution = inverse(np.concatenate([F[:n] - idle.T.times(dz, n), dz[live], np.zeros(D.terms)]))
        dz[live] = solution[n:first]
        return np.concatenate([solution[:n], dz])

    return step


def _factor(rows: Array, columns: Array, values: Array, size: int) -> Callable[[Array], Array]:
    if size < 150 or len(values) > 0.04 * size**2:
        dense = np.bincount(rows + columns * size, values, size * size).reshape(size, size).T
        lu, pivots, _ = scipy.linalg.lapack.dgetrf(dense, overwrite_a=True)
        return lambda rhs: scipy.linalg.lapack.dgetrs(lu, pivots, rhs)[0]
    from scipy.sparse.csgraph import reverse_cuthill_mckee
    from scipy.sparse.linalg import splu

    degree = np.maximum(np.bincount(rows, minlength=size), np.bincount(columns, minlength=size))
    thick = degree > 30
    try:
        if not thick.any():
            return splu(sp.csc_array((values, (rows, columns)), shape=(size, size)), diag_pivot_thresh=0.01).solve
        # SuperLU's own orderings spread a dense block through the factor, so put that block last.
        thin = ~(thick[rows] | thick[columns])
        links = sp.csr_array((values[thin], (rows[thin], columns[thin])), shape=(size, size))
        order = reverse_cuthill_mckee(links, symmetric_mode=True)
        order = order[np.argsort((degree * thick)[order], kind="stable")]
        place = np.argsort(order)
        matrix = sp.csc_array((values, (place[rows], place[columns])), shape=(size, size))
        lu = splu(matrix, permc_spec="NATURAL", diag_pivot_thresh=1e-3)
        return lambda rhs: lu.solve(rhs[order])[place]
    except RuntimeError:  # singular in spite of the shift
        return lambda rhs: np.full(size, np.nan)
