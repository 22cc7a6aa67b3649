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
LEVEL_ROUNDING = 1e-14  # of the level: the checker excuses this much by itself
ORTHOGONAL = 1e-12  # of c: what forming X'WX may lose, for columns that a QR factorisation gave
LARGEST_INTERCEPT = 1e300  # leaves room to add to it
MOST_IN_ORDER = 40  # past this many columns, a table shows the non-zero coefficients first
INTERCEPT = "(Intercept)"  # R's label


def aligned(model: Model, coef: Any, intercept: Any) -> tuple[Any, Any]:
    """(coef, intercept), with labelled coefficients put in the order of the model's columns."""
    if not isinstance(model, Model):
        raise InputError(f"The first argument must be a Model, not {type(model).__name__}.")
    p = len(model.names)
    if hasattr(coef, "iloc") and coef.ndim == 2 and len(coef) == 1:  # one row of a frame
        coef = coef.iloc[0]
    if hasattr(coef, "keys") and INTERCEPT in list(coef.keys()) and INTERCEPT not in model.names:
        if intercept is not None and intercept != coef[INTERCEPT]:
            raise InputError(f'coef holds an "{INTERCEPT}" that differs from intercept=. Give one of them.')
        intercept = coef[INTERCEPT]
        coef = {name: value for name, value in coef.items() if name != INTERCEPT}
    if np.shape(coef) == (1, p):  # as scikit-learn's classifiers hold it
        coef = coef[0]
    coef = inputs.by_name(coef, model.problem.data.labels, "coef")
    if np.size(coef) == p + 1:
        raise InputError("coef has one entry more than X has columns. Pass the intercept as intercept=.")
    return coef, intercept


def finite_intercept(intercept: Any) -> float:
    return inputs.scalar(intercept, "intercept", -LARGEST_INTERCEPT, LARGEST_INTERCEPT)


def candidate(model: Model, coef: Any, intercept: Any) -> Solution:
    """Somebody's coefficients, with the best intercept for them unless one is given."""
    coef, intercept = aligned(model, coef, intercept)
    problem = model.problem
    coef = inputs.vector(coef, "coef", problem.data.p)
    if intercept is None:
        return Solution(coef, best_level(problem, coef))
    intercept = finite_intercept(intercept)
    if not model.intercept and intercept != 0:
        raise InputError(f"The model has no intercept, but intercept={intercept:g} was given.")
    return Solution(coef, _level_of(problem, coef, intercept))


def _level_of(problem: Problem, coef: Array, intercept: float) -> float:
    """The centred intercept. Beside large means the caller's cannot hold its last digits, so the best are taken."""
    level = intercept - problem.intercept_of(coef, 0.0)
    rounding = ROUNDING * (abs(intercept) + np.abs(coef) @ np.abs(problem.data.x_mean.value))
    if rounding <= LEVEL_ROUNDING * abs(level):
        return level
    best = best_level(problem, coef)
    return best if abs(level - best) <= rounding else level


def kkt(model: Model, coef: Any, *, intercept: Any = None, lam: Any = None, t: Any = None) -> Certificate:
    """0 in gradient + lam dP(coef) + constraint normals, with feasibility, slackness and the gap.

    Judges any coefficients, against the whole subdifferential. In the ball form it finds the
    multiplier that suits them best. Without `intercept`, the best one for `coef` is taken.
    """
    point = candidate(model, coef, intercept)
    problem, strength = model.problem, model.strength(lam, t)
    answer = given.judged(problem, strength, point)
    undecided = answer.certificate.verdict is Verdict.inconclusive
    if undecided or (answer.ok and leans_on_rounding(problem, point.coef)):
        answer = _beside_the_optimum(model, strength, answer)
    if answer.ok and strength.ball and not problem.as_ridge and answer.certificate.lam < math.inf:
        answer = ends.with_least_multiplier(problem, strength, answer)
    return answer.certificate


