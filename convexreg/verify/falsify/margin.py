"""Judge a formula's answer with a margin: a true formula in doubles is rarely exactly optimal."""

from __future__ import annotations

from typing import Any

import numpy as np

from convexreg import duals, exact
from convexreg.inputs import EPS, Array
from convexreg.model.fit import Fit
from convexreg.model.model import Model
from convexreg.routes import given


def is_optimal(model: Model, coef: Array, strength: dict[str, Any], margin: float) -> bool:
    """Whether `coef` is within `margin` of the certified fit, or of the KKT conditions."""
    point = duals.candidate(model, coef, None)

    def passes(lam: float | None) -> bool:
        certificate = given.judged(model.problem, model.strength(**strength), point, lam).certificate
        return certificate.worst <= margin and not duals.leans_on_rounding(model.problem, coef)

    if model.problem.as_ridge and passes(None):
        return True
    fit, data = model.solve(**strength), model.problem.data
    # The claim's own size sets its rounding, but a wild claim must not widen its own margin.
    natural = max(np.linalg.norm(data.target), np.abs(fit.coef).max() * data.norms.max())
    reach = margin * np.clip(np.abs(coef).max() * data.norms.max(), natural, 1e4 * natural)
    if np.abs(coef - fit.coef).max() * data.norms.max() <= reach:
        return True
    unpenalised = model.penalty is None and model.constraints is None
    if unpenalised and np.linalg.norm(data.design.predict(coef - fit.coef)) <= reach:
        return True
    # All optimal points share their multipliers, so another solution passes with this one's.
    return passes(fit.lam)


def is_proved_wrong(fit: Fit, coef: Array, margin: float) -> bool:
    """Whether exact arithmetic shows, beyond the margin, that `coef` is infeasible, that some
    feasible point is better, or that its fitted values are not the unique right ones."""
    model, (ball, value) = fit.model, fit.strength
    if not model.problem.is_rational:
        return False
    from convexreg.routes.rational.system import rational

    system = exact.system_of(model)
    x, bound, slack = system.point(coef), rational(value), rational(margin)
    if ball and system.penalty(x) > bound + slack * max(bound, rational(model.full_radius or 0)):
        return True
    if system.nonneg and coef.min() < -margin * np.abs(coef).max():
        return True
    rival = system.point(fit.coef * (1 - 1024 * EPS * ball))
    charge = 0 if ball else bound
    excess = system.loss(x) - system.loss(rival) + charge * (system.penalty(x) - system.penalty(rival))
    if excess > slack * system.loss({}) and not (ball and system.penalty(rival) > bound):
        return True
    if ball and value > 0 and any(system.u):
        return False
    truth = exact.solve(model, **{"t" if ball else "lam": value})
    return bool(np.abs(system.fitted(x) - truth.fitted).max() > margin * np.abs(model.y).max())
