"""Hand a well-scaled cone program to a real solver. Its status is a hint and no more."""

from __future__ import annotations

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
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

TOLERANCE = 1e-10  # tighter than the solvers' defaults, so that an answer shows its active set
OPTIONS: dict[str, dict[str, Any]] = {
    "OSQP": {"eps_abs": TOLERANCE, "eps_rel": TOLERANCE, "max_iter": 100_000, "polishing": False},
    "ECOS": {"abstol": TOLERANCE, "reltol": TOLERANCE, "feastol": TOLERANCE, "max_iters": 200},
    "SCS": {"eps_abs": TOLERANCE, "eps_rel": TOLERANCE, "max_iters": 50_000},
}
NEEDS_REFINEMENT = 1e-9  # Clarabel's iterative refinement is worth its cost only for a tighter tolerance
INFEASIBILITY = 1e-12  # strict, so that a distant solution is not taken for a ray
SUPERNODAL = 1e6  # entries of Q: Clarabel's supernodal factorisation pays only for a very large dense block
FILLS_IN = 100_000  # entries of A, past which the factor may be dense enough for the solver's own choice
WORTH_A_THREAD = 20_000  # entries: a smaller solve ends before anyone would interrupt it
CONE_NAMES = {SOC: "second-order", PSD: "semidefinite", EXP: "exponential", POWER: "power"}


class CannotTake(InputError):
    """A solver cannot take this kind of problem."""


class Answer(NamedTuple):
    point: Point
    unbounded: bool


def solve(program: Program, solver: str = "CLARABEL", tolerance: float = TOLERANCE) -> Answer:
    """Solve in units where each variable, each row and the loss are about 1."""
    block, size, row_size = program.block, program.size, program.row_size
    # The solver sees neither the scalar rows that hold no variable, nor the variables that appear nowhere.
    rows = (block.cones.kind > NONNEG) | (np.bincount(block.A.row, minlength=len(block.b)) > 0)
    columns = block.c != 0
    columns[block.A.col] = columns[block.Q.col] = True
    x, z = np.zeros(len(block.c)), np.zeros(len(block.b))
    if not columns.any():
        return Answer(Point(x, z), False)

    loss_size = float((program.force * size[: len(program.force)]).max()) or 1.0
    Q = _matrix(block.Q.scaled(size / loss_size, size), columns, columns)
    c = (block.c * size / loss_size)[columns]
    A = _matrix(block.A.scaled(1 / row_size, size), rows, columns)
    b = (block.b / row_size)[rows]
    cones = block.cones.take(rows)
    if solver == "CLARABEL":
        x[columns], z[rows], unbounded = _clarabel(Q, c, A, b, cones, tolerance)
    else:
        x[columns], z[rows], unbounded = _through_cvxpy(Q, c, A, b, cones, solver)
    return Answer(Point(np.nan_to_num(x) * size, np.nan_to_num(z) * loss_size / row_size), unbounded)


def _matrix(entries: Entries, rows: Array, columns: Array) -> Any:
    """The submatrix on the masks `rows` and `columns`, which hold all the entries."""
    places = (np.cumsum(rows) - 1)[entries.row], (np.cumsum(columns) - 1)[entries.col]
    return sp.csc_array((entries.value, places), shape=(rows.sum(), columns.sum()))


def _runs(cones: Cones) -> list[tuple[int, slice]]:
    """Each cone's rows, with neighbouring scalar cones of one kind as one."""
    changes = np.diff(cones.kind, prepend=-1) != 0
    starts = np.flatnonzero(cones.opens & (changes | (cones.kind > NONNEG))).tolist()
    return [(cones.kind[start], slice(start, stop)) for start, stop in pairwise([*starts, len(changes)])]


