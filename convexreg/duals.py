"""Multipliers and the KKT conditions.

The Lagrangian is  loss + lam (P - t) + sum mu (lhs - rhs),  with each constraint read as
lhs <= rhs or lhs == rhs. The ball's multiplier is therefore the penalty form's `lam`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from convexreg import inputs
from convexreg.certify.certificate import Bound, Certificate, Verdict
from convexreg.errors import CertificationError, InputError
from convexreg.inputs import Array
from convexreg.model.fit import Fit
from convexreg.model.model import Model
from convexreg.problem.problem import Problem
from convexreg.problem.solution import Solution, Strength
from convexreg.report import Report, Table, number
from convexreg.rounding import ROUNDING
from convexreg.routes import ends, given
from convexreg.routes.intercept import best_level
from convexreg.routes.judge import Answer, judge

__all__ = ["gamma", "kkt", "lambda_interval", "lambda_max", "lambda_to_t", "multipliers", "t_to_lambda"]
CANCELLING = 1e5  # terms of the fit this many times y round to about 1e-9 of it


def aligned(model: Model, coef: Any, intercept: Any) -> tuple[Any, Any]:
    """(coef, intercept), with labelled coefficients put in the order of the model's columns."""
    if not isinstance(model, Model):
        raise InputError(f"The first argument must be a Model, not {type(model).__name__}.")
    if hasattr(coef, "keys") and "(Intercept)" in list(coef.keys()) and "(Intercept)" not in model.names:
        if intercept is not None and intercept != coef["(Intercept)"]:
            raise InputError('coef holds an "(Intercept)" that differs from intercept=. Give one of them.')
        coef, intercept = {k: v for k, v in coef.items() if k != "(Intercept)"}, coef["(Intercept)"]
    coef = inputs.by_name(
        coef[0] if np.shape(coef) == (1, len(model.names)) else coef, model.problem.data.labels, "coef"
    )
    if np.size(coef) == len(model.names) + 1:
        raise InputError("coef has one entry more than X has columns. Pass the intercept as intercept=.")
    return coef, intercept


def candidate(model: Model, coef: Any, intercept: Any) -> Solution:
    """Somebody's coefficients, with the best intercept for them unless one is given."""
    coef, intercept = aligned(model, coef, intercept)
    problem = model.problem
    coef = inputs.vector(coef, "coef", problem.data.p)
    if intercept is None:
        return Solution(coef, best_level(problem, coef))
    intercept = inputs.scalar(intercept, "intercept", -1e300, 1e300)
    if not model.intercept and intercept != 0:
        raise InputError(f"The model has no intercept, but intercept={intercept:g} was given.")
    level = intercept - problem.intercept_of(coef, 0.0)
    # An intercept in the caller's units cannot hold the level's last digits beside large means.
    rounding = ROUNDING * (abs(intercept) + np.abs(coef) @ np.abs(problem.data.x_mean.value))
    best = best_level(problem, coef) if rounding > 1e-14 * abs(level) else level
    return Solution(coef, best if abs(level - best) <= rounding else level)


def excess(best: Fit, coef: Array) -> tuple[float, float]:
    """How far loss + lam P at `coef` exceeds its least value, and how far rounding alone could move
    it at the optimum. Both are relative to that value, plus a trace of the loss with no columns."""
    problem, lam = best.model.problem, best.lam if best.lam < math.inf else 0.0
    least = best.loss + (lam and lam * best.t)
    value = problem.loss_at(coef, best_level(problem, coef)) + (lam and lam * problem.penalty_at(coef))
    scale = abs(least) + 1e-6 * abs(problem.loss_at(0 * coef, 0.0)) + 1e-300
    blur = 16 * inputs.EPS * np.abs(best.coef) @ problem.data.norms
    return max(value - least, 0.0) / scale, float(blur * (blur + 2 * math.sqrt(scale)) / scale)


def kkt(model: Model, coef: Any, *, intercept: Any = None, lam: Any = None, t: Any = None) -> Certificate:
    """0 in gradient + lam dP(coef) + constraint normals, with feasibility, slackness and the gap.

    Judges any coefficients, against the whole subdifferential. In the ball form it finds the
    multiplier that suits them best. Without `intercept`, the best one for `coef` is taken.
    """
    point, strength, problem = candidate(model, coef, intercept), model.strength(lam, t), model.problem
    answer = given.judged(problem, strength, point)
    if answer.certificate.verdict is Verdict.inconclusive or (answer.ok and leans_on_rounding(problem, point.coef)):
        answer = _beside_the_optimum(model, strength, answer)
    if answer.ok and strength.ball and not problem.as_ridge and answer.certificate.lam < math.inf:
        answer = ends.with_least_multiplier(problem, strength, answer)
    return answer.certificate


def leans_on_rounding(problem: Problem, coef: Array) -> bool:
    """Whether the coefficients cancel so heavily that their own rounding would excuse a real excess."""
    return bool(np.abs(coef) @ problem.data.norms > CANCELLING * problem.spread * problem.data.total**0.5)


def _beside_the_optimum(model: Model, strength: Strength, answer: Answer) -> Answer:
    """The optimum is a rival to any other point, and its dual variables serve every optimal one."""
    try:
        best = model.at(strength)
    except (CertificationError, InputError):
        return answer
    point, rival = answer.solution, (best.coef, best.level)
    own = judge(model.problem, strength, point._replace(witness=point.witness._replace(rival=rival)))
    if own.certificate.verdict is not Verdict.inconclusive:
        return own
    lent = judge(
        model.problem, strength, point._replace(lam=best.lam, witness=best.certificate.witness._replace(rival=rival))
    )
    return lent if lent.ok else own


