"""The root of P(x(lam)) = t in rationals, by Newton's method inside a bracket.

For the lasso P is piecewise linear in lam, so the root is rational and is met exactly. With a
ridge term it is irrational, and the search stops once lam has more digits than a double.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from flint import fmpq

if TYPE_CHECKING:
    from convexreg.routes.rational.system import Point, System

GOOD_BITS = 80  # of an irrational lam: a double's 53, with room for the fit's sensitivity to lam
KEPT_BITS = 100  # of each iterate, since Newton's method would multiply its length at every step
VANISHING_BITS = 200  # a lam this far under every scale of the problem stands for the limit at 0
LASSO_FALL_BITS, RIDGE_FALL_BITS = 10, 60  # how far lam falls in a step while the ball may be slack


def with_lasso(system: System, x: Point, t: Any, lam: Any) -> tuple[Point, Any]:
    """The fit of radius t and its multiplier, from a positive guess `lam`. None stands for t = inf."""
    bracket = Bracket(LASSO_FALL_BITS)
    while True:
        x = system.minimise(x, lam)
        size = system.penalty(x)
        if size == t:
            return x, lam
        bracket.narrow(lam, inside_ball=t is None or size < t)
        slope = system.slope(x, lam)
        goal = fmpq(0) if t is None else _newton(system, x, slope, lam, t - size)
        if goal <= 0:
            end = _end_of_path(system, x, slope, lam)
            if end is not None:
                return end, fmpq(0)
        lam = bracket.safeguarded(goal, lam)


def with_ridge(system: System, x: Point, t: Any, lam: Any) -> tuple[Point, Any]:
    """The same, for a penalty with a ridge term."""
    vanishing = _vanishing_lam(system)
    if t is None:
        return system.minimise(x, vanishing), fmpq(0)
    bracket = Bracket(RIDGE_FALL_BITS)
    while True:
        x = system.minimise(x, lam)
        size = system.penalty(x)
        if size == t:
            return x, lam
        bracket.narrow(lam, inside_ball=size < t)
        goal = _newton(system, x, system.slope(x, lam), lam, t - size)
        if abs(goal - lam) < lam / 2**GOOD_BITS:
            return x, lam
        if lam < vanishing:
            return x, fmpq(0)
        lam = _shortened(bracket.safeguarded(goal, lam))


class Bracket:
    """low <= the multiplier < high, where None stands for infinity."""

    def __init__(self, fall_bits: int) -> None:
        self.low = fmpq(0)
        self.high: Any = None
        self.fall_bits = fall_bits

    def narrow(self, lam: Any, inside_ball: bool) -> None:
        if inside_ball:
            self.high = lam
        else:
            self.low = lam

    def safeguarded(self, goal: Any, lam: Any) -> Any:
        """`goal` if it is inside; else the midpoint or, for want of an end, a much smaller lam."""
        if self.low < goal and (self.high is None or goal < self.high):
            return goal
        if self.low and self.high:
            return (self.low + self.high) / 2
        return lam / 2**self.fall_bits


def _newton(system: System, x: Point, slope: Point, lam: Any, shortfall: Any) -> Any:
    """lam + (t - P) / (dP / dlam), or 0 where P does not move with lam."""
    rate = 2 * system.loss_unit * sum(slope[j] * system.penalty_slope(j, v) for j, v in x.items())
    return lam + shortfall / rate if rate else fmpq(0)


def _end_of_path(system: System, x: Point, slope: Point, lam: Any) -> Point | None:
    """x - lam dx/dlam, if it is optimal at lam = 0: a piece that is optimal at both ends is the path."""
    end = {j: v - lam * slope[j] for j, v in x.items()}
    changes_sign = any(system.has_kink(j) and v * x[j] < 0 for j, v in end.items())
    if changes_sign or system.violations(end, fmpq(0)):
        return None
    return {j: v for j, v in end.items() if v != 0}


def _vanishing_lam(system: System) -> Any:
    """A lam so small that its fit is the limit at 0, to more digits than a double has.

    The penalty on column j matches the loss at about lam = |z_j|^2 / (u_j + w_j |z_j| / |y|).
    """
    y_norm = math.isqrt(system.squared_norm(system.y)) + 1
    scales = []
    for j in filter(system.is_penalised, range(system.p)):
        square = system.squared_norm(system.Z[j])
        if square:
            z_norm = math.isqrt(square) + 1
            scales.append(square / (system.u[j] + system.w[j] * z_norm / y_norm))
    return fmpq(2) ** (_exponent(min(scales, default=fmpq(1))) - VANISHING_BITS)


def _shortened(lam: Any) -> Any:
    """lam, rounded down to KEPT_BITS."""
    grid = fmpq(2) ** (KEPT_BITS - _exponent(lam))
    return (lam * grid).floor() / grid


def _exponent(value: Any) -> int:
    """log2(value), to within 1."""
    return value.p.bit_length() - value.q.bit_length()
