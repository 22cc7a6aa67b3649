"""SCAD and MCP. They are not convex, so they have no ball form, and an answer is only stationary."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from convexreg import duals, inputs, penalties
from convexreg.certify.certificate import Certificate
from convexreg.errors import CertificationError, InputError
from convexreg.inputs import Array
from convexreg.model.fit import Fit
from convexreg.model.model import Model
from convexreg.parallel import progress
from convexreg.problem.problem import Problem
from convexreg.problem.solution import ACCURATE, Solution, Strength
from convexreg.report import Report, Table
from convexreg.routes.active_set.search import LassoSearch
from convexreg.routes.judge import judge
from convexreg.threads import one_pool

MAX_STEPS = 2000  # the steps converge only linearly, and slowly where the objective is nearly flat
CONVERGED = 1e-14  # a change in the weights, which are at most 1, that the checker could not tell
NEARLY = 1e-11  # a change this small that no longer falls is rounding
LOOK_EVERY = 8  # steps; a look at every column costs about as much as that many on the working set
LARGEST = 1e300  # lam and gamma must be finite, with room to multiply them


@dataclass(frozen=True, eq=False, repr=False)
class StationaryPoint(Report):
    """A point that solves `lasso`, the weighted lasso whose weights are the penalty's own slopes
    there. Another such point may have a lower objective."""

    lasso: Fit
    certificate: Certificate
    steps: int
    label = "stationary point"

    def __getattr__(self, name: str) -> Any:
        if name not in ("coef", "intercept", "fitted", "lam", "loss", "active", "predict", "model", "solver"):
            raise AttributeError(f"A stationary point of a non-convex penalty has no {name!r}.")
        return getattr(self.lasso, name)

    def _parts(self) -> Iterator[str | Table]:
        yield f"lam = {self.lam:.10g}   loss = {self.loss:.10g}"
        yield from (part for part in self.lasso._parts() if isinstance(part, Table))
        yield (
            f"A certified stationary point (largest KKT residual {self.certificate.worst:.1e}). "
            "The penalty is not convex, so it need not be the global minimum."
        )


def scad(X: Any, y: Any, lam: Any, gamma: float = 3.7, **options: Any) -> Any:
    """RSS + sum_j p(|beta_j|) with p'(b) = lam min(1, (gamma a - b)+ / ((gamma - 1) a)).

    Here a = lam / (2 sum w), the soft threshold for standardised columns (Fan and Li, 2001).
    Returns a StationaryPoint or, for a list of `lam`, a list of them.
    """
    return _at_each(Model(X, y, penalties.l1, **options), lam, gamma, flat=1)


def mcp(X: Any, y: Any, lam: Any, gamma: float = 3.0, **options: Any) -> Any:
    """RSS + sum_j p(|beta_j|) with p'(b) = lam (1 - b / (gamma a))+ and a = lam / (2 sum w) (Zhang, 2010).

    Returns a StationaryPoint or, for a list of `lam`, a list of them.
    """
    return _at_each(Model(X, y, penalties.l1, **options), lam, gamma, flat=0)


class Slopes(NamedTuple):
    """p'(|b|) / lam = clip(start - decay |b|, 0, 1), for each coefficient."""

    start: float
    decay: Array

    def at(self, coef: Array) -> Array:
        return np.minimum(np.maximum(self.start - self.decay * np.abs(coef), 0), 1)

    def take(self, columns: Array) -> Slopes:
        return Slopes(self.start, self.decay[columns])

    @property
    def corners(self) -> Array:
        """The sizes at which one piece of p gives way to the next, in three rows."""
        return np.array([[0], [self.start - 1], [self.start]]) / self.decay

    def pieces(self, coef: Array) -> Array:
        """sign(b) times the piece that |b| lies on: 1 where p is constant, 2 quadratic, 3 linear."""
        slopes = self.at(coef)
        return np.sign(coef) * (1 + (slopes > 0) + (slopes == 1))


@one_pool
def _at_each(model: Model, lam: Any, gamma: float, flat: int) -> StationaryPoint | list[StationaryPoint]:
    """The lams share their data and their lassos' warm starts."""
    if model.problem.layout.tasks > 1:
        raise InputError("SCAD and MCP take one response, not a matrix of coefficients.")
    is_list = np.ndim(lam) > 0
    lams = [inputs.scalar(value, "lam", 0, LARGEST) for value in (inputs.vector(lam, "lam") if is_list else [lam])]
    if not flat + 1 < inputs.scalar(gamma, "gamma", 0, LARGEST):
        raise InputError(f"gamma must exceed {flat + 1}; it is {gamma}.")
    search = LassoSearch(model.problem, len(lams)) if model.problem.as_ridge else None
    points = [_stationary(model, value, gamma, flat, search) for value in progress(lams, "path")]
    return points if is_list else points[0]


