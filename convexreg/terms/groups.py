"""Sums of Euclidean norms: the group lasso, isotropic total variation and the square-root loss."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.inputs import Array
from convexreg.rounding import TINY
from convexreg.terms.term import Homogeneous, Plane, Point


@dataclass(frozen=True, eq=False)
class Groups(Homogeneous):
    """sum_g weights_g |a_g|_2, over consecutive groups of `sizes`. The dual set is |u_g|_2 <= weights_g."""

    weights: Array
    sizes: Array

    @cached_property
    def starts(self) -> Array:
        return np.cumsum(self.sizes) - self.sizes

    def lengths(self, a: Array) -> Array:
        return np.sqrt(np.add.reduceat(a * a, self.starts, axis=-1))

    def each(self, values: Array) -> Array:
        """One value a group, repeated for each of its entries."""
        return np.repeat(values, self.sizes, axis=-1)

    def value(self, a: Array) -> Any:
        return self.lengths(a) @ self.weights

    def expression(self, a: Any, entries: Array | None = None) -> Any:
        """With `entries`, of a[entries]."""
        parts = []
        for size in np.unique(self.sizes):  # one atom for all groups of a size compiles far sooner
            same = np.flatnonzero(self.sizes == size)
            members = (self.starts[same, None] + np.arange(size)).ravel()
            members = members if entries is None else entries[members]
            chosen = a if np.array_equal(members, np.arange(a.size)) else a[members]
            parts.append(self.weights[same] @ cp.norm(cp.reshape(chosen, (len(same), int(size)), order="C"), 2, axis=1))
        return sum(parts[1:], parts[0])

    def steepness(self, a: Array) -> Array:
        return self.each(self.weights)

    def snapped(self, a: Array, within: Array) -> Array:
        return a * self.each(np.logical_or.reduceat(np.abs(a) > within, self.starts, axis=-1))

    def nearest(self, a: Array, weight: Any, u: Array) -> Array:
        bound, length = weight * self.weights, self.lengths(a)
        inside = u * self.each(bound / np.maximum(self.lengths(u), bound + TINY))
        return np.where(self.each(length == 0), inside, a * self.each(bound / np.where(length == 0, 1, length)))

    def subgradient(self, a: Point, weight: Any, u: Any, tolerance: float) -> Plane:
        point = self.snapped(a.value, tolerance * a.scale)
        slope, length = self.nearest(point, weight, 0 * point if u is None else u), self.lengths(point)
        # The direction of a short group is only as accurate as its entries are, next to its length.
        turning = self.each(weight * self.weights / np.where(length == 0, np.inf, length)) * a.scale
        size = np.maximum(turning, self.each(self.lengths(slope) / np.sqrt(self.sizes)))
        return Plane(slope, size, snapped=bool(np.count_nonzero(point != a.value)))

    def dual_norm(self, u: Array) -> float:
        return float((self.lengths(u) / self.weights).max(initial=0))
