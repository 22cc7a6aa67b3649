"""Multipliers that are only rounding, set to zero.

A further variable has no column of X, so no gradient sets a scale for its stationarity. Where all the forces
on it should vanish, their rounding is its whole residual, however small it is.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from convexreg.certify.claim import Claim
from convexreg.cones.program import variable_sizes
from convexreg.inputs import Array
from convexreg.problem.solution import Witness
from convexreg.routes.conic import loss_blocks
from convexreg.terms.general import ConeDual
from convexreg.terms.term import Point


def without_noise(claim: Claim, share: float) -> Witness:
    """The witness, less each multiplier worth under this share of the objective's terms, or of the greatest."""
    problem, witness = claim.problem, claim.witness
    parts = (problem.penalty.terms if problem.penalty else (), witness.penalty), (problem.rules, witness.constraints)
    worths = [[_worth(term, dual, claim.beta) for term, dual in zip(*part, strict=False)] for part in parts]
    size, force = loss_blocks.units(problem)
    least = share * max([size[-1] * force[-1], *(np.max(worth, initial=0) for part in worths for worth in part)])
    penalty, constraints = (
        tuple(_kept(dual, worth > least) for dual, worth in zip(duals, part, strict=False))
        for (_, duals), part in zip(parts, worths, strict=True)
    )
    return witness._replace(penalty=penalty, constraints=constraints)


def _worth(term: Any, dual: Any, x: Point) -> Array:
    """Each multiplier, times the terms of its row."""
    if dual is None:
        return np.zeros(0)
    if not isinstance(dual, ConeDual):
        return np.abs(dual) * term.argument.absolute(x.scale)
    block = term.block(dual.form)
    rows = block.A.terms(variable_sizes(block, x.scale), len(block.b)) + np.abs(block.b)
    return block.cones.shared(np.abs(dual.z) * rows)


def _kept(dual: Any, mask: Array) -> Any:
    if isinstance(dual, ConeDual):
        return dual._replace(z=dual.z * mask)
    return None if dual is None else dual * mask
