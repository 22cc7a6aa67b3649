"""The certificate of a plain problem, and its multipliers in cvxpy's own shapes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from convexreg.certify.certificate import Bound, Certificate, slackness_table
from convexreg.inputs import Array
from convexreg.plain.reading import Reading
from convexreg.report import Table
from convexreg.terms.constraints import ConeConstraint


class ConeBound(Bound):
    """A cone's multiplier and its arguments, each a list of arrays, or one array for a semidefinite cone."""

    @property
    def product(self) -> Any:
        return float(_flat(self.multiplier) @ _flat(self.slack))

    def lines(self) -> list[tuple[Any, ...]]:
        return [(f"{self.name} (lengths)", *(float(np.linalg.norm(_flat(part))) for part in self[1:]), self.product)]


def _flat(arrays: Any) -> Array:
    return np.concatenate([np.ravel(array) for array in arrays]) if isinstance(arrays, list) else np.ravel(arrays)


@dataclass(frozen=True, eq=False, repr=False)
class ProblemCertificate(Certificate):
    """`ok` needs optimal values, and valid duals if the problem holds any.

    `constraints` has one entry for each of the problem's, and then one for each that an attribute stands for.
    """

    values_ok: bool = True
    duals_valid: bool | None = None  # None where the problem holds none

    @staticmethod
    def of(reading: Reading, found: Certificate, values_ok: bool, duals_valid: bool | None) -> ProblemCertificate:
        same = {field.name: getattr(found, field.name) for field in fields(Certificate)}
        parts = zip(reading.rules, reading.problem.constraints, found.constraints, strict=True)
        bounds = tuple(_bound(rule.name, term, bound, found.coef) for rule, term, bound in parts)
        same["constraints"] = bounds
        return ProblemCertificate(**same, values_ok=values_ok, duals_valid=duals_valid)

    @property
    def reason(self) -> str:
        if self.values_ok and self.duals_valid is False:
            return "The values are optimal, but the duals that the problem holds are not valid for them."
        return super().reason

    def _unbalanced(self, j: int) -> str:
        gradient, forces = self.balance.penalty[j], self.balance.constraints[j]
        return (
            f"Stationarity fails at {self.labels[j] if self.labels else j}: it is {self.coef[j] + 0.0:.6g}, where the "
            f"slope of the minimised objective is {gradient:.8g} and the constraints balance {0.0 - forces:.8g}."
        )

    def _parts(self) -> Iterator[str | Table]:
        yield from super()._parts()
        if self.constraints:
            yield slackness_table(self.constraints)
            held = {None: "no duals", True: "valid duals", False: "duals that are NOT valid"}[self.duals_valid]
            yield f"The problem holds {held}."


def _bound(name: str, term: Any, bound: Bound, point: Array) -> Bound:
    if not isinstance(term, ConeConstraint):
        return bound._replace(name=name)
    multiplier, slack = term.by_argument(bound.multiplier), term.by_argument(term.argument(point))
    return ConeBound(name, *((multiplier[0], slack[0]) if len(slack) == 1 else (multiplier, slack)))