def _stationary(model: Model, lam: float, gamma: float, flat: int, search: LassoSearch | None) -> StationaryPoint:
    """Local linear approximation from the lasso (Zou and Li, 2008): each step lowers the objective.

    The slope of p is lam up to |b| = flat a, and falls to zero at |b| = gamma a.
    """
    problem = model.problem
    a = lam / (2 * problem.data.total) or 1.0
    slopes = Slopes(gamma / (gamma - flat), problem.scale / ((gamma - flat) * a))

    def tangent_at(coef: Array) -> Model:
        return model.replace(penalty=penalties.weighted_l1(slopes.at(coef)))

    if search is not None and lam > 0:  # the steps need no certificates of their own, since the last point gets one

        def warm_lasso(coef: Array, on_all_columns: bool) -> Array:
            search.minimise(lam, slopes.at(coef) * problem.scale, on_all_columns)
            return search.coef

        coef, steps = _iterate(problem, slopes, lam, warm_lasso)
        tangent, strength = tangent_at(coef), Strength(False, lam)
        answer = judge(tangent.problem, strength, Solution(coef, route="reference", error=search.error(coef)))
        if answer.ok and (answer.solution.error or 0.0) <= ACCURATE:  # of tied points, any is stationary
            return StationaryPoint(tangent.accept(answer, strength), answer.certificate, steps)
    coef, steps = _iterate(problem, slopes, lam, lambda coef, _: tangent_at(coef).solve(lam=lam).coef)
    fit = tangent_at(coef).solve(lam=lam)
    if not (certificate := duals.kkt(tangent_at(fit.coef), fit.coef, lam=lam)).ok:
        raise CertificationError("The weighted lassos did not converge to a stationary point.", fit)
    return StationaryPoint(fit, certificate, steps)


def _iterate(
    problem: Problem, slopes: Slopes, lam: float, lasso_at: Callable[[Array, bool], Array]
) -> tuple[Array, int]:
    """The fixed point of `lasso_at`, whose weights are the penalty's slopes at a point; and the steps taken.

    Its second argument says whether it must look at every column, or may keep to those that it has met.
    """
    point, previous, last_change, is_converged = np.zeros(problem.data.p), np.zeros(problem.data.p), np.inf, False
    for step in range(1, MAX_STEPS):
        on_all_columns = is_converged or step == 1 or step % LOOK_EVERY == 0
        coef = lasso_at(point, on_all_columns)
        used = np.flatnonzero(np.logical_or(coef, point) | (previous != 0))
        some = slopes.take(used)
        change = np.abs(some.at(coef[used]) - some.at(point[used])).max(initial=0)
        is_converged = change <= CONVERGED or last_change <= change <= NEARLY
        if is_converged and on_all_columns:
            return coef, step
        point = coef
        if (
            problem.as_ridge
            and not is_converged
            and np.array_equal(some.pieces(coef[used]), some.pieces(previous[used]))
        ):
            point = _further(problem, slopes, lam, coef, coef - previous)
        previous, last_change = coef, change
    return coef, MAX_STEPS


def _further(problem: Problem, slopes: Slopes, lam: float, coef: Array, last_step: Array) -> Array:
    """On the pieces that `coef` lies on the objective is quadratic, so one step does what the lassos only approach.

    It is Newton's or, where the quadratic is not convex, the last step carried on. It ends where a piece does.
    """
    active = np.flatnonzero(coef)
    b, scale, slopes, design = (
        coef[active],
        problem.scale[active],
        slopes.take(active),
        problem.data.design.take(active),
    )
    hessian = 2 * design.gram() - np.diag(lam * slopes.decay * scale * (abs(slopes.pieces(b)) == 2))
    gradient = 2 * design.correlate(design.predict(b) - problem.data.target) + lam * slopes.at(b) * scale * np.sign(b)
    factor, failed = dpotrf(hessian)
    step = last_step[active] if failed else -dpotrs(factor, gradient)[0]
    slope, bend = gradient @ step, step @ hessian @ step
    if not slope < 0:
        return coef
    with np.errstate(divide="ignore", invalid="ignore"):
        times = (slopes.corners - np.abs(b)) / (np.sign(b) * step)
    length = min(times[times > 0].min(initial=np.inf), -slope / bend if bend > 0 else np.inf)
    point = coef.copy()
    point[active] += step * (length if length < np.inf else 0.0)
    return point