def _clarabel(Q: Any, c: Array, A: Any, b: Array, cones: Cones, tolerance: float) -> tuple[Any, Any, bool]:
    """x, z, and whether the solver thinks the program unbounded."""
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = tolerance
    settings.tol_infeas_abs = settings.tol_infeas_rel = INFEASIBILITY
    settings.iterative_refinement_enable = tolerance < NEEDS_REFINEMENT
    if Q.nnz < SUPERNODAL and A.nnz < FILLS_IN:
        settings.direct_solve_method = "qdldl"
    its_cones = [_clarabel_cone(kind, cones.exponent[rows]) for kind, rows in _runs(cones)]
    solver = clarabel.DefaultSolver(Q, c, A, b, its_cones, settings)
    answer = solver.solve() if A.nnz + Q.nnz < WORTH_A_THREAD else _interruptibly(solver)
    return answer.x, answer.z, "DualInfeasible" in str(answer.status)


def _clarabel_cone(kind: int, exponent: Array) -> Any:
    """The cone with a row for each entry of `exponent`."""
    size = len(exponent)
    if kind == ZERO:
        return clarabel.ZeroConeT(size)
    if kind == NONNEG:
        return clarabel.NonnegativeConeT(size)
    if kind == SOC:
        return clarabel.SecondOrderConeT(size)
    if kind == PSD:
        return clarabel.PSDTriangleConeT(int((2 * size) ** 0.5))
    if kind == EXP:
        return clarabel.ExponentialConeT()
    if size == 3:
        return clarabel.PowerConeT(float(exponent[0]))
    return clarabel.GenPowerConeT(exponent[:-1].tolist(), 1)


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
        x, z = cp.Variable(len(c)), np.zeros(len(b))
        parts = _constraints(x, A.tocsr(), b, cones)
        objective = c @ x + (_quadratic(Q, x, solver) if Q.nnz else 0)
        problem = cp.Problem(cp.Minimize(objective), [constraint for _, constraint in parts])
        try:
            data, chain, inverse = problem.get_problem_data(solver, solver_opts=OPTIONS.get(solver, {}))
        except cp.SolverError as error:
            raise refusal from error
        try:
            raw = chain.solve_via_data(problem, data, solver_opts=dict(OPTIONS.get(solver, {})))
            problem.unpack_results(raw, chain, inverse)
        except cp.SolverError:
            return 0.0, z, False
    if x.value is None:
        return 0.0, z, "unbounded" in problem.status
    for rows, constraint in parts:
        dual = constraint.dual_value
        z[rows] = np.concatenate([np.ravel(d) for d in dual]) if isinstance(dual, list) else dual
    return x.value, z, False


def _constraints(x: cp.Variable, A: Any, b: Array, cones: Cones) -> list[tuple[Any, Any]]:
    """b - A x in K as cvxpy constraints, each after the rows of z that its dual fills."""
    parts: list[tuple[Any, Any]] = []
    for kind, rows in _runs(cones):
        if kind == EXP:
            continue
        s = b[rows] - A[rows] @ x
        if kind == ZERO:
            parts.append((rows, -s == 0))  # this sign gives the dual the sign of z
        elif kind == NONNEG:
            parts.append((rows, s >= 0))
        else:
            parts.append((rows, cp.SOC(s[0], s[1:])))
    first = cones.starts[cones.kind[cones.starts] == EXP]
    if len(first):  # all exponential cones go in one constraint
        r, s, t = (b[first + i] - A[first + i] @ x for i in range(3))
        parts.append((np.concatenate([first, first + 1, first + 2]), cp.ExpCone(r, s, t)))
    return parts


def _quadratic(Q: Any, x: cp.Variable, solver: str) -> Any:
    """x'Qx / 2"""
    if solver != "ECOS":
        return cp.quad_form(x, Q, assume_PSD=True) / 2
    # ECOS needs a factor, and cvxpy's own refuses a Gram matrix that rounding left indefinite.
    used = np.flatnonzero(Q.diagonal())
    block = Q[used][:, used]
    root = np.sqrt(block.diagonal())
    if block.nnz == len(used):
        return cp.sum_squares(cp.multiply(root, x[used])) / 2
    values, vectors = np.linalg.eigh(block.toarray() / root / root[:, None])
    factor = (vectors * np.sqrt(np.maximum(values, 0))).T * root
    return cp.sum_squares(factor @ x[used]) / 2
