"""The sorted l1 norm: SLOPE, the top-k norm and the max norm."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.inputs import Array
from convexreg.terms.term import Homogeneous

FAR = 64  # a dual is first drawn in to this many times the largest weight, so that its projection keeps its digits


@dataclass(frozen=True, eq=False)
class SortedL1(Homogeneous):
    """sum_j weights_j |a|_(j), with both sequences falling.

    In the dual set, the k largest |u| add up to no more than the k largest weights, for every k.
    """

    weights: Array

    def value(self, a: Array) -> Any:
        return np.sort(np.abs(a), axis=-1) @ self.weights[::-1]

    def expression(self, a: Any) -> Any:
        used = self.weights[self.weights > 0]
        if used[0] == used[-1]:
            return used[0] * (cp.norm_inf(a) if len(used) == 1 else cp.sum_largest(cp.abs(a), len(used)))
        return cp.dotsort(cp.abs(a), used)

    def steepness(self, a: Array) -> Array:
        return np.full(len(self.weights), self.weights[0])

    def snapped(self, a: Array, within: Array) -> Array:
        if a.ndim > 1:
            return np.array([self.snapped(*row) for row in zip(a, within, strict=True)])
        sizes = np.abs(a) * (np.abs(a) > within)
        order = np.argsort(sizes)
        opens = np.append(True, np.diff(sizes[order]) > np.maximum(within[order][1:], within[order][:-1]))
        opens[1:] |= sizes[order][:-1] == 0
        sizes[order] = sizes[order][opens][np.cumsum(opens) - 1]
        return np.sign(a) * sizes

    def nearest(self, a: Array, weight: Any, u: Array) -> Array:
        """Entries tied in size share their weights: each tie is a projection on a permutahedron,
        which is the data less an isotonic fit."""
        from scipy.optimize import isotonic_regression

        if a.ndim > 1:
            weights = np.broadcast_to(weight, (len(a), 1))[:, 0]
            return np.array([self.nearest(*row) for row in zip(a, weights, u, strict=True)])
        u = np.clip(u, -FAR * weight * self.weights[0], FAR * weight * self.weights[0])
        sign = np.where(a == 0, np.sign(u), np.sign(a))
        order = np.lexsort((-sign * u, -np.abs(a)))
        sizes, wanted, found = np.abs(a)[order], (sign * u)[order], weight * self.weights
        edges = np.flatnonzero(np.diff(sizes, prepend=np.inf, append=-1.0))
        for first, last in pairwise(edges):
            tie = slice(first, last)
            if last - first > 1 or sizes[first] == 0:
                over = isotonic_regression(wanted[tie] - found[tie], increasing=False).x
                found[tie] = wanted[tie] - (np.maximum(over, 0) if sizes[first] == 0 else over)
        slope = np.empty(len(a))
        slope[order] = found
        return sign * slope

    def dual_norm(self, u: Array) -> float:
        return float((np.cumsum(np.sort(np.abs(u))[::-1]) / np.cumsum(self.weights)).max())
