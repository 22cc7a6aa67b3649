"""Hand a well-scaled cone program to a real solver. Its status is a hint and no more."""

from __future__ import annotations

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import clarabel
import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from convexreg.cones.canonical import LOCK
from convexreg.cones.cones import EXP, NONNEG, POWER, PSD, SOC, ZERO, Cones
from convexreg.cones.program import Entries, Point, Program
from convexreg.errors import InputError
from convexreg.inputs import Array

TIGHT: dict[str, dict[str, Any]] = {
    "OSQP": {"eps_abs": 1e-10, "eps_rel": 1e-10, "max_iter": 100_000, "polishing": False},
    "ECOS": {"abstol": 1e-10, "reltol": 1e-10, "feastol": 1e-10, "max_iters": 200},
    "SCS": {"eps_abs": 1e-10, "eps_rel": 1e-10, "max_iters": 50_000},
}
CONE_NAMES = {SOC: "second-order", PSD: "semidefinite", EXP: "exponential", POWER: "power"}


class CannotTake(InputError):
    """A solver cannot take this kind of problem."""


class Answer(NamedTuple):
    point: Point
    unbounded: bool


def solve(program: Program, solver: str = "CLARABEL", tolerance: float = 1e-10) -> Answer:
    """Solve in units where each variable, each row and the loss are about 1."""
    block = program.block
    rows = (block.cones.kind > NONNEG) | (np.bincount(block.A.row, minlength=len(block.b)) > 0)
    columns = block.c != 0
    columns[block.A.col] = columns[block.Q.col] = True
    x, z = np.zeros(len(block.c)), np.zeros(len(block.b))
    if not columns.any():
        return Answer(Point(x, z), False)
    energy = float((program.force * program.size[: len(program.force)]).max()) or 1.0
    size, row_size = program.size, program.row_size
    Q = _matrix(block.Q.scaled(size / energy, size), columns, columns)
    A = _matrix(block.A.scaled(1 / row_size, size), rows, columns)
    c, b, cones = ((block.c * size / energy)[columns], (block.b / row_size)[rows], block.cones.take(rows))
    if solver == "CLARABEL":
        x[columns], z[rows], unbounded = _clarabel(Q, c, A, b, cones, tolerance)
    else:
        x[columns], z[rows], unbounded = _through_cvxpy(Q, c, A, b, cones, solver)
    return Answer(Point(np.nan_to_num(x) * size, np.nan_to_num(z) * energy / row_size), unbounded)


def _matrix(entries: Entries, rows: Array, columns: Array) -> Any:
    places = (np.cumsum(rows) - 1)[entries.row], (np.cumsum(columns) - 1)[entries.col]
    return sp.csc_array((entries.value, places), shape=(rows.sum(), columns.sum()))


def _runs(cones: Cones) -> list[tuple[int, slice]]:
    """Each cone's rows, with neighbouring scalar cones of one kind as one."""
    changes = np.diff(cones.kind, prepend=-1) != 0
    starts = np.flatnonzero(cones.opens & (changes | (cones.kind > NONNEG))).tolist()
    return [(cones.kind[a], slice(a, b)) for a, b in zip(starts, [*starts[1:], len(changes)], strict=False)]


def _clarabel(Q: Any, c: Array, A: Any, b: Array, cones: Cones, tolerance: float) -> tuple[Any, Any, bool]:
    def cone(kind: int, rows: slice) -> Any:
        size = rows.stop - rows.start
        if kind == POWER:
            alpha = cones.exponent[rows][:-1].tolist()
            return clarabel.PowerConeT(alpha[0]) if size == 3 else clarabel.GenPowerConeT(alpha, 1)
        if kind in (EXP, PSD):
            return clarabel.ExponentialConeT() if kind == EXP else clarabel.PSDTriangleConeT(int((2 * size) ** 0.5))
        return (clarabel.ZeroConeT, clarabel.NonnegativeConeT, clarabel.SecondOrderConeT)[kind](size)

    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = tolerance
    settings.iterative_refinement_enable = tolerance < 1e-9
    if Q.nnz < 1e6:  # Clarabel's supernodal factorisation pays only for a very large dense block
        settings.direct_solve_method = "qdldl"
    settings.tol_infeas_abs = settings.tol_infeas_rel = 1e-12
    solver = clarabel.DefaultSolver(Q, c, A, b, [cone(*run) for run in _runs(cones)], settings)
    answer = solver.solve() if A.nnz + Q.nnz < 200_000 else _interruptibly(solver)
    return answer.x, answer.z, "DualInfeasible" in str(answer.status)


