"""The weights of a separable penalty, in the form that the least-squares routes use."""

from __future__ import annotations

from typing import Any, NamedTuple

from convexreg.inputs import Array


class Elastic(NamedTuple):
    """P = sum l1_j |b_j| + l2_j b_j^2  in the caller's units, under b >= 0 if `nonneg`."""

    l1: Array
    l2: Array
    nonneg: bool

    def value(self, coefs: Array) -> Any:
        return abs(coefs) @ self.l1 + (coefs * coefs) @ self.l2

    def pressure(self, correlations: Array) -> Array:
        """How hard each correlation presses a zero coefficient to move, in a direction that it may."""
        return correlations if self.nonneg else abs(correlations)

    @property
    def penalised(self) -> Array:
        return self.l1 + self.l2 > 0