@dataclass(frozen=True, eq=False, repr=False)
class Multipliers(Report):
    """gradient + lam subgradient + constraint forces = 0, and each multiplier beside its slack."""

    fit: Fit
    lam: float
    ball: Bound
    constraints: tuple[Bound, ...]
    gradient: Array
    subgradient: Array  # of P, in the caller's units; NaN where lam is 0 or infinite

    def _parts(self) -> Iterator[str | Table]:
        fit, balance = self.fit, self.fit.certificate.balance
        header = ["column", "coef", "gradient", "subgradient", "lam x subgradient"]
        columns = [fit.model.names, fit.coef, self.gradient, self.subgradient, balance.penalty]
        if self.constraints:
            header, columns = [*header, "constraints"], [*columns, balance.constraints]
        total = [f"{v:.1e}" for v in balance.gradient + balance.penalty + balance.constraints + 0.0]
        yield f"Stationarity at lam = {number(self.lam)}: each line sums to zero."
        if fit.model.standardize:
            scale = fit.model.problem.scale
            columns[2:] = [column / scale for column in columns[2:]]
            total = [f"{v:.1e}" for v in np.sum([columns[2], *columns[4:]], axis=0) + 0.0]
            yield "Gradients are shown for the standardised columns, which the penalty sees."
        order = np.argsort(fit.coef == 0, kind="stable") if len(fit.coef) > 40 else range(len(fit.coef))
        yield Table([*header, "sum"], [[column[j] for column in (*columns, total)] for j in order])
        yield "Complementary slackness: each product is zero."
        rows = [
            (
                bound.name + (f" {list(at)}" if at else ""),
                *(float(np.asarray(v)[at]) for v in (*bound[1:], bound.product)),
            )
            for bound in (self.ball, *self.constraints)
            for at in np.ndindex(np.shape(bound.slack))
        ]
        yield Table(("constraint", "multiplier", "slack", "product"), rows)


def multipliers(fit: Fit) -> Multipliers:
    """lam (t - P) = 0 and mu (rhs - lhs) = 0: the multipliers of a fit, with its subgradient."""
    balance, lam = fit.certificate.balance, fit.lam
    slack = fit.strength.value - fit.t if fit.strength.ball else 0.0
    subgradient = balance.penalty / lam if 0 < lam < math.inf else np.full(len(fit.coef), np.nan)
    ball = Bound("P(beta) <= t", lam, slack)
    return Multipliers(fit, lam, ball, fit.certificate.constraints, balance.gradient, subgradient)


class Gamma(float):
    """A number that also says what it measures, in `meaning`."""

    meaning: str

    @property
    def value(self) -> float:
        return float(self)

    def __str__(self) -> str:
        return f"gamma = {self:.10g} ({self.meaning})"


def gamma(fit: Fit) -> Gamma:
    """lam / 2c for the lasso and lam / c for ridge, where X'WX = cI on the columns that P sees.

    For other designs the lasso's gamma = lam / 2 is the bound on the correlations |x_j'Wr|.
    """
    P = fit.model.problem.as_ridge
    if P is None or P.l1.any() == P.l2.any():
        raise InputError("gamma is defined for the lasso and for ridge, with squared loss.")
    c, lasso = orthogonal_scale(fit.model), P.l1.any()
    if c is None and not lasso:
        raise InputError("Ridge shrinks by one factor 1 / (1 + gamma) only where X'WX = cI.")
    result = Gamma(fit.lam / (2 if lasso else 1) / (c or 1))
    result.meaning = (
        "the bound on the correlations |x_j'Wr|; X'WX is not cI, so it is no soft threshold"
        if c is None
        else "the soft threshold"
        if lasso
        else "ridge shrinks by 1 / (1 + gamma)"
    )
    return result


def orthogonal_scale(model: Model) -> float | None:
    """c, if X'WX = cI for the centred columns that the penalty sees."""
    data, scale = model.problem.data, model.problem.scale
    squares = (data.norms / scale) ** 2
    c = float(squares.mean())
    if data.p > data.n or c == 0 or np.abs(squares - c).max() > 1e-12 * c:
        return None
    return c if np.abs(data.gram / scale / scale[:, None] - c * np.eye(data.p)).max() <= 1e-12 * c else None


def _mapped(values: Any, convert: Callable[[Array], Array]) -> Any:
    array = inputs.floats(values, "The strength")
    result = np.array(convert(array.ravel())).reshape(array.shape) if array.size else array
    return result if result.ndim else float(result)


def t_to_lambda(model: Model, t: Any) -> Any:
    """lam(t), the ball's smallest multiplier, for a number or an array."""
    return _mapped(t, lambda ts: model.path(ts=ts).lams)


def lambda_to_t(model: Model, lam: Any) -> Any:
    """t(lam) = P(penalised fit), for a number or an array."""
    return _mapped(lam, lambda lams: model.path(lams).ts)


class Interval(NamedTuple):
    low: float
    high: float


def lambda_interval(model: Model, t: Any) -> Interval:
    """{lam : the fit of radius t solves the penalty form}: every valid multiplier of the ball."""
    fit = model.solve(t=t)
    answer = Answer(Solution(fit.coef, fit.level, fit.lam), fit.certificate)
    return Interval(fit.lam, ends.greatest_multiplier(model.problem, fit.strength, answer))


def lambda_max(model: Model) -> float:
    """The least lam at which P is as small as the constraints allow; inf where there is none.

    For the lasso it is max_j |2 x_j'W(y - mean y)|, and ridge has none.
    """
    return model.lambda_max
