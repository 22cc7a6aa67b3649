"""Certificates, computed from the data and a candidate, whoever produced it."""

import math
from dataclasses import replace

import numpy as np

from convexreg.certify import descent, general, separable
from convexreg.certify.certificate import Certificate, Residual
from convexreg.certify.descent import GAP, ROUNDING
from convexreg.problem.problem import Problem
from convexreg.problem.records import Candidate, Strength
from convexreg.routes.conic import loss_blocks
from convexreg.trees import properties
from convexreg.trees.expressions import evaluate


def certify(problem: Problem, candidate: Candidate, strength: Strength) -> Certificate:
    certificate = (separable if problem.elastic else general).certify(problem, candidate, strength)
    if certificate.ok and not _is_the_declared_objective(problem, candidate):
        return replace(certificate, gap=Residual(math.inf, certificate.gap.tolerance))
    unvouched = candidate.error is None or candidate.tied
    if unvouched and certificate.ok and _hides_a_descent(problem, candidate, certificate):
        return replace(certificate, swamped=True)
    return certificate


def _is_the_declared_objective(problem: Problem, candidate: Candidate) -> bool:
    """Whether the loss and P that were checked equal the user's own expressions, on the user's own y."""
    data, coef = problem.data, candidate.coef
    if problem.penalty is not None:
        declared = float(evaluate(problem.declaration("penalty").trees[0], problem.scale * coef))
        if not math.isclose(declared, problem.penalty_at(coef), rel_tol=GAP) and math.isfinite(declared):
            return False
    if data.kept is None:
        return True
    (y, w), origin = data.observed, problem.origin
    moved = problem.eta(coef, candidate.level)
    eta = (moved + origin.offset) + origin.anchor
    # eta holds the origin, so it keeps fewer digits than the centred loss had.
    blur = ROUNDING * (np.abs(eta) + np.abs(moved) + abs(origin.value))
    if problem.squared:
        declared, allowance = w @ (y - eta) ** 2, w @ (blur * (2 * np.abs(y - eta) + blur))
        allowance += 2 * math.sqrt(declared) * descent.blur(data.norms, coef) + descent.blur(data.norms, coef) ** 2
    else:
        declared = float(evaluate(problem.declared_loss, eta))
        if math.isclose(declared, problem.loss_at(coef, candidate.level), rel_tol=GAP):
            return True
        allowance = ROUNDING * float(properties.magnitude(problem.declared_loss, eta, blur / ROUNDING))
    return math.isclose(declared, problem.loss_at(coef, candidate.level), rel_tol=GAP, abs_tol=allowance)


def _hides_a_descent(problem: Problem, candidate: Candidate, certificate: Certificate) -> bool:
    """Whether a residual r, though within rounding, leaves r' H^-1 r of the loss to be gained.

    That happens along nearly dependent columns that the penalty does not hold.
    """
    balance, data = certificate.balance, problem.data
    loose = np.flatnonzero((np.abs(balance.penalty + balance.constraints) <= 1e-7 * balance.size) & (data.norms > 0))
    if not problem.smooth or len(loose) < 2 or len(loose) * data.design.shape[0] > 2e7:
        return False
    size, pull = loss_blocks.units(problem)
    trifle = 1e-9 * size[-1] * pull[-1]
    if problem.squared and problem.loss_at(candidate.coef, candidate.level) < trifle / 1e9:
        return False
    X = data.design.take(loose).dense() / data.norms[loose]
    if not problem.squared:
        X *= np.sqrt(loss_blocks.local(problem, np.append(candidate.coef, candidate.level)).curvature)[:, None]
    _, d, Vt = np.linalg.svd(X, full_matrices=False)
    r = (balance.gradient + balance.penalty + balance.constraints)[loose] / data.norms[loose]
    weak = (d > 1e-13 * d[0]) & (d < 1e-4 * d[0])
    return bool(((Vt[weak] @ r / d[weak]) ** 2).sum() > trifle)