def leans_on_rounding(problem: Problem, coef: Array) -> bool:
    """Whether the coefficients cancel so heavily that their own rounding would excuse a real excess."""
    terms = np.abs(coef) @ problem.data.norms
    return bool(terms > CANCELLING * problem.spread * problem.data.total**0.5)


def _beside_the_optimum(model: Model, strength: Strength, answer: Answer) -> Answer:
    """The optimum is a rival to any other point, and its dual variables serve every optimal one."""
    try:
        best = model.at(strength)
    except (CertificationError, InputError):
        return answer
    point, rival = answer.solution, (best.coef, best.level)
    own_witness = point.witness._replace(rival=rival)
    own = judge(model.problem, strength, point._replace(witness=own_witness))
    if own.certificate.verdict is not Verdict.inconclusive:
        return own
    borrowed_witness = best.certificate.witness._replace(rival=rival)
    borrowed = judge(model.problem, strength, point._replace(lam=best.lam, witness=borrowed_witness))
    return borrowed if borrowed.ok else own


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
        yield f"Stationarity at lam = {number(self.lam)}: each line sums to zero."
        if self.fit.model.standardize:
            yield "Gradients are shown for the standardised columns, which the penalty sees."
        yield self._stationarity()
        yield "Complementary slackness: each product is zero."
        yield self._slackness()

    def _stationarity(self) -> Table:
        fit, balance = self.fit, self.fit.certificate.balance
        scale = fit.model.problem.scale
        gradient, penalty, constraints = self.gradient / scale, balance.penalty / scale, balance.constraints / scale
        columns = {
            "column": fit.model.names,
            "coef": fit.coef,
            "gradient": gradient,
            "subgradient": self.subgradient / scale,
            "lam x subgradient": penalty,
        }
        if self.constraints:
            columns["constraints"] = constraints
        columns["sum"] = [f"{total + 0.0:.1e}" for total in gradient + penalty + constraints]

        order = np.arange(len(fit.coef))
        if len(order) > MOST_IN_ORDER:
            order = np.argsort(fit.coef == 0, kind="stable")
        return Table(list(columns), [[column[j] for column in columns.values()] for j in order])

    def _slackness(self) -> Table:
        rows = []
        for bound in (self.ball, *self.constraints):
            columns = [np.asarray(values) for values in (bound.multiplier, bound.slack, bound.product)]
            for index in np.ndindex(np.shape(bound.slack)):
                name = f"{bound.name} {list(index)}" if index else bound.name
                rows.append((name, *(float(column[index]) for column in columns)))
        return Table(("constraint", "multiplier", "slack", "product"), rows)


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
    c = orthogonal_scale(fit.model)
    if not P.l1.any():
        if c is None:
            raise InputError("Ridge shrinks by one factor 1 / (1 + gamma) only where X'WX = cI.")
        return _gamma(fit.lam / c, "ridge shrinks by 1 / (1 + gamma)")
    if c is None:
        return _gamma(fit.lam / 2, "the bound on the correlations |x_j'Wr|; X'WX is not cI, so it is no soft threshold")
    return _gamma(fit.lam / 2 / c, "the soft threshold")


def _gamma(value: float, meaning: str) -> Gamma:
    result = Gamma(value)
    result.meaning = meaning
    return result


def orthogonal_scale(model: Model) -> float | None:
    """c, if X'WX = cI for the centred columns that the penalty sees."""
    data, scale = model.problem.data, model.problem.scale
    diagonal = (data.norms / scale) ** 2
    c = float(diagonal.mean())
    if data.p > data.n or c == 0 or np.abs(diagonal - c).max() > ORTHOGONAL * c:
        return None
    gram = data.gram / scale / scale[:, None]
    return c if np.abs(gram - c * np.eye(data.p)).max() <= ORTHOGONAL * c else None


def _mapped(values: Any, convert: Callable[[Array], Array]) -> Any:
    """`convert` on a number or an array of any shape."""
    array = inputs.floats(values, "The strength")
    if not array.size:
        return array
    result = np.array(convert(array.ravel())).reshape(array.shape)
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
