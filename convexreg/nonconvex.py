"""SCAD and MCP. They are not convex, so they have no ball form, and an answer is only stationary."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from convexreg import duals, inputs, penalties
from convexreg.certify.certificate import Certificate
from convexreg.errors import CertificationError, InputError
from convexreg.inputs import Array
from convexreg.model.fit import Fit
from convexreg.model.model import Model
from convexreg.problem.problem import Problem
from convexreg.report import Report, Table

MAX_STEPS = 2000  # the steps converge only linearly, and slowly where the objective is nearly flat
CONVERGED = 1e-15  # a KKT residual at rounding, which a further step cannot improve
POLISHING_STEPS = 100  # after this many, any certified point will do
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


def scad(X: Any, y: Any, lam: float, gamma: float = 3.7, **options: Any) -> StationaryPoint:
    """RSS + sum_j p(|beta_j|) with p'(b) = lam min(1, (gamma a - b)+ / ((gamma - 1) a)).

    Here a = lam / (2 sum w), the soft threshold for standardised columns (Fan and Li, 2001).
    """
    return _stationary(Model(X, y, penalties.l1, **options), lam, gamma, flat=1)


def mcp(X: Any, y: Any, lam: float, gamma: float = 3.0, **options: Any) -> StationaryPoint:
    """RSS + sum_j p(|beta_j|) with p'(b) = lam (1 - b / (gamma a))+ and a = lam / (2 sum w) (Zhang, 2010)."""
    return _stationary(Model(X, y, penalties.l1, **options), lam, gamma, flat=0)


class Slopes(NamedTuple):
    """p'(|b|) / lam = clip(start - decay |b|, 0, 1), for each coefficient."""

    start: float
    decay: Array

    def at(self, coef: Array) -> Array:
        return np.clip(self.start - self.decay * np.abs(coef), 0, 1)

    def pieces(self, coef: Array) -> Array:
        """sign(b) times the piece that |b| lies on: 1 where p is constant, 2 quadratic, 3 linear."""
        slopes = self.at(coef)
        return np.sign(coef) * (1 + (slopes > 0) + (slopes == 1))


def _stationary(model: Model, lam: float, gamma: float, flat: int) -> StationaryPoint:
    """Local linear approximation from the lasso (Zou and Li, 2008): each step lowers the objective.

    The slope of p is lam up to |b| = flat a, and falls to zero at |b| = gamma a.
    """
    lam = inputs.scalar(lam, "lam", 0, LARGEST)
    if not flat + 1 < inputs.scalar(gamma, "gamma", 0, LARGEST):
        raise InputError(f"gamma must exceed {flat + 1}; it is {gamma}.")
    problem = model.problem
    a = lam / (2 * problem.data.total) or 1.0
    slopes = Slopes(gamma / (gamma - flat), problem.scale / ((gamma - flat) * a))

    def tangent_at(coef: Array) -> Model:
        return model.replace(penalty=penalties.weighted_l1(slopes.at(coef)))

    fit = model.solve(lam=lam)
    previous_pieces = np.zeros(0)
    for step in range(1, MAX_STEPS):
        tangent = tangent_at(fit.coef)
        certificate = duals.kkt(tangent, fit.coef, lam=lam)
        if certificate.ok and (certificate.worst < CONVERGED or step > POLISHING_STEPS):
            return StationaryPoint(fit, certificate, step)
        pieces = slopes.pieces(fit.coef)
        if problem.as_ridge and np.array_equal(pieces, previous_pieces):
            limit = _newton_point(problem, slopes, lam, fit.coef, certificate)
            if limit is not None:
                tangent = tangent_at(limit)
        fit, previous_pieces = tangent.solve(lam=lam), pieces
    raise CertificationError("The weighted lassos did not converge to a stationary point.", fit)


def _newton_point(problem: Problem, slopes: Slopes, lam: float, coef: Array, certificate: Certificate) -> Array | None:
    """The minimiser on the pieces that `coef` lies on, or None if they hold none.

    There the objective is quadratic, so one Newton step finds what the weighted lassos only approach.
    """
    active, pieces = np.flatnonzero(coef), slopes.pieces(coef)
    concavity = lam * (slopes.decay * problem.scale * (abs(pieces) == 2))[active]
    hessian = 2 * problem.data.design.take(active).gram() - np.diag(concavity)
    if not len(active) or np.linalg.eigvalsh(hessian)[0] <= 0:
        return None
    gradient = certificate.balance.gradient + certificate.balance.penalty
    point = coef.copy()
    point[active] -= np.linalg.solve(hessian, gradient[active])
    return point if np.array_equal(slopes.pieces(point), pieces) else None
