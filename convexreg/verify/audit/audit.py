"""Audit anybody's answer, from the data and the coefficients alone."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from convexreg import inputs
from convexreg.model.candidate import as_point, checked, require_model
from convexreg.model.model import Model
from convexreg.report import Report, Table
from convexreg.verify.audit.causes import Cause, Diagnosis
from convexreg.verify.audit.hypotheses import diagnose
from convexreg.verify.audit.measures import Measures
from convexreg.verify.audit.precision import best_score, intercept_fits

DEFAULT_TOL = 1e-4  # converged solvers of other packages pass it, and a 1% error in lam does not
MOST_COLUMNS_SHOWN = 20


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Measures, Report):
    """`optimal` says whether every KKT violation is within `tol` of the penalty's gradient.

    `violations` has one entry a coefficient, and `violation` is the worst of all conditions. A matrix of them is
    read row by row, and any levels and further variables follow it.
    What needs the certified optimum is computed on first use.
    """

    def __bool__(self) -> bool:
        return self.optimal

    @cached_property
    def _diagnosis(self) -> Diagnosis:
        return diagnose(self)

    @property
    def cause(self) -> Cause:
        return Cause.none if self.optimal else self._diagnosis.cause

    @property
    def explanation(self) -> str:
        verdict = "optimal" if self.optimal else "not optimal"
        sentences = [f"The answer is {verdict} at {self.strength}, to a tolerance of {self.tol:g}."]
        if not self.optimal:
            sentences.append(self._diagnosis.words)
        if self.unique is False:
            sentences.append("The solution is not unique, and any optimal one is accepted.")
        return " ".join(sentences)

    def _parts(self) -> Iterator[str | Table]:
        yield self.explanation
        measures = {
            "cause": str(self.cause),
            "KKT violation": f"{self.violation:.1e}",
            "suboptimality": f"{self.suboptimality:.1e}",
            "distance to the optimum": f"{self.distance:.1e}",
            "implied lam": f"{self.implied_lam:.8g}",
        }
        yield Table(("measure", "value"), measures.items())

        notes = self._notes()
        worst_first = sorted({*self.broken, *notes}, key=lambda j: -self.violations[j])
        rows = [
            (
                self.model.problem.data.names[j],
                self.coef[j],
                self.optimum.point[j],
                f"{self.violations[j]:.1e}",
                notes.get(j, ""),
            )
            for j in worst_first
        ]
        if rows:
            yield Table(("column", "given", "optimum", "violation", ""), rows, MOST_COLUMNS_SHOWN)

    def _notes(self) -> dict[int, str]:
        notes = dict.fromkeys(self.wrong_zeros, "wrong zero")
        notes |= dict.fromkeys(self.wrong_nonzeros, "wrong non-zero")
        least, greatest = self._known_ranges.T
        for j in np.flatnonzero(least < greatest):
            notes[j] = f"from {least[j]:.8g} to {greatest[j]:.8g}"
        return notes


def audit(
    model: Model, coef: Any, *, intercept: Any = None, lam: Any = None, t: Any = None, tol: float = DEFAULT_TOL
) -> Audit:
    """max_j |KKT violation_j| / |gradient of the penalty| <= tol, and if not, why not.

    Coefficients that were printed to a few digits or held in float32 are judged by the best point
    that rounds to them. Without `intercept`, the best one is taken.
    """
    model, strength = require_model(model).single(lam, t)
    (coef, intercept), tol = checked(model, coef, intercept), inputs.scalar(tol, "tol", 0, 1)

    found = best_score(model, coef, strength, tol)
    coef = as_point(model, strength, coef)
    optimal = found.worst <= tol and intercept_fits(model, coef, intercept, tol)
    return Audit(model, coef, intercept, strength, tol, bool(optimal), found.worst, found.violations, found.certificate)
