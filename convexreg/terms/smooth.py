"""Differentiable functions that act entry by entry."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg.inputs import Array
from convexreg.rounding import ROUNDING, TINY
from convexreg.terms.term import Function, Plane, Point


@dataclass(frozen=True, eq=False)
class Smooth(Function):
    """sum_i weights_i h(a_i)"""

    weights: Array
    smooth = True

    def derivatives(self, a: Array) -> tuple[Array, Array]:
        """The first and the second derivative in each entry."""
        raise NotImplementedError

    def slopes(self) -> tuple[Any, Any]:
        """The least and the greatest first derivative: the dual set."""
        raise NotImplementedError

    def divergence(self, a: Array, miss: Array) -> Array:
        """A bound on the Fenchel-Young gap of a dual that is `miss` away from the derivative."""
        raise NotImplementedError

    def charges(self, size: int) -> tuple[Array, Array]:
        return self.weights > 0, self.weights > 0

    def steepness(self, a: Array) -> Array:
        return np.abs(self.derivatives(a)[0])

    def subgradient(self, a: Point, weight: Any, u: Any, tolerance: float) -> Plane:
        first, second = self.derivatives(a.value)
        return Plane(weight * first, weight * np.maximum(np.abs(first), second * a.scale))

    def minorant(self, a: Point, weight: Any, u: Any) -> Plane:
        first, second = self.derivatives(a.value)
        if u is None:
            return Plane(slope := weight * first, np.abs(slope))
        slope = np.clip(u / weight, *self.slopes())
        miss = np.maximum(np.abs(slope - first) - ROUNDING * np.maximum(second * a.terms, np.abs(first)), 0)
        return Plane(weight * slope, weight * np.abs(slope), weight * self.divergence(a.value, miss).sum(axis=-1))


class Linear(Smooth):
    """h(a) = a"""

    is_nonneg = False

    def value(self, a: Array) -> Any:
        return a @ self.weights

    def expression(self, a: Any) -> Any:
        return self.weights @ a

    def derivatives(self, a: Array) -> tuple[Array, Array]:
        first = self.weights if a.ndim == 1 else np.broadcast_to(self.weights, a.shape)
        return first, np.zeros(len(self.weights))

    def slopes(self) -> tuple[Any, Any]:
        return self.weights, self.weights

    def divergence(self, a: Array, miss: Array) -> Array:
        return 0 * miss


class Square(Smooth):
    """h(a) = a^2"""

    def value(self, a: Array) -> Any:
        return (a * a) @ self.weights

    def expression(self, a: Any) -> Any:
        return cp.sum_squares(cp.multiply(np.sqrt(self.weights), a))

    def derivatives(self, a: Array) -> tuple[Array, Array]:
        second = 2 * self.weights
        return second * a, second

    def slopes(self) -> tuple[Any, Any]:
        bound = np.where(self.weights > 0, np.inf, 0.0)
        return -bound, bound

    def divergence(self, a: Array, miss: Array) -> Array:
        return miss**2 / (4 * self.weights + TINY)


@dataclass(frozen=True, eq=False)
class Huber(Smooth):
    """h(a) = a^2 up to |a| = M, and 2 M |a| - M^2 beyond."""

    M: Array

    def value(self, a: Array) -> Any:
        inner = np.minimum(np.abs(a), self.M)
        return (inner * (2 * np.abs(a) - inner)) @ self.weights

    def expression(self, a: Any) -> Any:
        if np.ptp(self.M) == 0:
            return self.weights @ cp.huber(a, self.M[0])
        return (self.weights * self.M**2) @ cp.huber(a / self.M)

    def derivatives(self, a: Array) -> tuple[Array, Array]:
        return 2 * self.weights * np.clip(a, -self.M, self.M), 2 * self.weights * (np.abs(a) <= self.M)

    def slopes(self) -> tuple[Any, Any]:
        return -2 * self.weights * self.M, 2 * self.weights * self.M

    def divergence(self, a: Array, miss: Array) -> Array:
        return miss**2 / (4 * self.weights) + miss * np.maximum(np.abs(a) - self.M, 0)


class Exponential(Smooth):
    """h(a) = exp(a). Its Fenchel-Young gap is a Kullback-Leibler divergence, which chi-squared bounds."""

    def value(self, a: Array) -> Any:
        return np.exp(a) @ self.weights

    def expression(self, a: Any) -> Any:
        return self.weights @ cp.exp(a)

    def derivatives(self, a: Array) -> tuple[Array, Array]:
        return (both := self.weights * np.exp(a)), both

    def slopes(self) -> tuple[Any, Any]:
        return 0.0, np.inf

    def divergence(self, a: Array, miss: Array) -> Array:
        return miss * (miss / (self.derivatives(a)[1] + TINY))


class Logistic(Exponential):
    """h(a) = log(1 + exp(a))"""

    def value(self, a: Array) -> Any:
        return (np.maximum(a, 0) + np.log1p(np.exp(-np.abs(a)))) @ self.weights  # several times quicker than logaddexp

    def expression(self, a: Any) -> Any:
        return self.weights @ cp.logistic(a)

    def derivatives(self, a: Array) -> tuple[Array, Array]:
        odds = np.exp(-np.abs(a))  # of the less likely side
        likely = 1 / (1 + odds)
        weighted = self.weights * likely
        return weighted * np.maximum(odds, a > 0), weighted * (odds * likely)

    def slopes(self) -> tuple[Any, Any]:
        return 0.0, self.weights
