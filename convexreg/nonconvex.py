"""SCAD and MCP. They are not convex, so they have no ball form, and an answer is only stationary."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from convexreg import duals, inputs, penalties
from convexreg.certify.certificate import Certificate
from convexreg.errors import CertificationError, InputError
from convexreg.inputs import Array
from convexreg.model.fit import Fit
from convexreg.model.model import Model
from convexreg.report import Report, Table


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


def _stationary(model: Model, lam: float, gamma: float, flat: int) -> StationaryPoint:
    """Local linear approximation from the lasso (Zou and Li, 2008): each step lowers the objective."""
    lam = inputs.scalar(lam, "lam", 0, 1e300)
    if not flat + 1 < inputs.scalar(gamma, "gamma", 0, 1e300):
        raise InputError(f"gamma must exceed {flat + 1}; it is {gamma}.")
    problem = model.problem
    a = lam / (2 * problem.data.total) or 1.0
    fall = problem.scale / ((gamma - flat) * a)

    def slopes(coef: Array) -> Array:
        return np.clip(gamma / (gamma - flat) - fall * np.abs(coef), 0, 1)

    fit, before = model.solve(lam=lam), np.zeros(0)
    for step in range(1, 2000):
        v = slopes(fit.coef)
        tangent = model.replace(penalty=penalties.weighted_l1(v))
        certificate = duals.kkt(tangent, fit.coef, lam=lam)
        if certificate.ok and (certificate.worst < 1e-15 or step > 100):
            return StationaryPoint(fit, certificate, step)
        piece = np.sign(fit.coef) * (1 + (v > 0) + (v == 1))
        if problem.as_ridge and np.array_equal(piece, before):
            # Within one piece the conditions are linear, so jump to where the steps are heading.
            A = fit.active
            bend = lam * (fall * problem.scale * (abs(piece) == 2))[A]
            hessian = 2 * problem.data.design.take(A).gram() - np.diag(bend)
            if len(A) and np.linalg.eigvalsh(hessian)[0] > 0:
                goal, balance = fit.coef.copy(), certificate.balance
                goal[A] -= np.linalg.solve(hessian, (balance.gradient + balance.penalty)[A])
                there = slopes(goal)
                if np.array_equal(np.sign(goal) * (1 + (there > 0) + (there == 1)), piece):
                    tangent = model.replace(penalty=penalties.weighted_l1(there))
        fit, before = tangent.solve(lam=lam), piece
    raise CertificationError("The weighted lassos did not settle on a stationary point.", fit)
