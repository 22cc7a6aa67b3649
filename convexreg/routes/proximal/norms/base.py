"""What a norm may offer the compiled engine. Where its class has no method of the same name, these serve."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from convexreg.inputs import EPS, Array
from convexreg.routes.jit import by_class, compiled

AT_ONCE = 1 + 4 * EPS  # two times that differ by this factor are one time, worked out twice


class NoNorm(NamedTuple):
    unused: int = 0  # numba cannot pass an empty tuple

    def take(self, columns: Array) -> Any:
        """The norm with the other columns held at zero."""
        return self


@by_class
def value(self: Any, x: Array) -> float:
    return 0.0


@by_class
def shrink_first(self: Any, x: Array, step: float) -> None:
    """The proximal map, for a norm whose map comes before the separable one."""


@by_class
def shrink(self: Any, x: Array, step: float) -> None:
    """The proximal map, for a norm whose map comes after it."""


@by_class
def face(self: Any, x: Array, label: Array, sign: Array, slope: Array) -> int:
    """Numbers the entries whose label is not -1, adds the norm's slope, and returns the face's dimension."""
    return number(label)


@by_class
def add_curvature(self: Any, x: Array, lam: float, label: Array, hessian: Array) -> None:
    """Adds lam times the norm's Hessian along the face, above the diagonal."""


@by_class
def add_curvature_times(self: Any, x: Array, lam: float, v: Array, total: Array) -> None:
    """Adds that Hessian times v, for a v along the face."""


@by_class
def stop_at_kinks(self: Any, x: Array, moved: Array) -> bool:
    """Puts back on its kink whatever has passed it on the way from x. Says whether any had."""
    return False


@by_class
def first_tie(self: Any, x: Array, direction: Array) -> float:
    """The time at which  x + time * direction  first has a new tie."""
    return np.inf


@by_class
def tie(self: Any, x: Array, direction: Array, time: float, moved: Array) -> None:
    """Makes exact the ties that `moved` has at that time."""


@compiled
def number(label: Array) -> int:
    dimension = 0
    for j in range(len(label)):
        if label[j] == 0:
            label[j] = dimension
            dimension += 1
    return dimension
