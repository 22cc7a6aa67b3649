"""Solve and verify in rational arithmetic. A result here is a proof, with no tolerance.

Integers and Fractions stay exact, and a double stands for its exact value. The limit is
2,000,000 entries of X and 300 non-zero coefficients.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from convexreg import duals, inputs
from convexreg.errors import InputError
from convexreg.inputs import Array
from convexreg.model.model import Model
from convexreg.report import Report, Table
from convexreg.routes.active_set import route as reference

if TYPE_CHECKING:
    from convexreg.routes.rational.system import System

__all__ = ["solve", "verify"]


def _short(value: Fraction | float) -> str:
    long = isinstance(value, Fraction) and max(abs(value.numerator), value.denominator) > 10**18
    return f"about {float(value):.17g}" if long else str(value)


@dataclass(frozen=True, eq=False, repr=False)
class ExactFit(Report):
    """A minimiser in Fractions. `lam` is the float inf where no multiplier exists."""

    model: Model
    coef: Array
    intercept: Fraction
    lam: Fraction | float
    t: Fraction
    loss: Fraction
    objective: Fraction
    fitted: Array

    @property
    def active(self) -> Array:
        return np.flatnonzero(self.coef != 0)

    def _parts(self) -> Iterator[str | Table]:
        yield f"Exact fit: lam = {_short(self.lam)}, t = {_short(self.t)}"
        names, values = ("(intercept)", *self.model.names), (self.intercept, *self.coef)
        rows = [(name, _short(value)) for name, value in zip(names, values, strict=True)]
        yield Table(("column", "coef"), rows[not self.model.intercept :])


@dataclass(frozen=True, repr=False)
class Proof(Report):
    """Whether some coefficients are exactly optimal; if not, the condition that they break."""

    lam: Fraction | float
    condition: str | None = None
    index: int | None = None  # the coefficient at fault; None for the intercept or the ball
    violation: Fraction = Fraction(0)

    @property
    def ok(self) -> bool:
        return self.condition is None

    def __bool__(self) -> bool:
        return self.ok

    def _parts(self) -> Iterator[str | Table]:
        where = "" if self.index is None else f" at coefficient {self.index}"
        if self.ok:
            yield f"Proved optimal, with lam = {_short(self.lam)}."
        else:
            yield f"Proved not optimal: {self.condition} fails{where}, by {_short(self.violation)}."


def system_of(model: Model) -> System:
    from convexreg.routes.rational import route

    if model.problem.as_ridge is None:
        raise InputError(
            "Exact arithmetic takes least squares, ridge, lasso and elastic net, "
            "with squared loss and no constraint but beta >= 0."
        )
    return route.system_of(model.problem)


def _value(model: Model, lam: Any, t: Any) -> tuple[bool, Any]:
    """The form, and the strength as a rational."""
    from convexreg.routes.rational.system import rational

    ball, value = model.strength(lam, t)
    if value == math.inf:
        return not ball, rational(0)
    return ball, rational(t if ball else lam or 0)


def solve(model: Model, *, lam: Any = None, t: Any = None) -> ExactFit:
    """The exact minimiser at `lam` or `t`. Where there are many, one of them.

    It starts from the floating-point active set, and pivots in rationals if that is wrong.
    """
    from convexreg.routes.rational import system as rational
    from convexreg.routes.rational.route import guess

    (ball, value), system, problem = _value(model, lam, t), system_of(model), model.problem
    if ball and value > 0 and any(system.u):
        raise InputError("A ball with a ridge term has an irrational solution. Give lam= instead.")
    start = reference.estimate(problem, model.strength(lam, t))
    rational.require_small(problem.data, np.count_nonzero(start.coef))
    x, found = system.point(np.nan_to_num(start.coef)), value
    if ball or (value == 0 and any(system.w) and not any(system.u)):
        x, found = system.ball(x, value if ball else None, guess(problem, start.lam))
    else:
        x = system.minimise(x, value)
    *coef, intercept = system.coef(x)
    size, loss = rational.fraction(system.penalty(x)), rational.fraction(system.loss(x))
    multiplier = math.inf if found is None or lam == math.inf else rational.fraction(found)
    objective = loss if ball else loss + rational.fraction(value) * size
    return ExactFit(
        model, inputs.frozen(np.array(coef)), intercept, multiplier, size, loss, objective, system.fitted(x)
    )


def verify(model: Model, coef: Any, *, intercept: Any = None, lam: Any = None, t: Any = None) -> Proof:
    """Every KKT condition, checked exactly. Without `intercept`, the best one is taken.

    Rounded coefficients are almost never exactly optimal: `duals.kkt` allows for rounding.
    """
    from convexreg.routes.rational.system import fraction

    coef, intercept = duals.aligned(model, coef, intercept)
    (ball, value), system = _value(model, lam, t), system_of(model)
    inputs.vector(coef, "coef", system.p)
    if intercept is not None and inputs.scalar(intercept, "intercept", -1e300, 1e300) and not model.intercept:
        raise InputError(f"The model has no intercept, but intercept={intercept} was given.")
    x = system.point(np.array(coef, dtype=object).ravel(), intercept)
    size, multiplier = system.penalty(x), 0 * value if ball else value
    for j, v in x.items():
        if system.nonneg and j < system.p and v < 0:
            return Proof(fraction(multiplier), "primal feasibility", j, -system.coef(x)[j])
    if ball and size > value:
        return Proof(math.nan, "primal feasibility", None, fraction(size - value))
    if ball and size == value:
        multiplier = system.surface_multiplier(x)
    found = system.violations(x, 0 * value if multiplier is None else multiplier)
    if multiplier is None:  # no multiplier exists, and the penalised columns cannot move
        found = {j: v for j, v in found.items() if system.w[j] + system.u[j] == 0}
    reported = math.inf if multiplier is None else fraction(multiplier)
    if not found:
        return Proof(reported)
    misses = {j: fraction(2 * abs(v) * system.loss_unit / system.unit[j]) for j, v in found.items()}
    j = max(misses, key=lambda j: misses[j])
    if ball and size < value and (other := system.surface_multiplier(x)) and not system.violations(x, other):
        return Proof(fraction(other), "complementary slackness", None, fraction(other * (value - size)))
    condition = "stationarity" if j < system.p else "stationarity in the intercept"
    return Proof(reported, condition, j if j < system.p else None, misses[j])
