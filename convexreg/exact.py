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

from convexreg import inputs
from convexreg.errors import InputError
from convexreg.inputs import Array
from convexreg.model.candidate import aligned, require_model
from convexreg.model.model import Model
from convexreg.report import Report, Table
from convexreg.routes.active_set import route as reference

if TYPE_CHECKING:
    from convexreg.routes.rational.system import Point, System

__all__ = ["solve", "verify"]

LONGEST_SHOWN = 10**18  # a numerator or denominator beyond this is harder to read than a double


def _short(value: Fraction | float) -> str:
    long = isinstance(value, Fraction) and max(abs(value.numerator), value.denominator) > LONGEST_SHOWN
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
        rows = [(name, _short(value)) for name, value in zip(self.model.names, self.coef, strict=True)]
        if self.model.intercept:
            rows.insert(0, ("(intercept)", _short(self.intercept)))
        yield Table(("column", "coef"), rows)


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


def _strength(model: Model, lam: Any, t: Any) -> tuple[bool, Any]:
    """Whether the form is a ball, and the strength as a rational."""
    from convexreg.routes.rational.system import rational

    ball, value = model.strength(lam, t)
    if value == math.inf:  # lam = inf is t = 0, and t = inf is lam = 0
        return not ball, rational(0)
    if ball:
        return True, rational(t)
    return False, rational(lam or 0)


def solve(model: Model, *, lam: Any = None, t: Any = None) -> ExactFit:
    """The exact minimiser at `lam` or `t`. Where there are many, one of them.

    It starts from the floating-point active set, and pivots in rationals if that is wrong.
    """
    from convexreg.routes.rational.route import guess
    from convexreg.routes.rational.system import fraction, require_small

    ball, value = _strength(model, lam, t)
    system, problem = system_of(model), model.problem
    has_ridge = any(system.u)
    if ball and value > 0 and has_ridge:
        raise InputError("A ball with a ridge term has an irrational solution. Give lam= instead.")
    start = reference.estimate(problem, model.strength(lam, t))
    require_small(problem.data, np.count_nonzero(start.coef))
    x = system.point(np.nan_to_num(start.coef))
    if ball:
        x, multiplier = system.ball(x, value, guess(problem, start.lam))
    elif value == 0 and any(system.w) and not has_ridge:  # the end of the lasso path has the least P
        x, multiplier = system.ball(x, None, guess(problem, start.lam))
    else:
        x, multiplier = system.minimise(x, value), value

    *coef, intercept = system.coef(x)
    size = fraction(system.penalty(x))
    loss = fraction(system.loss(x))
    return ExactFit(
        model=model,
        coef=inputs.frozen(np.array(coef)),
        intercept=intercept,
        lam=math.inf if multiplier is None or lam == math.inf else fraction(multiplier),
        t=size,
        loss=loss,
        objective=loss if ball else loss + fraction(value) * size,
        fitted=system.fitted(x) + (0 if model.offset is None else np.array(list(map(Fraction, model.offset)))),
    )


def verify(model: Model, coef: Any, *, intercept: Any = None, lam: Any = None, t: Any = None) -> Proof:
    """Every KKT condition, checked exactly. Without `intercept`, the best one is taken.

    Rounded coefficients are almost never exactly optimal: `duals.kkt` allows for rounding.
    """
    from convexreg.routes.rational.system import fraction

    coef, intercept = aligned(require_model(model), coef, intercept)
    ball, value = _strength(model, lam, t)
    system = system_of(model)
    inputs.vector(coef, "coef", system.p)
    if intercept is not None and inputs.scalar(intercept, "intercept", -1e300, 1e300) and not model.intercept:
        raise InputError(f"The model has no intercept, but intercept={intercept} was given.")
    x = system.point(np.array(coef, dtype=object).ravel(), intercept)

    negative = [j for j, v in x.items() if j < system.p and v < 0]
    if system.nonneg and negative:
        j = negative[0]
        return Proof(fraction(0 if ball else value), "primal feasibility", j, -system.coef(x)[j])
    if ball:
        return _in_ball(system, x, value)
    return _stationarity(system, x, value)


def _in_ball(system: System, x: Point, t: Any) -> Proof:
    """P <= t, and stationarity at some lam >= 0 with lam (t - P) = 0."""
    from convexreg.routes.rational.system import fraction, rational

    slack = t - system.penalty(x)
    if slack < 0:
        return Proof(math.nan, "primal feasibility", None, fraction(-slack))
    if slack == 0:
        return _stationarity(system, x, system.surface_multiplier(x))
    proof = _stationarity(system, x, rational(0))
    if not proof.ok:  # x may be the answer for a smaller ball, which says more about the mistake
        lam = system.surface_multiplier(x)
        if lam and not system.violations(x, lam):
            return Proof(fraction(lam), "complementary slackness", None, fraction(lam * slack))
    return proof


def _stationarity(system: System, x: Point, lam: Any) -> Proof:
    """0 is in the loss's gradient + lam times the subdifferential of P. None stands for lam = inf."""
    from convexreg.routes.rational.system import fraction, rational

    reported: Fraction | float
    if lam is None:  # the penalised columns cannot move, so only the others can be at fault
        reported = math.inf
        found = {j: v for j, v in system.violations(x, rational(0)).items() if not system.is_penalised(j)}
    else:
        reported = fraction(lam)
        found = system.violations(x, lam)
    if not found:
        return Proof(reported)
    # The system holds half the objective, in units of its own.
    violations = {j: fraction(2 * abs(v) * system.loss_unit / system.unit[j]) for j, v in found.items()}
    worst = max(violations, key=lambda j: violations[j])
    if worst == system.p:
        return Proof(reported, "stationarity in the intercept", None, violations[worst])
    return Proof(reported, "stationarity", worst, violations[worst])
