"""Multipliers and the KKT conditions.

The Lagrangian is  loss + lam (P - t) + sum mu (lhs - rhs),  with each constraint read as
lhs <= rhs or lhs == rhs. The ball's multiplier is therefore the penalty form's `lam`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from convexreg import inputs
from convexreg.certify.certificate import Bound, Certificate, Verdict, slackness_table
from convexreg.errors import CertificationError, InputError
from convexreg.inputs import Array
from convexreg.model.candidate import candidate, require_model
from convexreg.model.fit import Fit
from convexreg.model.joint import JointFit
from convexreg.model.model import Model
from convexreg.plain import held
from convexreg.problem import several
from convexreg.problem.problem import Problem
from convexreg.problem.solution import Solution, Strength
from convexreg.report import Report, Table, number
from convexreg.routes import ends, given
from convexreg.routes.judge import Answer, judge

__all__ = ["gamma", "kkt", "lambda_interval", "lambda_max", "lambda_to_t", "multipliers", "t_to_lambda"]

CANCELLING = 1e5  # terms of the fit this many times y round to about 1e-9 of it
ORTHOGONAL = 1e-12  # of c: what forming X'WX may lose, for columns that a QR factorisation gave
MOST_IN_ORDER = 40  # past this many columns, a table shows the non-zero coefficients first


def kkt(
    model: Model | cp.Problem,
    coef: Any = None,
    *,
    intercept: Any = None,
    lam: Any = None,
    t: Any = None,
    tol: float | None = None,
) -> Certificate:
    """0 in gradient + lam dP(coef) + constraint normals, with feasibility, slackness and the gap.

    Judges any coefficients, against the whole subdifferential. In the ball form it finds the
    multiplier that suits them best. Without `intercept`, the best one for `coef` is taken, and so
    are the best further variables.

    Given a cvxpy problem alone, it judges the values and the duals that the problem holds: to rounding, or to `tol`.
    """
    if isinstance(model, cp.Problem):
        if not coef is intercept is lam is t is None:
            raise InputError("A cvxpy problem holds its own values, so kkt takes only tol= beside it.")
        return held.judged(model, tol)
    model, strength = require_model(model).single(lam, t)
    if coef is None or tol is not None:
        raise InputError("For a Model, kkt needs coef and judges it to rounding. audit takes a tol=.")
    problem, point = model.problem, candidate(model, strength, coef, intercept)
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
    point, rival = answer.solution, (best.point, best.level)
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
    lam: Any  # with several penalties a dict, and so is `ball`
    ball: Any
    constraints: tuple[Bound, ...]
    gradient: Array
    subgradient: (
        Array  # of P, in the caller's units; NaN where lam is 0 or infinite. Of several: sum lam P over the given lams
    )

    def _parts(self) -> Iterator[str | Table]:
        lam = self.lam if isinstance(self.lam, dict) else {"": self.lam}
        at = ", ".join(f"{name} {number(value)}".strip() for name, value in lam.items())
        yield f"Stationarity at lam = {at}: each line sums to zero."
        if self.fit.model.standardize:
            yield "Gradients are shown for the standardised columns, which the penalty sees."
        yield self._stationarity()
        yield "Complementary slackness: each product is zero."
        yield slackness_table(
            [*(self.ball.values() if isinstance(self.ball, dict) else [self.ball]), *self.constraints]
        )

    def _stationarity(self) -> Table:
        fit, balance = self.fit.single, self.fit.certificate.balance
        scale = fit.model.problem.scale
        gradient, penalty, constraints = (part / scale for part in balance[:3])
        columns = {
            "column": fit.model.problem.data.names,
            "coef": fit.point,
            "gradient": gradient,
            "subgradient": _subgradient(fit) / scale,
            "lam x subgradient": penalty,
        }
        if fit.certificate.constraints:
            columns["constraints"] = constraints
        columns["sum"] = [f"{total + 0.0:.1e}" for total in gradient + penalty + constraints]

        order = np.arange(len(fit.point))
        if len(order) > MOST_IN_ORDER:
            order = np.argsort(fit.point == 0, kind="stable")
        return Table(list(columns), [[column[j] for column in columns.values()] for j in order])


def multipliers(fit: Fit) -> Multipliers:
    """lam (t - P) = 0 and mu (rhs - lhs) = 0: the multipliers of a fit, with its subgradient."""
    constraints, as_coef = fit.certificate.constraints, fit.single.model.problem.layout.coef
    if isinstance(fit, JointFit):
        ball: Any = {name: _ball(f"{name} <= t", at, fit.lam[name], fit.t[name]) for name, at in fit.strength.items()}
        constraints = constraints[: len(constraints) - len(several.balls(fit.strength))]
    else:
        ball = _ball("P(beta) <= t", fit.strength, fit.lam, fit.t)
    gradient, subgradient = as_coef(fit.certificate.balance.gradient), as_coef(_subgradient(fit.single))
    return Multipliers(fit, fit.lam, ball, constraints, gradient, subgradient)


def _ball(name: str, strength: Strength, lam: float, t: float) -> Bound:
    return Bound(name, lam, strength.value - t if strength.ball else 0.0)


def _subgradient(fit: Fit) -> Array:
    return fit.certificate.balance.penalty / (fit.lam if 0 < fit.lam < math.inf else np.nan)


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
    if P is None or isinstance(fit, JointFit) or P.l1.any() == P.l2.any():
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


def _has_lists(values: Any) -> bool:
    return hasattr(values, "items") and any(np.ndim(value) for _, value in values.items())


def t_to_lambda(model: Model, t: Any) -> Any:
    """lam(t), the ball's smallest multiplier, for a number or an array; with several penalties, for a dict of them."""
    if model.problem.stated.several:
        return model.path(ts=t).lams if _has_lists(t) else model.solve(t=t).lam
    return _mapped(t, lambda ts: model.path(ts=ts).lams)


def lambda_to_t(model: Model, lam: Any) -> Any:
    """t(lam) = P(penalised fit), for a number or an array; with several penalties, for a dict of them."""
    if model.problem.stated.several:
        return model.path(lam).ts if _has_lists(lam) else model.solve(lam=lam).t
    return _mapped(lam, lambda lams: model.path(lams).ts)


class Interval(NamedTuple):
    low: float
    high: float


def lambda_interval(model: Model, t: Any) -> Any:
    """{lam : the fit of radius t solves the penalty form}: every valid multiplier of the ball.

    With several penalties, a dict of each ball's Interval while the others stay balls.
    """
    if model.problem.stated.several:
        at = several.strengths(model.problem, None, t)
        others = {name: {other: r for other, r in several.balls(at).items() if other != name} for name in at}
        alone = {name: Model.of(several.alone(model.problem, name, others[name])) for name in at}
        return {name: lambda_interval(alone[name], at[name].value) for name in at}
    fit = model.solve(t=t)
    answer = Answer(Solution(fit.point, fit.level, fit.lam), fit.certificate)
    return Interval(fit.lam, ends.greatest_multiplier(model.problem, fit.strength, answer))


def lambda_max(model: Model) -> Any:
    """The least lam at which P is as small as the constraints allow; inf where there is none.

    For the lasso it is max_j |2 x_j'W(y - mean y)|, and ridge has none.
    """
    return model.lambda_max
