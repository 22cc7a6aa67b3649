"""A better dual variable for a smooth loss than its gradient at the rounded point.

Rounding the coefficients moves the gradient by far more than the rounding of its own terms. One
Newton step, taken in the dual alone, moves it back.
"""

from __future__ import annotations

import numpy as np
import scipy.linalg
from scipy.sparse.linalg import LinearOperator, lsmr, minres

from convexreg.certify.balance import Balance, minorants, tangents
from convexreg.certify.claim import Claim
from convexreg.certify.gap import radius
from convexreg.certify.policy import TO_ROUNDING
from convexreg.inputs import EPS, Array
from convexreg.problem.design import Design
from convexreg.problem.solution import Witness
from convexreg.rounding import DEPENDENT, ROUNDING, TINY
from convexreg.terms.smooth import Linear

MAX_DENSE = 2e7  # entries of X, past which a factorisation would cost more than the fit
FEW_DIGITS, ITERATIONS = 1e-8, 500  # a few digits of the step are enough, since it corrects only rounding
LEAST_WEIGHT = 1e-6  # an equation of less weight would be lost in the others' rounding
MAX_DENSIFIED = 3e5  # the same, for a sparse X
WELL_CONDITIONED = 1e-4  # a Cholesky pivot above this leaves the normal equations eight digits


@np.errstate(all="ignore")
def repaired(claim: Claim, stalled: bool = False) -> Witness | None:
    """The witness, with the loss's dual moved so that the slopes cancel in the columns in play.

    If `stalled`, the other duals need not be subgradients.
    """
    problem, witness = claim.problem, claim.witness
    curved = [k for k, term in enumerate(problem.loss.terms) if term.smooth and not isinstance(term.function, Linear)]
    if len(curved) != 1:
        return None
    if not (term := problem.loss.terms[curved[0]]).argument.is_selection and not problem.loss.is_coupled:
        return None
    duals = list(witness.loss) or [None] * len(problem.loss.terms)
    duals[curved[0]] = None
    claim = claim._replace(witness=witness._replace(loss=tuple(duals)))
    balance = minorants(claim) if stalled else tangents(claim, TO_ROUNDING.kkt)
    if problem.loss.is_coupled:
        duals[curved[0]] = term.argument.A @ _shift_of_eta(claim, balance)
        return witness._replace(loss=tuple(duals))
    first, second = term.function.derivatives(term.argument(claim.eta.value))
    A = term.argument.matrix(len(claim.eta.value))
    curvature = np.bincount(A.indices, second * A.data**2, A.shape[1])
    if not np.isfinite(balance.residual).all() or not np.isfinite(curvature).all():
        return None
    duals[curved[0]] = first + term.argument.preimage(_dual_step(claim, balance, curvature))
    return witness._replace(loss=tuple(duals))


def _shift_of_eta(claim: Claim, balance: Balance) -> Array:
    """Newton's step itself, which is the witness for a coupled term."""
    problem, columns = claim.problem, np.flatnonzero(np.logical_or(balance.residual, claim.beta.value))
    lengths, root = problem.data.lengths[columns], np.sqrt(problem.data.observed[1])
    design, target = problem.data.design.take(columns), np.nan_to_num(balance.residual[columns]) / lengths
    if len(root) * len(columns) <= MAX_DENSIFIED:
        Z = design.dense() / root[:, None] / lengths
        return -Z @ np.linalg.lstsq(np.nan_to_num(problem.loss.hessian(claim.eta.value, Z)), target, rcond=DEPENDENT)[0]
    curvature, couplings = problem.loss.derivatives(claim.eta.value)[1], problem.loss.couplings(claim.eta.value)

    def shift(step: Array) -> Array:
        return design.predict(step / lengths) / root

    def hessian_times(step: Array) -> Array:
        moved = shift(step)
        force = curvature * moved - sum(A.T @ (shares.T @ (shares @ (A @ moved))) for shares, A in couplings)
        return design.correlate(force / root) / lengths

    hessian = LinearOperator((len(columns), len(columns)), hessian_times, dtype=float)
    size = np.linalg.norm(target) + TINY
    return -size * shift(minres(hessian, target / size, rtol=FEW_DIGITS, maxiter=ITERATIONS)[0])


def _dual_step(claim: Claim, balance: Balance, curvature: Array) -> Array:
    """The change in theta that cancels the residual at the least  sum change^2 / curvature."""
    problem, root = claim.problem, np.sqrt(curvature)
    columns = np.flatnonzero(np.logical_or(balance.residual, claim.beta.value))
    design, target = problem.data.design.take(columns), -balance.residual[columns]
    prices = radius(claim)[columns]  # what the gap charges for a unit of residual
    if problem.predictor.root is not None:
        rows = root / problem.predictor.root
        if problem.data.intercept:
            return root * _shortest(design, rows, root, np.append(target, -balance.theta.slope.sum()), prices)
        return root * _shortest(design, rows, None, target, prices)
    has_gram = (
        design is problem.data.design
        and design.shape[0] > len(columns)
        and not design.sparse
        and problem.layout.is_plain
    )
    if has_gram and (step := _solved(problem.data.gram, target)) is not None:
        return design.predict(step)
    return root * _shortest(design, root, None, target, prices)


def _shortest(design: Design, rows: Array, extra: Array | None, target: Array, prices: Array) -> Array:
    """The shortest v with  B'v = target,  for B = [diag(rows) design, extra]; failing that, the cheapest miss."""
    if not len(target):
        return np.zeros(len(rows))
    is_dense = isinstance(design, Design) and not design.sparse
    if design.shape[0] * design.shape[1] > (MAX_DENSE if is_dense else MAX_DENSIFIED):
        return _by_iteration(design, rows, extra, target)
    B = rows[:, None] * design.dense()
    B = B if extra is None else np.column_stack([B, extra])
    if len(B) > B.shape[1] and (solution := _solved(B.T @ B, target)) is not None:
        return B @ solution
    lengths = np.linalg.norm(B, axis=0)
    lengths[lengths == 0] = 1
    weights = 1 / lengths
    if B.shape[1] >= len(B):  # more equations than unknowns
        worth = prices * lengths[: len(prices)]
        weights[: len(prices)] *= np.maximum(worth / (worth.max() + TINY), LEAST_WEIGHT)
    equations = np.nan_to_num((B * weights).T, posinf=0.0, neginf=0.0)  # a wild point overflows, and is then rejected
    return np.linalg.lstsq(equations, target * weights, rcond=2 * ROUNDING)[0]


def _solved(gram: Array, target: Array) -> Array | None:
    """gram^-1 target; None if the normal equations would lose too many digits."""
    factor, failed = scipy.linalg.lapack.dpotrf(gram)
    if failed or not (factor.diagonal() > WELL_CONDITIONED * np.sqrt(gram.diagonal())).all():
        return None
    return scipy.linalg.cho_solve((factor, False), target, check_finite=False)


def _by_iteration(design: Design, rows: Array, extra: Array | None, target: Array) -> Array:
    (n, p), last = design.shape, np.zeros((0, len(rows))) if extra is None else extra[None]
    lengths = np.sqrt(np.append(design.squares(rows**2), (last**2).sum(axis=1)))
    lengths[lengths == 0] = 1
    transposed = LinearOperator(
        (len(target), n),
        lambda v: np.append(design.correlate(rows * v), last @ v) / lengths,
        lambda w: rows * design.predict(w[:p] / lengths[:p]) + (w[p:] / lengths[p:]) @ last,
    )
    return lsmr(transposed, target / lengths, atol=EPS, btol=EPS, conlim=0, maxiter=ITERATIONS)[0]
