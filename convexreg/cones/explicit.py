"""cvxpy's explicit cone constraints, as rows in our cones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from convexreg.cones.cones import EXP, POWER, PSD, SOC, Cones
from convexreg.inputs import Array


def rows_of(constraint: Any) -> tuple[Any, Cones]:
    """T and K, such that the constraint says  T a in K,  for its arguments a side by side in C order.

    T has orthonormal rows, so a multiplier z is cvxpy's dual T'z, and that dual y is the multiplier T y.
    """
    ends = np.cumsum([arg.size for arg in constraint.args])
    numbers = np.split(np.arange(ends[-1]), ends[:-1])
    places = [part.reshape(arg.shape) for part, arg in zip(numbers, constraint.args, strict=True)]
    read = next(read for kind, read in KINDS.items() if isinstance(constraint, kind))
    return read(constraint, sp.eye_array(ends[-1], format="csr"), *places)


def _one_cone_a_row(places: Array, axis: int) -> Array:
    return places.T if places.ndim == 2 and axis == 0 else np.atleast_2d(places)


def _second_order(constraint: Any, identity: Any, t: Array, X: Array) -> tuple[Any, Cones]:
    table = np.column_stack([t.ravel(), _one_cone_a_row(X, constraint.axis)])
    return identity[table.ravel()], Cones.of(SOC, [table.shape[1]] * len(table))


def _rotated(constraint: Any, identity: Any, t: Array, u: Array, X: Array) -> tuple[Any, Cones]:
    """2 t u >= |X|^2 is a second-order cone, turned by 45 degrees in (t, u)."""
    table = np.column_stack([t.ravel(), u.ravel(), _one_cone_a_row(X, constraint.axis).reshape(t.size, -1)])
    turn = sp.block_diag([np.array([[1, 1], [1, -1]]) / 2**0.5, sp.eye_array(table.shape[1] - 2)] * len(table))
    return sp.csr_array(turn @ identity[table.ravel()]), Cones.of(SOC, [table.shape[1]] * len(table))


def _semidefinite(constraint: Any, identity: Any, A: Array) -> tuple[Any, Cones]:
    """cvxpy asks it of the symmetric part."""
    (i, j), A = np.tril_indices(A.shape[-1]), A.reshape(-1, *A.shape[-2:])
    weights = sp.diags_array(np.tile(np.where(i == j, 0.5, 0.5**0.5), len(A)))
    return weights @ (identity[A[:, i, j].ravel()] + identity[A[:, j, i].ravel()]), Cones.of(PSD, [len(i)] * len(A))


def _exponential(constraint: Any, identity: Any, *arguments: Array) -> tuple[Any, Cones]:
    return identity[np.stack(arguments, axis=-1).ravel()], Cones.of(EXP, [3] * arguments[0].size)


def _power(constraint: Any, identity: Any, *arguments: Array) -> tuple[Any, Cones]:
    alpha = np.ravel(constraint.alpha.value)
    return identity[np.stack(arguments, axis=-1).ravel()], _power_cones(np.column_stack([alpha, 1 - alpha]))


def _power_of_many(constraint: Any, identity: Any, W: Array, z: Array) -> tuple[Any, Cones]:
    table = np.column_stack([_one_cone_a_row(W, constraint.axis), z.ravel()])
    return identity[table.ravel()], _power_cones(_one_cone_a_row(np.array(constraint.alpha.value), constraint.axis))


def _power_cones(exponents: Array) -> Cones:
    padded = np.pad(exponents, ((0, 0), (0, 1)))
    return Cones.of(POWER, [padded.shape[1]] * len(padded), padded.ravel().tolist())


KINDS: dict[type, Callable[..., tuple[Any, Cones]]] = {
    cp.SOC: _second_order,
    cp.constraints.RSOC: _rotated,
    cp.constraints.PSD: _semidefinite,
    cp.ExpCone: _exponential,
    cp.PowCone3D: _power,
    cp.PowConeND: _power_of_many,
}
