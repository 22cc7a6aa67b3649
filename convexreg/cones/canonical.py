"""cvxpy's canonicalisation, as blocks. The only module that reads cvxpy's solver-facing data."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality, Inequality

from convexreg.cones.cones import EXP, NONNEG, POWER, PSD, SOC, ZERO, Cones
from convexreg.cones.program import NOTHING, Block, Entries
from convexreg.inputs import Array

LOCK = threading.RLock()  # cvxpy keeps global state while it compiles


def canonical(
    variable: cp.Variable, shared: int, objective: Any, constraints: Sequence[Any] = (), quadratic: bool = True
) -> Block:
    """The block for  min objective  under `constraints`, with `variable` first among `shared`.

    Each constraint f <= 0 is compiled as f <= h. The columns of h then tell which rows cvxpy
    made of it, and so the way back to its dual.
    """
    with LOCK:
        compared = [constraint for constraint in constraints if isinstance(constraint, Equality | Inequality)]
        bounds = [cp.Variable(constraint.shape) for constraint in compared]
        opened = [_opened(constraint, h) for constraint, h in zip(compared, bounds, strict=True)]
        opened += [constraint for constraint in constraints if not isinstance(constraint, Equality | Inequality)]
        if not (objective.variables() or opened):
            return Block(np.zeros(shared), offset=float(objective.value))
        problem = cp.Problem(cp.Minimize(objective), opened)
        data, _, inverse = problem.get_problem_data(cp.CLARABEL, solver_opts={"use_quad_obj": quadratic})
    place, bound = _places(data, variable, shared, bounds)
    is_variable = place >= 0
    c = np.zeros(max(shared, place.max(initial=-1) + 1))
    c[place[is_variable]] = data["c"][is_variable]
    Q = _entries(data["P"]) if "P" in data else NOTHING
    both = _entries(data["A"])
    A = both.where(is_variable[both.col])
    H = both.where(~is_variable[both.col])
    return Block(
        c=c,
        Q=Entries(place[Q.row], place[Q.col], Q.value),
        A=Entries(A.row, place[A.col], A.value),
        b=np.array(data["b"], dtype=float),
        cones=_cones(data["dims"]),
        offset=float(inverse[-1]["offset"]),
        bounds=Entries(H.row, bound[H.col], -H.value),
    )


def _opened(constraint: Any, h: cp.Variable) -> Any:
    return constraint.expr == h if isinstance(constraint, Equality) else constraint.expr <= h


def _places(data: Any, variable: cp.Variable, shared: int, bounds: Sequence[cp.Variable]) -> tuple[Array, Array]:
    """For each of cvxpy's columns, its place among the block's variables and among the bounds; -1 for none."""
    first_column = data["param_prob"].var_id_to_col
    place, bound = np.full((2, len(data["c"])), -1)
    if variable.id in first_column:
        entries = np.arange(variable.size)
        place[first_column[variable.id] + entries] = entries
    earlier = 0
    for h in bounds:
        entries = np.arange(h.size)
        bound[first_column[h.id] + entries] = earlier + entries
        earlier += h.size
    auxiliary = (place < 0) & (bound < 0)
    place[auxiliary] = shared + np.arange(auxiliary.sum())
    return place, bound


def _entries(matrix: Any) -> Entries:
    matrix = matrix.tocsc()
    columns = np.repeat(np.arange(matrix.shape[1]), np.diff(matrix.indptr))
    return Entries(matrix.indices.astype(int), columns, matrix.data).where(matrix.data != 0)


def _cones(dims: Any) -> Cones:
    """The cones in the order of cvxpy's rows."""
    parts = [Cones.scalars(ZERO, dims.zero), Cones.scalars(NONNEG, dims.nonneg)]
    triangles = [order * (order + 1) // 2 for order in dims.psd]
    for kind, sizes in ((SOC, dims.soc), (PSD, triangles), (EXP, [3] * dims.exp)):
        if sizes:
            parts.append(Cones.of(kind, sizes))
    powers = [[a, 1 - a] for a in dims.p3d] + list(getattr(dims, "pnd", []))
    parts += [Cones.of(POWER, [len(exponents) + 1], [*exponents, 0.0]) for exponents in powers]
    return Cones.product(parts)