def _interruptibly(solver: Any) -> Any:
    """Clarabel is deaf to Ctrl-C, so wait for it on another thread, and tell it to stop."""
    stop, pool = threading.Event(), ThreadPoolExecutor(1)
    solver.set_termination_callback(lambda _: stop.is_set())
    try:
        return pool.submit(solver.solve).result()
    finally:
        stop.set()
        pool.shutdown(wait=False)


def _through_cvxpy(Q: Any, c: Array, A: Any, b: Array, cones: Cones, solver: str) -> tuple[Any, Any, bool]:
    """Any other solver: z is read from the duals of cvxpy's constraints."""
    needs = " and ".join(CONE_NAMES[kind] for kind in np.unique(cones.kind) if kind > NONNEG)
    refusal = CannotTake(
        f"{solver} cannot take this problem, which needs {needs or 'quadratic'} cones. "
        'Use solver="CLARABEL", or leave the choice to solver="auto".'
    )
    if np.isin(cones.kind, (PSD, POWER)).any():
        raise refusal
    with LOCK, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about accuracy, which the certificate judges
        x, z, A = cp.Variable(len(c)), np.zeros(len(b)), A.tocsr()
        parts: list[tuple[Any, Any]] = []
        for kind, rows in _runs(cones):
            s = b[rows] - A[rows] @ x
            if kind != EXP:
                parts.append((rows, cp.SOC(s[0], s[1:]) if kind == SOC else -s == 0 if kind == ZERO else s >= 0))
        if len(at := cones.starts[cones.kind[cones.starts] == EXP]):
            triples = (b[at + i] - A[at + i] @ x for i in range(3))
            parts.append((np.concatenate([at, at + 1, at + 2]), cp.ExpCone(*triples)))
        objective = c @ x + (_quadratic(Q, x, solver) if Q.nnz else 0)
        problem = cp.Problem(cp.Minimize(objective), [constraint for _, constraint in parts])
        try:
            data, chain, inverse = problem.get_problem_data(solver, solver_opts=TIGHT.get(solver, {}))
        except cp.SolverError as error:
            raise refusal from error
        try:
            raw = chain.solve_via_data(problem, data, solver_opts=dict(TIGHT.get(solver, {})))
            problem.unpack_results(raw, chain, inverse)
        except cp.SolverError:
            return 0.0, z, False
    if x.value is None:
        return 0.0, z, "unbounded" in problem.status
    for rows, constraint in parts:
        dual = constraint.dual_value
        z[rows] = np.concatenate([np.ravel(d) for d in dual]) if isinstance(dual, list) else dual
    return x.value, z, False


def _quadratic(Q: Any, x: cp.Variable, solver: str) -> Any:
    if solver != "ECOS":
        return cp.quad_form(x, Q, assume_PSD=True) / 2
    # ECOS needs a factor, and cvxpy's own refuses a Gram matrix that rounding left indefinite.
    used = np.flatnonzero(Q.diagonal())
    block = Q[used][:, used]
    if block.nnz == len(used):
        return cp.sum_squares(cp.multiply(np.sqrt(block.diagonal()), x[used])) / 2
    root = np.sqrt(block.diagonal())
    values, vectors = np.linalg.eigh(block.toarray() / root / root[:, None])
    return cp.sum_squares((vectors * np.sqrt(np.maximum(values, 0))).T * root @ x[used]) / 2
