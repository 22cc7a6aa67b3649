"""Any continuous convex cvxpy problem, to machine precision."""

from __future__ import annotations

from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.reductions.solution import Solution

from convexreg.certify.certificate import Certificate
from convexreg.plain.optimum import optimum
from convexreg.plain.reading import Reading, read
from convexreg.plain.record import ProblemCertificate
from convexreg.plain.scales import Scales
from convexreg.trees.expressions import evaluate


def refine(problem: cp.Problem) -> Certificate:
    """Solve  gradient + sum_i dual_i (gradient of constraint i) = 0,  with feasibility and slackness, to 1e-11.

    The values, the duals with cvxpy's signs, `problem.value` and `problem.status` are written back, as
    `problem.solve()` would. A problem with no optimum raises InfeasibleError or UnboundedError, and is left as it was.
    """
    reading = read(problem)
    certificate = ProblemCertificate.of(reading, optimum(Scales(reading)).certificate, values_ok=True, duals_valid=True)
    _write_back(reading, certificate)
    return certificate


def _write_back(reading: Reading, certificate: Certificate) -> None:
    values = {}
    for variable in reading.packing.variables:
        value = reading.packing.value(variable, certificate.coef)
        if variable.is_nonneg() or variable.is_nonpos():  # rounding may leave a zero on the wrong side
            value = np.maximum(value, 0.0) if variable.is_nonneg() else np.minimum(value, 0.0)
        values[variable.id] = sp.diags_array(value.diagonal()) if variable.attributes["diag"] else np.asarray(value)
        variable.save_value(values[variable.id])
    # `unpack` would evaluate the objective as cvxpy does, with no limits at the edge of an atom's domain.
    source: Any = reading.source
    least = float(evaluate(reading.problem.trees.penalty, certificate.coef))
    source._status, source._value = cp.OPTIMAL, -least if isinstance(source.objective, cp.Maximize) else least
    source._solution = Solution(cp.OPTIMAL, source._value, values, {}, {})
    for rule, bound in zip(reading.rules, certificate.constraints, strict=True):
        duals = bound.multiplier if isinstance(bound.multiplier, list) else [bound.multiplier]
        for variable, dual in zip(
            () if rule.constraint is None else rule.constraint.dual_variables, duals, strict=False
        ):
            variable.save_value(dual.copy())
