"""How far one route's answer is from the certified one, in what is unique even where the coefficients are not."""

from __future__ import annotations

import math

import numpy as np

from convexreg.model.fit import Fit
from convexreg.rounding import TINY
from convexreg.verify.excess import excess

# A multiplier is known no better than the gradients that it balances. Where the penalty is under
# this share of their terms, a difference in lam counts for that much less.
FAINT_PENALTY = 1e-5


def difference(fit: Fit, best: Fit) -> float:
    """The largest relative difference in the objective, the fitted values and the multiplier."""
    differences = [abs(excess(best, fit.point, fit.level).relative), _in_multiplier(fit, best)]
    if (
        best.model.problem.smooth and not best.model.problem.loss.is_coupled
    ):  # under any other loss, the fitted values need not be unique
        differences.append(_in_fitted_values(fit, best))
    return float(np.max(differences))


def _in_fitted_values(fit: Fit, best: Fit) -> float:
    problem, data = best.model.problem, best.model.problem.data
    change = data.design.predict(fit.point - best.point)
    return float(np.linalg.norm(change) / (data.length or problem.spread * data.total**0.5))


def _in_multiplier(fit: Fit, best: Fit) -> float:
    if fit.lam == best.lam:
        return 0.0
    larger = max(fit.lam, best.lam)
    if not larger < math.inf:
        return 1.0
    relative = abs(fit.lam - best.lam) / larger
    if best.lam == 0:
        return relative
    balance = best.certificate.balance
    penalty_share = (np.abs(balance.penalty) / (balance.size + TINY)).max()
    return relative * min(penalty_share / FAINT_PENALTY, 1)
