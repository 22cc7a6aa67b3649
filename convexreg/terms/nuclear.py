"""The nuclear norm: the sum of a matrix's singular values."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.inputs import Array
from convexreg.rounding import numerical_rank
from convexreg.terms.sorted_l1 import FAR
from convexreg.terms.term import Homogeneous, Plane, Point


@dataclass(frozen=True, eq=False)
class Nuclear(Homogeneous):
    """weights times the nuclear norm of a, read as a matrix of `shape`. The dual set is |u|_2 <= weights."""

    weights: float
    shape: tuple[int, int]

    def singular_values(self, a: Array) -> Array:
        finite = np.nan_to_num(a, posinf=0, neginf=0)  # LAPACK refuses the rest, so it is added back below
        found = np.linalg.svd(finite.reshape(*a.shape[:-1], *self.shape), compute_uv=False)
        return found + np.abs(a - finite).sum(axis=-1, keepdims=True)

    def value(self, a: Array) -> Any:
        return self.weights * self.singular_values(a).sum(axis=-1)

    def expression(self, a: Any) -> Any:
        return self.weights * cp.normNuc(cp.reshape(a, self.shape, order="C"))

    def steepness(self, a: Array) -> Array:
        return np.full(self.shape[0] * self.shape[1], self.weights)

    def nearest(self, a: Array, weight: Any, u: Array) -> Array:
        return self._nearest(a, weight, u, 0 * a)[0]

    def subgradient(self, a: Point, weight: Any, u: Any, tolerance: float) -> Plane:
        slope, least = self._nearest(a.value, weight, 0 * a.value if u is None else u, tolerance * a.scale)
        # Singular vectors are only as accurate as the entries are, next to the least singular value that is kept.
        turning = np.maximum(a.scale.max(axis=-1, keepdims=True) / least, 1)
        size = np.minimum(weight * self.weights, np.linalg.norm(slope, axis=-1, keepdims=True)) * turning
        return Plane(slope, size + 0 * slope, snapped=True)

    def _nearest(self, a: Array, weight: Any, u: Array, within: Array) -> tuple[Array, Any]:
        """bound U V' + (the part of u outside U and V, cut to the bound), for a = U D V'; and D's least entry."""
        if a.ndim > 1:
            rows = zip(a, np.broadcast_to(weight, (len(a), 1))[:, 0], u, within, strict=True)
            slopes, least = zip(*(self._nearest(*row) for row in rows), strict=True)
            return np.array(slopes), np.array(least)[:, None]
        if not np.isfinite(a + u).all():
            return np.nan * a, np.nan
        bound, (U, d, Vt) = weight * self.weights, np.linalg.svd(a.reshape(self.shape), full_matrices=False)
        rank = min(numerical_rank(d), int(np.count_nonzero(d > within.max())))
        U, Vt, u = U[:, :rank], Vt[:rank], np.clip(u, -FAR * bound, FAR * bound)
        outside = u.reshape(self.shape) - U @ (U.T @ u.reshape(self.shape))
        left, sizes, right = np.linalg.svd(outside - outside @ Vt.T @ Vt, full_matrices=False)
        return (bound * U @ Vt + left * np.minimum(sizes, bound) @ right).ravel(), d[rank - 1] if rank else np.inf

    def dual_norm(self, u: Array) -> float:
        return float(self.singular_values(u)[0] / self.weights)
