"""What the engine asks of a penalty, compiled: its value, its proximal map, and its face at a point.

The ridge part is left to the smooth side. A face is the set of points with the same zeros, bounds and
ties. On it x_j = sign_j v[label_j] + a constant, and a label of -1 holds x_j where it is.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from convexreg.inputs import Array
from convexreg.routes.jit import compiled, entry
from convexreg.routes.proximal.norms import base as norm
from convexreg.routes.proximal.norms.base import AT_ONCE


@entry
def value(P: Any, x: Array) -> float:
    total = norm.value(P.norm, x)
    for j in range(len(x)):
        total += max(P.low[j] * x[j], P.high[j] * x[j]) + P.l2[j] * x[j] ** 2
    return total


@entry
def prox(P: Any, x: Array, step: float) -> None:
    """x = argmin  |z - x|^2 / 2 + step P(z),  less the ridge part."""
    norm.shrink_first(P.norm, x, step)
    for j in range(len(x)):
        shrunk = x[j] - min(max(x[j], step * P.low[j]), step * P.high[j])
        x[j] = min(max(shrunk, P.lower[j]), P.upper[j])
    norm.shrink(P.norm, x, step)


@compiled
def face(P: Any, x: Array, label: Array, sign: Array, slope: Array) -> int:
    """Fills `label`, `sign` and P's `slope` along the face, and returns its dimension."""
    for j in range(len(x)):
        is_held = (x[j] == 0 and P.has_kink[j]) or x[j] == P.lower[j] or x[j] == P.upper[j]
        label[j], sign[j] = -1 if is_held else 0, 1.0
        slope[j] = (P.high[j] if x[j] > 0 else P.low[j]) + 2 * P.l2[j] * x[j]
    return norm.face(P.norm, x, label, sign, slope)


@entry
def add_curvature(P: Any, x: Array, lam: float, label: Array, hessian: Array, shift: float) -> None:
    """Adds lam times P's Hessian along the face, above the diagonal, and raises the diagonal by the share `shift`."""
    for place in range(len(hessian)):
        hessian[place, place] *= 1 + shift
    for j in range(len(x)):
        if label[j] >= 0:
            hessian[label[j], label[j]] += 2 * lam * P.l2[j]
    norm.add_curvature(P.norm, x, lam, label, hessian)


@compiled
def add_curvature_times(P: Any, x: Array, lam: float, v: Array, total: Array) -> None:
    """Adds that Hessian times v, for a v along the face."""
    for j in range(len(x)):
        total[j] += 2 * lam * P.l2[j] * v[j]
    norm.add_curvature_times(P.norm, x, lam, v, total)


@entry
def stop_at_kinks(P: Any, x: Array, moved: Array) -> bool:
    """Puts back on zero, or on its bound, whatever has passed it on the way from x. Says whether any had."""
    passed = norm.stop_at_kinks(P.norm, x, moved)
    for j in range(len(x)):
        stopped = 0.0 if P.has_kink[j] and x[j] * moved[j] < 0 else min(max(moved[j], P.lower[j]), P.upper[j])
        passed |= stopped != moved[j]
        moved[j] = stopped
    return passed


@compiled
def to_first_kink(P: Any, x: Array, direction: Array, moved: Array) -> bool:
    """moved = x + time * direction, up to the first zero, bound or tie. False if there is none within a whole step."""
    time, times = norm.first_tie(P.norm, x, direction), np.empty(len(x))
    for j in range(len(x)):
        moved[j] = P.upper[j] if direction[j] > 0 else P.lower[j]  # where this entry would stop
        if P.has_kink[j] and x[j] * direction[j] < 0 and abs(x[j]) < abs(moved[j] - x[j]):
            moved[j] = 0.0
        times[j] = (moved[j] - x[j]) / direction[j] if direction[j] != 0 else np.inf
        time = min(time, times[j])
    for j in range(len(x)):
        if not times[j] <= AT_ONCE * time:
            moved[j] = x[j] + time * direction[j]
    norm.tie(P.norm, x, direction, time, moved)
    return time < 1
