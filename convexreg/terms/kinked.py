"""Weighted absolute values and their one-sided kin: the l1 norm, the check function and the hinge."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.inputs import Array
from convexreg.terms.term import Homogeneous


@dataclass(frozen=True, eq=False)
class Kinked(Homogeneous):
    """sum_i max(low_i a_i, high_i a_i). The dual set is the box low <= u <= high."""

    low: Array
    high: Array

    @cached_property
    def is_nonneg(self) -> bool:  # type: ignore[override]
        return bool((self.low <= 0).all() and (self.high >= 0).all())

    def value(self, a: Array) -> Any:
        return np.maximum(self.low * a, self.high * a).sum(axis=-1)

    def expression(self, a: Any) -> Any:
        kinks, tilt = (self.high - self.low) / 2 @ cp.abs(a), (self.high + self.low) / 2
        return kinks + tilt @ a if tilt.any() else kinks

    @cached_property
    def _steepness(self) -> Array:
        return np.maximum(-self.low, self.high)

    def steepness(self, a: Array) -> Array:
        return self._steepness

    def charges(self, size: int) -> tuple[Array, Array]:
        return self.high > 0, self.low < 0

    def least_slopes(self) -> Array:
        return np.minimum(np.abs(self.low), self.high)

    def snapped(self, a: Array, within: Array) -> Array:
        return a * (np.abs(a) > within)

    def nearest(self, a: Array, weight: Any, u: Array) -> Array:
        low, high = weight * self.low, weight * self.high
        slope = np.minimum(np.maximum(u, low), high)
        np.copyto(slope, high, where=a > 0)
        np.copyto(slope, low, where=a < 0)
        return slope

    def dual_norm(self, u: Array) -> float:
        pressed = (u != 0) & (self._steepness > 0)
        bound = np.where(u > 0, self.high, -self.low)[pressed]
        with np.errstate(divide="ignore"):
            return float((np.abs(u[pressed]) / np.maximum(bound, 0)).max(initial=0))
