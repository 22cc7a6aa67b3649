"""cvxpy's canonicalisation, as blocks. The only module that reads cvxpy's solver-facing data."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality

from convexreg.cones.cones import EXP, NONNEG, POWER, PSD, SOC, ZERO, Cones
from convexreg.cones.program import NOTHING, Block, Entries

LOCK = threading.RLock()  # cvxpy keeps global state while it compiles


def canonical(
    variable: cp.Variable, shared: int, objective: Any, constraints: Sequence[Any] = (), quadratic: bool = True
) -> Block:
    """The block for  min objective  under `constraints`, with `variable` first among `shared`.

    Each constraint f <= 0 is compiled as f <= h. The columns of h then tell which rows cvxpy
    made of it, and so the way back to its dual.
    """
    with LOCK:
        bounds = [cp.Variable(constraint.shape) for constraint in constraints]
        opened = [
            c.expr == h if isinstance(c, Equality) else c.expr <= h for c, h in zip(constraints, bounds, strict=True)
        ]
        if not (objective.variables() or opened):
            return Block(np.zeros(shared), offset=float(objective.value))
        problem = cp.Problem(cp.Minimize(objective), opened)
        data, _, inverse = problem.get_problem_data(cp.CLARABEL, solver_opts={"use_quad_obj": quadratic})
    first, count = data["param_prob"].var_id_to_col, len(data["c"])
    place, bound = np.full(count, -1), np.full(count, -1)
    if variable.id in first:
        place[first[variable.id] :][: variable.size] = np.arange(variable.size)
    for h in bounds:
        bound[first[h.id] :][: h.size] = bound.max() + 1 + np.arange(h.size)
    own = (place < 0) & (bound < 0)
    place[own] = shared + np.arange(own.sum())
    c = np.zeros(shared + own.sum())
    c[place[place >= 0]] = data["c"][place >= 0]
    A, Q = _entries(data["A"]), _entries(data["P"]) if "P" in data else NOTHING
    H, A = A.where(bound[A.col] >= 0), A.where(bound[A.col] < 0)
    return Block(
        c,
        Entries(place[Q.row], place[Q.col], Q.value),
        Entries(A.row, place[A.col], A.value),
        np.array(data["b"], dtype=float),
        _cones(data["dims"]),
        float(inverse[-1]["offset"]),
        Entries(H.row, bound[H.col], -H.value),
    )


def _entries(matrix: Any) -> Entries:
    matrix = matrix.tocsc()
    columns = np.repeat(np.arange(matrix.shape[1]), np.diff(matrix.indptr))
    return Entries(matrix.indices.astype(int), columns, matrix.data).where(matrix.data != 0)


def _cones(dims: Any) -> Cones:
    powers = [[a, 1 - a] for a in dims.p3d] + [list(a) for a in getattr(dims, "pnd", [])]
    sizes = {SOC: dims.soc, PSD: [k * (k + 1) // 2 for k in dims.psd], EXP: [3] * dims.exp}
    parts = [Cones.scalars(ZERO, dims.zero), Cones.scalars(NONNEG, dims.nonneg)]
    parts += [Cones.of(kind, size) for kind, size in sizes.items() if size]
    return Cones.product(parts + [Cones.of(POWER, [len(a) + 1], [*a, 0.0]) for a in powers])
