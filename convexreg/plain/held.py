"""Judge the values and the duals that a cvxpy problem holds, whoever computed them."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from convexreg import inputs
from convexreg.certify.certificate import Certificate, Residual, Verdict
from convexreg.certify.policy import TO_ROUNDING, Policy
from convexreg.cones import newton
from convexreg.cones.program import Block, stack
from convexreg.errors import CertificationError, InputError
from convexreg.inputs import Array
from convexreg.plain.optimum import POLICY, frame_at, idle_force, optimum, program_of, verdict
from convexreg.plain.reading import Reading, read
from convexreg.plain.record import ProblemCertificate
from convexreg.plain.scales import Scales
from convexreg.problem.solution import Solution, Witness
from convexreg.routes.conic import loss_blocks
from convexreg.routes.conic.blocks import Compiled, Piece
from convexreg.routes.conic.frame import Frame
from convexreg.terms.constraints import ConeConstraint, LinearConstraint
from convexreg.terms.general import ConeDual, Form
from convexreg.terms.term import Point

AS_HELD = POLICY._replace(excused=TO_ROUNDING.kkt)  # held duals cannot be repaired, so their last digits are excused
LOOSEST = 1e-2  # a backward error any larger says nothing


@np.errstate(all="ignore")
def judged(source: cp.Problem, tol: float | None) -> Certificate:
    policy = AS_HELD if tol is None else Policy.to(inputs.scalar(tol, "tol", inputs.EPS, LOOSEST))
    reading = read(source)
    scales, x, held = Scales(reading), reading.point, _held_duals(reading)
    size = scales.at(x, policy.kkt)
    frame = frame_at(scales.sized(size, x), size, x)

    best = None
    with contextlib.suppress(CertificationError, InputError):
        best = optimum(scales).solution

    def judge(witness: Witness) -> Certificate:
        """The optimum is a rival to any other point."""
        return verdict(
            scales, Solution(x, witness=witness._replace(rival=best and (best.coef, 0.0))), policy
        ).certificate

    with_held = None
    if any(dual is not None for dual in held):
        with_held = _with_signs(judge(_step(_priced(frame, held), x)), frame, held, Point(x, np.abs(x), size), policy)
        if with_held.ok:
            return ProblemCertificate.of(reading, with_held, values_ok=True, duals_valid=True)
    found = judge(_step(frame, x))
    # The optimum's dual variables serve every optimal point, but tell a near one from it only to second order.
    may_borrow = best is not None and (tol is not None or np.abs((best.coef - x) / size).max() <= policy.kkt)
    if found.verdict is Verdict.inconclusive and may_borrow and (borrowed := judge(best.witness)).ok:  # type: ignore[union-attr]
        found = borrowed
    if found.ok and with_held is not None:
        return ProblemCertificate.of(reading, replace(with_held, verdict=Verdict.refuted), True, duals_valid=False)
    return ProblemCertificate.of(reading, found, found.ok, duals_valid=None if with_held is None else False)


def _held_duals(reading: Reading) -> list[Array | None]:
    """As multipliers of our rows; None for a constraint that holds none."""
    held: list[Array | None] = []
    for (name, constraint), term in zip(reading.rules, reading.problem.constraints, strict=True):
        variables = (
            constraint.dual_variables[: None if isinstance(term, ConeConstraint) else 1]
            if constraint is not None
            else ()
        )
        if not variables or any(variable.value is None for variable in variables):
            held.append(None)
            continue
        dual = np.concatenate([np.ravel(variable.value) for variable in variables]).astype(float)
        inputs.require_finite(dual, f"The dual of {name}")
        held.append(term.rows @ dual if isinstance(term, ConeConstraint) else dual)
    return held


def _step(frame: Frame, x: Array) -> Witness:
    """The dual variables of a proximal step from x. They prove it optimal if it is."""
    here, program = np.append(x, 0.0), program_of(frame)
    nearby = stack([program.block, loss_blocks.proximal(here, program.force / frame.size)], len(here))
    return frame.witness(newton.solve(replace(program, block=nearby)), whole=True)


def _priced(frame: Frame, held: list[Array | None]) -> Frame:
    """With each constraint that holds a dual turned into a cost at that price, so only the rest are to be found."""
    size, parts = frame.constraints.size, zip(frame.problem.constraints, frame.constraints.pieces, held, strict=True)
    pieces = [piece if dual is None else _at_price(term, piece, term.allowed(dual)) for term, piece, dual in parts]
    block = stack([Block(np.zeros(size)), *(piece.block for piece in pieces)], size).widened(size, 1)
    return replace(frame, constraints=Compiled(block, pieces, size))


def _at_price(term: Any, piece: Piece, price: Array) -> Piece:
    if isinstance(term, LinearConstraint):
        return Piece(Block(term.argument.adjoint(price)), lambda *_: price)
    if isinstance(term, ConeConstraint):
        return Piece(Block(-term.argument.adjoint(price)), lambda *_: ConeDual(Form(False, ()), np.zeros(0), price))
    return Piece(piece.block.priced(price), lambda own, z, weight: piece.dual(own[: -len(price)], z, weight))


def _with_signs(found: Certificate, frame: Frame, held: list[Array | None], x: Point, policy: Policy) -> Certificate:
    """The checker has moved each dual into its cone, which a valid one needs no more than the tolerance of."""
    negative = [None if dual is None else np.minimum(dual, 0) for dual in held]
    worst = max(float(found.dual_feasibility), idle_force(frame.problem, negative, x, found, policy))
    for term, dual in zip(frame.problem.constraints, held, strict=True):
        if dual is not None:
            moved = np.abs(dual - term.allowed(dual)) * term.slack(x)[1] / frame.problem.spread**2
            worst = max(worst, float(moved.max()))
    residual = Residual(worst, policy.kkt)
    return replace(found, dual_feasibility=residual, verdict=found.verdict if residual.ok else Verdict.refuted)
