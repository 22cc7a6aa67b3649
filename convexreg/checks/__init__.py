"""Certificates, computed from the data and a candidate, whoever produced it."""

from dataclasses import replace

import numpy as np

from convexreg.checks import general, separable
from convexreg.checks.certificate import Certificate
from convexreg.declarations.problem import Problem
from convexreg.declarations.records import Candidate, Strength
from convexreg.solvers import loss_blocks


def certify(problem: Problem, candidate: Candidate, strength: Strength) -> Certificate:
    certificate = (separable if problem.elastic else general).certify(problem, candidate, strength)
    unvouched = candidate.error is None or candidate.tied
    if unvouched and certificate.ok and _hides_a_descent(problem, candidate, certificate):
        return replace(certificate, swamped=True)
    return certificate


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
